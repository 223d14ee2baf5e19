"""From a column's histogram or level counts to the codes that its tables are indexed by."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastnb.inputs.factorize import sort_levels
from fastnb.kernels.registry import get_kernel
from fastnb.runtime.pairs_abi import MAX_BINS, MAX_COARSE_CODES
from fastnb.scoring.pairs import find_bins
from fastnb.statistics.histograms import Histograms
from fastnb.statistics.levels import Frequencies
from fastnb.statistics.model import ModelStatistics
from fastnb.statistics.sample import hash_levels
from fastnb.weighting.tables import ColumnCounts

_TOLERANCE = 1e-9  # relative; differences below it come from the order of summation


class ColumnSource(NamedTuple):
    """A column's counts, and either its cuts or its levels with their hashes."""

    column: ColumnCounts
    cuts: np.ndarray | None = None
    levels: np.ndarray | None = None
    hashes: np.ndarray | None = None

    def encode_sample(self, values: np.ndarray) -> np.ndarray:
        """Return the code of each of this column's values in a `RowSample`."""
        if self.cuts is not None:
            return find_bins(self.cuts, values)
        assert self.hashes is not None
        order = self.hashes.argsort()
        codes = order[np.minimum(self.hashes[order].searchsorted(values), len(order) - 1)]
        return np.where(self.hashes[codes] == values, codes, len(order))


def _append_missing_counts(counts: np.ndarray, class_totals: np.ndarray) -> np.ndarray:
    missing = class_totals - counts.sum(axis=0)
    return np.vstack([counts, np.where(missing > _TOLERANCE * class_totals, missing, 0)])


def _bin_column(
    minima: np.ndarray, maxima: np.ndarray, counts: np.ndarray, class_totals: np.ndarray
) -> ColumnSource:
    """Join sorted intervals, which have `counts` by class, into quantile bins."""
    bin_counts = np.zeros((MAX_BINS, len(class_totals)))
    cuts, means, coarse_codes = (
        np.zeros(MAX_BINS),
        np.zeros(MAX_BINS),
        np.zeros(MAX_BINS + 1, np.int64),
    )
    n_bins = get_kernel("bin_intervals")(
        *(minima, maxima, np.ascontiguousarray(counts), *counts.shape),
        *(np.empty(len(counts)), np.empty(len(counts), np.int64)),
        *(bin_counts, cuts, means, coarse_codes),
    )
    counts = _append_missing_counts(bin_counts[:n_bins], class_totals)
    column = ColumnCounts(counts, means[:n_bins], coarse_codes[: n_bins + 1])
    return ColumnSource(column, cuts[: n_bins - 1])


def _bin_histograms(
    histograms: Histograms, class_totals: np.ndarray
) -> Iterator[tuple[int, ColumnSource]]:
    """Yield the index and the bins of each column that has a value."""
    for group in histograms.map_groups(lambda group: group, 1):
        columns, sizes, minima, maxima, counts = group[:5]
        for j, stop, size in zip(columns.tolist(), sizes.cumsum(), sizes, strict=True):
            keys = slice(stop - size, stop)
            yield j, _bin_column(minima[keys], maxima[keys], counts[keys], class_totals)


def _code_levels(column: Frequencies, class_totals: np.ndarray) -> ColumnSource:
    """Code the levels in the order that summaries show. In pairs, the rarest share a code."""
    if column.ranks is not None and column.ranks.min() >= 0:
        order = column.ranks.argsort()
    else:
        order = sort_levels(column.levels)
    levels, counts = column.levels[order], column.counts[order]
    # Rounding keeps ties independent of the order of summation.
    frequencies = (counts.sum(axis=1) / class_totals.sum()).astype(np.float32)
    ranks = np.argsort(-frequencies, kind="stable").argsort()
    coarse_codes = np.append(
        np.minimum(ranks, MAX_COARSE_CODES - 1), min(len(ranks), MAX_COARSE_CODES)
    )
    counts = _append_missing_counts(counts, class_totals)
    return ColumnSource(ColumnCounts(counts, None, coarse_codes), None, levels, hash_levels(levels))


def list_sources(statistics: ModelStatistics) -> dict[int, ColumnSource]:
    """Code the binned and categorical columns that have a value."""
    class_counts = statistics.class_counts
    blocks: dict[str, Any] = statistics.blocks
    sources: dict[int, ColumnSource] = {}
    if "binned.0" in blocks:
        histograms, columns = blocks["binned.0"]
        sources |= {int(columns[i]): s for i, s in _bin_histograms(histograms, class_counts)}
    if "categorical.0" in blocks:
        level_counts, columns = blocks["categorical.0"]
        for j, column in zip(columns.tolist(), level_counts.frequencies, strict=True):
            if len(column.levels):
                sources[j] = _code_levels(column, class_counts)
    return {j: sources[j] for j in sorted(sources)}
