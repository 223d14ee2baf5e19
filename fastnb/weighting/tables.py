"""The candidate score tables of one column, from its [code, class] counts."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastnb.kernels.registry import get_kernel
from fastnb.runtime.pairs_abi import MAX_BINS
from fastnb.weighting.holdout import TrainingRows

BANDWIDTH = 0.1  # of the smoothing kernel, as a fraction of the bins


class ColumnCounts(NamedTuple):
    """A column's counts. Its codes are its bins or levels, then one for missing cells."""

    counts: np.ndarray  # [code, class]
    bin_means: np.ndarray | None  # standardized; None for levels
    coarse_codes: np.ndarray  # each code's index in the tables of pairs; missing has the last


class ScoreTable(NamedTuple):
    """Class scores by code, which get one weight in the model."""

    columns: tuple[int, ...]  # one column or a pair
    family: str  # decides the penalties on the weight
    scores: np.ndarray  # [code, class]
    codes: np.ndarray  # of the sample's rows
    corrections: np.ndarray  # the change in each row's entry for its class once it is left out


@lru_cache(2 * MAX_BINS)
def build_smoother(size: int, bandwidth: float) -> np.ndarray:
    """Return a size x size Gaussian kernel that leaves the last code, for missing cells, apart."""
    smoother, positions = np.eye(size), np.arange(size - 1) / (size - 1)
    smoother[:-1, :-1] = np.exp(-0.5 * ((positions[:, None] - positions) / bandwidth) ** 2)
    return smoother


def build_column_tables(
    index: int, column: ColumnCounts, codes: np.ndarray, rows: TrainingRows
) -> Iterator[ScoreTable]:
    """Yield one table for a column of levels, and three of rising smoothness for a numeric one."""
    counts, totals, means = column.counts / rows.unit, rows.class_totals, column.bin_means
    excluded = rows.level_excluded if means is None else rows.numeric_excluded
    cache = np.empty(2 * counts.size)

    def build_table(family: str, kernel: str, first: np.ndarray, second: np.ndarray) -> ScoreTable:
        scores, corrections = np.empty(counts.shape), np.empty(len(codes), np.float32)
        get_kernel(kernel)(
            *(np.ascontiguousarray(first), second, *counts.shape),
            *(codes, rows.labels, excluded, len(codes), cache, scores, corrections),
        )
        return ScoreTable((index,), family, scores, codes, corrections)

    yield build_table("level" if means is None else "raw", "build_count_table", counts, totals)
    if means is not None:
        # Unlike a matrix product, these are too small for BLAS to start its threads.
        smoothed = np.matvec(build_smoother(len(counts), BANDWIDTH), counts.T).T
        moments = np.matvec(np.vander(means, 3, increasing=True).T, counts[:-1].T)
        yield build_table("smooth", "build_count_table", smoothed, totals)
        yield build_table("gaussian", "build_gaussian_table", moments, means)
