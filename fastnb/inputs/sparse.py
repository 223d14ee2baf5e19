"""SciPy's sparse formats as checked CSR tables.

SciPy accepts matrices with an invalid structure, and then reads and writes out of bounds itself.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastnb.inputs.tables import (
    KERNEL_DTYPES,
    CompressedArrays,
    CsrTable,
    InvalidValueError,
    check_range,
)
from fastnb.kernels.registry import get_kernel
from fastnb.runtime import threads
from fastnb.runtime.abi import SPARSE_ROWS, InputView

MAX_WIDTH = 2**31 - 2


def _make_structure_error(cause: str) -> ValueError:
    return ValueError(f"X has an invalid sparse structure: {cause}.")


def _check_indices(*arrays: np.ndarray) -> None:
    for indices in arrays:
        if (
            indices.ndim != 1
            or indices.dtype.kind not in "iu"
            or indices.dtype not in KERNEL_DTYPES
        ):
            raise _make_structure_error("its indices are not one-dimensional arrays of integers")


def _validate_indptr(matrix: Any, major_size: int) -> int:
    """Check the `indptr` of a compressed matrix, and return its largest step."""
    indptr, indices = np.ascontiguousarray(matrix.indptr), matrix.indices
    _check_indices(indptr, indices)
    if len(indptr) != major_size + 1 or indptr[0] != 0:
        raise _make_structure_error(f"indptr must have {major_size + 1} entries and start at 0")
    if len(indices) != len(matrix.data) or indptr[-1] > len(indices):
        raise _make_structure_error("indptr, indices and data disagree on the number of entries")
    indptr = indptr if indptr.dtype == np.int32 else indptr.astype(np.int64, copy=False)
    longest = get_kernel("measure_longest_row", KERNEL_DTYPES[indptr.dtype])(indptr, major_size)
    if longest < 0:
        raise _make_structure_error("indptr is not monotonically increasing")
    return longest


def _compress_coo(matrix: Any) -> Any:
    """A COO matrix as CSR or CSC. Entries already in CSR or CSC order are not copied."""
    coords, data, shape = matrix.coords, matrix.data, matrix.shape
    _check_indices(*coords)
    if not coords[0].shape == coords[1].shape == data.shape:
        raise _make_structure_error("row, col and data disagree on the number of entries")
    for axis in (0, 1) if len(data) else ():
        major, minor = coords[axis], coords[1 - axis]
        if np.count_nonzero(major[1:] < major[:-1]) or major[0] < 0 or major[-1] >= shape[axis]:
            continue
        is_last = np.empty(len(data), bool)
        np.not_equal(major[1:], major[:-1], is_last[:-1])
        is_last[-1] = True
        # Kernels sum duplicates in float64, and SciPy in the dtype of the data.
        if data.dtype == np.float64 or (is_last[:-1] | (minor[1:] > minor[:-1])).all():
            (ends,) = is_last.nonzero()
            indptr = np.zeros(shape[axis] + 1, np.int32 if len(data) < 2**31 else np.int64)
            indptr[1:][major[ends]] = ends + 1
            return CompressedArrays(
                ("csr", "csc")[axis], shape, data, minor, np.maximum.accumulate(indptr)
            )
    for indices, size in zip(coords, shape, strict=True):
        check_range(indices, size)
    return matrix.tocsr()


def _convert_to_csr(matrix: Any) -> Any:
    n_rows, n_columns = matrix.shape
    if matrix.format in ("csc", "bsr"):
        if matrix.format == "csc":
            major_size, count = n_columns, n_rows
        else:
            major_size, count = n_rows // matrix.blocksize[0], n_columns // matrix.blocksize[1]
        _validate_indptr(matrix, major_size)
        n_entries = matrix.indptr[-1]
        check_range(matrix.indices[:n_entries], count)
        if matrix.format == "csc" and n_rows == 1:
            entries = np.arange(n_entries, dtype=matrix.indptr.dtype)
            columns = matrix.indptr[1:].searchsorted(entries, "right")
            data, indptr = matrix.data[:n_entries], np.array([0, n_entries])
            return CompressedArrays("csr", matrix.shape, data, columns, indptr)
    return matrix.tocsr()


class CscTable(CsrTable):
    """A CSC matrix. CSC kernels read `transposed`; other attributes come from `csr_table`."""

    def __init__(self, matrix: Any) -> None:
        self._original, self.shape = matrix, matrix.shape
        arrays = matrix.data, matrix.indices, matrix.indptr
        transposed = CompressedArrays("csr", self.shape[::-1], *arrays)
        self.transposed = CsrTable(transposed, _validate_indptr(matrix, self.shape[1]))
        self.dtype, self.size = self.transposed.dtype, self.transposed.size
        self.arrays, self.cells_per_row = self.transposed.arrays, self.size / self.shape[0]
        self.work_per_row = 10 + self.cells_per_row

    @cached_property
    def csr_table(self) -> CsrTable:
        """The matrix converted to CSR."""
        return read_sparse_matrix(_convert_to_csr(self._original))

    def has_sorted_rows(self) -> bool:
        """Whether every column lists its rows in order."""
        columns = self.transposed
        indices = columns.indices[: self.size]
        is_decreasing = indices[1:] < indices[:-1]
        starts = columns.indptr[(columns.indptr > 0) & (columns.indptr < self.size)]
        is_decreasing[starts - 1] = False
        return not is_decreasing.any()

    def choose_thread_count(self, n_jobs: int | None) -> int:
        """The number of threads for `scan_columns`."""
        return threads.choose_thread_count(n_jobs, self.size + 5 * min(self.size, self.shape[1]))

    def scan_columns(
        self, n_threads: int, run: Callable[[int, InputView, np.ndarray, int], int]
    ) -> None:
        """Call the kernel ``run(thread, source, listed, count)`` on the columns with entries."""
        columns, indptr = self.transposed, self.transposed.indptr
        used = (indptr[1:] != indptr[:-1]).nonzero()[0]
        boundaries = indptr.searchsorted(np.arange(n_threads + 1) * self.size // n_threads)
        edges = used.searchsorted(boundaries).tolist()
        work_per_column = 2 * (10 + self.size / max(len(used), 1))
        listed = np.concatenate([used, np.zeros(SPARSE_ROWS, np.int64)])  # padding for prefetch

        def scan_range(thread: int) -> None:
            source = columns.make_view(0, self.shape[1])
            for start, stop in threads.iter_row_ranges(
                edges[thread], edges[thread + 1], work_per_column
            ):
                if run(thread, source, listed[start:], stop - start):
                    raise InvalidValueError

        threads.run_parallel(scan_range, range(n_threads), n_threads)

    @property
    def matrix(self) -> Any:
        return self.csr_table.matrix

    def __getattr__(self, name: str) -> Any:
        return getattr(self.csr_table, name)


def read_sparse_matrix(matrix: Any) -> CsrTable:
    """A two-dimensional sparse matrix of real numbers as a table. CSR is not copied."""
    if matrix.shape[1] > MAX_WIDTH:
        raise ValueError(f"X has {matrix.shape[1]:,} columns; the limit is {MAX_WIDTH:,}.")
    if matrix.format == "coo":
        matrix = _compress_coo(matrix)
    if matrix.format in ("csr", "csc") and matrix.data.ndim != 1:
        raise _make_structure_error("its data is not one-dimensional")
    if matrix.format == "csc" and 1 < matrix.shape[0] <= MAX_WIDTH:
        return CscTable(matrix)
    if matrix.format != "csr":
        matrix = _convert_to_csr(matrix)
    return CsrTable(matrix, _validate_indptr(matrix, matrix.shape[0]))
