"""Scoring lookup tables on single columns and on pairs of columns; see `scoring.pairs`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import callback, inline, kernel
from fastnb.kernels.pointers import allocate_stack, make_pointer
from fastnb.kernels.prefetch import PLAN_WORDS, advance_prefetch, plan_prefetch
from fastnb.kernels.readers import read_columns
from fastnb.kernels.simd import fill_lanes
from fastnb.kernels.tiles import TILE_LINES, add_by_class
from fastnb.runtime.abi import BAD_VALUE, PANEL, TILE, InputView, TermArguments
from fastnb.runtime.cpu import LANES
from fastnb.runtime.memory import Bytes, Floats, Ints
from fastnb.runtime.pairs_abi import MAX_BINS, MAX_PAIR_COLUMNS, UNSEEN_CODE

_SEARCH_STEPS = MAX_BINS.bit_length() - 1


@inline
def _find_bin(x: float, cuts: Any) -> int:
    """A branch-free binary search among `MAX_BINS` cuts, the last of which is infinite."""
    index = 0
    for step in range(_SEARCH_STEPS):
        half = MAX_BINS >> (step + 1)
        index += half * (x > cuts[index + half - 1])
    return index


@kernel
def find_bin_codes() -> Callable[..., None]:
    """Write the bin of each value, or `missing_code` for NaN."""

    def find_bin_codes(
        values: Floats, n_values: int, cuts: Floats, missing_code: int, out: Ints
    ) -> None:
        for i in range(n_values):
            code = _find_bin(values[i], cuts)
            out[i] = code if values[i] == values[i] else missing_code

    return find_bin_codes


@callback
def score_pairs(single: bool) -> Callable[..., int]:
    """Score a tile or one row. The features are the columns, then the pairs, a panel at a time."""
    rows = 1 if single else TILE
    values_size, slots_size = TILE_LINES * TILE, PANEL * rows
    coarse_size, totals_size = (MAX_PAIR_COLUMNS + 1) * rows, (rows + 1) * LANES

    def score_pairs(
        block: TermArguments, view: InputView, row: int, n_rows: int, workspace: Bytes
    ) -> int:
        tile = allocate_stack(values_size, np.float64, TILE)
        slots, coarse = allocate_stack(slots_size, np.int32), allocate_stack(coarse_size, np.int32)
        totals = allocate_stack(totals_size, np.float64, LANES)
        prefetch_plan = allocate_stack(PLAN_WORDS, np.int64)
        n_columns, width = block.n_columns, block.group_width
        n_features, layouts = block.first_slots[0], block.first_slots + 1
        coarse_codes = layouts + 4 * n_features
        n_rows, has_infinity = 1 if single else n_rows, False
        for first in range(0, n_features, PANEL):
            count = min(PANEL, n_features - first)
            column_count = max(0, min(PANEL, n_columns - first))
            read_columns(view, block.columns, first, column_count, row, n_rows, tile, rows)
            if not single and column_count:
                panel = block.columns, n_columns, first, PANEL, row, rows
                plan_prefetch(prefetch_plan, view, panel, column_count)
            for j in range(column_count):
                values, layout = (
                    make_pointer(tile, np.float64) + j * rows,
                    layouts + 4 * (first + j),
                )
                start, missing_code = layout[0], layout[1]
                first_cut, coarse_line = layout[2], layout[3]
                if not single:
                    advance_prefetch(prefetch_plan, 1)
                for r in range(n_rows):
                    x = values[r]
                    if first_cut >= 0:
                        has_infinity |= abs(x) == np.inf
                        code = _find_bin(x, block.cuts + first_cut)
                        code = code if x == x else missing_code
                    else:
                        code = int(x) if 0 <= x < missing_code else missing_code
                        code += x == UNSEEN_CODE
                    slots[j * rows + r] = start + code
                    coarse[coarse_line * rows + r] = coarse_codes[start + code]
            for j in range(column_count, count):
                layout = layouts + 4 * (first + j)
                start, second_size = layout[0], layout[1]
                first_codes, second_codes = coarse + layout[2] * rows, coarse + layout[3] * rows
                for r in range(n_rows):
                    slots[j * rows + r] = start + first_codes[r] * second_size + second_codes[r]
            for c in range(0, width, LANES):
                table = make_pointer(block.table, np.float64, LANES) + c
                for r in range(n_rows):
                    total = fill_lanes(table, 0.0)
                    for j in range(count):
                        total += table[slots[j * rows + r] * width]
                    totals[r * LANES] = total
                scores = make_pointer(workspace, np.float64, LANES) + c * rows
                add_by_class(totals, LANES, n_rows, scores, single)
        return BAD_VALUE if has_infinity else 0

    return score_pairs
