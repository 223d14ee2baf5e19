"""Histograms of numbers that merge exactly; see `fastnb.kernels.histograms`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastnb.inputs.tables import ArrayTable, InvalidValueError
from fastnb.inputs.target import Target
from fastnb.runtime import threads
from fastnb.runtime.histogram_abi import MAX_KEYS, MAX_PATTERN
from fastnb.statistics.base import (
    Batch,
    ColumnError,
    MergeInput,
    Statistics,
    group_by_column,
    subtract_columns,
)
from fastnb.statistics.histogram_tables import (
    Histogram,
    copy_columns,
    count_histograms,
    merge_histograms,
    toggle_patterns,
)

MAX_CELLS = 1 << 29  # keys of all columns x classes: 4 GiB of counts
_GROUP_CELLS = 1 << 16
_WORK_PER_CELL = 3  # low, because the NumPy calls around the kernels hold the GIL
_MAX_DEFERRED_VALUES = 1 << 21


class HistogramGroup(NamedTuple):
    """The concatenated keys of some columns."""

    columns: np.ndarray
    sizes: np.ndarray  # of each column; at least 1
    lower: np.ndarray  # the least number that each key stands for
    upper: np.ndarray
    counts: np.ndarray  # [key, class]


class DeferredValues(NamedTuple):
    """A validated copy of a few rows, which is smaller than full histograms of them."""

    values: np.ndarray  # [column, row]
    codes: np.ndarray
    weights: np.ndarray
    n_classes: int

    def count_values(self, n_jobs: int | None) -> list[Histogram]:
        """Build the histograms."""
        target = Target(np.arange(self.n_classes), self.codes, self.weights)
        return count_histograms(
            Batch(ArrayTable(self.values.T), target, n_jobs, np.arange(len(self.values)))
        )


def _convert_patterns(patterns: np.ndarray) -> np.ndarray:
    return toggle_patterns(patterns.clip(~MAX_PATTERN, MAX_PATTERN)).view(np.float64)


def _check_size(n_keys: int, n_classes: int) -> None:
    if n_keys * n_classes > MAX_CELLS:
        raise ColumnError(
            0,
            f"and the other binned columns would need more than {MAX_CELLS:,} counts with "
            f'{n_classes:,} classes. Use numeric="gaussian".',
        )


class Histograms(Statistics):
    """A histogram of each column.

    A small batch is counted on first use, or together with the batches that it is merged with.
    """

    def __init__(self, content: Sequence[Histogram] | DeferredValues) -> None:
        self._content = content

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.histograms,)  # a pickle must hold no rows

    @property
    def histograms(self) -> Sequence[Histogram]:
        """The histogram of each column."""
        return self.count_values(1)

    def count_values(self, n_jobs: int | None) -> Sequence[Histogram]:
        """Return `histograms`, which are counted first if that was deferred."""
        if isinstance(content := self._content, DeferredValues):
            content = self._content = content.count_values(n_jobs)
        return content

    @classmethod
    def accumulate_batch(cls, batch: Batch) -> Self:
        """Compute the statistics of `batch.columns`."""
        assert batch.columns is not None
        (classes, codes, weights), n_rows = batch.target, batch.table.shape[0]
        _check_size(min(n_rows, MAX_KEYS) * batch.width, len(classes))
        histogram_size = MAX_KEYS * (len(classes) + 1)
        if n_rows > histogram_size or n_rows * batch.width > _MAX_DEFERRED_VALUES:
            return cls(count_histograms(batch))
        values = copy_columns(batch.table, batch.columns, slice(None))
        if np.isinf(values).any():
            raise InvalidValueError
        weights = np.ones(n_rows) if weights is None else weights.copy()
        return cls(DeferredValues(values, codes.copy(), weights, len(classes)))

    def _join_columns(self, columns: np.ndarray) -> HistogramGroup:
        shifts, keys, counts = zip(*map(self.histograms.__getitem__, columns.tolist()), strict=True)
        sizes, patterns = np.array(list(map(len, keys))), np.concatenate(keys)
        shift = np.repeat(shifts, sizes) if any(shifts) else 0
        patterns <<= shift
        lower = _convert_patterns(patterns)
        upper = _convert_patterns(patterns | ((1 << shift) - 1)) if any(shifts) else lower
        stacked_counts = np.ascontiguousarray(np.concatenate(counts))
        return HistogramGroup(columns, sizes, lower, upper, stacked_counts)

    def map_groups[Result](
        self, function: Callable[[HistogramGroup], Result], n_jobs: int | None
    ) -> list[Result]:
        """Call `function` on the columns that have a value, in groups that fit in the cache."""
        cells = np.array([histogram.counts.size for histogram in self.count_values(n_jobs)])
        non_empty, n_cells = cells.nonzero()[0], int(cells.sum())
        if not n_cells:
            return []
        n_threads = threads.choose_thread_count(n_jobs, _WORK_PER_CELL * n_cells)
        n_groups = -(-n_cells // (_GROUP_CELLS * n_threads)) * n_threads
        boundaries = np.diff((cells[non_empty].cumsum() - 1) * n_groups // n_cells).nonzero()[0] + 1
        return threads.run_parallel(
            lambda columns: function(self._join_columns(columns)),
            np.split(non_empty, boundaries),
            n_threads,
        )

    def select_columns(self, indices: np.ndarray) -> Self:
        return type(self)([self.histograms[index] for index in indices])

    @property
    def size(self) -> int:
        if isinstance(content := self._content, DeferredValues):
            return content.values.size + 2 * len(content.codes)
        return sum(histogram.counts.size + 64 for histogram in content)

    def compute_limit_fraction(self, n_classes: int) -> float:
        if isinstance(content := self._content, DeferredValues):
            return content.values.size * n_classes / MAX_CELLS
        return sum(len(histogram.keys) for histogram in content) * n_classes / MAX_CELLS

    @classmethod
    def _join_deferred(cls, parts: Sequence[MergeInput], n_classes: int) -> list[MergeInput]:
        """Replace the deferred parts that have all columns by one part."""
        others, batches = [], []
        for part in parts:
            content = part.statistics._content
            if isinstance(content, DeferredValues) and part.columns is None:
                batches.append((content.values, part.classes[content.codes], content.weights))
            else:
                others.append(part)
        if batches:
            values, codes, weights = (
                np.concatenate(x, axis=-1) for x in zip(*batches, strict=True)
            )
            _check_size(min(len(codes), MAX_KEYS) * len(values), n_classes)
            joined = DeferredValues(values, codes.astype(np.int32), weights, n_classes)
            others.append(MergeInput(cls(joined), np.arange(n_classes)))
        return others

    @classmethod
    def merge_parts(cls, parts: Sequence[MergeInput], n_classes: int, n_columns: int) -> Self:
        parts, histograms, n_keys = cls._join_deferred(parts, n_classes), [], 0
        for items in group_by_column(parts, n_columns, lambda block: block.histograms):
            histograms.append(merge_histograms(items, n_classes))
            _check_size(n_keys := n_keys + len(histograms[-1].keys), n_classes)
        return cls(histograms)

    def subtract_part(self, part: MergeInput, class_counts: np.ndarray) -> Self:
        return type(self)(
            subtract_columns(self, part, class_counts, lambda block: block.histograms)
        )

    def scale_weights(self, factor: float) -> Self:
        return type(self)([h.replace_counts(h.counts * factor) for h in self.histograms])

    def select_classes(self, mask: np.ndarray) -> Self:
        return type(self)([h.replace_counts(h.counts.compress(mask, 1)) for h in self.histograms])
