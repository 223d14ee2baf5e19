"""Locating and numbering the strings of an Arrow array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import inline, kernel
from fastnb.kernels.labels import HASH_MULTIPLIER
from fastnb.kernels.pointers import allocate_stack, make_pointer, to_address
from fastnb.kernels.simd import has_any_lane, sum_lanes
from fastnb.runtime.memory import Int32s, Ints
from fastnb.runtime.text_abi import (
    MAX_STRING_LEVELS,
    PREFIX_BYTES,
    UTF8,
    ArrowStrings,
    StringLevels,
)

_MAX_INLINE = 12  # bytes of a string that its view holds
_PAGE_BYTES = 4096
_MAX_PROBES = 64
_WORDS = PREFIX_BYTES // 4
_MASKS_SIZE = 2 * PREFIX_BYTES


@inline
def _load_fields(array: Any) -> Any:
    """Read once the fields that the compiler would otherwise read again after every store."""
    buffers = array.buffers, array.buffer_sizes, array.n_buffers
    return array.offset, array.validity, array.index, array.index_size, buffers


@inline
def _locate_string(fields: Any, row: int) -> tuple[int, int]:
    """Return an address and a length: 0 and 0 for a null, and a length below 0 if out of bounds."""
    offset, validity, index, index_size, (buffers, sizes, n_buffers) = fields
    row, buffer = row + offset, 0
    if to_address(validity) and not validity[row >> 3] >> (row & 7) & 1:
        return 0, 0
    if index_size == 16:
        view = make_pointer(index, np.int32) + 4 * row
        length, buffer, start = view[0], view[2], view[3]
        if length <= _MAX_INLINE:
            return to_address(view + 1), length
    elif index_size == 8:
        start = make_pointer(index, np.int64)[row]
        length = make_pointer(index, np.int64)[row + 1] - start
    else:
        start = make_pointer(index, np.int32)[row]
        length = make_pointer(index, np.int32)[row + 1] - start
    if not (0 <= buffer < n_buffers and 0 <= start <= sizes[buffer] - length):
        return 0, -1
    return buffers[buffer] + start, length


@kernel
def locate_strings() -> Callable[..., int]:
    """Write the documents of rows `start` to `stop`, and return whether all are in bounds."""

    def locate_strings(array: ArrowStrings, start: int, stop: int, documents: Ints) -> int:
        for row in range(start, stop):
            document = documents + 3 * (row - start)
            (document[0], document[1]), document[2] = _locate_string(_load_fields(array), row), UTF8
            if document[1] < 0:
                return 0
        return 1

    return locate_strings


@inline
def _load_part(address: int, length: int, masks: Any) -> Any:
    """Load at most `PREFIX_BYTES` bytes, padded with zeros, without reading into another page."""
    length = min(length, PREFIX_BYTES)
    if not length or address & (_PAGE_BYTES - 1) > _PAGE_BYTES - PREFIX_BYTES:
        copy = allocate_stack(PREFIX_BYTES, np.uint8)
        make_pointer(copy, np.uint32, _WORDS)[0] = 0
        for i in range(length):
            copy[i] = make_pointer(address, np.uint8)[i]
        address = to_address(copy)
    mask = make_pointer(masks + (PREFIX_BYTES - length), np.uint32, _WORDS)[0]
    return make_pointer(address, np.uint32, _WORDS)[0] & mask


@kernel
def factorize_strings() -> Callable[..., int]:
    """Write the code of each row from `start` to `stop`, or -1 for a null, and add new levels.

    Returns 0 if the table is too full, or a string is out of bounds.
    """

    def factorize_strings(
        array: ArrowStrings, start: int, stop: int, levels: StringLevels, codes: Int32s
    ) -> int:
        masks, factors = allocate_stack(_MASKS_SIZE, np.uint8), allocate_stack(_WORDS, np.uint32)
        for i in range(_MASKS_SIZE):
            masks[i] = 255 * (i < PREFIX_BYTES)
        for i in range(_WORDS):
            factors[i] = (HASH_MULTIPLIER * (i + 1) ** 3 >> 32) | 1
        slots, spans, fields = levels.slots, levels.spans, _load_fields(array)
        prefixes = make_pointer(levels.prefixes, np.uint32, _WORDS)
        for row in range(start, stop):
            address, length = _locate_string(fields, row)
            if length < 0:
                return 0
            if not address:
                codes[row] = -1
                continue
            prefix = mixed = _load_part(address, length, masks)
            for at in range(PREFIX_BYTES, length, PREFIX_BYTES):
                mixed = (mixed ^ (mixed >> 15)) * 31 + _load_part(address + at, length - at, masks)
            mixed = (mixed ^ (mixed >> 15)) * make_pointer(factors, np.uint32, _WORDS)[0]
            slot = (sum_lanes(mixed) + length) * HASH_MULTIPLIER >> 40
            for probe in range(_MAX_PROBES + 1):
                slot = (slot + 1) & (8 * MAX_STRING_LEVELS - 1)
                code = slots[slot] - 1
                if probe == _MAX_PROBES or (code < 0 and levels.count == MAX_STRING_LEVELS):
                    return 0
                if code < 0:
                    code = levels.count
                    spans[2 * code], spans[2 * code + 1] = address, length
                    prefixes[code * _WORDS], slots[slot], levels.count = prefix, code + 1, code + 1
                    break
                if spans[2 * code + 1] == length and not has_any_lane(
                    prefixes[code * _WORDS] != prefix
                ):
                    at = PREFIX_BYTES
                    while at < length and not has_any_lane(
                        _load_part(address + at, length - at, masks)
                        != _load_part(spans[2 * code] + at, length - at, masks)
                    ):
                        at += PREFIX_BYTES
                    if at >= length:
                        break
            codes[row] = code
        return 1

    return factorize_strings
