"""The scikit-learn estimators."""

from fastnb.estimators.base import BaseNB
from fastnb.estimators.discrete import BernoulliNB, CategoricalNB, ComplementNB, MultinomialNB
from fastnb.estimators.gaussian import GaussianNB
from fastnb.estimators.mixed import MixedNB
from fastnb.estimators.text import TextNB
from fastnb.estimators.weighted import WeightedNB

ESTIMATORS: dict[str, type[BaseNB]] = {
    "BernoulliNB": BernoulliNB,
    "CategoricalNB": CategoricalNB,
    "ComplementNB": ComplementNB,
    "GaussianNB": GaussianNB,
    "MixedNB": MixedNB,
    "MultinomialNB": MultinomialNB,
    "WeightedNB": WeightedNB,
    "TextNB": TextNB,
}
