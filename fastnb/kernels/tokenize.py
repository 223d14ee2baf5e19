"""From documents to CSR rows of token counts, one document at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.bits import count_set_bits, count_trailing_zeros, pack_mask
from fastnb.kernels.decorators import callback, inline, kernel
from fastnb.kernels.elementary import log
from fastnb.kernels.folding import is_ascii
from fastnb.kernels.pointers import (
    allocate_stack,
    invoke_callback,
    make_pointer,
    prefetch_line,
    to_address,
)
from fastnb.kernels.simd import fill_lanes
from fastnb.kernels.vocabulary import BATCH_SIZE, copy_token
from fastnb.runtime.memory import Int32s, Ints
from fastnb.runtime.text_abi import (
    INVALID_UTF8,
    LATIN1,
    LOG_TABLE_SIZE,
    NEEDS_CHARACTERS,
    NEEDS_ENTRIES,
    NEEDS_PAGES,
    NEEDS_VOCABULARY,
    NO_SEPARATOR,
    NO_VALUES,
    NORMALIZED_LOG,
    PRESENCE,
    UCS4,
    UNSPACED,
    UTF8,
    TextWorkspace,
    TokenizerOptions,
    VocabularyTable,
)

_SPAN_WORDS = 2 * BATCH_SIZE
_LOW_BITS = (1 << 63) - 1


@inline
def _find_words(text: Any, size: int, min_length: int, edges: Any) -> tuple[int, bool]:
    """Write the start and stop of each run of `min_length` or more bytes other than a space.

    Returns the number of runs, and whether the text is all ASCII.
    """
    vectors = make_pointer(text, np.uint8, 32)
    make_pointer(text, np.uint8, 64)[size] = text[size + 64] = 32
    n_edges, carry, union, keep_all = 0, 0, vectors[size], -np.int64(min_length < 2)
    for position in range(0, size + 1, 64):
        low, high = vectors[position], vectors[position + 32]
        mask, union = ~(pack_mask(low == 32) | pack_mask(high == 32) << 32), union | low | high
        following = mask >> 1 & _LOW_BITS | np.int64(text[position + 64] != 32) << 63
        mask &= mask << 1 | carry | following | keep_all
        changes, carry = mask ^ (mask << 1 | carry), mask >> 63 & 1
        out, n_edges = edges + n_edges, n_edges + count_set_bits(changes)
        while changes:
            for index in range(8):  # writes past the last edge, to need fewer branches
                out[index] = position + count_trailing_zeros(changes)
                changes &= changes - 1
            out = out + 8
    return n_edges >> 1, not pack_mask(union > 127)


@inline
def _drop_single_characters(table: Any, text: Any, edges: Any, n_words: int) -> int:
    """Remove words of one multi-byte code point, except those of an unspaced script."""
    pairs, n_kept = make_pointer(edges, np.int64), 0
    for word in range(n_words):
        start, length = edges[2 * word], edges[2 * word + 1] - edges[2 * word]
        pairs[n_kept], lead = pairs[word], text[start]
        width = 1 + (lead >= 0xC0)
        if lead >= 0xE0 and length <= 4:
            width, point = 3 + (lead >= 0xF0), lead & 15
            for index in range(1, width):
                point = point << 6 | text[start + index] & 63
            width = 0 if table[point] & UNSPACED else width
        n_kept += length > width
    return n_kept


@inline
def _drop_stop_words(table: Any, text: Any, edges: Any, n_words: int, spans: Any, ids: Any) -> int:
    pairs, n_kept = make_pointer(edges, np.int64), 0
    for first in range(0, n_words, BATCH_SIZE):
        size = min(BATCH_SIZE, n_words - first)
        _write_spans(text, edges + 2 * first, 2, 1, size, spans)
        invoke_callback(table.lookup, table, spans, size, ids, 0)
        for item in range(size):
            pairs[n_kept] = pairs[first + item]
            n_kept += ids[item] < 0
    return n_kept


@inline
def _join_words(text: Any, edges: Any, n_words: int, joined: Any) -> None:
    """Copy the words with one space between them, so that each n-gram is contiguous."""
    size = 0
    for word in range(n_words):
        length = edges[2 * word + 1] - edges[2 * word]
        copy_token(text + edges[2 * word], joined + size, length)
        edges[2 * word], edges[2 * word + 1], joined[size + length] = size, size + length, 32
        size += length + 1


@inline
def _find_characters(text: Any, start: int, stop: int, boundaries: Any) -> int:
    count = 0
    for position in range(start, stop):
        boundaries[count] = position
        count += text[position] & 0xC0 != 0x80
    boundaries[count] = stop
    return count


@inline
def _write_spans(text: Any, edges: Any, stride: int, n: int, count: int, spans: Any) -> None:
    """Write `count` n-grams, where unit i is from ``edges[stride * i]`` to the next edge."""
    stops = edges + (stride * (n - 1) + 1)
    for item in range(count):
        start = edges[stride * item]
        spans[2 * item], spans[2 * item + 1] = (
            to_address(text) + start,
            stops[stride * item] - start,
        )


@inline
def _count_spans(table: Any, workspace: Any, spans: Any, size: int, ids: Any, insert: int) -> int:
    """Increment each token's counter, and append those that are new in the document."""
    n_entries, counters, distinct = workspace.n_entries, workspace.counters + 1, workspace.ids
    if n_entries + size > workspace.entry_capacity:
        return NEEDS_ENTRIES
    if invoke_callback(table.lookup, table, spans, size, ids, insert) < size:
        return NEEDS_VOCABULARY
    counters[-1] = 1  # so an unknown token is never new
    for item in range(size):
        token_id = distinct[n_entries] = ids[item]
        count = counters[token_id]
        n_entries, counters[token_id] = n_entries + (count == 0), count + 1
    workspace.n_entries = n_entries
    return 0


