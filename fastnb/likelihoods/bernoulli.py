"""Binary columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastnb.likelihoods.base import (
    BatchStatistics,
    ColumnBlock,
    Likelihood,
    Parameters,
    check_non_negative,
)
from fastnb.likelihoods.binned import Bins, build_binned_terms
from fastnb.likelihoods.divergence import compute_divergence
from fastnb.likelihoods.smoothing import (
    SmoothedSums,
    compute_log_ratios,
    compute_smoothed_log_ratios,
)
from fastnb.runtime import abi
from fastnb.scoring.linear import LinearTerm
from fastnb.scoring.term import TermBlock
from fastnb.statistics.base import Batch, check_remaining_weights
from fastnb.statistics.sums import Sums, count_present


class Bernoulli(SmoothedSums):
    """`BernoulliNB`: a value is 1 above `binarize`; with None, values must be 0 or 1."""

    binarize: float | None
    name = "bernoulli"
    accumulation_params = ("binarize",)
    value_flags = abi.CANONICAL | abi.BINARY

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.binarize is not None:
            self.binarize = check_non_negative("binarize", self.binarize)
            self.value_flags = abi.CANONICAL | abi.THRESHOLD

    def accumulate_statistics(self, batch: Batch, levels: Sequence[Any]) -> BatchStatistics:
        threshold = batch.table.cast_threshold(self.binarize or 0.0)
        class_counts, sums = Sums.accumulate_batch(batch, self.value_flags, threshold)
        return BatchStatistics((sums,), class_counts)

    def build_terms(self, block: ColumnBlock, class_counts: np.ndarray) -> list[TermBlock]:
        ones, weight, alpha = block.statistics[0].totals, class_counts[:, None], self.alpha
        if isinstance(alpha, np.ndarray):
            zeros, totals = np.maximum(weight - ones, 0), weight + 2 * alpha
            logs = [compute_log_ratios(counts + alpha, totals, 2) for counts in (ones, zeros)]
        else:
            totals = class_counts + 2 * alpha
            logs = [compute_smoothed_log_ratios(ones, alpha, totals, 2, m) for m in (None, weight)]
        term = LinearTerm(logs[0], logs[1], self.value_flags, self.binarize or 0.0)
        return [TermBlock(self, term)]

    def check_remainder(self, statistics: Sequence[Any], class_counts: np.ndarray) -> None:
        check_remaining_weights(statistics[0].totals.T, class_counts)

    def describe_parameters(self, term: LinearTerm) -> Parameters:
        return {"P(present)": np.exp(term.weights)}

    def compute_strengths(self, term: Any, priors: np.ndarray) -> np.ndarray:
        proba, absent = np.exp(term.weights), np.exp(term.offsets)
        divergence = compute_divergence(proba, priors) + compute_divergence(absent, priors)
        return divergence * (proba > priors @ proba)


class ColumnBernoulli(Likelihood):
    """Two bins with a cut at 0, both smoothed even if only one occurs."""

    alpha: float
    name = "bernoulli"
    statistics_types = (Sums, Sums)

    def accumulate_statistics(self, batch: Batch, levels: Sequence[Any]) -> BatchStatistics:
        _, ones = Sums.accumulate_batch(batch, self.value_flags | abi.THRESHOLD)
        return BatchStatistics((ones, count_present(batch)))

    def check_remainder(self, statistics: Sequence[Any], class_counts: np.ndarray) -> None:
        check_remaining_weights(statistics[0].totals, statistics[1].totals)

    def build_terms(self, block: ColumnBlock, class_counts: np.ndarray) -> list[TermBlock]:
        ones, present = (sums.totals.T for sums in block.statistics)
        n_columns, counts = len(ones), np.stack([np.maximum(present - ones, 0), ones], axis=1)
        sizes, cuts = np.full(n_columns, 2), np.tile([0, np.inf], n_columns)
        bins = Bins(np.arange(n_columns), sizes, cuts, counts.reshape(2 * n_columns, -1))
        return build_binned_terms(self, [bins.select_columns(present.any(axis=1))], self.alpha)
