"""Reading the entries of a few sparse rows into a checked block of columns and floats."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import callback, inline, kernel
from fastnb.kernels.pointers import (
    allocate_stack,
    invoke_callback,
    make_pointer,
    prefetch_line,
    to_address,
)
from fastnb.kernels.simd import (
    convert_lanes,
    fill_lanes,
    fma,
    has_any_lane,
    load_lanes,
    sum_lanes,
    where,
)
from fastnb.kernels.value_checks import check_values, get_status
from fastnb.runtime.abi import (
    BAD_INDEX,
    BINARY,
    CANONICAL,
    ENTRY_LANES,
    MAX_MAGNITUDE,
    THRESHOLD,
    InputView,
)
from fastnb.runtime.cpu import LINE_BYTES
from fastnb.runtime.memory import Bytes, Ints


@kernel
def measure_longest_row(index_type: Any) -> Callable[..., int]:
    """Return the most entries in a row of a compressed matrix, or -1 if `indptr` decreases."""

    def measure_longest_row(indptr: Bytes, n_rows: int) -> int:
        offsets = make_pointer(indptr, index_type, ENTRY_LANES)
        signs = longest = fill_lanes(offsets, 0)
        for row in range(0, n_rows, ENTRY_LANES):
            stops = load_lanes(offsets + (row + 1), n_rows - row)
            lengths = stops - load_lanes(offsets + row, n_rows - row)
            signs, longest = signs | stops | lengths, where(lengths > longest, lengths, longest)
        lanes = allocate_stack(ENTRY_LANES, np.int64, ENTRY_LANES)
        lanes[0], result = longest, 0
        for lane in range(ENTRY_LANES):
            result = max(result, make_pointer(lanes, np.int64)[lane])
        return -1 if has_any_lane(signs < 0) else result

    return measure_longest_row


@inline
def _is_canonical(source: Any, ends: Any, count: int) -> bool:
    """Whether the columns increase within each row."""
    columns, n_entries = source.entry_columns, ends[count - 1]
    vectors = make_pointer(columns, np.int32, ENTRY_LANES)
    descents = fill_lanes(vectors, 0)
    for e in range(1, n_entries, ENTRY_LANES):
        descents += where(vectors[e] <= vectors[e - 1], fill_lanes(vectors, 1), 0)
    # The padding is higher than any column, but does not increase.
    n_descents = sum_lanes(descents) - max(-(n_entries - 1) % ENTRY_LANES - 1, 0)
    for i in range(1, count):
        start = ends[i - 1]
        if 0 < start < ends[i]:
            n_descents -= columns[start] <= columns[start - 1]
    return n_entries < 2 or n_descents == 0


@inline
def _sum_duplicates(source: Any, ends: Any, count: int) -> None:
    """Sum the entries of each row that share a column, in place."""
    columns, values, seen = source.entry_columns, source.entry_values, source.seen
    start = kept = 0
    for i in range(count):
        size = 64
        while size < 8 * (ends[i] - start):
            size *= 2
        for slot in range(0, size, 16):
            make_pointer(seen, np.int32, 16)[slot] = -1
        for e in range(start, ends[i]):
            column, value = columns[e], values[e]
            slot = (column * 0x9E3779B1 >> 20) & (size - 1)
            while seen[slot] >= 0 and columns[seen[slot]] != column:
                slot = (slot + 1) & (size - 1)
            if seen[slot] >= 0:
                values[seen[slot]] += value
            else:
                seen[slot], columns[kept], values[kept] = kept, column, value
                kept += 1
        start, ends[i] = ends[i], kept


@inline
def _pad_entries(source: Any, n_entries: int) -> None:
    make_pointer(source.entry_columns, np.int32, ENTRY_LANES)[n_entries] = source.width
    make_pointer(source.entry_values, np.float64, ENTRY_LANES)[n_entries] = 0.0


@inline
def _convert_values(source: Any, n_entries: int, value_flags: int, threshold: float) -> int:
    values = make_pointer(source.entry_values, np.float64, ENTRY_LANES)
    error_lanes = fill_lanes(values, 0.0)
    for e in range(0, n_entries, ENTRY_LANES):
        values[e], error_lanes = check_values(values[e], value_flags, threshold, error_lanes)
    return get_status(error_lanes)


@callback
def check_entries() -> Callable[..., int]:
    """The part of `read_sparse` that is the same for all dtypes.

    `is_valid` is whether all values are known to be bounded and not negative.
    """

    def check_entries(
        source: InputView, ends: Ints, count: int, value_flags: int, threshold: float, is_valid: int
    ) -> int:
        _pad_entries(source, ends[count - 1])
        if value_flags & CANONICAL and not _is_canonical(source, ends, count):
            _sum_duplicates(source, ends, count)
            _pad_entries(source, ends[count - 1])
        if not is_valid or value_flags & BINARY:
            return _convert_values(source, ends[count - 1], value_flags, threshold)
        if value_flags & THRESHOLD:
            _convert_values(source, ends[count - 1], THRESHOLD, threshold)
        return 0

    return check_entries


@callback
def read_sparse(index_type: Any, input_dtype: Any) -> Callable[..., int]:
    """Copy and check the entries of rows ``order[first:first + count]``; null selects all rows.

    Row i ends at ``ends[i]`` in the source's workspace. A vector of zeros in column
    ``source.width`` follows the last. The next `count` rows of `order` are prefetched; without
    it, the caller uses `prefetch_entries`.
    """
    unsigned_type = np.dtype(np.dtype(index_type).str.replace("i", "u")).type
    index_size, item_size = np.dtype(index_type).itemsize, np.dtype(input_dtype).itemsize
    per_line = LINE_BYTES // item_size

    def read_sparse(
        source: InputView,
        order: Ints,
        first: int,
        count: int,
        ends: Ints,
        value_flags: int,
        threshold: float,
    ) -> int:
        offsets, is_listed = make_pointer(source.indptr, index_type), to_address(order) != 0
        indices = make_pointer(source.indices, unsigned_type, ENTRY_LANES)
        data = make_pointer(source.data, input_dtype, ENTRY_LANES)
        columns = make_pointer(source.entry_columns, np.int32, ENTRY_LANES)
        values = make_pointer(source.entry_values, np.float64, ENTRY_LANES)
        highest, lowest = fill_lanes(indices, 0), fill_lanes(values, 0.0)
        squares, n_entries, stop = lowest, 0, 0
        for i in range(count if is_listed else 1):  # consecutive rows are copied as one
            row = order[first + i] if is_listed else first
            start, stop = np.int64(offsets[row]), offsets[row + (1 if is_listed else count)]
            later = np.int64(offsets[order[first + count + i]]) if is_listed else 0
            for e in range(0, stop - start, ENTRY_LANES):
                if is_listed:
                    prefetch_line(indices + (later + e))
                    for line in range(0, ENTRY_LANES, per_line):
                        prefetch_line(data + (later + e + line))
                left = stop - start - e
                if is_listed or left < ENTRY_LANES:
                    column = load_lanes(indices + (start + e), left)
                    x = convert_lanes(load_lanes(data + (start + e), left), np.float64)
                else:
                    column, x = indices[start + e], convert_lanes(data[start + e], np.float64)
                highest = where(column > highest, column, highest)
                lowest, squares = where(x < lowest, x, lowest), fma(x, x, squares)
                columns[n_entries + e], values[n_entries + e] = column, x
            if is_listed:
                prefetch_line(indices + (later + stop - start))
                prefetch_line(data + (later + stop - start))
            ends[i] = n_entries = n_entries + stop - start
        if not is_listed:
            for i in range(count):
                ends[i] = offsets[first + i + 1] - offsets[first]
            source.next_indices = make_pointer(indices + stop, np.uint8)
            source.next_data = make_pointer(data + stop, np.uint8)
            source.index_size, source.item_size = index_size, item_size
        if has_any_lane(highest >= source.width):
            return BAD_INDEX
        is_valid = sum_lanes(squares) <= MAX_MAGNITUDE**2 and not has_any_lane(lowest < 0.0)
        return invoke_callback(
            source.checker, source, ends, count, value_flags, threshold, int(is_valid)
        )

    return read_sparse


@inline
def read_entries(source: Any, order: Any, first: int, count: int, ends: Any, checks: Any) -> int:
    """Call the source's `read_sparse`. `checks` is (value flags, threshold)."""
    return invoke_callback(source.reader, source, order, first, count, ends, checks[0], checks[1])


@inline
def locate_next_entries(source: Any) -> Any:
    """Return the first argument of `prefetch_entries`, after `read_entries` has been called."""
    return source.next_indices, source.index_size, source.next_data, source.item_size


@inline
def prefetch_entries(location: Any, e: int, non_temporal: bool) -> None:
    """Prefetch entry `e` of the rows after those that were read. Call it for every fourth."""
    indices, index_size, data, item_size = location
    if non_temporal:
        prefetch_line(indices + e * index_size, True)
        prefetch_line(data + e * item_size, True)
    else:
        prefetch_line(indices + e * index_size)
        prefetch_line(data + e * item_size)
