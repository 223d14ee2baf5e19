"""Prefetching a later panel of the input during the arithmetic on this one.

Prefetches that come in a burst stall like the loads that they replace. So `plan_prefetch` lists the
panel as short strips of memory, and `advance_prefetch` requests a few of them at a time.
"""

from typing import Any

import numpy as np

from fastnb.kernels.decorators import inline
from fastnb.kernels.pointers import prefetch_line, to_address
from fastnb.kernels.readers import locate_column
from fastnb.runtime.abi import LONG_ROW, STRIP_BITS, STRIP_CELLS
from fastnb.runtime.cpu import LINE_BYTES

_STRIP = 8 * STRIP_CELLS
_PANELS_AHEAD = 4
_STREAM_AHEAD = 4096  # bytes
_TURNS = 8
_MAX_STRIPS = 128
# A plan is these words and then the strips. Progress is counted in 65,536ths of a strip.
_PROGRESS, _PACE, _COUNT, _STRIPS = range(4)
PLAN_WORDS = _STRIPS + _MAX_STRIPS


@inline
def prefetch_bytes(start: int, size: int) -> None:
    """Start loading the cache lines of some bytes."""
    for offset in range(0, size, LINE_BYTES):
        prefetch_line(start + offset)


@inline
def plan_stream(source: Any, n_columns: int, row: int, rows: int, n_steps: int) -> tuple[int, int]:
    """Return the address and the pace that prefetch the next `rows` rows in `n_steps` steps.

    A loop that prefetches once a step is the most even. The pace is 0, and `plan_prefetch` is
    needed, unless the rows are short and contiguous, and a step has at most a cache line.
    """
    row_stride = source.row_stride
    pace = (rows * row_stride + n_steps - 1) // n_steps
    is_contiguous = row_stride < min(LONG_ROW, (n_columns + 8) * source.column_stride)
    is_contiguous &= source.column_stride <= row_stride
    address = to_address(source.data) + (row + rows) * row_stride + _STREAM_AHEAD
    return address, pace if is_contiguous and 0 < pace <= LINE_BYTES else 0


@inline
def _append_column_strips(strips: Any, n: int, start: int, n_rows: int, stride: int) -> int:
    """List the strips of `n_rows` rows of a column after the first `n`. Return the new count."""
    stop = start + n_rows * min(stride, 8)
    while start < stop and n < _MAX_STRIPS:
        strips[n], start, n = start, start + _STRIP, n + 1
    return n


@inline
def _start_plan(plan: Any, n_strips: int, n_steps: int) -> None:
    plan[_PROGRESS], plan[_PACE], plan[_COUNT] = 0, (n_strips << 16) // n_steps + 1, n_strips


@inline
def plan_prefetch(plan: Any, source: Any, panel: Any, n_steps: int) -> None:
    """Plan to prefetch, in `n_steps` steps, what is read soon after a panel.

    The panel is (column indices, column count, first column, width, first row, height).
    """
    selection, n_columns, first, width, row, rows = panel
    row_stride, column_stride = source.row_stride, source.column_stride
    # An unaligned strip starts in a line that was fetched already, and ends in one line more.
    start, strips = to_address(source.data) + LINE_BYTES - 1, plan + _STRIPS
    if 0 < column_stride < row_stride < LONG_ROW:  # this panel's part of the next tile, in order
        n_strips = (rows * row_stride + _STRIP - 1) // _STRIP
        skipped = first * n_strips // n_columns
        n = min(min(first + width, n_columns) * n_strips // n_columns - skipped, _MAX_STRIPS)
        start += (row + (2 if n_columns <= width else 1) * rows) * row_stride + skipped * _STRIP
        for i in range(n):
            strips[i] = start + i * _STRIP
    elif 0 < column_stride < row_stride:  # a few panels further along each row
        for _ in range(_PANELS_AHEAD):
            first, row = (first + width, row) if first + width < n_columns else (0, row + rows)
        column = selection[first] if to_address(selection) else first
        n, start = rows, start + row * row_stride + column * column_stride
        for i in range(n):
            strips[i] = start + i * row_stride
    else:  # the columns take turns, since memory is faster for long runs than for a tile's height
        n, turn = 0, np.int64(np.uint64(row) // np.uint64(rows))
        for j in range(first + (turn & _TURNS - 1), min(first + width, n_columns), _TURNS):
            data, stride, _ = locate_column(source, selection, j)
            start = to_address(data) + (row + 2 * rows) * stride + LINE_BYTES - 1
            n = _append_column_strips(strips, n, start, _TURNS * rows, stride)
    _start_plan(plan, n, n_steps)


@inline
def plan_band_prefetch(plan: Any, source: Any, panel: Any, band: Any, n_steps: int) -> None:
    """`plan_prefetch` for a tile of a band, which is (first row, height).

    Each tile takes its share of the next panel's columns, at the height of the band.
    """
    (selection, n_columns, first, width, row, rows), (start_row, n_rows) = panel, band
    turn, n_turns = (row - start_row) // rows, (n_rows + rows - 1) // rows
    first, row = (
        (first + width, start_row) if first + width < n_columns else (0, start_row + n_rows)
    )
    n, count, strips = 0, min(width, n_columns - first), plan + _STRIPS
    for j in range(first + turn * count // n_turns, first + (turn + 1) * count // n_turns):
        data, stride, _ = locate_column(source, selection, j)
        n = _append_column_strips(strips, n, to_address(data) + row * stride, n_rows, stride)
    _start_plan(plan, n, n_steps)


@inline
def advance_prefetch(plan: Any, n_steps: int) -> None:
    """Issue the prefetches of `n_steps` steps of a plan."""
    strip = plan[_PROGRESS] >> 16
    plan[_PROGRESS] += n_steps * plan[_PACE]
    stop = min(plan[_PROGRESS] >> 16, plan[_COUNT])
    while strip < stop:
        prefetch_bytes(plan[_STRIPS + strip], _STRIP)
        strip += 1


@inline
def list_strips(strips: Any, source: Any, panel: Any) -> None:
    """For each `STRIP_CELLS` cells of a tall panel, list a strip that is read soon after it."""
    selection, n_columns, first, width, row, rows = panel
    count, row_stride = min(width, n_columns - first), source.row_stride
    per_column = (rows + STRIP_CELLS - 1) // STRIP_CELLS
    if 0 < source.column_stride < row_stride:
        per_cell = min(row_stride // n_columns, 2 * source.column_stride)
        start = to_address(source.data) + (row + rows) * row_stride + first * rows * per_cell
        for i in range(count * per_column):
            strips[i] = start + i * STRIP_CELLS * per_cell
        return
    for j in range(count):
        later = first + j + min(width, n_columns)
        data, stride, _ = locate_column(
            source, selection, later if later < n_columns else later - n_columns
        )
        start = (
            to_address(data) + (row if later < n_columns else row + rows) * stride + LINE_BYTES - 1
        )
        for i in range(per_column):
            strips[j * per_column + i] = start + i * STRIP_CELLS * stride


@inline
def get_strip_address(strips: Any, cell: int) -> int:
    """Return the address that `list_strips` gives to a cell."""
    return strips[cell >> STRIP_BITS] + (cell & STRIP_CELLS - 1) * 8
