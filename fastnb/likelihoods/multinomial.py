"""Counts of events, such as words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastnb.inputs.tables import CsrTable, InvalidValueError
from fastnb.likelihoods.base import BatchStatistics, ColumnBlock, Parameters
from fastnb.likelihoods.divergence import compare_outcomes
from fastnb.likelihoods.smoothing import SmoothedSums, compute_smoothed_log_ratios
from fastnb.runtime import abi
from fastnb.scoring.linear import LinearTerm
from fastnb.scoring.term import TermBlock
from fastnb.statistics.base import Batch
from fastnb.statistics.sums import Sums


class Multinomial(SmoothedSums):
    """One distribution over the columns for each class. Only scoring accepts negative counts."""

    name = "multinomial"
    value_flags = abi.NON_NEGATIVE

    def accumulate_statistics(self, batch: Batch, levels: Sequence[Any]) -> BatchStatistics:
        try:
            class_counts, sums = Sums.accumulate_batch(batch, self.value_flags | abi.BOUNDED)
            if batch.target.weights is None:
                return BatchStatistics((sums,), class_counts)
        except (
            InvalidValueError
        ):  # a large value may not overflow; duplicates may cancel a negative
            canonical = abi.CANONICAL * isinstance(batch.table, CsrTable)
            class_counts, sums = Sums.accumulate_batch(batch, self.value_flags | canonical)
        if not np.einsum("ij->", sums.totals) < 1e300:
            raise InvalidValueError
        return BatchStatistics((sums,), class_counts)

    def compute_log_proba(self, counts: np.ndarray) -> np.ndarray:
        """Compute each column's smoothed log-probability from `counts` by [class, column]."""
        totals = np.einsum("ij->i", counts) + self.sum_alpha(counts.shape[1])
        return compute_smoothed_log_ratios(counts, self.alpha, totals, counts.shape[1])

    def sum_alpha(self, n_columns: int) -> float:
        """Sum the smoothing of all columns."""
        return self.alpha.sum() if isinstance(self.alpha, np.ndarray) else self.alpha * n_columns

    def build_terms(self, block: ColumnBlock, class_counts: np.ndarray) -> list[TermBlock]:
        weights = self.compute_log_proba(block.statistics[0].totals)
        return [TermBlock(self, LinearTerm(weights, None, self.value_flags & ~abi.NON_NEGATIVE))]

    def describe_parameters(self, term: LinearTerm) -> Parameters:
        return {"share": np.exp(term.weights)}

    def compute_strengths(self, term: LinearTerm, priors: np.ndarray) -> np.ndarray:
        return compare_outcomes(np.exp(term.weights), priors)


class ColumnMultinomial(Multinomial):
    """A missing count is no evidence, like a count of 0."""

    value_flags = abi.MISSING | abi.MISSING_IS_ZERO | abi.NON_NEGATIVE

    def accumulate_statistics(self, batch: Batch, levels: Sequence[Any]) -> BatchStatistics:
        return BatchStatistics((Sums.accumulate_batch(batch, self.value_flags)[1],))
