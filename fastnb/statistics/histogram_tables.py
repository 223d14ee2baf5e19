"""Build one `Histogram` a column, from rows or from other histograms."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from fastnb.inputs.tables import ArrayTable, InvalidValueError, Table
from fastnb.inputs.target import Target
from fastnb.kernels.registry import get_callback, get_kernel
from fastnb.runtime import threads
from fastnb.runtime.histogram_abi import (
    HASH_SLOTS,
    MAGNITUDE,
    MAX_KEYS,
    WINDOW_KEYS,
    WINDOW_PITCH,
    HistogramArrays,
    HistogramTables,
)
from fastnb.statistics.accumulate import build_arguments
from fastnb.statistics.base import Batch, UnlearnedRowsError, subtract_counts

_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 2048, 4096
_MAX_SORTED_ROWS = 1 << 16
_MAX_WINDOW_SHIFT = 52  # beyond it, infinity would share a key with finite numbers
_GROUP_BYTES = 1 << 20  # of the windows or sorted rows of the columns that are counted together


class Histogram(NamedTuple):
    """One column's keys, in ascending order, and their weight in each class."""

    shift: int
    keys: np.ndarray
    counts: np.ndarray  # [key, class]

    def replace_counts(self, counts: np.ndarray) -> Histogram:
        """Replace the counts, and drop the keys that have none."""
        mask = counts.any(axis=1)
        return Histogram(self.shift if mask.any() else 0, self.keys[mask], counts[mask])

    def subtract_part(self, part: Histogram, classes: np.ndarray) -> Histogram:
        """Remove the rows of `part`. The keys keep their resolution."""
        if part.shift > self.shift:
            raise UnlearnedRowsError
        keys, removed = part.keys >> (self.shift - part.shift), np.zeros(self.counts.shape)
        if not np.isin(keys, self.keys).all():
            raise UnlearnedRowsError
        np.add.at(removed, (self.keys.searchsorted(keys)[:, None], classes), part.counts)
        return self.replace_counts(subtract_counts(self.counts, removed))


def toggle_patterns(bits: np.ndarray) -> np.ndarray:
    """Convert the bits of floats to order-preserving patterns, or back."""
    return bits ^ ((bits >> 63) & MAGNITUDE)


