"""The three kinds of table that kernels read: one array, separate columns, and CSR."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastnb.kernels.registry import get_callback
from fastnb.runtime import abi
from fastnb.runtime.abi import ENTRY_PADDING, SPARSE_ROWS, InputView
from fastnb.runtime.memory import get_address

# The types that kernels read in place. Others are cast to float64 in chunks.
KERNEL_DTYPES: dict[np.dtype, type] = {np.dtype(code): np.dtype(code).type for code in "bBhHiIfd"}
KERNEL_DTYPES |= {np.dtype(kind): kind for kind in (np.int64, np.uint64)} | {
    np.dtype(bool): np.uint8
}
_CHUNK_SIZE = 1 << 16


class Table:
    """Rows of real numbers, read-only.

    Attributes
    ----------
    shape : tuple of int
    dtype : numpy.dtype
        The type that would hold every column.
    cells_per_row : float
        Stored values in an average row.
    work_per_row : float
        Rough nanoseconds to read a row.
    """

    shape: tuple[int, int]
    dtype: np.dtype
    cells_per_row: float
    work_per_row: float
    arrays: Sequence[np.ndarray]  # the underlying buffers

    def make_view(self, start: int, stop: int, compute_dtype: type = np.float64) -> InputView:
        """One thread's view of the table, valid for rows `start` to `stop`."""
        raise NotImplementedError

    def iter_chunks(self) -> Iterator[np.ndarray]:
        """All stored values, in chunks."""
        raise NotImplementedError

    def select_rows(self, indices: Any) -> Table:
        """The rows selected by a slice or an array of indices."""
        raise NotImplementedError

    def get_column(self, index: int) -> np.ndarray:
        """One column of a dense table."""
        raise NotImplementedError

    def compute_column_maxima(self) -> np.ndarray:
        """The maximum of each dense column and 0, ignoring NaN."""
        raise NotImplementedError

    def shares_memory(self, array: np.ndarray) -> bool:
        """Whether writing to an array would change this table."""
        return any(np.shares_memory(array, buffer) for buffer in self.arrays)

    def get_slot_reader(self) -> int:
        """Return the callback that reads this table's rows as category codes, or 0."""
        return 0

    def cast_threshold(self, value: float) -> float:
        """A threshold as NumPy would compare it with this table: rounded to the table's type."""
        if not value or self.dtype.kind != "f":
            return value
        with np.errstate(over="ignore"):
            return float(self.dtype.type(value))


class ArrayTable(Table):
    """A two-dimensional array with any strides."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.shape, self.dtype = values, values.shape, values.dtype  # type: ignore[assignment]
        self.element, self.arrays = KERNEL_DTYPES.get(values.dtype), (values,)
        self.cells_per_row = self.shape[1]
        self.work_per_row = 1 + self.shape[1] * (0.2 if self.element else 20)

    def make_view(self, start: int, stop: int, compute_dtype: type = np.float64) -> InputView:
        values, first = self.values, 0
        if self.element is None:
            values, first = values[start:stop].astype(np.float64), start
        return InputView(
            reader=get_callback("read_dense", self.element or np.float64, compute_dtype),
            copier=get_callback("read_dense", compute_dtype, compute_dtype)
            if self.element is compute_dtype
            else 0,
            data=get_address(values) - first * values.strides[0],
            row_stride=values.strides[0],
            column_stride=values.strides[1],
            owner=values,
        )

    def get_slot_reader(self) -> int:
        return get_callback("read_slots", self.element) if self.element else 0

    def iter_chunks(self) -> Iterator[np.ndarray]:
        step = max(1, _CHUNK_SIZE // self.shape[1])
        for start in range(0, self.shape[0], step):
            yield self.values[start : start + step]

    def select_rows(self, indices: Any) -> ArrayTable:
        return ArrayTable(self.values[indices])

    def get_column(self, index: int) -> np.ndarray:
        return self.values[:, index]

    def compute_column_maxima(self) -> np.ndarray:
        return np.fmax.reduce(self.values, initial=0).astype(np.float64)


class ColumnTable(Table):
    """One-dimensional arrays of equal length, each of its buffer type."""

    def __init__(self, columns: Sequence[np.ndarray]) -> None:
        self.columns = [c if c.dtype in KERNEL_DTYPES else c.astype(np.float64) for c in columns]
        self.shape, self.arrays = (len(columns[0]), len(columns)), self.columns
        self.dtype = np.result_type(*{column.dtype for column in columns})
        self.cells_per_row = len(columns)
        self.work_per_row = 1 + 0.3 * len(columns)
        self._views: dict[type, InputView] = {}

    def make_view(self, start: int, stop: int, compute_dtype: type = np.float64) -> InputView:
        if compute_dtype not in self._views:
            descriptors = [
                (
                    get_address(column),
                    column.strides[0],
                    get_callback("read_dense", KERNEL_DTYPES[column.dtype], compute_dtype),
                )
                for column in self.columns
            ]
            self._views[compute_dtype] = InputView(
                copier=get_callback("read_dense", compute_dtype, compute_dtype),
                columns=np.array(descriptors, np.int64),
                owner=self.columns,
            )
        return self._views[compute_dtype]

    def iter_chunks(self) -> Iterator[np.ndarray]:
        return iter(self.columns)

    def select_rows(self, indices: Any) -> ColumnTable:
        return ColumnTable([column[indices] for column in self.columns])

    def get_column(self, index: int) -> np.ndarray:
        return self.columns[index]

    def compute_column_maxima(self) -> np.ndarray:
        return np.array([np.fmax.reduce(column, initial=0) for column in self.columns], np.float64)


class CompressedArrays(NamedTuple):
    """A CSR or CSC matrix without SciPy's constructor, which is slower than a small prediction."""

    format: str
    shape: tuple[int, int]
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray

    def tocsr(self) -> Any:
        """Convert to a SciPy CSR array. The structure must have been validated."""
        from scipy.sparse import csc_array, csr_array

        array_type = csr_array if self.format == "csr" else csc_array
        return array_type((self.data, self.indices, self.indptr), self.shape).tocsr()


