"""Scoring category codes and binned numbers, with lanes across classes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import callback, inline
from fastnb.kernels.pointers import allocate_stack, make_pointer, prefetch_line
from fastnb.kernels.prefetch import (
    PLAN_WORDS,
    advance_prefetch,
    plan_band_prefetch,
    plan_prefetch,
    plan_stream,
)
from fastnb.kernels.simd import convert_lanes, fill_lanes, where
from fastnb.kernels.slots import ROW_GROUP, read_slots_or_values
from fastnb.kernels.tiles import TILE_LINES, add_by_class, advance_tile
from fastnb.kernels.value_checks import (
    check_values,
    convert_checked_codes,
    convert_valid_codes,
    get_status,
)
from fastnb.runtime.abi import CODE, PANEL, TILE, InputView, TermArguments
from fastnb.runtime.cpu import LANES
from fastnb.runtime.memory import Bytes


@inline
def _find_bin_indices(line: Any, n_rows: int, cuts: Any, n_bins: int) -> Any:
    """Count the cuts that each value of a tile's line exceeds."""
    workspace = allocate_stack(TILE, np.int32, TILE)
    if n_bins <= 3 * n_rows:  # comparing every row with every cut is fastest
        x, passed = line[0], fill_lanes(make_pointer(line, np.int64, TILE), 0)
        for edge in range(n_bins - 1):
            passed += where(x > cuts[edge], fill_lanes(passed, 1), 0)
        return convert_lanes(passed, np.int32)
    workspace[0] = 0
    values, low = make_pointer(line, np.float64), make_pointer(workspace, np.int32)
    while n_bins > 1:
        half = n_bins // 2
        for r in range(n_rows):
            low[r] += half * (values[r] > cuts[low[r] + half - 1])
        n_bins -= half
    return workspace[0]


@callback
def score_lookup(width: int) -> Callable[..., int]:
    """Find each value's slot, by its code or among the cuts, and sum the slots' entries."""
    tile_size, totals_size = TILE_LINES * TILE, TILE * width + LANES
    lanes, parts_size = min(width, LANES), ROW_GROUP * width

    def score_lookup(
        block: TermArguments, source: InputView, first_row: int, band_rows: int, workspace: Bytes
    ) -> int:
        tile = allocate_stack(tile_size, np.float64, TILE)
        slot_lines = allocate_stack(tile_size, np.int32, TILE)
        slots = make_pointer(slot_lines, np.int32)
        totals = allocate_stack(totals_size, np.float64, lanes)
        parts = allocate_stack(parts_size, np.float64, lanes)
        n_columns = block.n_columns
        value_flags = block.value_flags
        first_slots = block.first_slots
        cuts = block.cuts
        status, ahead = 0, allocate_stack(PLAN_WORDS, np.int64)
        single = block.is_single != 0
        rows = 1 if single else TILE
        n_steps = TILE // ROW_GROUP * n_columns * ((block.n_scores + width - 1) // width)
        stream, pace = plan_stream(source, n_columns, first_row, TILE, n_steps)
        band, first, row, offset = (first_row, band_rows), 0, first_row, 0
        while first < n_columns:
            count, n_rows = min(PANEL, n_columns - first), min(TILE, first_row + band_rows - row)
            panel = block.columns, first, count, row, n_rows
            is_read, row_step, column_step = read_slots_or_values(
                block.slot_reader, source, panel, first_slots, width, slots, tile
            )
            later = block.columns, n_columns, first, PANEL, row, rows
            if block.tile_pitch:
                plan_band_prefetch(ahead, source, later, band, TILE // ROW_GROUP)
            elif not pace:
                plan_prefetch(ahead, source, later, TILE // ROW_GROUP)
            for j in range(0 if is_read else count):
                line, start, found = tile + j * TILE, first_slots[first + j], 0
                n_slots = first_slots[first + j + 1] - 1 - start
                if value_flags & CODE:
                    slot, is_valid = convert_valid_codes(line[0], n_slots)
                    if not is_valid:
                        _, slot, found = convert_checked_codes(line[0], value_flags, n_slots)
                else:
                    x, error_lanes = check_values(line[0], value_flags, 0.0, fill_lanes(line, 0.0))
                    found = get_status(error_lanes)
                    slot = where(
                        x == x, _find_bin_indices(line, n_rows, cuts + start, n_slots), n_slots
                    )
                slot_lines[j * TILE] = (slot + start) * width
                status |= found
            table = make_pointer(block.table, np.float64, lanes)
            for c in range(0, block.n_scores, width):
                for r in range(0, n_rows, ROW_GROUP):
                    if not pace:
                        advance_prefetch(ahead, 1)
                    for at in range(0, parts_size, lanes):
                        parts[at] = 0.0
                    indices = slots + r * row_step
                    for _ in range(count):
                        prefetch_line(stream)
                        stream += pace
                        for i in range(ROW_GROUP):
                            entries = table + indices[i * row_step]
                            for at in range(0, width, lanes):
                                parts[i * width + at] += entries[at]
                        indices = indices + column_step
                    for at in range(0, parts_size, lanes):
                        totals[r * width + at] = parts[at]
                add_by_class(
                    totals,
                    width,
                    n_rows,
                    make_pointer(workspace + offset, np.float64, LANES) + c * rows,
                    single,
                )
                table = table + block.group_size
            first, row, offset = advance_tile(block, band, first, row, TILE)
        return status

    return score_lookup
