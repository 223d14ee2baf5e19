"""Normally distributed columns."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from fastnb.likelihoods.base import (
    BatchStatistics,
    ColumnBlock,
    Likelihood,
    Parameters,
    check_non_negative,
)
from fastnb.runtime import abi
from fastnb.scoring.quadratic import QuadraticTerm
from fastnb.scoring.term import TermBlock
from fastnb.statistics.base import Batch
from fastnb.statistics.moments import Moments

MIN_SMOOTHING = 1e-9  # replaces a variance of exactly 0, relative to the column's


def clip_variance(variance: np.ndarray, reference: np.ndarray | float) -> np.ndarray:
    """Make variances finite and positive: 0 becomes a fraction of `reference`, or of 1."""
    floor = np.maximum(MIN_SMOOTHING * np.where(reference > 0, reference, 1.0), 1e-300)
    return np.minimum(np.where(variance > 0, variance, floor), np.finfo(np.float64).max)


class BaseGaussian(Likelihood):
    """The statistics and the description, which do not depend on the smoothing."""

    var_smoothing: float
    name = "gaussian"
    statistics_types = (Moments,)

    def accumulate_statistics(self, batch: Batch, levels: Sequence[Any]) -> BatchStatistics:
        class_counts, moments = Moments.accumulate_batch(batch, self.value_flags)
        return BatchStatistics((moments,), class_counts)

    def describe_parameters(self, term: QuadraticTerm) -> Parameters:
        return {"mean": term.mean, "sd": term.variance**0.5}

    @staticmethod
    def build_distribution(parameters: Parameters) -> Any:
        from scipy.stats import norm

        return norm(parameters["mean"], parameters["sd"])


class Gaussian(BaseGaussian):
    """`GaussianNB`: adds `var_smoothing` times the largest column variance, or else `epsilon`."""

    _: KW_ONLY
    epsilon: float | None = None
    value_flags = abi.CANONICAL
    keeps_float32 = can_defer = True

    def __post_init__(self) -> None:
        self.var_smoothing = check_non_negative("var_smoothing", self.var_smoothing)
        if self.epsilon is not None:
            self.epsilon = check_non_negative("epsilon", self.epsilon)

    def compute_epsilon(self, moments: Moments) -> float:
        """Compute the value that is added to every variance."""
        if self.epsilon is not None:
            return self.epsilon
        return self.var_smoothing * moments.pool_classes().compute_variance().max()

    def build_terms(self, block: ColumnBlock, class_counts: np.ndarray) -> list[TermBlock]:
        (moments,) = block.statistics
        variance, is_regular = moments.smooth_variance(0, self.compute_epsilon(moments))
        if not is_regular:
            variance = clip_variance(variance, moments.pool_classes().compute_variance())
        return [TermBlock(self, QuadraticTerm(moments.mean, variance, self.value_flags))]


class ColumnGaussian(BaseGaussian):
    """Smooths each column on its own scale.

    A class with one value gets the other classes' variance; one with none gets the column's.
    """

    ddof: float

    def estimate_parameters(
        self, moments: Moments, observation_weight: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Estimate the mean and the variance of each class and column."""
        pooled, weight, own = moments.pool_classes(), moments.weight, moments.compute_variance()
        total, single = (
            pooled.compute_variance(),
            (weight <= observation_weight * (1 + 1e-9)) & (own == 0),
        )
        others = np.where(single, 0, weight)
        within = (others * own).sum(axis=0) / np.maximum(others.sum(axis=0), 1e-300)
        variance = np.where(weight > self.ddof, moments.compute_variance(self.ddof), own)
        variance = np.where(single, np.where((weight > 0) & (within > 0), within, total), variance)
        mean = np.where(weight > 0, moments.mean, pooled.mean)
        return mean, clip_variance(variance + self.var_smoothing * total, total)

    def select_terms(
        self, mean: np.ndarray, variance: np.ndarray, mask: np.ndarray
    ) -> list[TermBlock]:
        """Build the term of the columns that `mask` selects, if it selects any."""
        if not mask.any():
            return []
        term = QuadraticTerm(mean.compress(mask, 1), variance.compress(mask, 1), self.value_flags)
        return [TermBlock(self, term, mask.nonzero()[0])]

    def build_terms(self, block: ColumnBlock, class_counts: np.ndarray) -> list[TermBlock]:
        (moments,) = block.statistics
        mean, variance = self.estimate_parameters(moments, block.observation_weight)
        return self.select_terms(mean, variance, moments.weight.any(axis=0))
