"""From rows of category codes to table offsets, with no transposition and no float64."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import callback, inline
from fastnb.kernels.pointers import invoke_callback, make_pointer, offset_pointer, to_address
from fastnb.kernels.simd import (
    convert_lanes,
    fill_lanes,
    has_any_lane,
    load_lanes,
    mask_first_lanes,
    where,
)
from fastnb.kernels.tiles import read_panel
from fastnb.kernels.value_checks import ERROR_NAN
from fastnb.runtime.abi import PANEL, TILE
from fastnb.runtime.cpu import LANES
from fastnb.runtime.memory import Bytes, Int32s

ROW_GROUP = 4  # rows whose slots are used together
_LANES = 2 * LANES


@inline
def _convert_floats(x: Any, state: Any) -> tuple[Any, Any]:
    """Return codes, and the new state: lanes that are not 0 if inexact, and the unsigned maxima."""
    errors, largest = state
    inside = where(x > 0.0, x, 0.0)  # converting NaN or a huge value is undefined
    code = convert_lanes(where(inside < 1 << 30, inside, 1 << 30), np.int32)
    errors = where(convert_lanes(code, x) != x, ERROR_NAN, errors)
    return code, (errors, _take_maximum(largest, code))


@inline
def _convert_integers(x: Any, state: Any) -> tuple[Any, Any]:
    """`_convert_floats` for integers."""
    errors, largest = state
    code = convert_lanes(x, np.int32)
    return code, (errors | (x & -(1 << 32)), _take_maximum(largest, code))


@inline
def _take_maximum(largest: Any, code: Any) -> Any:
    return where(largest > code, largest, code)


@callback
def read_slots(input_dtype: Any) -> Callable[..., int]:
    """``out[r * PANEL + j] = (first_slots[j] + codes[r, j]) * pitch``, for contiguous rows.

    The last row is repeated to fill its `ROW_GROUP`. Returns whether every code has a slot.
    """
    size, is_float = np.dtype(input_dtype).itemsize, np.dtype(input_dtype).kind == "f"
    convert_codes = _convert_floats if is_float else _convert_integers

    def read_slots(
        data: Bytes,
        row_stride: int,
        column_stride: int,
        n_rows: int,
        count: int,
        first_slots: Int32s,
        pitch: int,
        out: Int32s,
    ) -> int:
        if column_stride != size:
            return 0
        codes, slots = make_pointer(data, input_dtype, _LANES), make_pointer(out, np.int32, _LANES)
        starts = make_pointer(first_slots, np.int32, _LANES)
        for j in range(0, count, _LANES):
            start = load_lanes(starts + j, count - j)
            highest = load_lanes(starts + (j + 1), count - j) - start - 2
            # A masked load is slow, and is needed only where a vector would pass the last row.
            excess = (j + _LANES - count) * size
            n_whole = n_rows if excess <= 0 else n_rows - 1 if row_stride >= excess else 0
            state = fill_lanes(codes, 0), fill_lanes(make_pointer(out, np.uint32, _LANES), 0)
            for r in range(n_whole):
                code, state = convert_codes(offset_pointer(codes + j, r * row_stride)[0], state)
                slots[r * PANEL + j] = (code + start) * pitch
            for r in range(n_whole, (n_rows + ROW_GROUP - 1) & -ROW_GROUP):
                line = offset_pointer(codes + j, min(r, n_rows - 1) * row_stride)
                code, state = convert_codes(load_lanes(line, count - j), state)
                slots[r * PANEL + j] = (code + start) * pitch
            errors, largest = state
            is_invalid = (largest >= convert_lanes(highest + 1, np.uint32)) | (errors != 0)
            if has_any_lane(is_invalid & mask_first_lanes(start, count - j)):
                return 0
        return 1

    return read_slots


@inline
def read_slots_or_values(
    reader: int, source: Any, panel: Any, first_slots: Any, pitch: int, slots: Any, tile: Any
) -> tuple[bool, int, int]:
    """Fill `slots` by `read_slots` if that applies, or else `tile` with the panel's values.

    Returns whether it did, and the steps between the slots of rows and of columns. If it did not,
    the caller converts each line of `tile` to a line of `slots`.
    """
    selection, first, count, row, n_rows = panel
    if reader and not to_address(selection):
        strides, starts = (source.row_stride, source.column_stride), first_slots + first
        data = source.data + (row * strides[0] + first * strides[1])
        if invoke_callback(
            reader, data, strides[0], strides[1], n_rows, count, starts, pitch, slots
        ):
            return True, PANEL, 1
    read_panel(source, selection, first, count, row, n_rows, tile)
    return False, 1, TILE
