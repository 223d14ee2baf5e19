"""Histograms from sorted bit patterns: those of a few rows, of a sample, or of counting tables."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.bits import count_leading_zeros
from fastnb.kernels.class_order import get_class_index
from fastnb.kernels.decorators import inline, kernel
from fastnb.kernels.pointers import allocate_stack, make_pointer, to_address
from fastnb.runtime.abi import BAD_VALUE, AccumulateArguments
from fastnb.runtime.histogram_abi import (
    MAGNITUDE,
    MAX_KEYS,
    MAX_PATTERN,
    MISS_SLOT,
    WINDOW_KEYS,
    WINDOW_PITCH,
    ZERO_SLOT,
    HistogramArrays,
    HistogramTables,
)
from fastnb.runtime.memory import Floats, Ints

_WINDOW_MARGIN = 64  # keys above the sample's largest magnitudes
_MAX_ENTRIES = WINDOW_PITCH + MAX_KEYS


@inline
def _find_shift(patterns: Any, count: int, min_shift: int) -> int:
    """Return the least shift that leaves at most `MAX_KEYS` of the sorted patterns distinct."""
    if count <= MAX_KEYS:
        return min_shift
    # Adjacent keys stay distinct until the shift passes their highest differing bit.
    by_length, shift, n_keys = allocate_stack(65, np.int64), 64, 1
    for length in range(65):
        by_length[length] = 0
    for i in range(1, count):
        by_length[64 - count_leading_zeros(patterns[i] ^ patterns[i - 1])] += 1
    while shift > min_shift and n_keys + by_length[shift] <= MAX_KEYS:
        n_keys, shift = n_keys + by_length[shift], shift - 1
    return shift


@inline
def _append_keys(out: Any, column: int, patterns: Any, count: int, min_shift: int) -> None:
    """Write a column's keys with counts of 0, and replace each pattern by its key's first cell."""
    out.shifts[column] = shift = _find_shift(patterns, count, min_shift)
    keys, n_classes, last, previous = out.keys, out.n_classes, out.starts[column] - 1, MAGNITUDE
    for i in range(count):
        key = patterns[i] >> shift
        last, previous = last + (key != previous), key
        keys[last], patterns[i] = key, last * n_classes
    out.starts[column + 1], counts = last + 1, out.counts
    for cell in range(out.starts[column] * n_classes, (last + 1) * n_classes):
        counts[cell] = 0.0


@kernel
def convert_to_patterns() -> Callable[..., int]:
    """Write the pattern of each value by [column, row], or `MAGNITUDE` if it is not counted.

    `tagged` gets the same with the row's index in the bits of `mask`.
    """

    def convert_to_patterns(
        job: AccumulateArguments, values: Floats, n_rows: int, mask: int, out: Ints, tagged: Ints
    ) -> int:
        has_infinity, weights, bits = False, job.weights, make_pointer(values, np.int64)
        for first in range(0, job.n_columns * n_rows, n_rows):
            for row in range(n_rows):
                x, pattern = values[first + row], bits[first + row]
                has_infinity |= abs(x) == math.inf
                pattern = 0 if x == 0.0 else pattern ^ ((pattern >> 63) & MAGNITUDE)
                is_counted = (x == x) & (weights[row] > 0.0 if to_address(weights) else True)
                out[first + row] = pattern = pattern if is_counted else MAGNITUDE
                tagged[first + row] = pattern & ~mask | row & mask
        return BAD_VALUE if has_infinity else 0

    return convert_to_patterns


@kernel
def count_sorted_rows() -> Callable[..., int]:
    """Count `patterns` in the order of the rows that ``order & mask`` lists for each column.

    Returns whether they are sorted in that order. `scratch` has an item for each row.
    """

    def count_sorted_rows(
        job: AccumulateArguments,
        patterns: Ints,
        order: Ints,
        n_rows: int,
        mask: int,
        scratch: Ints,
        out: HistogramArrays,
    ) -> int:
        weights, counts = job.weights, out.counts
        for j in range(job.n_columns):
            rows, count, is_sorted, previous = order + j * n_rows, 0, True, ~MAGNITUDE
            for i in range(n_rows):
                scratch[i] = pattern = patterns[j * n_rows + (rows[i] & mask)]
                is_sorted, previous = is_sorted & (previous <= pattern), pattern
                count += pattern != MAGNITUDE
            if not is_sorted:
                return 0
            _append_keys(out, j, scratch, count, 0)
            for i in range(count):
                row = rows[i] & mask
                weight = weights[row] if to_address(weights) else 1.0
                counts[scratch[i] + get_class_index(job, row)] += weight
        return 1

    return count_sorted_rows


@kernel
def analyze_sample() -> Callable[..., None]:
    """Write the shift and the window's top for each column of sorted patterns.

    More rows can only raise a shift, so starting from these saves most of the coarsening.
    """

    def analyze_sample(
        patterns: Ints, n_columns: int, n_rows: int, shifts: Ints, tops: Ints
    ) -> None:
        for j in range(n_columns):
            column, count, top = patterns + j * n_rows, n_rows, 0
            while count and column[count - 1] == MAGNITUDE:
                count -= 1
            shifts[j] = shift = _find_shift(column, count, 0)
            if count:  # the few most extreme values may be outliers
                top = max(~column[count // 1000], column[count - 1 - count // 1000])
            tops[j] = min((top >> shift) + _WINDOW_MARGIN, MAX_PATTERN >> shift)

    return analyze_sample


@inline
def _list_window(tables: Any, column: int, window: Any, patterns: Any, slots: Any) -> int:
    """List the slots of a window that have a count, in ascending order of their patterns."""
    shift, top, count = tables.window_shifts[column], tables.window_tops[column], 0
    is_used = allocate_stack(WINDOW_PITCH, np.int32)
    for slot in range(WINDOW_PITCH):
        is_used[slot] = 0
    for c in range(tables.n_classes):
        for slot in range(WINDOW_PITCH):
            is_used[slot] |= window[c * WINDOW_PITCH + slot] > 0
    for distance in range(WINDOW_KEYS):
        patterns[count], slots[count] = ~((top - distance) << shift), 2 * distance + 1
        count += is_used[2 * distance + 1]
    patterns[count], slots[count] = 0, ZERO_SLOT
    count += is_used[ZERO_SLOT]
    for slot in range(MISS_SLOT - 2, -1, -2):
        patterns[count], slots[count] = (top - (slot >> 1)) << shift, slot
        count += is_used[slot]
    return count


@kernel
def export_tables(count_dtype: Any) -> Callable[..., None]:
    """Merge each window with its hash table, whose keys `order` lists in ascending order."""

    def export_tables(
        tables: HistogramTables, n_columns: int, order: Ints, pitch: int, out: HistogramArrays
    ) -> None:
        patterns, slots = (
            allocate_stack(_MAX_ENTRIES, np.int64),
            allocate_stack(_MAX_ENTRIES, np.int64),
        )
        n_classes, counts = tables.n_classes, out.counts
        for j in range(n_columns):
            window = make_pointer(tables.windows, count_dtype) + j * n_classes * WINDOW_PITCH
            n_slots = (
                _list_window(tables, j, window, patterns, slots) if tables.window_shifts[j] else 0
            )
            count = n_slots + tables.sizes[j]
            for i in range(tables.sizes[j] - 1, -1, -1):  # a negative slot is a hashed key
                index = j * tables.capacity + order[j * pitch + i]
                pattern = tables.keys[index] << tables.shifts[j]
                while n_slots and patterns[n_slots - 1] > pattern:
                    patterns[n_slots + i], slots[n_slots + i] = (
                        patterns[n_slots - 1],
                        slots[n_slots - 1],
                    )
                    n_slots -= 1
                patterns[n_slots + i], slots[n_slots + i] = pattern, ~index
            _append_keys(out, j, patterns, count, tables.shifts[j])
            for i in range(count):
                for c in range(n_classes):
                    if slots[i] < 0:
                        counts[patterns[i] + c] += tables.counts[~slots[i] * n_classes + c]
                    else:
                        counts[patterns[i] + c] += window[c * WINDOW_PITCH + slots[i]]

    return export_tables
