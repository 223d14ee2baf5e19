"""Reading dense input of any type and layout into small blocks of floats."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import callback, inline
from fastnb.kernels.pointers import (
    cast_like,
    invoke_callback,
    make_pointer,
    offset_pointer,
    to_address,
)
from fastnb.kernels.simd import (
    copy_transposed,
    count_lanes,
    load_lanes,
)
from fastnb.runtime.cpu import REGISTER_BYTES
from fastnb.runtime.memory import Bytes


@callback
def read_dense(input_dtype: Any, compute_dtype: Any) -> Callable[..., int]:
    """``out[a * pitch + b] = compute_dtype(source[a, b])``, for any strides.

    May write up to the next whole vector in both directions.
    """
    lanes, size = REGISTER_BYTES // np.dtype(compute_dtype).itemsize, np.dtype(input_dtype).itemsize

    def read_dense(
        data: Bytes, stride_a: int, stride_b: int, n_a: int, n_b: int, workspace: Bytes, pitch: int
    ) -> int:
        source = make_pointer(data, input_dtype, lanes)
        out = make_pointer(workspace, compute_dtype, lanes)
        if stride_b == size:
            whole = n_b - n_b % lanes
            for a in range(n_a):
                line, target = offset_pointer(source, a * stride_a), out + a * pitch
                for b in range(0, whole, lanes):
                    target[b] = line[b]
                if whole < n_b:
                    target[whole] = load_lanes(line + whole, n_b - whole)
        elif stride_a == size and n_a > 1:
            whole = n_a - n_a % lanes
            for b in range(0, n_b, lanes):
                lines, left, target = offset_pointer(source, b * stride_b), n_b - b, out + b
                if left >= lanes:  # a constant count of lines needs far less address arithmetic
                    for a in range(0, whole, lanes):
                        copy_transposed(lines + a, stride_b, lanes, None, target + a * pitch, pitch)
                else:
                    for a in range(0, whole, lanes):
                        copy_transposed(lines + a, stride_b, left, None, target + a * pitch, pitch)
                if whole < n_a:
                    target = target + whole * pitch
                    copy_transposed(lines + whole, stride_b, left, n_a - whole, target, pitch)
        else:
            items, targets = make_pointer(data, input_dtype), make_pointer(workspace, compute_dtype)
            whole = n_b - n_b % lanes
            for a in range(n_a):
                item, scalars = offset_pointer(items, a * stride_a), targets + a * pitch
                for b in range(0, whole, lanes):
                    for i in range(lanes):
                        scalars[b + i], item = item[0], offset_pointer(item, stride_b)
                if whole < n_b:
                    out[a * pitch + whole] = 0
                for b in range(whole, n_b):
                    scalars[b], item = item[0], offset_pointer(item, stride_b)
        return 0

    return read_dense


@inline
def locate_column(source: Any, selection: Any, position: int) -> tuple[Any, int, int]:
    """Return the address, stride and reader of column ``selection[position]``; null selects all."""
    column = selection[position] if to_address(selection) else position
    if to_address(source.columns):
        address = source.columns + 3 * column
        return make_pointer(address[0], np.uint8), address[1], address[2]
    return source.data + column * source.column_stride, source.row_stride, source.reader


@inline
def read_columns(
    source: Any, selection: Any, first: int, count: int, row: int, n_rows: int, out: Any, pitch: int
) -> None:
    """Copy ``selection[first:first + count]`` (columns, or null for all) into lines of `out`."""
    copier = source.copier if n_rows == count_lanes(out) else 0
    done, item_size = 0, to_address(out + 1) - to_address(out)
    while done < count:
        data, stride, reader = locate_column(source, selection, first + done)
        data, target, run = data + row * stride, out + done * pitch, 1
        if reader == copier and stride == item_size:
            target[0] = cast_like(data, out)[0]
        else:
            if not to_address(source.columns):  # adjacent columns of one array are read together
                run, own = 1 if to_address(selection) else count - done, selection + (first + done)
                while done + run < count and own[run] == own[0] + run:
                    run += 1
            invoke_callback(reader, data, source.column_stride, stride, run, n_rows, target, pitch)
        done += run
