"""An exact vocabulary: hashing, lookup, sorting and copying of tokens."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.bits import count_trailing_zeros, multiply_folded, pack_mask
from fastnb.kernels.decorators import callback, inline, kernel
from fastnb.kernels.pointers import (
    allocate_stack,
    invoke_callback,
    make_pointer,
    prefetch_line,
    to_address,
)
from fastnb.runtime.memory import Bytes, Int32s, Ints
from fastnb.runtime.text_abi import VocabularyTable

BATCH_SIZE = 128  # tokens whose cache misses overlap
_STEP = 32  # bytes that are compared or copied without a branch
_KEY_SYMBOLS = 7  # in a sort key; a symbol has 9 bits and is a byte plus 1, or 0 past the end
_NO_KEY = (1 << 63) - 1  # greater than any key
_SMALL_GROUP = 32


@inline
def _hash_token(address: int, length: int, seeds: Any, masks: Any) -> int:
    """The seeds are random and secret, so no input can choose its collisions."""
    words, state = make_pointer(address, np.int64), length
    while length > 16:
        state = multiply_folded(words[0] ^ seeds[0], words[1] ^ seeds[1] ^ state)
        words, length = words + 2, length - 16
    mask = make_pointer(masks + (16 - length), np.int64)
    return multiply_folded(words[0] & mask[0] ^ seeds[0], words[1] & mask[1] ^ seeds[1] ^ state)


@inline
def _count_equal_bytes(first: Any, second: Any) -> int:
    return count_trailing_zeros(~pack_mask(first[0] == second[0]))


@inline
def _are_equal(first: Any, second: Any, length: int) -> bool:
    offset = 0
    while True:
        same = _count_equal_bytes(first + offset, second + offset)
        offset += same
        if offset >= length:
            return True
        if same < _STEP:
            return False


@inline
def copy_token(source: Any, target: Any, length: int) -> None:
    """Copy whole vectors, so up to 32 bytes past `length` are overwritten."""
    offset = 0
    while True:
        vector = make_pointer(source, np.uint8, _STEP)[offset]
        make_pointer(target, np.uint8, _STEP)[offset] = vector
        offset += _STEP
        if offset >= length:
            break


@callback
def lookup_spans() -> Callable[..., int]:
    """Write the ids of up to `BATCH_SIZE` tokens: -1 for an unknown one, unless it is inserted.

    Returns `n_spans`, or the index of the token for which the table must grow.
    """

    def lookup_spans(
        table: VocabularyTable, spans: Ints, n_spans: int, ids: Int32s, insert: int
    ) -> int:
        slots, slot_mask, records, sizes = table.slots, table.slot_mask, table.records, table.sizes
        homes = allocate_stack(BATCH_SIZE, np.int64)
        seeds, masks = (table.seeds[0], table.seeds[1]), make_pointer(table.seeds + 2, np.uint8)
        for item in range(n_spans):
            homes[item] = (
                _hash_token(spans[2 * item], spans[2 * item + 1], seeds, masks) & slot_mask
            )
            prefetch_line(slots + homes[item])
        for item in range(n_spans):
            prefetch_line(records + slots[homes[item]])
        # Most tokens are short and in their home slot, and this loop finds them without a branch.
        pending, n_pending = allocate_stack(BATCH_SIZE, np.int64), 0
        for item in range(n_spans):
            record, length = records + slots[homes[item]], spans[2 * item + 1]
            token = make_pointer(spans[2 * item], np.uint8, _STEP)
            same = _count_equal_bytes(token, make_pointer(record + 1, np.uint8, _STEP))
            header = record[0]
            ids[item], pending[n_pending] = header >> 32, item
            n_pending += (np.int32(header) != length) | (same < length)
        for index in range(n_pending):
            item = pending[index]
            token = make_pointer(spans[2 * item], np.uint8, _STEP)
            length, slot = spans[2 * item + 1], homes[item]
            while True:
                record = records + slots[slot]
                header = record[0]
                if np.int32(header) == length and _are_equal(
                    token, make_pointer(record + 1, np.uint8, _STEP), length
                ):
                    break
                if header < 0:
                    if insert:
                        token_id, start = sizes[0], sizes[1]
                        stop = start + (length + 15 >> 3)
                        if token_id == table.token_capacity or stop > table.word_capacity:
                            return item
                        header = records[start] = token_id << 32 | length
                        copy_token(token, records + (start + 1), length)
                        slots[slot] = table.starts[token_id] = start
                        sizes[0], sizes[1] = token_id + 1, stop
                    break
                slot = slot + 1 & slot_mask
            ids[item] = header >> 32
        return n_spans

    return lookup_spans


@kernel
def lookup_tokens() -> Callable[..., int]:
    """`lookup_spans` for any number of tokens."""

    def lookup_tokens(
        table: VocabularyTable, spans: Ints, n_spans: int, ids: Int32s, insert: int
    ) -> int:
        for start in range(0, n_spans, BATCH_SIZE):
            size = min(BATCH_SIZE, n_spans - start)
            done = invoke_callback(
                table.lookup, table, spans + 2 * start, size, ids + start, insert
            )
            if done < size:
                return start + done
        return n_spans

    return lookup_tokens


@kernel
def locate_tokens() -> Callable[..., None]:
    """Write the span of the record at each of `starts`."""

    def locate_tokens(records: Ints, starts: Int32s, n_tokens: int, spans: Ints) -> None:
        for item in range(n_tokens):
            record = records + starts[item]
            spans[2 * item], spans[2 * item + 1] = to_address(record + 1), np.int32(record[0])

    return locate_tokens


@kernel
def join_spans() -> Callable[..., None]:
    """Copy tokens to `out`, with a NUL after each."""

    def join_spans(spans: Ints, n_spans: int, out: Bytes) -> None:
        size = 0
        for item in range(n_spans):
            copy_token(spans[2 * item], out + size, spans[2 * item + 1])
            size += spans[2 * item + 1] + 1
            out[size - 1] = 0

    return join_spans


@inline
def _read_key(span: Any, depth: int) -> int:
    word, length, key = make_pointer(span[0] + depth, np.int64)[0], span[1] - depth, 0
    for index in range(_KEY_SYMBOLS):
        key = key << 9 | ((word >> 8 * index & 0xFF) + 1 if index < length else 0)
    return key


@inline
def _push_group(groups: Any, n_groups: int, start: int, stop: int, depth: int) -> int:
    groups[3 * n_groups], groups[3 * n_groups + 1], groups[3 * n_groups + 2] = start, stop, depth
    return n_groups + (stop - start > 1)


@kernel
def sort_spans() -> Callable[..., int]:
    """Sort distinct tokens by their bytes, which is code point order, with an MSD radix sort.

    Only tokens from the first bytes of token `low` up to those of token `high` are included, so
    that threads can share the work; -1 is no bound. `items` receives a (key, index) pair for each,
    and the result is their count. It, `scratch` and `groups` have ``2 * n_spans + 6`` elements.
    """

    def sort_spans(
        spans: Ints, n_spans: int, low: int, high: int, items: Ints, scratch: Ints, groups: Ints
    ) -> int:
        pairs, moved = make_pointer(items, np.int64, 2), make_pointer(scratch, np.int64, 2)
        cursors = allocate_stack(258, np.int64)
        low_key = _read_key(spans + 2 * low, 0) if low >= 0 else 0
        high_key, n_items = _read_key(spans + 2 * high, 0) if high >= 0 else _NO_KEY, 0
        for item in range(n_spans):
            key = _read_key(spans + 2 * item, 0)
            items[2 * n_items], items[2 * n_items + 1] = key, item
            n_items += (key >= low_key) & (key < high_key)
        n_groups = _push_group(groups, 0, 0, n_items, 0)
        while n_groups:
            n_groups -= 1
            group = groups + 3 * n_groups
            start, stop, depth = group[0], group[1], group[2]
            consumed = depth % _KEY_SYMBOLS
            for item in range(start, stop if depth and not consumed else start):
                prefetch_line(spans + 2 * items[2 * min(item + 8, stop - 1) + 1])
                items[2 * item] = _read_key(spans + 2 * items[2 * item + 1], depth)
            if stop - start <= _SMALL_GROUP:
                # Counting the smaller keys has no branch to mispredict, unlike insertion sort.
                for item in range(start, stop):
                    cursors[item - start] = items[2 * item]
                for item in range(stop - start):
                    rank, key = start, cursors[item]
                    for other in range(stop - start):
                        rank += cursors[other] < key + (other < item)
                    moved[2 * rank] = pairs[2 * (start + item)]
                first, depth = start, depth - consumed + _KEY_SYMBOLS
                for item in range(start, stop):
                    pairs[2 * item] = moved[2 * item]
                    if scratch[2 * item] != scratch[2 * first]:
                        n_groups, first = _push_group(groups, n_groups, first, item, depth), item
                n_groups = _push_group(groups, n_groups, first, stop, depth)
                continue
            shift = 9 * (_KEY_SYMBOLS - 1 - consumed)
            for symbol in range(258):
                cursors[symbol] = 0
            for item in range(start, stop):
                moved[2 * item] = pairs[2 * item]
                cursors[items[2 * item] >> shift & 511] += 1
            first = start
            for symbol in range(257):
                if cursors[symbol]:
                    last, cursors[symbol] = first + cursors[symbol], first
                    n_groups, first = _push_group(groups, n_groups, first, last, depth + 1), last
            for item in range(start, stop):
                symbol = scratch[2 * item] >> shift & 511
                pairs[2 * cursors[symbol]] = moved[2 * item]
                cursors[symbol] += 1
        return n_items

    return sort_spans
