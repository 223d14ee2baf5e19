"""Counting and scoring a CSC matrix in place, which is several times faster than converting.

The source is the matrix's transpose, so its "rows" are columns and its "columns" are rows.
"""

import math
from collections.abc import Callable

import numpy as np

from fastnb.kernels.accumulate import add_entry
from fastnb.kernels.class_order import get_class_index
from fastnb.kernels.decorators import callback, kernel
from fastnb.kernels.pointers import allocate_stack, make_pointer, to_address
from fastnb.kernels.prefetch import prefetch_bytes
from fastnb.kernels.sparse_reader import read_entries
from fastnb.kernels.terms import add_group_terms
from fastnb.kernels.tiles import add_by_class
from fastnb.runtime.abi import (
    PARAMETERS,
    SPARSE_ROWS,
    AccumulateArguments,
    InputView,
    TermArguments,
)
from fastnb.runtime.cpu import LANES
from fastnb.runtime.memory import Bytes, Floats, Ints

_ENTRIES_AHEAD = 24  # within `ENTRY_PADDING`


@kernel
def accumulate_csc(moments: bool) -> Callable[..., int]:
    """Add the stored entries of the `n` listed columns to their cells."""
    planes = 4 if moments else 1

    def accumulate_csc(
        job: AccumulateArguments, source: InputView, value_flags: int, listed: Ints, n: int
    ) -> int:
        ends = allocate_stack(SPARSE_ROWS, np.int64)
        rows = source.entry_columns
        values = source.entry_values
        cells, pitch, weights = job.cells, job.pitch, job.weights
        for first in range(0, n, source.chunk_rows):
            count, begin = min(source.chunk_rows, n - first), 0
            checks = value_flags, job.threshold
            status = read_entries(source, listed, first, count, ends, checks)
            if status:
                return status
            for i in range(count):
                for e in range(begin, ends[i]):
                    cell = cells + (
                        get_class_index(job, rows[e]) * planes * pitch + listed[first + i]
                    )
                    weight = weights[rows[e]] if to_address(weights) else 1.0
                    add_entry(moments, cell, pitch, values[e], weight)
                begin = ends[i]
        return 0

    return accumulate_csc


@kernel
def sum_csc_columns(term: int, width: int) -> Callable[..., int]:
    """Add the terms of the `n` listed columns to `out`, indexed by [row, class in the group]."""
    pitch, lanes = PARAMETERS[term] * width, math.gcd(width, LANES)

    def sum_csc_columns(
        block: TermArguments, source: InputView, listed: Ints, n: int, out: Floats
    ) -> int:
        ends = allocate_stack(SPARSE_ROWS, np.int64)
        rows = source.entry_columns
        values = source.entry_values
        totals = make_pointer(out, np.float64, lanes)
        centres = make_pointer(block.centres, np.float64)
        for first in range(0, n, source.chunk_rows):
            count, begin = min(source.chunk_rows, n - first), 0
            checks = block.value_flags, block.threshold
            status = read_entries(source, listed, first, count, ends, checks)
            if status:
                return status
            for i in range(count):
                column = listed[first + i]
                parameters = make_pointer(block.table, np.float64, width) + column * pitch
                centre = centres[column] if to_address(centres) else 0.0
                for e in range(begin, ends[i]):
                    prefetch_bytes(to_address(totals + rows[e + _ENTRIES_AHEAD] * width), 8 * width)
                    add_group_terms(
                        term, totals + rows[e] * width, values[e] - centre, parameters, width
                    )
                begin = ends[i]
        return 0

    return sum_csc_columns


@callback
def score_totals() -> Callable[..., int]:
    """Score a tile from the `source.width` arrays that `sum_csc_columns` filled."""

    def score_totals(
        block: TermArguments, source: InputView, row: int, n_rows: int, workspace: Bytes
    ) -> int:
        for part in range(source.width):
            totals = source.data + (part * source.column_stride + row * source.row_stride)
            scores = make_pointer(workspace, np.float64, LANES)
            add_by_class(totals, block.group_width, n_rows, scores, False)
        return 0

    return score_totals
