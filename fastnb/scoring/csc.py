"""Scoring a CSC matrix without converting it."""

import numpy as np

from fastnb.inputs.sparse import CscTable
from fastnb.inputs.tables import InvalidValueError, Table
from fastnb.kernels.registry import get_kernel
from fastnb.runtime import abi
from fastnb.runtime.abi import InputView, ScoringPlan
from fastnb.runtime.cpu import LANES
from fastnb.runtime.memory import allocate_aligned_zeros


class ScoreTotals(Table):
    """The summed terms of a CSC matrix, which replace it as the input, by [thread, row, class]."""

    totals: np.ndarray

    def __init__(self, table: CscTable) -> None:
        self.shape, self.dtype = table.shape, table.dtype
        self.cells_per_row, self.work_per_row = 0, 5

    def make_view(self, start: int, stop: int, compute_dtype: type = np.float64) -> InputView:
        thread_stride, row_stride, _ = self.totals.strides
        return InputView(
            data=self.totals,
            width=len(self.totals),
            column_stride=thread_stride,
            row_stride=row_stride,
        )


def sum_csc_terms(table: CscTable, plan: ScoringPlan, n_jobs: int | None) -> ScoreTotals | None:
    """Sum the terms of the only block of `plan`, or return None if CSR should be used."""
    (block,), (term,) = plan.owner, plan.terms
    width, n_rows = block.group_width, table.shape[0] + LANES
    max_bytes = 12 * table.size + (1 << 20)  # the bytes of a converted copy
    n_threads = min(table.choose_thread_count(n_jobs), max_bytes // (8 * n_rows * width))
    if block.value_flags & abi.CODE or block.n_scores > width or not n_threads:
        return None
    result, total = ScoreTotals(table), get_kernel("sum_csc_columns", term, width)
    result.totals = totals = allocate_aligned_zeros((n_threads, n_rows, width))
    try:
        table.scan_columns(
            n_threads, lambda i, source, *listed: total(block, source, *listed, totals[i])
        )
    except InvalidValueError:
        return None  # the CSR path raises the specific error
    return result