def copy_columns(table: Table, columns: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    """Copy some rows of `columns` as float64, by [column, row]."""
    with np.errstate(over="ignore"):
        if isinstance(table, ArrayTable) and isinstance(rows, slice):
            is_run = len(columns) > 1 and not np.count_nonzero(columns[1:] - columns[:-1] != 1)
            selection = slice(columns[0], columns[-1] + 1) if is_run else columns
            return np.array(table.values.T[selection, rows], np.float64, order="C")
        parts = [table.get_column(j)[rows] for j in columns.tolist()]
        return np.concatenate(parts, dtype=np.float64).reshape(len(parts), -1)


def _allocate_tables(
    shifts: np.ndarray,
    max_keys: int,
    n_classes: int,
    window_tops: np.ndarray | None = None,
    count_dtype: type = np.int32,
) -> HistogramTables:
    n_columns, capacity = len(shifts), min(max_keys, MAX_KEYS) + 1
    has_window = (shifts <= _MAX_WINDOW_SHIFT) & (window_tops is not None)
    window_shifts = shifts * has_window
    return HistogramTables(
        n_classes=n_classes,
        capacity=capacity,
        shifts=shifts,
        sizes=np.zeros(n_columns, np.int64),
        keys=np.empty((n_columns, capacity), np.int64),
        counts=np.zeros((n_columns, capacity, n_classes)),
        slots=np.zeros((n_columns, HASH_SLOTS), np.int16),
        window_shifts=window_shifts,
        window_tops=window_tops,
        windows=np.zeros(
            (n_columns * bool(window_shifts.any()), n_classes, WINDOW_PITCH), count_dtype
        ),
        coarsen=get_callback("coarsen_histogram"),
    )


def _allocate_arrays(n_columns: int, max_keys: int, n_classes: int) -> HistogramArrays:
    capacity = n_columns * min(max_keys, MAX_KEYS)
    return HistogramArrays(
        n_classes=n_classes,
        shifts=np.empty(n_columns, np.int64),
        starts=np.zeros(n_columns + 1, np.int64),
        keys=np.empty(capacity, np.int64),
        counts=np.empty((capacity, n_classes)),
    )


def _split_arrays(arrays: HistogramArrays) -> list[Histogram]:
    """The histograms are views of two arrays."""
    starts, keys, counts = arrays.starts.tolist(), arrays.keys, arrays.counts
    if 2 * starts[-1] < len(keys):
        keys, counts = keys[: starts[-1]].copy(), counts[: starts[-1]].copy()
    return [
        Histogram(shift, keys[start:stop], counts[start:stop])
        for shift, (start, stop) in zip(arrays.shifts.tolist(), pairwise(starts), strict=True)
    ]


def _export_tables(tables: HistogramTables) -> list[Histogram]:
    sizes, max_size = tables.sizes, int(tables.sizes.max())
    is_used = np.arange(max_size) < sizes[:, None]
    order = np.where(is_used, tables.keys[:, :max_size], MAGNITUDE).argsort(axis=1)
    max_keys = MAX_KEYS if len(tables.windows) else max_size
    arrays = _allocate_arrays(len(sizes), max_keys, tables.n_classes)
    export = get_kernel("export_tables", tables.windows.dtype.type)
    export(tables, len(sizes), order, max_size, arrays)
    return _split_arrays(arrays)


def _sort_patterns(target: Target, values: np.ndarray, mask: int) -> tuple[Any, ...]:
    """Return the job, the patterns of `values`, and those sorted with row indices in `mask`.

    Sorting numbers is several times faster than sorting their indices.
    """
    job, (patterns, tagged) = (
        build_arguments(target, n_columns=len(values)),
        np.empty((2, *values.shape), np.int64),
    )
    if get_kernel("convert_to_patterns")(job, values, values.shape[1], mask, patterns, tagged):
        raise InvalidValueError
    tagged.sort(axis=1)
    return job, patterns, tagged


def _count_by_sorting(batch: Batch) -> list[Histogram]:
    table, target, _, columns = batch
    assert columns is not None
    n_rows, mask = table.shape[0], (1 << table.shape[0].bit_length()) - 1
    job, patterns, order = _sort_patterns(target, copy_columns(table, columns, slice(None)), mask)
    arrays = _allocate_arrays(len(columns), n_rows, len(target.classes))
    count, arguments = (
        get_kernel("count_sorted_rows"),
        (n_rows, mask, np.empty(n_rows, np.int64), arrays),
    )
    if not count(job, patterns, order, *arguments):  # some values differ only within `mask`
        count(job, patterns, patterns.argsort(axis=1, kind="stable"), *arguments)
    return _split_arrays(arrays)


def _count_in_tables(batch: Batch) -> list[Histogram]:
    table, target, _, columns = batch
    assert columns is not None
    (classes, codes, weights), n_rows = target, table.shape[0]
    rows = slice(0, None, -(-n_rows // min(max(n_rows // 8, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)))
    sampled = Target(classes, codes[rows], None if weights is None else weights[rows].copy())
    sample = _sort_patterns(sampled, copy_columns(table, columns, rows), 0)[2]
    shifts, tops = np.empty((2, len(columns)), np.int64)
    get_kernel("analyze_sample")(sample, *sample.shape, shifts, tops)
    count_dtype = np.int32 if weights is None and n_rows < 2**31 else np.float64
    # A window must be allocated and scanned, which few rows do not repay.
    has_windows = n_rows >= WINDOW_KEYS * len(classes)
    tables = _allocate_tables(
        shifts, n_rows, len(classes), tops if has_windows else None, count_dtype
    )
    job, count = (
        build_arguments(target, columns=columns, n_columns=len(columns)),
        get_kernel("count_keys"),
    )
    callbacks = get_callback("count_hashed"), get_callback("count_windowed", count_dtype)
    for span in threads.iter_row_ranges(0, n_rows, table.work_per_row / 8 + len(columns)):
        if count(job, table.make_view(*span), tables, *callbacks, *span):
            raise InvalidValueError
    return _export_tables(tables)


def count_histograms(batch: Batch) -> list[Histogram]:
    """Count a batch. Threads take different columns, so the result does not depend on them."""
    table, target, n_jobs, columns = batch
    assert columns is not None
    n_rows, n_classes = table.shape[0], len(target.classes)
    if n_rows <= min(WINDOW_KEYS * max(n_classes, 4), _MAX_SORTED_ROWS):
        count, column_bytes, work = _count_by_sorting, 32 * n_rows, 6 * n_rows
    else:
        column_bytes = n_classes * WINDOW_PITCH * (4 if target.weights is None else 8)
        count, work = _count_in_tables, 2 * n_rows
    n_threads = threads.choose_thread_count(n_jobs, work * len(columns) / 2)
    group_size = max(8, _GROUP_BYTES // column_bytes // 8 * 8)  # whole cache lines of a row
    n_groups = -(-len(columns) // (group_size * n_threads)) * n_threads
    parts = [
        batch._replace(columns=columns[start:stop])
        for start, stop in threads.split_range(len(columns), n_groups)
    ]
    return list(chain.from_iterable(threads.run_parallel(count, parts, n_threads)))


def merge_histograms(parts: Sequence[tuple[Histogram, np.ndarray]], n_classes: int) -> Histogram:
    """Sum the histograms of one column. Each comes with the indices of its classes."""
    shifts = np.array([max(histogram.shift for histogram, _ in parts)])
    tables = _allocate_tables(shifts, sum(len(histogram.keys) for histogram, _ in parts), n_classes)
    for (shift, keys, counts), classes in parts:
        keys, counts = np.ascontiguousarray(keys), np.ascontiguousarray(counts)
        get_kernel("add_keys")(tables, 0, keys, len(keys), shift, counts, classes, len(classes))
    return _export_tables(tables)[0]
