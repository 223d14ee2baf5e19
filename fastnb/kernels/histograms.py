"""Count numbers by the leading bits of their order-preserving bit pattern.

A column keeps the most bits with which it has at most `MAX_KEYS` keys. That depends only on the
set of its values, so counts merge exactly.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.bits import count_trailing_zeros, pack_mask
from fastnb.kernels.class_order import get_class_index
from fastnb.kernels.decorators import callback, inline, kernel
from fastnb.kernels.labels import HASH_MULTIPLIER
from fastnb.kernels.pointers import (
    allocate_stack,
    invoke_callback,
    make_pointer,
    prefetch_line,
    to_address,
)
from fastnb.kernels.readers import locate_column, read_columns
from fastnb.kernels.simd import convert_lanes, fill_lanes, reinterpret_bits, where
from fastnb.kernels.value_checks import check_values, get_status
from fastnb.runtime.abi import BAD_VALUE, MISSING, AccumulateArguments, InputView
from fastnb.runtime.cpu import LANES, LINE_BYTES
from fastnb.runtime.histogram_abi import (
    HASH_SLOTS,
    MAGNITUDE,
    MAX_KEYS,
    MISS_SLOT,
    WINDOW_KEYS,
    WINDOW_PITCH,
    ZERO_SLOT,
    HistogramTables,
)
from fastnb.runtime.memory import Floats, Int32s, Ints

_TILE_ROWS = 256
_TILE_COLUMNS = 8  # a cache line of a row
_TILE_SIZE = (_TILE_COLUMNS + LANES) * _TILE_ROWS
_MISS_WORDS = _TILE_ROWS // 64
_NO_KEY = np.iinfo(np.int64).min  # the pattern of a NaN


@inline
def _hash_key(key: Any) -> Any:
    """Return the first slot to probe. With the signs interleaved, a run has no collisions."""
    return (((key << 1) ^ (key >> 63)) * HASH_MULTIPLIER >> 51) & (HASH_SLOTS - 1)


@inline
def _locate_table(tables: Any, column: int) -> tuple[Any, Any, Any]:
    """Return the slots, keys and counts of `column`."""
    slots, first = make_pointer(tables.slots, np.int16), column * tables.capacity
    return (
        slots + column * HASH_SLOTS,
        tables.keys + first,
        tables.counts + first * tables.n_classes,
    )


@inline
def _find_slot(slots: Any, keys: Any, key: int) -> int:
    """Return the slot that holds `key`, or the empty one where it belongs."""
    slot = _hash_key(key)
    while slots[slot] and keys[slots[slot] - 1] != key:
        slot = (slot + 1) & (HASH_SLOTS - 1)
    return slot


@inline
def _rehash_keys(slots: Any, keys: Any, n_bits: int, new_keys: Any, indices: Any) -> int:
    """Hash a full table's `keys` without `n_bits` into `new_keys`, and return their number."""
    for slot in range(HASH_SLOTS):
        slots[slot] = 0
    size = 0
    for i in range(MAX_KEYS + 1):
        key = keys[i] >> n_bits
        slot = _find_slot(slots, new_keys, key)
        if not slots[slot]:
            new_keys[size] = key
            size += 1
            slots[slot] = size
        indices[i] = slots[slot] - 1
    return size


@callback
def coarsen_histogram() -> Callable[..., int]:
    """Drop the fewest further bits that leave at most `MAX_KEYS` keys."""
    capacity = MAX_KEYS + 1

    def coarsen_histogram(tables: HistogramTables, column: int) -> int:
        new_keys, indices = allocate_stack(capacity, np.int64), allocate_stack(capacity, np.int64)
        (slots, keys, counts), n_classes = _locate_table(tables, column), tables.n_classes
        low, high = 1, 54 - tables.shifts[column]
        while low < high:
            # After the first time, one bit is nearly always enough.
            middle = low if tables.shifts[column] and low < 3 else (low + high) // 2
            if _rehash_keys(slots, keys, middle, new_keys, indices) <= MAX_KEYS:
                high = middle
            else:
                low = middle + 1
        tables.sizes[column] = _rehash_keys(slots, keys, low, keys, indices)
        tables.shifts[column] += low
        for i in range(capacity):
            if indices[i] != i:  # always lower, so its previous counts have already moved
                old, new = counts + i * n_classes, counts + indices[i] * n_classes
                for c in range(n_classes):
                    new[c] += old[c]
                    old[c] = 0.0
        return 0

    return coarsen_histogram


