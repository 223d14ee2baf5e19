"""Tests of `WeightedNB`."""
