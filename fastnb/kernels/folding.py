"""From a document in any encoding to folded UTF-8: lower case, with spaces for separators."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.bits import count_set_bits, count_trailing_zeros, pack_mask
from fastnb.kernels.decorators import callback, inline, kernel
from fastnb.kernels.pointers import (
    allocate_stack,
    invoke_callback,
    make_pointer,
    prefetch_line,
    to_address,
)
from fastnb.kernels.sequences import get_type
from fastnb.kernels.simd import convert_lanes, fill_lanes, has_any_lane, where
from fastnb.runtime.memory import Bytes, Int32s, Ints
from fastnb.runtime.text_abi import (
    CAPITAL_SIGMA,
    CASE_IGNORABLE,
    CASED,
    LATIN1,
    NO_SEPARATOR,
    NOT_A_STRING,
    PAGE_BITS,
    SPACE,
    UNSPACED,
    WHITESPACE,
    StringApi,
    TextWorkspace,
    TokenizerOptions,
)

_STEP = 32  # code units in a vector
_MEMORY_PAGE = 4096
_FINAL_SIGMA = int.from_bytes("ς".encode(), "little")


@inline
def describe_string(api: Any, item: int, document: Any) -> bool:
    """Write the document for the Python object at an address; return whether it is a str or None.

    The three functions only read fields of an immutable object, so they need no GIL.
    """
    if get_type(item) != api.string_type:
        document[0], document[1], document[2] = 0, 0 if item == api.none else NOT_A_STRING, LATIN1
        return item == api.none
    document[0] = invoke_callback(api.get_data, item)
    document[1] = invoke_callback(api.get_length, item)
    document[2] = invoke_callback(api.get_kind, item) & 7
    return True


@kernel
def describe_strings() -> Callable[..., int]:
    """Write a document for each Python object, and return how many are neither str nor None."""

    def describe_strings(api: StringApi, objects: Bytes, n_items: int, documents: Ints) -> int:
        items, n_others = make_pointer(objects, np.int64), 0
        for row in range(n_items):
            prefetch_line(items[min(row + 16, n_items - 1)])
            n_others += not describe_string(api, items[row], documents + 3 * row)
        return n_others

    return describe_strings


@inline
def is_ascii(data: Any, length: int) -> bool:
    """Whether no byte has its high bit set."""
    union = np.uint8(0)
    for index in range(length):
        union = np.uint8(union | data[index])
    return bool(union < 128)


@callback
def decode_utf8() -> Callable[..., int]:
    """Write the code points and return their count, or -1 if the bytes are not valid UTF-8."""

    def decode_utf8(data: Bytes, length: int, code_points: Int32s) -> int:
        tail, decoded = allocate_stack(32, np.uint8), allocate_stack(16, np.int32)
        n_points, carry = 0, 0
        for start in range(0, length, 16):
            source, size = make_pointer(data + start, np.uint8, 16), min(16, length - start)
            if length - start < 19:
                make_pointer(tail, np.uint8, 32)[0] = 0
                for index in range(length - start):
                    tail[index] = data[start + index]
                source = make_pointer(tail, np.uint8, 16)
            # Each lane decodes its byte as a leading byte; continuation bytes are then dropped.
            lead = convert_lanes(source[0], np.int32)
            two = lead << 6 & 0xFC0 | convert_lanes(source[1], np.int32) & 63
            three = two << 6 | convert_lanes(source[2], np.int32) & 63
            four = (three << 6 | convert_lanes(source[3], np.int32) & 63) & 0x3FFFFF
            point = where(lead >= 0xC0, two, lead)
            point = where(lead >= 0xF0, four, where(lead >= 0xE0, three & 0xFFFF, point))
            least = where(lead >= 0xC0, fill_lanes(lead, 0x80), 0)
            least = where(lead >= 0xF0, 0x10000, where(lead >= 0xE0, 0x800, least))
            is_invalid = (point < least) | (point > 0x10FFFF) | (lead >= 0xF8)
            continuations = pack_mask(source[0] & 0xC0 == 0x80)
            carry |= pack_mask(source[0] >= 0xC0) << 1 | pack_mask(source[0] >= 0xE0) << 2
            carry |= pack_mask(source[0] >= 0xF0) << 3
            if has_any_lane(is_invalid) or carry & 0xFFFF != continuations:
                return -1
            carry >>= 16
            make_pointer(decoded, np.int32, 16)[0] = point
            leads = ~continuations & (1 << size) - 1
            for lane in range(16):
                code_points[n_points] = decoded[lane]
                n_points += leads >> lane & 1
        return -1 if carry else n_points

    return decode_utf8


@inline
def _fold_ascii(characters: Any, separator: int, case_bit: int) -> Any:
    folded = where(characters - 65 < 26, characters | case_bit, characters)
    if separator == WHITESPACE:
        return where((characters - 9 < 5) | (characters - 28 < 4), 32, folded)
    is_word = ((characters | 32) - 97 < 26) | (characters - 48 < 10) | (characters == 95)
    return where(is_word, folded, 32)


@inline
def _append_entry(text: Any, size: int, entry: int) -> int:
    make_pointer(text + size, np.int32)[0] = entry
    return size + (entry >> 32 & 0xFF)


@inline
def _finds_cased(table: Any, units: Any, start: int, stop: int, step: int) -> bool:
    """Whether the first character that is not case-ignorable is cased."""
    while start != stop and table[np.int64(units[start])] & CASE_IGNORABLE:
        start += step
    return start != stop and table[np.int64(units[start])] & CASED != 0


@callback
def fold_text(unit: Any) -> Callable[..., int]:
    """Write a space and the folded code points to the workspace's text, and return its size.

    A run of an unspaced script is written as its bigrams. The result is -1 after marking the
    pages of the fold table that are missing.
    """
    vector_bytes = _STEP * np.dtype(unit).itemsize

    def fold_text(
        options: TokenizerOptions, workspace: TextWorkspace, data: Bytes, length: int
    ) -> int:
        units, table, text = make_pointer(data, unit), options.fold_table, workspace.text
        separator, case_bit = options.separator, options.case_bit
        index, size, is_complete = 0, 1, True
        text[0] = 32
        while index < length:
            count = min(_STEP, length - index)
            # A vector may extend past the document, but only within a memory page that it uses.
            page_offset = to_address(units + index) % _MEMORY_PAGE
            is_readable = count == _STEP or page_offset <= _MEMORY_PAGE - vector_bytes
            stop = index + count
            if is_readable and separator != NO_SEPARATOR:
                vector = make_pointer(data, unit, _STEP)[index]
                folded = _fold_ascii(convert_lanes(vector, np.uint8), separator, case_bit)
                make_pointer(text, np.uint8, _STEP)[size] = folded
                others = pack_mask(vector > 127) & (1 << count) - 1
                if not others:
                    index, size = stop, size + count
                    continue
                skipped = count_trailing_zeros(others)
                if count_set_bits(others) <= 3:  # an accent or a quotation mark in ASCII text
                    stop = index + skipped + 1
                index, size = index + skipped, size + skipped
            while index < stop:
                entry = table[np.int64(units[index])]
                index += 1
                if entry > 0:
                    size = _append_entry(text, size, entry)
                elif entry & UNSPACED:
                    text[size] = 32
                    size = _append_entry(text, size + 1, entry)
                    first = index
                    while index < length and table[np.int64(units[index])] & UNSPACED:
                        if index > first:
                            text[size] = 32
                            size = _append_entry(text, size + 1, entry)
                        entry = table[np.int64(units[index])]
                        size = _append_entry(text, size, entry)
                        index += 1
                    text[size] = 32
                    size += 1
                elif entry & SPACE:
                    while index < length and table[np.int64(units[index])] & SPACE:
                        index, entry = index + 1, table[32]
                    size = _append_entry(text, size, entry)
                elif entry & CAPITAL_SIGMA:
                    follows_cased = _finds_cased(table, units, index - 2, -1, -1)
                    if follows_cased and not _finds_cased(table, units, index, length, 1):
                        entry = 2 << 32 | _FINAL_SIGMA
                    size = _append_entry(text, size, entry)
                else:
                    workspace.missing_pages[units[index - 1] >> PAGE_BITS] = 1
                    is_complete = False
        return size if is_complete else -1

    return fold_text