@inline
def _insert_key(tables: Any, column: int, pattern: int) -> Any:
    """Return the address of the class counts of a bit pattern's key, which is added if new."""
    slots, keys, counts = _locate_table(tables, column)
    while True:
        key = pattern >> tables.shifts[column]
        slot = _find_slot(slots, keys, key)
        if slots[slot]:
            return counts + (slots[slot] - 1) * tables.n_classes
        size = tables.sizes[column]
        keys[size] = key
        tables.sizes[column] = slots[slot] = size + 1
        if size < MAX_KEYS:
            return counts + size * tables.n_classes
        invoke_callback(tables.coarsen, tables, column)


@inline
def _scatter_weights(counts: Any, indices: Any, weights: Any, start: int, stop: int) -> None:
    for r in range(start, stop):
        counts[indices[r]] += weights[r]


@callback
def count_hashed() -> Callable[..., int]:
    """Count `n` values in a hash table. As a callback, the loop has all registers to itself."""

    def count_hashed(
        tables: HistogramTables, column: int, values: Floats, classes: Ints, weights: Floats, n: int
    ) -> int:
        expected_keys = allocate_stack(_TILE_ROWS, np.int64)
        indices = allocate_stack(_TILE_ROWS, np.int64)
        (slots, keys, counts), n_classes = _locate_table(tables, column), tables.n_classes
        vectors, row = make_pointer(values, np.float64, LANES), 0
        error_lanes = fill_lanes(vectors, 0.0)
        while row < n:
            shift = tables.shifts[column]
            for r in range(row & -LANES, n, LANES):
                x, error_lanes = check_values(vectors[r], MISSING, 0.0, error_lanes)
                bits = reinterpret_bits(x + 0.0, np.int64)  # the sum turns -0.0 into 0.0
                key = (bits ^ ((bits >> 63) & MAGNITUDE)) >> shift
                is_counted = (x == x) & (make_pointer(weights, np.float64, LANES)[r] > 0.0)
                make_pointer(expected_keys, np.int64, LANES)[r] = where(is_counted, key, _NO_KEY)
                make_pointer(indices, np.int64, LANES)[r] = _hash_key(key)
            start = row
            while row < n and shift == tables.shifts[column]:
                while row < n:
                    index = slots[indices[row]] - 1
                    if index < 0 or keys[index] != expected_keys[row]:
                        break
                    indices[row] = index * n_classes + classes[row]
                    row += 1
                # An insertion may coarsen the table, which moves the counts.
                _scatter_weights(counts, indices, weights, start, row)
                if row < n and expected_keys[row] != _NO_KEY:
                    key_counts = _insert_key(tables, column, expected_keys[row] << shift)
                    key_counts[classes[row]] += weights[row]
                start = row = row + 1
        return get_status(error_lanes)

    return count_hashed


