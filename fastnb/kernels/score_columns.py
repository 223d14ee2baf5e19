"""Scoring a tile of dense rows column by column, with lanes across rows.

A scorer adds to ``scores[class * rows in a tile + row]`` and returns a status.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import callback
from fastnb.kernels.pointers import (
    allocate_stack,
    invoke_callback,
    make_pointer,
    prefetch_line,
    to_address,
)
from fastnb.kernels.prefetch import (
    PLAN_WORDS,
    advance_prefetch,
    plan_band_prefetch,
    plan_prefetch,
    plan_stream,
    prefetch_bytes,
)
from fastnb.kernels.simd import (
    fill_lanes,
    has_any_lane,
)
from fastnb.kernels.terms import add_term
from fastnb.kernels.tiles import TILE_LINES, advance_tile, read_panel
from fastnb.kernels.value_checks import (
    check_values,
    get_status,
)
from fastnb.runtime.abi import (
    FINITE,
    LINEAR,
    MISSING_IS_ZERO,
    PANEL,
    PARAMETERS,
    SQUARE,
    THRESHOLD,
    InputView,
    TermArguments,
    get_lanes,
    get_tile_rows,
)
from fastnb.runtime.cpu import REGISTERS
from fastnb.runtime.memory import Bytes

_LARGE_TABLE = 1 << 21  # bytes; a larger one does not stay in a core's own cache


@callback
def score_columns(
    term: int, input_dtype: Any, compute_dtype: Any, value_flags: int
) -> Callable[..., int]:
    """Score a band of tiles, panel by panel, and two classes at a time where registers allow.

    Values are read, checked and centred as `input_dtype`.
    """
    classes_per_pass = 2 if term == LINEAR or REGISTERS > 16 else 1
    rows, n_parameters = get_tile_rows(compute_dtype), PARAMETERS[term]
    tile_size, size = TILE_LINES * rows, np.dtype(compute_dtype).itemsize
    skips_checks, narrows = value_flags == FINITE, input_dtype is not compute_dtype
    input_size, lanes = np.dtype(input_dtype).itemsize, get_lanes(input_dtype)
    panel_pitch = PANEL * n_parameters
    share = classes_per_pass * panel_pitch * size

    def score_columns(
        block: TermArguments, source: InputView, start: int, band_rows: int, workspace: Bytes
    ) -> int:
        inputs = allocate_stack(tile_size, input_dtype, rows)
        tile = make_pointer(inputs, compute_dtype, rows)  # narrowing overwrites the lines read
        table = make_pointer(block.table, compute_dtype)
        centres = make_pointer(block.centres, compute_dtype)
        n_classes, n_columns, width = block.n_scores, block.n_columns, block.group_width
        status, threshold, ahead = 0, block.threshold, allocate_stack(PLAN_WORDS, np.int64)
        n_passes = (n_classes + classes_per_pass - 1) // classes_per_pass
        stream, pace = plan_stream(source, n_columns, start, rows, n_columns * n_passes)
        # The columns between listed prefetches, which stall in a burst.
        interval = PANEL if pace else min(4 * n_passes, PANEL)
        converts = narrows or not skips_checks or (term >= SQUARE and to_address(centres) != 0)
        # With one pass, the arithmetic is too short to hide the prefetches, so reading does too.
        is_contiguous = source.column_stride == input_size and not to_address(block.columns)
        overlaps_read = (
            n_passes == 1
            and not pace
            and is_contiguous
            and band_rows == rows
            and n_columns >= PANEL
        )
        large = n_columns * n_classes * n_parameters * size > _LARGE_TABLE
        band, first, row, offset = (start, band_rows), 0, start, 0
        while first < n_columns:
            count, n_rows = min(PANEL, n_columns - first), min(rows, start + band_rows - row)
            scores = make_pointer(workspace + offset, compute_dtype, rows)
            panel = block.columns, n_columns, first, PANEL, row, rows
            n_steps = count * (n_passes + converts + 2 * overlaps_read)
            if block.tile_pitch:
                plan_band_prefetch(ahead, source, panel, band, n_steps)
            elif not pace:
                plan_prefetch(ahead, source, panel, n_steps)
            if overlaps_read:
                for r in range(0, rows, lanes):
                    advance_prefetch(ahead, 2 * count * lanes // rows)
                    data, stride = source.data + first * input_size, source.row_stride
                    data = data + (row + r) * stride
                    invoke_callback(
                        source.reader, data, input_size, stride, count, lanes, inputs + r, rows
                    )
            else:
                read_panel(source, block.columns, first, count, row, n_rows, inputs)
            error_lanes = fill_lanes(inputs, 0.0)  # live across the reader's call, it would spill
            for j in range(count if converts else 0):
                if j % 8 == 0 and not pace:
                    advance_prefetch(ahead, min(8, count - j))
                x = inputs[j * rows]
                if not skips_checks:
                    x, error_lanes = check_values(x, value_flags, threshold, error_lanes)
                if term >= SQUARE and to_address(centres):
                    tile[j * rows] = x - centres[first + j]
                elif narrows or value_flags & (THRESHOLD | MISSING_IS_ZERO):
                    tile[j * rows] = x
            status |= 0 if skips_checks else get_status(error_lanes)
            group, within = table + first * n_parameters * width, 0
            for c in range(0, n_classes, classes_per_pass):
                parameters = group + within
                if large and row == start:  # this pair's share of the group's next panel
                    prefetch_bytes(to_address(group + panel_pitch * (width + within)), share)
                one = other = fill_lanes(tile, 0.0)
                j = 0
                while j < count:
                    if not pace:
                        advance_prefetch(ahead, min(interval, count - j))
                    stop = min(j + interval, count)
                    while j < stop:
                        prefetch_line(stream)
                        stream += pace
                        x = tile[j * rows]
                        one = add_term(term, one, x, parameters, width)
                        if classes_per_pass == 2 and (term == LINEAR or c + 1 < n_classes):
                            other = add_term(term, other, x, parameters + 1, width)
                        parameters, j = parameters + n_parameters * width, j + 1
                scores[c * rows] += one
                if classes_per_pass == 2:
                    scores[(c + 1) * rows] += other
                # Any product with NaN or infinity is not finite, so a total shows them too.
                if skips_checks and c == 0 and has_any_lane(one * 0.0 != 0.0):
                    for j in range(count):
                        status |= get_status(tile[j * rows] * 0.0)
                within += classes_per_pass
                if within == width:
                    group, within = group + block.group_size, 0
            first, row, offset = advance_tile(block, band, first, row, rows)
        return status

    return score_columns
