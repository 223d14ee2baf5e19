"""Sharing a count of sums or moments among threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnb.inputs.sparse import CscTable
from fastnb.inputs.tables import ArrayTable, CsrTable, InvalidValueError
from fastnb.inputs.target import Target
from fastnb.kernels.registry import get_callback, get_kernel, has_kernel
from fastnb.runtime import threads
from fastnb.runtime.abi import (
    CANONICAL,
    LINE_ROWS,
    LONG_ROW,
    SPARSE_ROWS,
    STRIP_CELLS,
    AccumulateArguments,
)
from fastnb.runtime.memory import allocate_aligned_zeros
from fastnb.statistics.base import Batch, add_to_classes

PADDING = 8  # the widest vector, so that cells are laid out alike on every CPU
_BLOCK_BYTES = 1 << 14  # this block and the next stay in the nearest cache
_MIN_RUN = 8  # rows a class in a block, over which updating its cells is spread
_CACHED_CELLS = 750_000  # about as many as sparse rows can update at random, from cache
_L2_CELLS = 50_000  # about as many as stay in the L2 cache between blocks of rows
_MIN_SPAN_WORK, _MAX_ROUNDS = 600_000, 6
_FEW_CELLS = 20_000  # a thread's own copy of these costs less than waking it


def allocate_accumulators(n_classes: int, n_columns: int, moments: bool) -> np.ndarray:
    """Zeros indexed by [class, plane, column], with the columns padded to whole vectors."""
    return allocate_aligned_zeros(
        (n_classes, 4 if moments else 1, -(-n_columns // PADDING) * PADDING)
    )


def add_cells(total: np.ndarray, part: np.ndarray, classes: np.ndarray) -> None:
    """Merge a part's moments or sums into those of some classes."""
    if total.shape[1] == 1:
        add_to_classes(total, part, classes)
    else:
        classes = np.ascontiguousarray(classes, np.int64)
        get_kernel("merge_moments")(
            total, np.ascontiguousarray(part), classes, len(classes), total.shape[2]
        )


def build_arguments(target: Target, **fields: Any) -> AccumulateArguments:
    """A job for the kernels, on a target's rows."""
    return AccumulateArguments(
        codes=target.codes,
        code_stride=target.codes.strides[0],
        weights=target.weights,
        n_classes=len(target.classes),
        **fields,
    )


