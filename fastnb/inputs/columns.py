"""Reading a column of any library as numbers or as level codes, and inferring its kind."""

import datetime as dt
import math
from decimal import Decimal
from numbers import Real
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from fastnb.inputs.factorize import (
    factorize,
    factorize_levels,
    factorize_objects,
    has_mixed_types,
    translate_codes,
)
from fastnb.inputs.matrices import is_instance

NUMBERS, DATES, DURATIONS, BOOLEANS, TEXT = "numbers", "dates", "durations", "booleans", "text"
KINDS = NUMBERS, DATES, DURATIONS, BOOLEANS, TEXT
NUMERIC_KINDS = NUMBERS, DATES, DURATIONS
_DTYPE_KINDS = {"b": BOOLEANS, "M": DATES, "m": DURATIONS} | dict.fromkeys("iuf", NUMBERS)
_SCALAR_KINDS: tuple[tuple[Any, str], ...] = (
    (str | bytes, TEXT),
    (bool | np.bool_, BOOLEANS),
    (dt.timedelta | dt.time | np.timedelta64, DURATIONS),
    (Real | Decimal, NUMBERS),
    (dt.date | np.datetime64, DATES),
)
_BUILT_IN = {str, bytes, bool, int, float}
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12, "fs": 10**15, "as": 10**18}
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_MAX_SHORT_ROWS = 128  # up to here, a dict is faster than a library's dictionary encoding


class EncodedColumn(NamedTuple):
    """A column as NumPy arrays. Dates and durations are converted to seconds."""

    kind: str | None  # None if every cell is missing
    values: np.ndarray  # numbers (NaN if missing), or indices into `levels` (-1 if missing)
    levels: np.ndarray | None = None  # distinct Python objects

    def convert_to_levels(self) -> EncodedColumn:
        """The same column as codes and levels."""
        if self.levels is not None:
            return self
        if self.values.dtype == bool:
            return EncodedColumn(
                self.kind, self.values.astype(np.int32), np.array([False, True], object)
            )
        codes, levels = factorize(self.values)
        if self.kind == BOOLEANS:
            levels = levels.astype(bool)
        elif levels.dtype.kind == "f":  # a long double would stay a NumPy scalar
            return _deduplicate_levels(self.kind, codes, levels.astype(np.float64).tolist())
        return EncodedColumn(self.kind, codes, levels.astype(object))

    def merge_equivalent_levels(self) -> EncodedColumn:
        """Merge levels such as 10, "10" and b"10".

        Only training does so, because a version 1 model may have counted them separately.
        """
        if self.kind != TEXT or self.levels is None:
            return self
        if not has_mixed_types(set(map(type, self.levels))):
            return self
        mapping, levels = factorize_levels(self.levels)
        return EncodedColumn(TEXT, translate_codes(self.values, mapping), levels)

    def convert_to_numbers(self, label: Any) -> EncodedColumn:
        """The same column as numbers."""
        if self.levels is None:
            return self
        if self.kind == TEXT:
            words = (repr(level) for level in self.levels if get_scalar_kind(type(level)) == TEXT)
            found = next(words, "several kinds of value")
            raise ValueError(f"Column {label!r} must hold numbers, but has {found}.")
        numbers = np.append(_convert_to_floats(self.levels, label), np.nan)
        return EncodedColumn(self.kind, numbers[self.values])


def get_scalar_kind(scalar_type: type) -> str:
    """The kind of a Python or NumPy scalar. Any other hashable value is a category, like text."""
    if scalar_type.__name__ == "Period" and scalar_type.__module__.startswith("pandas"):
        return DATES
    return next((kind for types, kind in _SCALAR_KINDS if issubclass(scalar_type, types)), TEXT)


