"""Scoring CSR rows, with lanes across classes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import callback, inline
from fastnb.kernels.pointers import (
    allocate_stack,
    make_pointer,
    to_address,
)
from fastnb.kernels.prefetch import prefetch_bytes
from fastnb.kernels.sparse_reader import locate_next_entries, prefetch_entries, read_entries
from fastnb.kernels.terms import add_group_terms
from fastnb.kernels.tiles import add_by_class
from fastnb.runtime.abi import (
    CODE,
    FRACTIONAL,
    LINEAR,
    MAX_ESTIMATED_ENTRIES,
    PARAMETERS,
    SPARSE_ROWS,
    InputView,
    TermArguments,
    get_lanes,
    get_tile_rows,
)
from fastnb.runtime.memory import Bytes

_ENTRIES_AHEAD = 32  # within `ENTRY_PADDING`
_UNROLL = 4
_MAX_FLOAT = float(np.finfo(np.float64).max)
_LARGE_GROUP = 1 << 19  # bytes; the table of a smaller group stays in a core's own cache


@inline
def _convert_codes_to_slots(block: Any, columns: Any, values: Any, count: int) -> int:
    """Turn (column, code) entries into (slot, 1), which the linear term then looks up."""
    status = 0
    for e in range(count):
        start = block.first_slots[columns[e]]
        code = min(values[e], block.first_slots[columns[e] + 1] - 1 - start)
        status |= FRACTIONAL if code != int(code) else 0
        columns[e], values[e] = start + int(code), 1.0
    return status


@callback
def score_entries(term: int, compute_dtype: Any, width: int) -> Callable[..., int]:
    """Add the terms of the stored entries; the block's base has those of a row of zeros."""
    lanes, size = get_lanes(compute_dtype), np.dtype(compute_dtype).itemsize
    pitch, totals_size = PARAMETERS[term] * width, SPARSE_ROWS * width + lanes
    n_chains = 2 if width <= 4 * lanes else 1  # two totals hide latency; wider ones would spill
    part_lanes, parts_size = math.gcd(width, lanes), n_chains * width
    rows, narrows = get_tile_rows(compute_dtype), compute_dtype is np.float32

    def score_entries(
        block: TermArguments, source: InputView, row: int, n_rows: int, workspace: Bytes
    ) -> int:
        ends = allocate_stack(SPARSE_ROWS, np.int64)
        totals = allocate_stack(totals_size, compute_dtype, part_lanes)
        parts = allocate_stack(parts_size, compute_dtype, part_lanes)
        columns, values = source.entry_columns, make_pointer(source.entry_values, compute_dtype)
        centres = make_pointer(block.centres, np.float64)
        status, single, has_fast_l3 = 0, block.is_single != 0, block.has_fast_l3 != 0
        is_large, padding = block.group_size * size > _LARGE_GROUP, block.group_size // pitch - 1
        # On Zen, a running prefetch gains only where a column's parameters take several loads.
        prefetches = is_large and (pitch * size > 64 or not has_fast_l3)
        chunk_rows, checks = max(source.chunk_rows, lanes), (block.value_flags, block.threshold)
        for first in range(0, n_rows, chunk_rows):
            count = min(chunk_rows, n_rows - first)
            read_status = read_entries(source, 0, row + first, count, ends, checks)
            if read_status:
                return read_status
            n_entries, ahead = ends[count - 1], locate_next_entries(source)
            if block.value_flags & CODE:
                status |= _convert_codes_to_slots(block, columns, values, n_entries)
            if term != LINEAR and to_address(centres):
                for e in range(n_entries):
                    # The row before multiplies this by 0, which infinity would turn into NaN.
                    values[e] = max(min(values[e] - centres[columns[e]], _MAX_FLOAT), -_MAX_FLOAT)
            for e in range(0, n_entries + _UNROLL if narrows else 0, lanes):
                x = make_pointer(values, np.float64, lanes)[e]
                make_pointer(values, compute_dtype, lanes)[e] = x
            table = make_pointer(block.table, compute_dtype, width)
            for c in range(0, block.n_scores, width):
                for e in range(min(_ENTRIES_AHEAD, n_entries) if is_large else 0):
                    prefetch_bytes(to_address(table + columns[e] * pitch), size * pitch)
                e = 0
                for i in range(count):
                    stop, is_long = ends[i], narrows and ends[i] - e > MAX_ESTIMATED_ENTRIES
                    for at in range(0, parts_size, part_lanes):
                        parts[at] = np.nan if is_long else 0.0
                    while e + _UNROLL <= stop:
                        prefetch_entries(ahead, e, prefetches and has_fast_l3)
                        for k in range(_UNROLL):
                            if prefetches:
                                later = table + columns[e + k + _ENTRIES_AHEAD] * pitch
                                prefetch_bytes(to_address(later), size * pitch)
                            part, x = parts + k % n_chains * width, values[e + k]
                            add_group_terms(term, part, x, table + columns[e + k] * pitch, width)
                        e += _UNROLL
                    prefetch_entries(ahead, e, prefetches and has_fast_l3)
                    for k in range(_UNROLL - 1):  # a branch on the length would be mispredicted
                        if prefetches:
                            later = table + columns[e + k + _ENTRIES_AHEAD] * pitch
                            prefetch_bytes(to_address(later), size * pitch)
                        column = padding + ((columns[e + k] - padding) & ((e + k - stop) >> 63))
                        part, x = parts + k % n_chains * width, values[e + k]
                        add_group_terms(term, part, x, table + column * pitch, width)
                    for at in range(0, width, part_lanes):
                        totals[i * width + at] = (
                            parts[at] + parts[width + at] if n_chains > 1 else parts[at]
                        )
                    e = stop
                scores = make_pointer(workspace, compute_dtype, lanes)
                add_by_class(
                    totals, width, count, scores + (c * (1 if single else rows) + first), single
                )
                table = table + block.group_size
        return status

    return score_entries
