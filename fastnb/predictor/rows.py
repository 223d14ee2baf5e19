"""Converting one row of any type to a 1-D array for the kernels, or to a one-row table."""

import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from math import nan
from typing import Any

import numpy as np

from fastnb.inputs.columns import BOOLEANS, NUMBERS, TEXT
from fastnb.inputs.encoders import ArrayEncoder, FrameEncoder
from fastnb.inputs.matrices import is_instance, is_sparse, unwrap_narwhals
from fastnb.inputs.named_tuples import is_positional
from fastnb.inputs.tables import KERNEL_DTYPES

_SCALAR_KINDS = {str: TEXT, bool: BOOLEANS, int: NUMBERS, float: NUMBERS, np.float64: NUMBERS}


class RowReader:
    """A fast path for common row types. The model's encoder converts all others."""

    def __init__(self, reader: ArrayEncoder) -> None:
        self.reader, self.schema = reader, reader.schema
        self.mixed = isinstance(reader, FrameEncoder)
        self._pack_floats = struct.Struct(f"{self.schema.width}d").pack
        self.used: Sequence[int] = range(self.schema.width)
        # A mixed model's columns: index, codes, and the types that need no conversion.
        self.columns: list[tuple[int, Any, set[type]]] = []
        if isinstance(reader, FrameEncoder):
            self.used = reader.used
            for j in reader.used:
                codes = reader.codes.get(j)
                kinds = {t for t, kind in _SCALAR_KINDS.items() if reader.accepts_kind(j, kind)}
                self.columns.append((j, codes, kinds if codes is not None else kinds - {str}))

    def _get_values_by_name(self, row: Mapping[Any, Any]) -> list[Any]:
        names = self.schema.names
        if names is None:
            raise ValueError("This model has no column names: give the row as a sequence.")
        try:
            if len(self.used) == len(names):
                return [row[name] for name in names]
            cells: list[Any] = [None] * len(names)
            for j in self.used:
                cells[j] = row[names[j]]
        except KeyError as error:
            raise ValueError(f"The row lacks the column {error}, which the model uses.") from None
        return cells

    def _encode_values(self, cells: Sequence[Any]) -> np.ndarray | None:
        numbers = [0.0] * len(cells)
        for j, codes, direct_types in self.columns:
            cell = cells[j]
            if type(cell) in direct_types:
                if codes is None:
                    numbers[j] = cell
                elif (code := codes.get(cell)) is not None:
                    numbers[j] = code
                else:
                    code = self.reader.match_level(j, cell)  # type: ignore[attr-defined]
                    numbers[j] = code if code >= 0 else self.reader.unseen_code  # type: ignore[attr-defined]
            elif cell is None or (type(cell) is float and cell != cell):
                numbers[j] = nan
            else:
                return None
        try:
            return np.array(numbers, np.float64)
        except OverflowError:
            return None

    def _normalize_row(self, row: Any) -> Any:
        """A list of the row's cells, or else the row as a table."""
        if isinstance(row, np.ndarray):
            if not row.dtype.names or row.size != 1:
                return row[None] if row.ndim == 1 else row
            row = row.flat[0]
        if is_sparse(row):  # before mappings, since the DOK format is one
            return row.tocoo().reshape(1, -1) if row.ndim == 1 else row
        if isinstance(row, tuple) and hasattr(row, "_fields") and self.schema.names is not None:
            if is_positional(row._fields, self.schema.names):
                return list(row)
            row = dict(zip(row._fields, row, strict=True))
        row = unwrap_narwhals(row)
        names = _get_row_names(row)
        if names is not None and self.schema.names is not None:
            # Iterating over a series would widen float32, which the drop-ins score in float32.
            cells = row if self.mixed or isinstance(row, np.void) else row.to_numpy()
            row = dict(zip(names, cells, strict=True))
            if len(row) < len(names):
                raise ValueError("The row has more than one cell of the same name.")
        if isinstance(row, Mapping):  # looking up a key must not add it to the caller's row
            return self._get_values_by_name(row.copy() if isinstance(row, defaultdict) else row)
        if is_instance(row, "pandas", "Series"):
            return row.to_numpy()[None]
        if len(getattr(row, "shape", ())) == 2:
            return row
        if isinstance(row, str | bytes | bytearray | Set) or not hasattr(row, "__len__"):
            raise ValueError(f"A row must be a sequence or a dict, not {type(row).__name__}.")
        return row.to_pylist() if is_instance(row, "pyarrow", "Array") else list(row)

    def read_row(self, row: Any) -> tuple[np.ndarray | None, Any]:
        """The row as numbers and codes if the fast path applies, and as input for a batch call."""
        if type(row) is dict:
            row = self._get_values_by_name(row)
        elif type(row) is tuple:
            row = list(row)
        elif type(row) is not list and type(row := self._normalize_row(row)) is not list:
            return None, _check_single_row(row)
        self.schema.check_width(len(row), self.reader.estimator_name)
        if self.mixed:
            return self._encode_values(row), [row]
        try:  # only built-in numbers have a built-in sum; packing is faster than `np.asarray`
            if type(sum(row)) in (float, int):
                return np.frombuffer(self._pack_floats(*row)), [row]
        except TypeError, ArithmeticError, ValueError, struct.error:
            pass
        values = np.asarray(row)
        return (values if values.ndim == 1 and values.dtype in KERNEL_DTYPES else None), [row]


def _get_row_names(row: Any) -> Sequence[Any] | None:
    """The names of the cells of a pandas series or a NumPy record."""
    if is_instance(row, "pandas", "Series"):
        return row.index.tolist()
    return row.dtype.names if isinstance(row, np.void) else None


def _check_single_row(table: Any) -> Any:
    if len(table.shape) != 2 or table.shape[0] != 1:
        raise ValueError(f"Expected one row, but got the shape {table.shape}.")
    return table
