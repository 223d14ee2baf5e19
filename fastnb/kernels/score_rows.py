"""Scoring dense rows with lanes across classes, which needs no transposition of the input.

A row's terms are added in the order of `score_columns`, so the two agree to the bit.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import callback, inline
from fastnb.kernels.pointers import (
    allocate_stack,
    cast_like,
    invoke_callback,
    make_pointer,
    offset_pointer,
    prefetch_line,
    to_address,
)
from fastnb.kernels.prefetch import plan_stream, prefetch_bytes
from fastnb.kernels.readers import read_columns
from fastnb.kernels.simd import copy_transposed, count_lanes, fill_lanes, has_any_lane, load_lanes
from fastnb.kernels.terms import add_group_terms
from fastnb.kernels.value_checks import check_values, get_status
from fastnb.runtime.abi import (
    CANONICAL,
    FINITE,
    LINEAR,
    LONG_ROW,
    PANEL,
    PARAMETERS,
    InputView,
    TermArguments,
    get_lanes,
    get_tile_rows,
)
from fastnb.runtime.cpu import REGISTERS
from fastnb.runtime.memory import Bytes, Ints

_PANEL_CELLS = 1024
_ROW_AHEAD = 1024  # bytes


@inline
def _convert_row(line: Any, count: int, checks: Any, centres: Any, out: Any) -> Any:
    """Check and centre some values, and return their `error_lanes`."""
    value_flags, threshold = checks
    error_lanes, j = fill_lanes(line, 0.0), 0
    while j + count_lanes(line) <= count:
        x, error_lanes = check_values(line[j], value_flags, threshold, error_lanes)
        out[j] = x - centres[j] if to_address(centres) else x
        j += count_lanes(line)
    if j < count:
        x = load_lanes(line + j, count - j)
        x, error_lanes = check_values(x, value_flags, threshold, error_lanes)
        out[j] = x - centres[j] if to_address(centres) else x
    return error_lanes


@callback
def stage_rows(input_dtype: Any, compute_dtype: Any, value_flags: int) -> Callable[..., int]:
    """Read, check and centre a panel as `input_dtype`, and store its rows as `compute_dtype`.

    `panel` is (first column, width, first row, height, pitch of `out`). Unless `checks_finite`,
    values that need no other check or conversion are only read.
    """
    lanes, size = get_lanes(compute_dtype), np.dtype(input_dtype).itemsize
    always_converts = value_flags != FINITE or input_dtype is not compute_dtype

    def stage_rows(
        block: TermArguments, source: InputView, panel: Ints, out: Bytes, checks_finite: int
    ) -> int:
        first, count, row, n_rows, pitch = panel[0], panel[1], panel[2], panel[3], panel[4]
        inputs, stride = make_pointer(out, input_dtype, lanes), pitch * size
        centres = make_pointer(block.centres, compute_dtype, lanes)
        converts = always_converts or checks_finite or to_address(centres)
        row_stride, column_stride = source.row_stride, source.column_stride
        data = source.data + (row * row_stride + first * column_stride)
        if to_address(block.columns) or to_address(source.columns):  # only for a single row
            for j in range(count):
                read_columns(source, block.columns, first + j, 1, row, 1, inputs + j, 0)
        elif converts and source.reader == source.copier and column_stride == size:
            inputs, stride = cast_like(data, inputs), row_stride
        else:
            invoke_callback(
                source.reader, data, row_stride, column_stride, n_rows, count, out, pitch
            )
        error_lanes, checks = fill_lanes(inputs, 0.0), (value_flags, block.threshold)
        centres = centres + (first if to_address(centres) else 0)
        for r in range(n_rows if converts else 0):
            target = make_pointer(out, compute_dtype, lanes) + r * pitch
            line = offset_pointer(inputs, r * stride)
            error_lanes += _convert_row(line, count, checks, centres, target)
        return get_status(error_lanes)

    return stage_rows


@inline
def _prefetch_rows(source: Any, n_columns: int, first: int, row: int, n: int, lead: int) -> None:
    """Prefetch a panel of `n` rows: `lead` rows later, or further along long rows."""
    row_stride, column_stride = source.row_stride, source.column_stride
    start = to_address(source.data) + row * row_stride + first * column_stride
    start += _ROW_AHEAD if n_columns * column_stride >= LONG_ROW else lead * row_stride
    size = min(PANEL * column_stride, (n_columns - first) * column_stride + 63)
    for i in range(n if 0 < column_stride <= 16 else 0):
        prefetch_bytes(start + i * row_stride, size)


@callback
def score_rows(term: int, compute_dtype: Any, width: int, single: bool) -> Callable[..., int]:
    """Score one row, or a tile a few rows at a time, with a group of classes in registers.

    A tile must be of an array's only block. Its totals are kept row by row, after the scores,
    which they finally replace.
    """
    lanes, size = get_lanes(compute_dtype), np.dtype(compute_dtype).itemsize
    rows = 1 if single else get_tile_rows(compute_dtype)
    panel_width = min(max(_PANEL_CELLS // rows, PANEL), 8 * PANEL)
    is_crowded = term != LINEAR and width > 2 * lanes and REGISTERS == 16
    step = 1 if single else 8 if width <= lanes and term == LINEAR else 2 if is_crowded else 4
    pitch, part_lanes, parts_size = PARAMETERS[term] * width, min(width, lanes), step * width
    buffer_size = (1 if single else rows + lanes) * panel_width + lanes

    def score_rows(
        block: TermArguments, source: InputView, row: int, n_rows: int, workspace: Bytes
    ) -> int:
        n_rows = 1 if single else n_rows
        n_columns, n_scores, row_stride = block.n_columns, block.n_scores, source.row_stride
        n_padded, status = (n_scores + width - 1) // width * width, 0
        scores = make_pointer(workspace, compute_dtype)
        totals = make_pointer(workspace, compute_dtype, part_lanes)
        buffer = make_pointer(allocate_stack(buffer_size, np.float64), compute_dtype)
        parts, panel = (
            allocate_stack(parts_size, compute_dtype, part_lanes),
            allocate_stack(5, np.int64),
        )
        panel[2], panel[3], panel[4] = row, n_rows, panel_width
        is_plain = block.value_flags & ~CANONICAL == FINITE
        in_place = is_plain and not (to_address(block.centres) | to_address(block.columns))
        in_place &= (source.reader == block.copier) & (source.column_stride == size)
        n_steps = rows // step * n_columns * (n_padded // width)
        ahead, pace = (0, 0) if single else plan_stream(source, n_columns, row, rows, n_steps)
        if not single:
            totals = totals + (n_padded + lanes) * rows
            for c in range(0, n_padded, width):
                for at in range(0, width, part_lanes):
                    start = make_pointer(block.starts, compute_dtype, part_lanes)[c + at]
                    for r in range(rows):
                        totals[c * rows + r * width + at] = start
        for first in range(0, n_columns, panel_width):
            count, values, stride = min(panel_width, n_columns - first), buffer, panel_width * size
            if in_place:
                values, stride = (
                    cast_like(source.data + row * row_stride, buffer) + first,
                    row_stride,
                )
            else:
                panel[0], panel[1] = first, count
                status |= invoke_callback(block.stager, block, source, panel, buffer, 0)
            group = make_pointer(block.table, compute_dtype) + first * pitch
            for c in range(0, n_scores, width):
                for chain in range(0, count, PANEL):
                    for r in range(0, n_rows, step):
                        if c == 0 and not pace:
                            _prefetch_rows(source, n_columns, first + chain, row + r, step, rows)
                        for at in range(0, parts_size, part_lanes):
                            parts[at] = 0.0
                        for j in range(chain, min(chain + PANEL, count)):
                            if not single:
                                prefetch_line(ahead)
                                ahead += pace
                            for i in range(step):
                                x = offset_pointer(values, min(r + i, n_rows - 1) * stride)[j]
                                add_group_terms(
                                    term, parts + i * width, x, group + j * pitch, width
                                )
                        for at in range(0, parts_size, part_lanes):
                            totals[c * rows + r * width + at] += parts[at]
                group = group + block.group_size
        for c in range(0, 0 if single else n_padded, width):
            for r in range(0, n_rows, lanes):
                for at in range(0, width, lanes):
                    lines = make_pointer(totals, compute_dtype, lanes) + (c * rows + r * width + at)
                    target = cast_like(scores, lines) + ((c + at) * rows + r)
                    copy_transposed(lines, width * size, lanes, None, target, rows)
        # Any product with NaN or infinity is not finite, so a score shows them too.
        if is_plain and has_any_lane(make_pointer(scores, compute_dtype, rows)[0] * 0.0 != 0.0):
            for first in range(0, n_columns, panel_width):
                panel[0], panel[1] = first, min(panel_width, n_columns - first)
                status |= invoke_callback(block.stager, block, source, panel, buffer, 1)
        return status

    return score_rows
