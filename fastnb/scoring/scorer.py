"""A finalized model: immutable tables, and the calls that score rows with them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastnb.inputs.encoders import ArrayEncoder
from fastnb.inputs.sparse import CscTable
from fastnb.inputs.tables import KERNEL_DTYPES, ArrayTable, Table
from fastnb.kernels.registry import get_callback, get_kernel
from fastnb.runtime import abi, threads
from fastnb.runtime.abi import (
    JOINT,
    LABEL,
    STACK_BYTES,
    ScoringPlan,
)
from fastnb.runtime.cpu import LINE_BYTES
from fastnb.scoring.csc import ScoreTotals, sum_csc_terms
from fastnb.scoring.plans import (
    ESTIMATE,
    FLOAT64,
    NATIVE,
    ONE_ROW,
    OTHER_LAYOUT,
    PlanBuilder,
    get_array_layout,
    get_layout,
)
from fastnb.scoring.term import TermBlock
from fastnb.scoring.tokens import TokenTerm
from fastnb.statistics.codes import warn_fractional_codes

_LABEL_CHUNK = 1 << 16


class ArrayFastPath(NamedTuple):
    """The cached kernel and arguments for scoring a small array."""

    run: Any
    plan: ScoringPlan
    reader: int
    result: type
    max_rows: int


class Scorer:
    """Scores rows with the sum of an intercept and some terms. Thread-safe.

    Parameters
    ----------
    classes : ndarray
    log_prior : ndarray
        The result for a row with zero likelihood in every class.
    base : ndarray
        Each class's score before any evidence.
    blocks : sequence of TermBlock
    reader : ArrayEncoder
    keeps_float32 : bool
        Whether float32 input gives float32 results.
    """

    def __init__(
        self,
        classes: np.ndarray,
        log_prior: np.ndarray,
        base: np.ndarray,
        blocks: Sequence[TermBlock],
        reader: ArrayEncoder,
        keeps_float32: bool = False,
    ) -> None:
        self.classes, self.log_prior, self.base = classes, log_prior, base
        self.blocks, self.reader, self.keeps_float32 = blocks, reader, keeps_float32
        self.width = reader.schema.width
        self.plans = PlanBuilder(log_prior, base, blocks, self.width, keeps_float32)
        self._labels_are_indices = (
            classes.dtype == np.int64 and classes.tobytes() == np.arange(len(base)).tobytes()
        )
        self._with_shared_terms: list[Any] = [p for p in blocks if p.term.has_shared_terms]
        self._text_blocks: list[Any] = [p for p in blocks if isinstance(p.term, TokenTerm)]
        self._fast_paths: dict[tuple[Any, ...], ArrayFastPath] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        shared = self.classes, self.log_prior, self.base, self.blocks, self.reader
        return Scorer, (*shared, self.keeps_float32)

    def get_result_dtype(self, table: Table, output: int) -> np.dtype:
        """The type of what `score_table` returns."""
        if output == LABEL:
            return self.classes.dtype
        return np.dtype(self.plans.get_plan(table, output, get_layout(table)).result)

    def _estimate_row_work(self, table: Table, output: int) -> float:
        per_product = 0.09 if self.keeps_float32 else 0.05
        per_class = (0.3 if output == LABEL else 1.5) + per_product * table.cells_per_row
        return table.work_per_row + len(self.classes) * per_class

    def get_fast_path(self, dtype: np.dtype, output: int, layout: int) -> ArrayFastPath:
        """Build and cache the fast path for small arrays of `dtype`."""
        table = ArrayTable(np.empty((0, self.width), dtype))
        plan = self.plans.get_plan(table, output, layout)
        max_rows = max(1, int(2 * threads.WORK_PER_THREAD / self._estimate_row_work(table, output)))
        reader = get_callback("read_dense", KERNEL_DTYPES[dtype], plan.input_dtype)
        if plan.workspace_bytes > STACK_BYTES or (output == JOINT and self._with_shared_terms):
            max_rows = 0
        if self._text_blocks:  # an array of numbers holds no documents
            max_rows = 0
        fast_path = ArrayFastPath(get_kernel("score_array"), plan, reader, plan.result, max_rows)
        return self._fast_paths.setdefault((dtype, output, layout), fast_path)

    def score(self, X: Any, output: int, n_jobs: int | None, labelled: bool = True) -> np.ndarray:
        """Return one of the outputs of `abi`. With ``labelled=False``, labels are class indices."""
        if type(X) is np.ndarray and X.shape[1:] == (self.width,):
            n_rows = len(X)
            key = X.dtype, output, ONE_ROW if n_rows == 1 else get_array_layout(X)
            fast_path = self._fast_paths.get(key)
            if fast_path is None and X.dtype in KERNEL_DTYPES:
                fast_path = self.get_fast_path(*key)
            if fast_path is not None and 0 < n_rows <= fast_path[4] and self.reader.takes_arrays:
                run, plan, reader, result, _ = fast_path
                out: np.ndarray = np.empty(
                    n_rows if output == LABEL else (n_rows, len(self.base)), result
                )
                if not run(plan, reader, X, n_rows, out):
                    return (
                        out
                        if output != LABEL or self._labels_are_indices or not labelled
                        else self.classes.take(out)
                    )
        table = self.reader.encode_table(X, n_jobs)
        if type(X) is not np.ndarray and isinstance(table, ArrayTable) and self.reader.takes_arrays:
            return self.score(table.values, output, n_jobs, labelled)
        return self.score_table(table, output, n_jobs, None, labelled)

    def score_table(
        self,
        table: Table,
        output: int,
        n_jobs: int | None,
        out: np.ndarray | None = None,
        labelled: bool = True,
    ) -> np.ndarray:
        """`score` for an encoded table."""
        n_rows, n_classes = table.shape[0], len(self.classes)
        get_plan, run = self.plans.get_plan, get_kernel("score_source")
        if isinstance(table, CscTable):
            plan = get_plan(ScoreTotals(table), output, OTHER_LAYOUT)
            table = sum_csc_terms(table, plan, n_jobs) or table.csr_table
        layout, work_per_row = get_layout(table), self._estimate_row_work(table, output)
        is_small = n_rows * work_per_row < 2 * threads.WORK_PER_THREAD
        is_estimate = not is_small and output == LABEL and self.plans.should_estimate(table, layout)
        plan = get_plan(table, output, layout, ESTIMATE if is_estimate else NATIVE)
        relabel = output == LABEL and labelled and not self._labels_are_indices
        if out is None:
            dtype = self.classes.dtype if relabel else plan.result
            out = np.empty(n_rows if output == LABEL else (n_rows, n_classes), dtype)

        def run_plan(plan: ScoringPlan, start: int, stop: int, target: np.ndarray) -> int:
            workspace = np.empty(plan.workspace_bytes + LINE_BYTES, np.uint8)
            source = table.make_view(start, stop, plan.input_dtype)
            for _, term, columns, _ in self._text_blocks:
                source = term.attach_scores(source, table, columns, start, stop)
            return run(plan, source, start, stop, target, workspace)

        # A recursive closure would be a reference cycle that keeps `table` and `out` alive.
        def score_span(span: tuple[int, int]) -> int:
            start, stop = span
            target = np.empty(stop - start, np.int64) if relabel else out[start:stop]
            status = run_plan(plan, start, stop, target)
            if status == abi.OVERFLOW:
                status = run_plan(get_plan(table, output, layout, FLOAT64), start, stop, target)
            if status & ~abi.FRACTIONAL:
                for _, term, columns, _ in self.blocks:
                    self.reader.check_table(table, term.value_flags, columns)
                raise ValueError(
                    "Input X contains a value too large to score, or changed while read."
                )
            for _, term, columns, _ in self._with_shared_terms if output == JOINT else ():
                for j in columns:
                    target += term.evaluate_shared_terms(table.get_column(j)[start:stop])[:, None]
            if relabel:
                self.classes.take(target, out=out[start:stop], mode="clip")
            return status

        if is_small and n_rows:
            statuses = [score_span((0, n_rows))]
        else:
            n_threads = threads.choose_thread_count(n_jobs, n_rows * work_per_row)
            max_rows = _LABEL_CHUNK if relabel else n_rows
            multiple = plan.span_multiple
            if plan.tile_pitch:  # equal bands, as many for each thread
                n_bands = -(-n_rows // (plan.band_rows * n_threads)) * n_threads
                multiple *= -(-n_rows // (n_bands * multiple))
            spans = threads.split_decreasing(n_rows, n_threads, work_per_row, multiple, max_rows)
            statuses = threads.run_parallel(score_span, spans, n_threads)
        if any(statuses):
            warn_fractional_codes()
        return out