@inline
def _count_folded(options: Any, table: Any, workspace: Any, size: int, insert: int) -> int:
    """Count the n-grams of the folded document in the workspace."""
    text, edges, min_n, max_n = workspace.text, workspace.edges, options.min_n, options.max_n
    spans, ids = allocate_stack(_SPAN_WORDS, np.int64), allocate_stack(BATCH_SIZE, np.int32)
    by_character, is_padded = options.character_ngrams, options.separator != NO_SEPARATOR
    n_words, is_ascii_text = 1, True
    if is_padded:
        n_words, is_ascii_text = _find_words(text, size, options.min_length, edges)
    if options.min_length > 1 and not is_ascii_text:
        n_words = _drop_single_characters(options.fold_table, text, edges, n_words)
    if to_address(options.stop_words):
        n_words = _drop_stop_words(options.stop_words, text, edges, n_words, spans, ids)
    if max_n > 1 and not by_character:
        _join_words(text, edges, n_words, workspace.scratch)
        text = workspace.scratch
    n_spans, n_units, units, stride, least_n = 0, n_words, edges, 2, min_n
    for word in range(n_words if by_character else 1):
        if by_character:
            start, stop = (edges[2 * word] - 1, edges[2 * word + 1] + 1) if is_padded else (1, size)
            units, stride = make_pointer(workspace.scratch, np.int32), 1
            n_units = _find_characters(text, start, stop, units)
            least_n = min(min_n, n_units) if is_padded else min_n  # a short word counts once
        for n in range(least_n, min(max_n, n_units) + 1):
            first, n_ngrams = 0, n_units - n + 1
            while first < n_ngrams:
                count = min(BATCH_SIZE - n_spans, n_ngrams - first)
                _write_spans(text, units + stride * first, stride, n, count, spans + 2 * n_spans)
                first, n_spans = first + count, n_spans + count
                if n_spans == BATCH_SIZE:
                    status, n_spans = _count_spans(table, workspace, spans, n_spans, ids, insert), 0
                    if status:
                        return status
    return _count_spans(table, workspace, spans, n_spans, ids, insert)


@inline
def _count_document(options: Any, table: Any, workspace: Any, document: Any, insert: int) -> int:
    data, length, encoding = make_pointer(document[0], np.uint8), document[1], document[2]
    if length > workspace.character_capacity:
        return NEEDS_CHARACTERS
    if encoding == UTF8 and is_ascii(data, length):
        encoding = LATIN1
    elif encoding == UTF8:
        length = invoke_callback(options.decode, data, length, workspace.scratch)
        data, encoding = workspace.scratch, UCS4
        if length < 0:
            return INVALID_UTF8
    size = invoke_callback(options.fold_callbacks[encoding >> 1], options, workspace, data, length)
    return NEEDS_PAGES if size < 0 else _count_folded(options, table, workspace, size, insert)


