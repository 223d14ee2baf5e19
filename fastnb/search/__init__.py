"""`NaiveBayesCV`: a grid search that accumulates each fold's statistics once."""

from fastnb.search.estimator import NaiveBayesCV

__all__ = ["NaiveBayesCV"]
