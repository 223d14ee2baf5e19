"""Finding the distinct labels without sorting the rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import inline, kernel
from fastnb.kernels.pointers import allocate_stack, make_pointer, offset_pointer
from fastnb.kernels.simd import (
    convert_lanes,
    fill_lanes,
    has_any_lane,
    load_lanes,
    mask_first_lanes,
    where,
)
from fastnb.runtime.abi import SMALL_LABEL_LIMIT
from fastnb.runtime.cpu import LANES
from fastnb.runtime.memory import Bytes, Int32s, Ints, Strided

_CHUNK = 256
_MAX_CONVERTED = 2**30
HASH_MULTIPLIER = -0x61C8864680B583EB  # 2**64 over the golden ratio, for hashing


@kernel
def mark_small_labels(input_dtype: Any) -> Callable[..., int]:
    """Mark the slot of each contiguous label in `seen`, and return whether all have one.

    A whole number from ``-SMALL_LABEL_LIMIT`` up to that limit has its low bits as its slot. They
    are written to `slots` too, if `writes`.
    """
    is_float, is_unsigned = (np.dtype(input_dtype).kind == kind for kind in "fu")
    lanes = 2 * LANES

    def mark_small_labels(
        data: Bytes, start: int, stop: int, seen: Bytes, slots: Int32s, writes: int
    ) -> int:
        labels, buffer = make_pointer(data, input_dtype, lanes), allocate_stack(_CHUNK, np.int32)
        vectors = make_pointer(buffer, np.int32, lanes)
        zeros = low_marks = fill_lanes(vectors, 0)
        for first in range(start, stop, _CHUNK):
            count, bits, shifted_bits, marks = min(_CHUNK, stop - first), zeros, zeros, zeros
            for i in range(0, count, lanes):
                if count == _CHUNK:
                    x = labels[first + i]
                else:  # the first label fills the last vector
                    x = load_lanes(labels + (first + i), count - i)
                    x = where(
                        mask_first_lanes(x, count - i), x, make_pointer(data, input_dtype)[first]
                    )
                inside = (
                    where((x > -_MAX_CONVERTED) & (x < _MAX_CONVERTED), x, 0) if is_float else x
                )
                label = convert_lanes(inside, np.int32)
                is_exact = convert_lanes(label, input_dtype) == x
                if is_unsigned:  # the highest values convert to negative ones and back
                    is_exact &= label >= 0
                label = where(is_exact, label, SMALL_LABEL_LIMIT)
                bits, shifted_bits = bits | label, shifted_bits | (label + SMALL_LABEL_LIMIT)
                marks |= 1 << (label & 31)
                vectors[i] = label & (2 * SMALL_LABEL_LIMIT - 1)
            if has_any_lane(shifted_bits & -2 * SMALL_LABEL_LIMIT != 0):
                return 0
            if has_any_lane(bits & -32 != 0):
                for i in range(count):
                    seen[buffer[i]] = 1
            else:
                low_marks |= marks
            for i in range(count if writes else 0):
                slots[first + i] = buffer[i]
        vectors[0], union = low_marks, 0
        for i in range(lanes):
            union |= buffer[i]
        for i in range(32):
            seen[i] |= union >> i & 1
        return 1

    return mark_small_labels


@inline
def _are_equal(one: Any, other: Any, n_words: int) -> bool:
    different = np.int64(0)
    for w in range(n_words):
        different |= np.int64(one[w]) ^ np.int64(other[w])
    return not different


@kernel
def factorize_items(word: Any) -> Callable[..., int]:
    """Number fixed-size items by their bytes, in order of first appearance.

    Writes each item's number to `codes` and each number's first row to `firsts`. Returns how many
    there are, or -1 past a quarter of the size of `table`, a power of two that holds zeros.
    """

    def factorize_items(
        items: Strided,
        n_words: int,
        start: int,
        stop: int,
        codes: Int32s,
        firsts: Ints,
        table: Int32s,
        table_size: int,
    ) -> int:
        data, stride, found = make_pointer(items[0], word), items[1], 0
        for i in range(start, stop):
            item, mixed = offset_pointer(data, i * stride), np.int64(0)
            for w in range(n_words):
                mixed = (mixed + np.int64(item[w])) * HASH_MULTIPLIER
                mixed ^= mixed >> 32
            slot = (mixed * HASH_MULTIPLIER >> 40) & (table_size - 1)
            while table[slot] and not _are_equal(
                item, offset_pointer(data, firsts[table[slot] - 1] * stride), n_words
            ):
                slot = (slot + 1) & (table_size - 1)
            if not table[slot]:
                if 4 * found >= table_size:
                    return -1
                firsts[found] = i
                found += 1
                table[slot] = found
            codes[i] = table[slot] - 1
        return found

    return factorize_items


@kernel
def remap_codes() -> Callable[..., None]:
    """``out[i] = numbers[codes[i] + 1]``."""

    def remap_codes(codes: Int32s, count: int, numbers: Int32s, out: Int32s) -> None:
        for i in range(count):
            out[i] = numbers[codes[i] + 1]

    return remap_codes


@kernel
def count_matches() -> Callable[..., int]:
    """Count the rows where ``indices[codes[i]] == predicted[i]``, for int32 `codes`."""

    def count_matches(codes: Strided, count: int, indices: Ints, predicted: Ints) -> int:
        n_matches = 0
        for i in range(count):
            n_matches += indices[make_pointer(codes[0] + i * codes[1], np.int32)[0]] == predicted[i]
        return n_matches

    return count_matches
