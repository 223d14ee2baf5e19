"""Converting input that `accumulate_dense` cannot read in place."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.kernels.decorators import callback, inline
from fastnb.kernels.pointers import (
    allocate_stack,
    cast_like,
    invoke_callback,
    make_pointer,
    to_address,
)
from fastnb.kernels.prefetch import list_strips
from fastnb.kernels.readers import locate_column
from fastnb.kernels.simd import copy_transposed
from fastnb.runtime.abi import LINE_ROWS, AccumulateArguments, InputView
from fastnb.runtime.cpu import LANES

_LINES_SIZE = LANES * LINE_ROWS


@inline
def _convert_panel(job: Any, source: Any, first: int, count: int, row: int, n_rows: int) -> None:
    if not to_address(source.columns) and not to_address(job.columns):
        data = source.data + (row * source.row_stride + first * source.column_stride)
        strides = source.row_stride, source.column_stride
        invoke_callback(
            source.reader, data, strides[0], strides[1], n_rows, count, job.staging, job.panel
        )
        return
    lines, offsets = allocate_stack(_LINES_SIZE, np.float64, LANES), allocate_stack(LANES, np.int64)
    for j in range(0, count, LANES):
        for r in range(0, n_rows, LINE_ROWS):
            n = min(LINE_ROWS, n_rows - r)
            for i in range(LANES):  # the last column fills the vector
                data, stride, reader = locate_column(
                    source, job.columns, first + min(j + i, count - 1)
                )
                data, line = data + (row + r) * stride, lines + i * LINE_ROWS
                if reader == source.copier and stride == 8 and n % LANES == 0:
                    line = cast_like(data, lines)
                else:
                    invoke_callback(reader, data, 0, stride, 1, n, line, 0)
                offsets[i] = to_address(line) - to_address(lines)
            for i in range(0, n, LANES):
                target = make_pointer(job.staging, np.float64, LANES) + ((r + i) * job.panel + j)
                copy_transposed(lines + i, offsets, LANES, None, target, job.panel)


@callback
def stage_panel() -> Callable[..., int]:
    """Copy a panel of any layout to `job.staging` as float64 rows, and list `job.strips`."""

    def stage_panel(
        job: AccumulateArguments, source: InputView, first: int, count: int, row: int, n_rows: int
    ) -> int:
        _convert_panel(job, source, first, count, row, n_rows)
        list_strips(job.strips, source, (job.columns, job.n_columns, first, job.panel, row, n_rows))
        return 0

    return stage_panel
