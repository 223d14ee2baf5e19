"""Moving a tile of rows in and out of the layout that has a line of rows for each column."""

from typing import Any

from fastnb.kernels.decorators import inline
from fastnb.kernels.pointers import allocate_stack, cast_like, make_pointer, to_address
from fastnb.kernels.readers import read_columns
from fastnb.kernels.simd import copy_transposed, count_lanes
from fastnb.runtime.abi import PANEL, TILE_BYTES
from fastnb.runtime.cpu import REGISTER_BYTES

TILE_LINES = PANEL + REGISTER_BYTES // 4  # a transposed read writes a whole vector of lines
_MAX_LANES = TILE_BYTES // 4
_SQUARE = (REGISTER_BYTES // 4) ** 2


@inline
def read_panel(
    source: Any, columns: Any, first: int, count: int, row: int, n: int, tile: Any
) -> None:
    """Fill a tile with a line of rows for each column, padded with zeros."""
    rows = count_lanes(tile)
    if n < rows:
        for j in range(count):
            tile[j * rows] = 0.0
    read_columns(source, columns, first, count, row, n, tile, rows)


@inline
def advance_tile(block: Any, band: Any, first: int, row: int, rows: int) -> tuple[int, int, int]:
    """Return the first column, first row and offset of scores of the next tile of a band.

    The band is (first row, height). All of its tiles are scored on a panel before the next panel.
    """
    start, n_rows = band
    if row + rows >= start + n_rows:
        return first + PANEL, start, 0
    return first, row + rows, (row + rows - start) // rows * block.tile_pitch


@inline
def add_by_class(by_row: Any, width: int, n_rows: int, scores: Any, single: bool) -> None:
    """Add a tile's row-by-row totals for a group of classes to its class-by-class scores.

    `scores` points to whole registers.
    """
    if single:
        for c in range(width):
            make_pointer(scores, scores)[c] += make_pointer(by_row, scores)[c]
        return
    lanes, item_size = count_lanes(scores), to_address(scores + 1) - to_address(scores)
    square = cast_like(allocate_stack(_SQUARE, scores), scores)
    for r in range(0, n_rows, lanes):
        for c in range(0, width, lanes):
            lines = cast_like(by_row, scores) + (r * width + c)
            copy_transposed(lines, item_size * width, n_rows - r, None, square, lanes)
            for i in range(min(lanes, width - c)):
                scores[(c + i) * (TILE_BYTES // item_size) + r] += square[i * lanes]


@inline
def store_lanes(target: Any, value: Any, count: int) -> None:
    """``target[0] = value``, writing only `count` lanes if it has more."""
    if count >= count_lanes(target):
        target[0] = value
        return
    last = allocate_stack(_MAX_LANES, target)
    cast_like(last, target)[0] = value
    for i in range(count):
        make_pointer(target, target)[i] = last[i]
