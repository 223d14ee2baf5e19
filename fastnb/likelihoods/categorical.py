"""Columns of categories."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from fastnb.kernels.registry import get_kernel
from fastnb.likelihoods.base import (
    BatchStatistics,
    ColumnBlock,
    Likelihood,
    check_non_negative,
    make_parameter_error,
)
from fastnb.runtime import abi
from fastnb.scoring.lookup import LookupTerm
from fastnb.scoring.term import TermBlock
from fastnb.statistics.base import Batch
from fastnb.statistics.codes import MAX_CELLS, CodeCounts, compute_offsets
from fastnb.statistics.levels import VALUE_FLAGS, LevelCounts


def compute_smoothed_log_proba(counts: np.ndarray, sizes: np.ndarray, alpha: float) -> np.ndarray:
    """Compute each slot's smoothed log-probability from `counts` by [slot, class]."""
    starts, (n_slots, n_classes) = compute_offsets(sizes), counts.shape
    assert starts[-1] == n_slots
    totals, logs = np.empty((len(sizes), n_classes)), np.empty(counts.shape)
    get_kernel("compute_slot_logs")(
        np.ascontiguousarray(counts), starts, len(sizes), n_classes, alpha, totals, logs
    )
    return logs


class Categorical(Likelihood):
    """`CategoricalNB`: a column has all codes up to its highest, and at least `min_categories`."""

    alpha: float
    min_categories: Any
    name = "categorical"
    statistics_types = (CodeCounts,)
    value_flags = abi.CODE | abi.CANONICAL

    def __post_init__(self) -> None:
        self.alpha = check_non_negative("alpha", self.alpha)
        if self.min_categories is not None:
            sizes = np.array(self.min_categories)
            if sizes.dtype.kind not in "iu" or (not sizes.ndim and sizes < 1):
                expected = "None, a positive integer or a sequence of integral type"
                raise make_parameter_error("min_categories", expected, self.min_categories)
            self.min_categories = sizes.tolist()

    def check_shape(self, n_classes: int, n_columns: int) -> None:
        if self.min_categories is None:
            return
        if (shape := np.shape(self.min_categories)) not in ((), (1,), (n_columns,)):
            raise ValueError(
                f"'min_categories' should have shape ({n_columns},) when an array-like is "
                f"provided. Got {shape} instead."
            )
        if np.broadcast_to(self.min_categories, n_columns).sum(dtype=float) * n_classes > MAX_CELLS:
            raise ValueError(
                "min_categories is too large: the tables would not fit in memory "
                f"(the limit is {MAX_CELLS:,} categories x classes)."
            )

    def accumulate_statistics(self, batch: Batch, levels: Sequence[Any]) -> BatchStatistics:
        class_counts, counts = CodeCounts.accumulate_batch(batch, self.value_flags)
        return BatchStatistics((counts,), class_counts)

    def pad_counts(self, counts: CodeCounts) -> CodeCounts:
        """Return `counts` with at least `min_categories` codes in each column."""
        if self.min_categories is None:
            return counts
        return counts.resize_columns(np.maximum(counts.sizes, self.min_categories))

    def build_terms(self, block: ColumnBlock, class_counts: np.ndarray) -> list[TermBlock]:
        padded = self.pad_counts(block.statistics[0])
        log_proba = compute_smoothed_log_proba(padded.counts, padded.sizes, self.alpha)
        return [
            TermBlock(
                self, LookupTerm(log_proba, padded.sizes, self.value_flags, counts=padded.counts)
            )
        ]


class ColumnCategorical(Likelihood):
    """`MixedNB`: a column has the levels that occur in training."""

    alpha: float
    _: KW_ONLY
    inferred_text: Sequence[bool] = ()  # of each column: whether it may be ignored as identifiers
    ranks: Sequence[Any] = ()  # of each column: see `read_level_ranks`
    name = "categorical"
    statistics_types = (LevelCounts,)
    input_type = "levels"
    value_flags = VALUE_FLAGS

    def accumulate_statistics(self, batch: Batch, levels: Sequence[Any]) -> BatchStatistics:
        counts = LevelCounts.accumulate_batch(batch, levels, self.inferred_text)
        return BatchStatistics((counts.add_ranks(self.ranks),))

    def build_terms(self, block: ColumnBlock, class_counts: np.ndarray) -> list[TermBlock]:
        frequencies = block.statistics[0].frequencies
        kept = {j: column for j, column in enumerate(frequencies) if len(column.levels)}
        if not kept:
            return []
        levels, counts, *_ = zip(*kept.values(), strict=True)
        sizes = np.array([len(column) for column in levels])
        stacked, ranks = np.concatenate(counts), [column.ranks for column in kept.values()]
        log_proba = compute_smoothed_log_proba(stacked, sizes, self.alpha)
        term = LookupTerm(log_proba, sizes, VALUE_FLAGS, counts=stacked, ranks=ranks)
        return [TermBlock(self, term, np.array(list(kept)), levels)]