def map_row_ranges(
    batch: Batch, work_per_row: float, n_cells: int, task: Callable[[tuple[int, int]], Any]
) -> list[Any]:
    """Run a task that fills `n_cells` on fixed spans of rows, so that sums repeat to the bit."""
    n_rows = batch.table.shape[0]
    n_threads = threads.choose_thread_count(batch.n_jobs, n_rows * work_per_row)
    # Each span has its own cells, which must be few beside its rows.
    n_threads = min(n_threads, n_rows // (8 * len(batch.target.classes)))
    if n_threads < 2:
        return [task((0, n_rows))]
    # More spans than threads let a faster core take more of them.
    n_rounds = int(n_rows * work_per_row / n_threads / (_MIN_SPAN_WORK + 100 * n_cells))
    n_rounds = min(n_rounds, _MAX_ROUNDS, _FEW_CELLS // n_cells)
    spans = threads.split_range(n_rows, n_threads * max(n_rounds, 1))
    return threads.run_parallel(task, spans, n_threads)


def _choose_block_shape(batch: Batch, moments: bool, in_place: bool) -> tuple[int, int]:
    """Return the rows that are sorted by class at a time, and the columns in a panel."""
    table, n_classes, n_columns = batch.table, len(batch.target.classes), batch.width
    by_rows = isinstance(table, ArrayTable) and table.values.strides[1] < table.values.strides[0]
    panel = min(
        1024 if in_place else 128 if by_rows else 16,
        -(-n_columns // PADDING) * PADDING,
    )
    row_bytes = max(32, n_columns * table.dtype.itemsize if in_place else 8 * panel)
    rows = max(_BLOCK_BYTES // row_bytes, min(_MIN_RUN * n_classes, 1024))
    if not by_rows:
        rows = -(-rows // LINE_ROWS) * LINE_ROWS
        if n_classes * n_columns * (4 if moments else 1) > _L2_CELLS:  # each block reloads them
            rows, panel = 16 * LINE_ROWS, PADDING
    if moments and in_place:  # their cells cost more to update, which repays a larger block
        max_bytes = 24 * _BLOCK_BYTES // table.dtype.itemsize  # short items are compute-bound
        rows = max(rows, min(4 * _MIN_RUN * n_classes, max_bytes // row_bytes))
    return min(rows, table.shape[0]), panel


def _allocate_staging(block_rows: int, panel: int) -> dict[str, Any]:
    return {
        "stager": get_callback("stage_panel"),
        "staging": allocate_aligned_zeros((block_rows + PADDING, panel)),
        "strips": np.empty((block_rows // STRIP_CELLS + 1) * panel, np.int64),
    }


def _add_rows(
    batch: Batch, value_flags: int, threshold: float, span: tuple[int, int], cells: np.ndarray
) -> np.ndarray:
    """Add a span of dense rows to cells, and return their weight in each class."""
    table, target, _, columns = batch
    n_classes, n_columns, moments = len(target.classes), batch.width, cells.shape[1] > 1
    input_dtype, in_order = None, False
    constants = moments, value_flags & ~CANONICAL, target.weights is not None
    if n_columns == table.shape[1]:
        columns = None
    if (
        isinstance(table, ArrayTable)
        and columns is None
        and threshold < 2**53  # integers are compared in place, where NumPy would round them
        and has_kernel("accumulate_dense", *constants, table.element)
    ):
        input_dtype = table.element if table.values.strides[1] == table.dtype.itemsize else None
        in_order = table.values.flags.c_contiguous and table.values.strides[0] < LONG_ROW
    block_rows, panel = _choose_block_shape(batch, moments, input_dtype is not None)
    accumulate = get_kernel("accumulate_dense", *constants, input_dtype)
    job = build_arguments(
        target,
        columns=columns,
        n_columns=n_columns,
        threshold=threshold,
        cells=cells,
        pitch=cells.strides[1] // 8,
        class_counts=np.zeros(n_classes),
        block_rows=block_rows,
        panel=panel,
        prefetched_bytes=table.dtype.itemsize if in_order else 0,
        workspace=np.empty(n_classes + 2 + 2 * block_rows, np.int64),
        sorter=get_callback("sort_by_class"),
        **{} if input_dtype else _allocate_staging(block_rows, panel),
    )
    for start, stop in threads.iter_row_ranges(*span, table.work_per_row + 1, 64):
        if accumulate(job, table.make_view(start, stop), start, stop):
            raise InvalidValueError
    return job.class_counts


def _add_sparse_rows(
    batch: Batch, value_flags: int, threshold: float, span: tuple[int, int], cells: np.ndarray
) -> np.ndarray:
    """`_add_rows` for CSR rows."""
    table, moments = batch.table, cells.shape[1] > 1
    job = build_arguments(
        batch.target, threshold=threshold, pitch=cells.shape[2], class_counts=np.zeros(len(cells))
    )
    source = table.make_view(*span)
    for start, stop in threads.iter_row_ranges(*span, table.work_per_row * (5 if moments else 1)):
        if get_kernel("accumulate_sparse", moments)(
            job, source, value_flags, start, stop, cells, 0
        ):
            raise InvalidValueError
    return job.class_counts


def _accumulate_in_order(
    batch: Batch, moments: bool, value_flags: int, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    n_classes = len(batch.target.classes)
    add = _add_sparse_rows if isinstance(batch.table, CsrTable) else _add_rows

    def count_span(span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        cells = allocate_accumulators(n_classes, batch.width, moments)
        return add(batch, value_flags, threshold, span, cells), cells

    work_per_row, n_cells = 2 * batch.table.work_per_row + 2, n_classes * batch.width
    (class_counts, cells), *others = map_row_ranges(batch, work_per_row, n_cells, count_span)
    for other_weight, other_cells in others:
        class_counts += other_weight
        add_cells(cells, other_cells, np.arange(n_classes))
    return class_counts, cells


def _threads_by_column(batch: Batch) -> int:
    """How many threads share a wide array by its columns; 0 where sharing the rows is better."""
    table, (n_rows, n_columns) = batch.table, batch.table.shape
    if not (isinstance(table, ArrayTable) and batch.width == n_columns):
        return 0
    n_threads = threads.choose_thread_count(batch.n_jobs, n_rows * table.work_per_row)
    return n_threads if 1 < n_threads <= n_columns * table.dtype.itemsize // LONG_ROW else 0


def _accumulate_wide(
    batch: Batch, moments: bool, value_flags: int, threshold: float, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Threads share the columns of an array, and so need no cells of their own."""
    table, target, _, _ = batch
    assert isinstance(table, ArrayTable)
    (n_rows, n_columns), values = table.shape, table.values
    cells = allocate_accumulators(len(target.classes), n_columns, moments)

    def count_columns(span: tuple[int, int]) -> np.ndarray:
        own = batch._replace(table=ArrayTable(values[:, slice(*span)]), columns=None)
        return _add_rows(own, value_flags, threshold, (0, n_rows), cells[:, :, slice(*span)])

    class_weights = threads.run_parallel(
        count_columns, threads.split_range(n_columns, n_threads, PADDING), n_threads
    )
    return class_weights[0], cells


def _accumulate_by_class(
    batch: Batch, moments: bool, value_flags: int, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Sparse rows are sorted by class, so that one class's cells stay in cache."""
    table, target, n_jobs, _ = batch
    (n_rows, n_columns), n_classes = table.shape, len(target.classes)
    order, ends = np.empty(n_rows + 2 * SPARSE_ROWS, np.int64), np.empty(n_classes + 1, np.int64)
    get_kernel("order_rows")(
        build_arguments(target, sorter=get_callback("sort_by_class")), n_rows, order, ends
    )
    order[n_rows:] = 0
    starts = [0, *ends[:n_classes].tolist()]
    cells = allocate_accumulators(n_classes, n_columns, moments)
    accumulate = get_kernel("accumulate_sparse", moments)
    work_per_row = table.work_per_row * (5 if moments else 1)

    def count_span(span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray | None, int]:
        """Classes that start in the span add to the cells; an earlier one to a copy."""
        class_counts, source = np.zeros(n_classes), table.make_view(0, n_rows)
        job = build_arguments(
            target,
            threshold=threshold,
            pitch=cells.shape[2],
            order=order,
            class_counts=class_counts,
        )
        first, last = ends[:n_classes].searchsorted([span[0], span[1] - 1], "right").tolist()
        extra_cells = (
            allocate_accumulators(1, n_columns, moments) if starts[first] < span[0] else None
        )
        for c in range(first, last + 1):
            own = extra_cells if c == first and extra_cells is not None else cells[c]
            rows = max(starts[c], span[0]), min(starts[c + 1], span[1])
            for start, stop in threads.iter_row_ranges(*rows, work_per_row):
                if accumulate(job, source, value_flags, start, stop, own, c):
                    raise InvalidValueError
        return class_counts, extra_cells, first

    n_threads = threads.choose_thread_count(n_jobs, n_rows * work_per_row - n_columns)
    class_counts = np.zeros(n_classes)
    for weight, extra_cells, shared in threads.run_parallel(
        count_span, threads.split_range(n_rows, n_threads), n_threads
    ):
        class_counts += weight
        if extra_cells is not None:
            add_cells(cells, extra_cells, np.array([shared]))
    return class_counts, cells


def _accumulate_columns(
    batch: Batch, moments: bool, value_flags: int, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    table, target, n_jobs, _ = batch
    assert isinstance(table, CscTable)
    cells = allocate_accumulators(len(target.classes), batch.width, moments)
    job = build_arguments(target, threshold=threshold, cells=cells, pitch=cells.shape[2])
    accumulate = get_kernel("accumulate_csc", moments)
    table.scan_columns(
        table.choose_thread_count(n_jobs),
        lambda _, source, *listed: accumulate(job, source, value_flags, *listed),
    )
    return target.class_counts(), cells


def accumulate(
    batch: Batch, moments: bool, value_flags: int, threshold: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each class, and the cells of the stored values, in one pass."""
    table, weights = batch.table, batch.target.weights
    # Added in another order, the weight of a column that is always on would miss its class's.
    if isinstance(table, CscTable) and (weights is None or table.has_sorted_rows()):
        return _accumulate_columns(batch, moments, value_flags, threshold)
    if isinstance(table, CsrTable):
        # Rows are fastest to read in order, but each thread then works on every class's cells.
        n_cells = len(batch.target.classes) * batch.width * (4 if moments else 1)
        if n_cells > min(_CACHED_CELLS, max(table.size // 4, _FEW_CELLS)):
            return _accumulate_by_class(batch, moments, value_flags, threshold)
    if table.shape[0] <= table.shape[1] >= LONG_ROW // 8 and (
        n_threads := _threads_by_column(batch)
    ):
        return _accumulate_wide(batch, moments, value_flags, threshold, n_threads)
    return _accumulate_in_order(batch, moments, value_flags, threshold)
