"""Validated parameters and fitted models, independent of scikit-learn."""