class CsrTable(Table):
    """A CSR matrix whose `indptr` has been validated. Kernels check the indices."""

    def __init__(self, matrix: Any, longest_row: int) -> None:
        self._matrix, self.shape, self.dtype = matrix, matrix.shape, matrix.data.dtype
        index_dtype: Any = (
            np.int32 if matrix.indptr.dtype == matrix.indices.dtype == np.int32 else np.int64
        )
        self.indptr = np.ascontiguousarray(matrix.indptr, index_dtype)
        self.indices = np.ascontiguousarray(matrix.indices, index_dtype)
        self.data = np.ascontiguousarray(
            matrix.data, None if self.dtype in KERNEL_DTYPES else float
        )
        self.arrays = self.indptr, self.indices, self.data
        self.longest_row, self.size = longest_row, int(self.indptr[-1])
        self.cells_per_row = self.size / max(self.shape[0], 1)
        self.work_per_row = 10 + self.cells_per_row

    @cached_property
    def matrix(self) -> Any:
        """The table as a SciPy CSR matrix."""
        return self._matrix.tocsr()

    def make_view(self, start: int, stop: int, compute_dtype: type = np.float64) -> InputView:
        dtypes = KERNEL_DTYPES[self.indices.dtype], KERNEL_DTYPES[self.data.dtype]
        capacity = min(SPARSE_ROWS * self.longest_row, self.size) + ENTRY_PADDING
        workspace = np.empty(2 * capacity + 8 * self.longest_row + 32)
        address = get_address(workspace)
        return InputView(
            reader=get_callback("read_sparse", *dtypes),
            checker=get_callback("check_entries"),
            data=self.data,
            width=self.shape[1],
            indptr=self.indptr,
            indices=self.indices,
            chunk_rows=max(4, SPARSE_ROWS >> int(self.cells_per_row / 24).bit_length()),
            entry_values=address,
            entry_columns=address + 8 * capacity,
            seen=address + 16 * capacity,
            owner=workspace,
        )

    def check_indices(self) -> None:
        """Reject out-of-range indices, which SciPy would dereference."""
        check_range(self.indices[: self.size], self.shape[1])

    def iter_canonical_blocks(self) -> Iterator[tuple[int, Any]]:
        """Yield (start row, float64 copy with duplicates summed) for each block of rows."""
        self.check_indices()
        step = max(1, int(_CHUNK_SIZE / (self.cells_per_row + 1)))
        for start in range(0, self.shape[0], step):
            block = self.matrix[start : start + step].astype(np.float64)
            block.sum_duplicates()
            yield start, block

    def iter_chunks(self) -> Iterator[np.ndarray]:
        return (block.data for _, block in self.iter_canonical_blocks())

    def select_rows(self, indices: Any) -> CsrTable:
        return CsrTable(self.matrix[indices], self.longest_row)


def check_range(indices: np.ndarray, count: int) -> None:
    """Reject sparse indices outside ``range(count)``."""
    if indices.size and indices.view(indices.dtype.str.replace("i", "u")).max() >= count:
        raise ValueError(
            f"X has an invalid sparse structure: an index is out of range 0..{count - 1}."
        )


def check_values(
    values: np.ndarray, value_flags: int, estimator_name: str, location: str = "X"
) -> None:
    """Raise ValueError if `values` violate `value_flags`."""
    if value_flags & abi.NEGATIVE_IS_MISSING:
        return
    if not value_flags & abi.MISSING and np.isnan(values).any():
        raise ValueError(
            f"Input {location} contains NaN. {estimator_name} does not accept missing values; "
            "MixedNB does."
        )
    if (np.abs(values) > np.finfo(np.float64).max).any():
        raise ValueError(f"Input {location} contains infinity or a value too large for float64.")
    lowest = np.fmin.reduce(values, axis=None, initial=0)
    if (value_flags & abi.NON_NEGATIVE and lowest < 0) or (value_flags & abi.CODE and lowest <= -1):
        raise ValueError(f"Negative values in data passed to {estimator_name} (input {location}).")
    if value_flags & abi.BINARY and ((values != 0) & (values != 1)).any():
        raise ValueError(
            f"With binarize=None, {estimator_name} takes only 0 and 1; {location} has other values."
        )


class InvalidValueError(Exception):
    """A kernel found a value that violates its `value_flags`. Callers locate and report it."""