@inline
def _write_values(options: Any, counts: Any, values: Any, size: int) -> None:
    if options.weighting != NORMALIZED_LOG:
        for entry in range(size):
            values[entry] = 1 if options.weighting == PRESENCE else counts[entry]
        return
    square_sum, log_table = 0.0, options.log_table
    for entry in range(size):
        if counts[entry] < LOG_TABLE_SIZE:
            values[entry] = log_table[counts[entry]]
        else:
            lane = make_pointer(values + entry, np.float64, 1)
            lane[0] = log(fill_lanes(lane, counts[entry] + 1.0))
        square_sum += values[entry] * values[entry]
    scale = 1.0 / math.sqrt(square_sum)
    for entry in range(size):
        values[entry] *= scale


@callback
def count_documents() -> Callable[..., int]:
    """Write a CSR row for each document to the workspace, until one gives a status other than 0."""

    def count_documents(
        options: TokenizerOptions,
        table: VocabularyTable,
        workspace: TextWorkspace,
        documents: Ints,
        n_documents: int,
        insert: int,
    ) -> int:
        counters, ids, counts = workspace.counters + 1, workspace.ids, workspace.counts
        workspace.n_entries = workspace.n_rows = workspace.indptr[0] = 0
        for row in range(n_documents):
            prefetch_line(documents[3 * min(row + 2, n_documents - 1)])
            start = workspace.n_entries
            status = _count_document(options, table, workspace, documents + 3 * row, insert)
            stop = workspace.n_entries
            for entry in range(start, stop):
                counts[entry], counters[ids[entry]] = counters[ids[entry]], 0
            if status:
                return status
            if options.weighting != NO_VALUES:
                _write_values(options, counts + start, workspace.values + start, stop - start)
            workspace.indptr[row + 1], workspace.n_rows = stop, row + 1
        return 0

    return count_documents


@kernel
def count_tokens() -> Callable[..., int]:
    """Call `count_documents`."""

    def count_tokens(
        options: TokenizerOptions,
        table: VocabularyTable,
        workspace: TextWorkspace,
        documents: Ints,
        n_documents: int,
        insert: int,
    ) -> int:
        count = options.count
        return invoke_callback(count, options, table, workspace, documents, n_documents, insert)

    return count_tokens


@kernel
def sort_rows() -> Callable[..., None]:
    """Write CSR entries in ascending order of id within each row.

    All entries are radix sorted together and then distributed to their rows, so the time is linear
    whatever the rows' lengths. `scratch` has 3 elements an entry, and `indptr` is overwritten.
    """

    def sort_rows(
        indptr: Ints,
        n_rows: int,
        ids: Int32s,
        counts: Int32s,
        column_bits: int,
        scratch: Ints,
        out_indices: Int32s,
        out_counts: Ints,
    ) -> None:
        n_entries, n_passes = indptr[n_rows], (column_bits + 10) // 11
        source, target, payloads = scratch, scratch + n_entries, scratch + 2 * n_entries
        cursors = allocate_stack(2048, np.int32)
        for row in range(n_rows):
            for entry in range(indptr[row], indptr[row + 1]):
                source[entry] = np.int64(ids[entry]) << 32 | entry
                payloads[entry] = row << 32 | counts[entry]
        digit_bits = (column_bits + n_passes - 1) // n_passes
        mask = (1 << digit_bits) - 1
        for index in range(n_passes):
            shift, total = 32 + index * digit_bits, 0
            for digit in range(mask + 1):
                cursors[digit] = 0
            for entry in range(n_entries):
                cursors[source[entry] >> shift & mask] += 1
            for digit in range(mask + 1):
                total, cursors[digit] = total + cursors[digit], total
            for entry in range(n_entries):
                item = source[entry]
                position = cursors[item >> shift & mask]
                target[position], cursors[item >> shift & mask] = item, position + 1
            source, target = target, source
        for entry in range(n_entries):
            item = source[entry]
            payload = payloads[item & 0xFFFFFFFF]
            position = indptr[payload >> 32]
            indptr[payload >> 32] = position + 1
            out_indices[position], out_counts[position] = item >> 32, payload & 0xFFFFFFFF

    return sort_rows