def _convert_to_seconds(values: np.ndarray) -> np.ndarray:
    unit = np.datetime_data(values.dtype)[0]
    unit = unit if unit in _PER_SECOND else "s"
    ticks = values.astype(f"{values.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    seconds, remainder = np.divmod(ticks, _PER_SECOND.get(unit, 1))
    return np.where(np.isnat(values), np.nan, seconds + remainder / _PER_SECOND.get(unit, 1))


def normalize_scalar(value: Any) -> Any:
    """Convert a non-missing scalar to a built-in type, and dates and durations to seconds."""
    if is_instance(value, "pandas", "Period"):
        value = value.start_time
    if hasattr(value, "asm8"):  # pandas' scalars keep nanoseconds
        value = value.asm8
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _convert_to_seconds(np.array([value])).item()
    if isinstance(value, dt.time):
        value = dt.datetime.combine(_EPOCH, value)
    if isinstance(value, dt.date):
        timestamp = (
            value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
        )
        value = timestamp.replace(tzinfo=timestamp.tzinfo or dt.UTC) - _EPOCH
    if isinstance(value, dt.timedelta):
        return value.days * 86400 + value.seconds + value.microseconds / 10**6
    if isinstance(value, Decimal | np.floating):
        return float(value)
    if is_instance(value, "pandas", "Interval") and isinstance(value.left, Real):
        value = type(value)(float(value.left), float(value.right), value.closed)
    if is_instance(value, "pandas", "Interval") or is_instance(value, "uuid", "UUID"):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value


def _convert_to_floats(objects: np.ndarray, label: Any) -> np.ndarray:
    try:
        return objects.astype(np.float64)
    except OverflowError:
        raise ValueError(f"Column {label!r} has a value too large for float64.") from None


def _deduplicate_levels(kind: str | None, codes: np.ndarray, items: list[Any]) -> EncodedColumn:
    """Merge levels that are equal after normalization, such as a date and its midnight."""
    numbers, levels = factorize_objects(np.fromiter(items, object, len(items)))
    return EncodedColumn(
        kind, codes if len(levels) == len(items) else translate_codes(codes, numbers), levels
    )


def _read_numbers(values: np.ndarray) -> EncodedColumn:
    kind = _DTYPE_KINDS[values.dtype.kind]
    mask = np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
    values = (
        np.asarray(values)
        if kind in (NUMBERS, BOOLEANS)
        else _convert_to_seconds(np.asarray(values))
    )
    if mask is not None:
        values = np.where(mask, np.nan, values)
    if values[0] != values[0] and np.isnan(values).all():
        return EncodedColumn(None, values)
    return EncodedColumn(kind, values)


def _read_levels(column: Any, label: Any) -> EncodedColumn:
    try:
        codes, levels = factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            f"In column {label!r}, each argument must be a string, a number, a boolean or a date "
            f"({error}). Exclude it with columns={{{label!r}: 'ignore'}}."
        ) from error
    if codes[0] < 0 and codes.max() < 0:
        return EncodedColumn(None, codes, np.empty(0, object))
    items = list(levels) if levels.dtype.kind in "mM" else levels.tolist()
    types = set(map(type, items))
    kinds = set(map(get_scalar_kind, types))
    kind = NUMBERS if kinds == {NUMBERS, BOOLEANS} else kinds.pop() if len(kinds) == 1 else TEXT
    if types <= _BUILT_IN:
        return EncodedColumn(kind, codes, levels.astype(object, copy=False))
    return _deduplicate_levels(kind, codes, list(map(normalize_scalar, items)))


def _read_short_strings(items: list[Any]) -> EncodedColumn:
    """A short column of strings, with None for its missing cells."""
    distinct = dict.fromkeys(items)
    distinct.pop(None, None)
    numbers = dict(zip(distinct, range(len(distinct)), strict=True)) | {None: -1}
    codes = np.fromiter(map(numbers.__getitem__, items), np.int32, len(items))
    return EncodedColumn(
        TEXT if distinct else None, codes, np.fromiter(distinct, object, len(distinct))
    )


def _read_objects(values: np.ndarray, label: Any, exact: bool) -> EncodedColumn:
    if np.ma.is_masked(values):
        values = np.where(np.ma.getmaskarray(values), np.array(None), np.asarray(values))
    first = next((value for value in values if value is not None), None)
    if (
        type(first) is not str or len(values) <= _MAX_SHORT_ROWS
    ):  # long text goes straight to `factorize`
        types = set(map(type, values)) - {NoneType}
        if types <= {str} and len(values) <= _MAX_SHORT_ROWS:
            return _read_short_strings(values.tolist())
        if types and types <= {bool, np.bool_}:
            return EncodedColumn(BOOLEANS, values.astype(np.float64))
        if not exact and types <= {int, float}:
            return _read_numbers(_convert_to_floats(values, label))
    return _read_levels(values, label)


def _read_numpy_column(values: np.ndarray, label: Any, exact: bool) -> EncodedColumn:
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in column {label!r}.")
    if values.dtype.kind == "O":
        return _read_objects(values, label, exact)
    would_round = exact and values.dtype.kind in "iu" and np.ma.is_masked(values)
    if values.dtype.kind in _DTYPE_KINDS and not would_round:
        return _read_numbers(values)
    return _read_levels(values, label)


def _read_pandas_column(column: Any, label: Any, exact: bool) -> EncodedColumn:
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, np.dtype | pd.SparseDtype):
        return _read_numpy_column(column.to_numpy(), label, exact)
    if getattr(dtype, "storage", None) == "pyarrow":
        return _read_arrow_column(column.array.__arrow_array__(), label, exact)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _read_numbers(column.array.tz_convert(None).to_numpy())
    if isinstance(dtype, pd.PeriodDtype):
        return _read_numbers(column.array.start_time.to_numpy())
    if dtype.kind == "f" or (dtype.kind in "iu" and not exact):
        return _read_numbers(column.to_numpy(np.float64, na_value=np.nan))
    return _read_levels(column, label)