@callback
def count_windowed(count_dtype: Any) -> Callable[..., int]:
    """Count `n` values in a window, and those outside it in the hash table."""
    lanes, is_weighted = 2 * LANES, count_dtype is np.float64

    def count_windowed(
        tables: HistogramTables,
        column: int,
        values: Floats,
        offsets: Int32s,
        weights: Floats,
        n: int,
    ) -> int:
        indices, misses = (
            allocate_stack(_TILE_ROWS, np.int32),
            allocate_stack(_MISS_WORDS, np.int64),
        )
        shift, top = tables.window_shifts[column], tables.window_tops[column]
        window = (
            make_pointer(tables.windows, count_dtype) + column * tables.n_classes * WINDOW_PITCH
        )
        for first in range(0, n, 64):
            word = 0
            for r in range(first, first + 64, lanes):
                bits = reinterpret_bits(make_pointer(values, np.float64, lanes)[r] + 0.0, np.uint64)
                distance = top - ((bits & MAGNITUDE) >> shift)
                slot = convert_lanes(distance, np.uint32)
                is_miss = (convert_lanes(distance >> 32, np.uint32) != 0) | (slot >= WINDOW_KEYS)
                sign = convert_lanes(bits >> 32, np.uint32) >> 31
                slot = where(is_miss, MISS_SLOT, slot + slot) + sign
                make_pointer(indices, np.int32, lanes)[r] = (
                    slot + make_pointer(offsets, np.int32, lanes)[r]
                )
                word |= pack_mask(is_miss) << (r - first)
            misses[first >> 6] = word if first + 64 <= n else word & ~(-1 << (n - first))
        for r in range(n):
            window[indices[r]] += weights[r] if is_weighted else 1
        for first in range(0, n, 64):
            word = misses[first >> 6]
            while word:
                r, word = first + count_trailing_zeros(word), word & (word - 1)
                if values[r] == 0.0:
                    window[offsets[r] + ZERO_SLOT] += weights[r] if is_weighted else 1
                elif math.isinf(values[r]):
                    return BAD_VALUE
                elif values[r] == values[r] and weights[r] > 0.0:
                    pattern = make_pointer(values, np.int64)[r]
                    pattern ^= (pattern >> 63) & MAGNITUDE
                    _insert_key(tables, column, pattern)[offsets[r] // WINDOW_PITCH] += weights[r]
        return 0

    return count_windowed


@inline
def _prefetch_tile(source: Any, columns: Any, n_columns: int, column: int, row: int) -> None:
    """Prefetch the part of the tile at `row` that is assigned to `column`."""
    data, stride, _ = locate_column(source, columns, column)
    if stride <= 8:
        for offset in range(row * stride, (row + _TILE_ROWS) * stride, LINE_BYTES):
            prefetch_line(data + offset)
        return
    left, right = (
        locate_column(source, columns, 0)[0],
        locate_column(source, columns, n_columns - 1)[0],
    )
    width, n_rows = (
        min(to_address(right) - to_address(left), 16 * n_columns),
        _TILE_ROWS // n_columns + 1,
    )
    for r in range(row + column * n_rows, row + (column + 1) * n_rows):
        for offset in range(0, width, LINE_BYTES):
            prefetch_line(left + (r * stride + offset))
        prefetch_line(right + r * stride)


@kernel
def count_keys() -> Callable[..., int]:
    """Count rows `start` to `stop` with the callbacks `count_hashed` and `count_windowed`."""

    def count_keys(
        arguments: AccumulateArguments,
        source: InputView,
        tables: HistogramTables,
        hashed: int,
        windowed: int,
        start: int,
        stop: int,
    ) -> int:
        tile = allocate_stack(_TILE_SIZE, np.float64, _TILE_ROWS)
        classes = allocate_stack(_TILE_ROWS, np.int64)
        offsets = allocate_stack(_TILE_ROWS, np.int32)
        weights = allocate_stack(_TILE_ROWS, np.float64)
        status, columns, n_columns = 0, arguments.columns, arguments.n_columns
        for row in range(start, stop, _TILE_ROWS):
            n_rows = min(_TILE_ROWS, stop - row)
            for r in range(n_rows):
                classes[r] = get_class_index(arguments, row + r)
                offsets[r] = classes[r] * WINDOW_PITCH
                weights[r] = arguments.weights[row + r] if to_address(arguments.weights) else 1.0
            for first in range(0, n_columns, _TILE_COLUMNS):
                width = min(_TILE_COLUMNS, n_columns - first)
                read_columns(source, columns, first, width, row, n_rows, tile, _TILE_ROWS)
                for j in range(first, first + width):
                    _prefetch_tile(source, columns, n_columns, j, row + _TILE_ROWS)
                    function, labels = hashed, to_address(classes)
                    if tables.window_shifts[j]:
                        function, labels = windowed, to_address(offsets)
                    values = tile + (j - first) * _TILE_ROWS
                    status |= invoke_callback(function, tables, j, values, labels, weights, n_rows)
        return status

    return count_keys


@kernel
def add_keys() -> Callable[..., None]:
    """Add counted keys, whose `shift` is at most the table's, to the table of `column`."""

    def add_keys(
        tables: HistogramTables,
        column: int,
        keys: Ints,
        n_keys: int,
        shift: int,
        counts: Floats,
        classes: Ints,
        n_classes: int,
    ) -> None:
        for i in range(n_keys):
            key_counts = _insert_key(tables, column, keys[i] << shift)
            for c in range(n_classes):
                key_counts[classes[c]] += counts[i * n_classes + c]

    return add_keys