def _read_polars_column(column: Any, label: Any, exact: bool) -> EncodedColumn:
    import polars as pl

    dtype = column.dtype
    if dtype.is_float() or isinstance(dtype, pl.Datetime | pl.Date | pl.Duration):
        return _read_numbers(column.to_numpy())
    if dtype.is_numeric() and not exact:
        in_place = not column.null_count() and not _is_128_bit(dtype)
        return _read_numbers((column if in_place else column.cast(pl.Float64)).to_numpy())
    if isinstance(dtype, pl.Time):
        return _read_numbers(column.cast(pl.Duration("ns")).to_numpy())
    if isinstance(dtype, pl.Boolean) and not column.null_count():
        return _read_numbers(column.to_numpy())
    if len(column) <= _MAX_SHORT_ROWS and isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return _read_short_strings(column.to_list())
    if dtype.is_nested() or isinstance(dtype, pl.Object | pl.Null) or _is_128_bit(dtype):
        return _read_objects(np.fromiter(column.to_list(), object, len(column)), label, exact)
    return _read_levels(column, label)


def _is_128_bit(polars_type: Any) -> bool:
    """Whether these are numbers of 128 bits, for which NumPy has no type."""
    return type(polars_type).__name__ in ("Decimal", "Int128", "UInt128")


def _convert_intervals(array: Any) -> np.ndarray:
    """Arrow's month-day-nanosecond intervals in seconds. A month is 30 days, as in DuckDB."""
    fields = np.frombuffer(array.buffers()[1], "i4,i4,i8", len(array), 16 * array.offset)
    seconds = (30.0 * fields["f0"] + fields["f1"]) * 86400 + fields["f2"] / 1e9
    return np.where(array.is_null().to_numpy(zero_copy_only=False), np.nan, seconds)


def _read_arrow_column(column: Any, label: Any, exact: bool) -> EncodedColumn:
    import pyarrow as pa
    import pyarrow.compute as pc

    if column.null_count == len(column):
        return EncodedColumn(None, np.full(len(column), np.nan))
    if pa.types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    kind, types = column.type, pa.types
    if types.is_string(kind) or types.is_large_string(kind):
        if len(column) <= _MAX_SHORT_ROWS:
            return _read_short_strings(column.to_pylist())
        return EncodedColumn(TEXT, *factorize(column))
    if types.is_time(kind):
        ticks = column.cast(pa.time64("ns")).cast(pa.int64())
        return _read_numbers(ticks.cast(pa.duration("ns")).to_numpy(zero_copy_only=False))
    if kind == pa.month_day_nano_interval():
        chunks = [chunk for chunk in getattr(column, "chunks", [column]) if len(chunk)]
        return EncodedColumn(DURATIONS, np.concatenate(list(map(_convert_intervals, chunks))))
    if types.is_decimal(kind):  # via strings, because Arrow's direct cast is not correctly rounded
        column = column.cast(pa.string()).cast(pa.float64())
    elif isinstance(kind, pa.BaseExtensionType) or types.is_nested(kind):
        return _read_objects(np.fromiter(column.to_pylist(), object, len(column)), label, exact)
    elif types.is_boolean(kind) or (exact and types.is_integer(kind)):
        if column.null_count:
            return _read_levels(column, label)
    elif not types.is_primitive(kind):
        return _read_levels(column, label)
    return _read_numpy_column(column.to_numpy(zero_copy_only=False), label, exact)


def _is_arrow(column: Any) -> bool:
    return is_instance(column, "pyarrow", "ChunkedArray") or is_instance(column, "pyarrow", "Array")


def is_categorical(column: Any) -> bool:
    """Whether the dtype of `column` is a pandas categorical or an Arrow dictionary."""
    if _is_arrow(column):
        return is_instance(column.type, "pyarrow", "DictionaryType")
    if is_instance(column.dtype, "pandas", "ArrowDtype"):
        return is_instance(column.dtype.pyarrow_dtype, "pyarrow", "DictionaryType")
    return is_instance(column.dtype, "pandas", "CategoricalDtype")


def is_plain_numeric(column: Any) -> bool:
    """Whether `column` is an array of numbers that needs no conversion and starts with a value."""
    return type(column) is np.ndarray and column.dtype.kind in "iuf" and not math.isnan(column[0])


def read_encoded_column(column: Any, label: Any, exact: bool = False) -> EncodedColumn:
    """Read `column` in the cheapest representation. With `exact`, integers are not rounded."""
    if is_plain_numeric(column):
        return EncodedColumn(NUMBERS, column)
    if isinstance(column, np.ndarray):
        return _read_numpy_column(column, label, exact)
    if is_instance(column, "pandas", "Series") or is_instance(column, "pandas", "Index"):
        return _read_pandas_column(column, label, exact)
    if is_instance(column, "polars", "Series"):
        return _read_polars_column(column, label, exact)
    if _is_arrow(column):
        return _read_arrow_column(column, label, exact)
    if is_instance(column, "pandas.api.extensions", "ExtensionArray"):
        import pandas as pd

        return _read_pandas_column(pd.Series(column), label, exact)
    return _read_numpy_column(np.asarray(column), label, exact)
