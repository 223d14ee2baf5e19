"""Factorizing a column into codes and levels, with no Python loop over its rows."""

import ctypes
from collections import defaultdict
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from fastnb.inputs.arrow_stream import open_string_stream
from fastnb.inputs.matrices import is_instance
from fastnb.kernels.registry import get_kernel
from fastnb.runtime import threads
from fastnb.runtime.abi import MAX_DISTINCT
from fastnb.runtime.text_abi import MAX_STRING_LEVELS, PREFIX_BYTES, StringLevels

_MAX_SHORT_ROWS = 1000  # below this, a polars query costs more than Python objects
_MIN_STREAM_ROWS = 8000  # below this, opening a stream costs more than the kernel saves on PyArrow
_ARROW_SLICE_ROWS = 1 << 20  # bounds the duration of one uninterruptible call
_WORD_TYPES = np.int64, np.int32, np.uint8


def is_missing(value: Any) -> bool:
    """Whether a scalar is None, NaN, NaT or pandas' NA."""
    if value is None or value is np.ma.masked:
        return True
    unequal = value != value
    return not isinstance(unequal, bool | np.bool_) or bool(unequal)  # NA compares as NA


def translate_codes(codes: np.ndarray, mapping: np.ndarray) -> np.ndarray:
    """``mapping[codes]`` for int32 codes in range, and -1 for -1; in place if they are writable."""
    codes = np.ascontiguousarray(codes)
    out = codes if codes.flags.writeable else np.empty_like(codes)
    get_kernel("remap_codes")(
        codes, len(codes), np.concatenate([[-1], mapping], dtype=np.int32), out
    )
    return out


def _factorize_bytes(
    values: np.ndarray, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray] | None:
    """Codes into a short array of values, which may repeat; None if too many are distinct."""
    size = values.dtype.itemsize
    word = next(w for w in _WORD_TYPES if size % np.dtype(w).itemsize == 0)
    number = partial(get_kernel("factorize_items", word), values, size // np.dtype(word).itemsize)
    codes = np.empty(len(values), np.int32)
    table_size = 4 * min(MAX_DISTINCT, 1 << len(values).bit_length())

    def factorize_range(span: tuple[int, int]) -> np.ndarray | None:
        first_rows, table = np.empty(table_size // 4, np.int64), np.zeros(table_size, np.int32)
        found = number(*span, codes, first_rows, table, table_size)
        return first_rows[:found] if found >= 0 else None

    work = len(values) * (2 + size / 4)
    n_threads = threads.choose_thread_count(n_jobs, work)
    spans = threads.split_range(
        len(values), max(n_threads, int(work // threads.WORK_PER_STEP) // 8)
    )
    found = threads.run_parallel(factorize_range, spans, n_threads)
    first_rows = [np.empty(0, np.int64)]
    for (start, stop), rows in zip(spans, found, strict=True):
        if rows is None:
            return None
        if start:
            codes[start:stop] += sum(map(len, first_rows))
        first_rows.append(rows)
    return codes, values[np.concatenate(first_rows)]


def factorize_objects(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes and distinct objects, in order of first occurrence."""
    numbers: dict[Any, int] = defaultdict(count().__next__)
    codes = np.empty(len(values), np.int32)
    for start, stop in threads.iter_row_ranges(0, len(values), 100):
        codes[start:stop] = np.fromiter(
            map(numbers.__getitem__, values[start:stop].tolist()), np.int32
        )
    return codes, np.fromiter(numbers, object, len(numbers))


def format_level(level: Any) -> Any:
    """The string that represents the same level as bytes, a number or a boolean."""
    if isinstance(level, bytes):
        return level.decode(errors="surrogateescape")
    if isinstance(level, float) and level.is_integer():
        level = int(level)
    return str(level) if isinstance(level, int | float) else level


def sort_levels(levels: np.ndarray) -> np.ndarray:
    """Return the indices that sort `levels`."""
    try:
        return np.argsort(levels)
    except TypeError:  # strings mixed with numbers
        return np.array(sorted(range(len(levels)), key=lambda i: str(levels[i])))


def has_mixed_types(types: set[type]) -> bool:
    """Whether levels of these types can be unequal and have the same `format_level`."""
    return len(types) > 1 and not types.isdisjoint((str, bytes))


def factorize_levels(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`factorize_objects`, where 10, "10" and b"10" are one level, represented by the first."""
    codes, levels = factorize_objects(levels)
    if not has_mixed_types(set(map(type, levels))):
        return codes, levels
    mapping, _ = factorize_objects(np.fromiter(map(format_level, levels), object, len(levels)))
    return translate_codes(codes, mapping), levels[np.unique(mapping, return_index=True)[1]]


def _factorize_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if values.dtype.kind == "O":
        return factorize_objects(values)
    levels, codes = np.unique(values, return_inverse=True)
    return codes.astype(np.int32), levels


def _factorize_array(values: np.ndarray, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    if values.dtype.kind == "T":
        values = values.astype(object)
    # Objects are deduplicated by address first, so that few are compared by value.
    factorized = _factorize_bytes(values, n_jobs)
    codes, levels = _factorize_values(values if factorized is None else factorized[1])
    if levels.dtype.kind == "O":
        missing = np.fromiter(map(is_missing, levels), bool, len(levels))
    else:
        missing = levels != levels
    if missing.any():
        translate_codes(codes, np.where(missing, -1, np.cumsum(~missing) - 1))
        levels = levels[~missing]
    if factorized is None:
        return codes, levels
    return translate_codes(factorized[0], codes), levels


def _concatenate_indices(chunks: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """Arrow dictionary arrays as int32 indices into their concatenated distinct dictionaries.

    Arrow's `unify_dictionaries` hashes a shared dictionary once per chunk, which is quadratic,
    and fails on null entries and on index types that are too narrow for the result.
    """
    if len(chunks) == 1 and not chunks[0].null_count:
        return chunks[0].indices.to_numpy().astype(np.int32, copy=False), [chunks[0].dictionary]
    offsets: dict[tuple[Any, ...], int] = {}
    dictionaries, index_arrays, n_entries = [], [], 0
    for chunk in chunks:
        dictionary, indices = chunk.dictionary, chunk.indices.cast("int32")
        addresses = (None if buffer is None else buffer.address for buffer in dictionary.buffers())
        key = dictionary.offset, len(dictionary), *addresses
        if key not in offsets:
            offsets[key] = n_entries
            dictionaries.append(dictionary)
            n_entries += len(dictionary)
        offset = offsets[key]
        codes = (indices.fill_null(-1 - offset) if indices.null_count else indices).to_numpy()
        index_arrays.append(codes + offset if offset else codes)
    return (index_arrays[0] if len(chunks) == 1 else np.concatenate(index_arrays)), dictionaries


def _factorize_strings(column: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """Factorize an Arrow stream of few distinct strings; None for any other."""
    if (stream := open_string_stream(column)) is None:
        return None
    table = StringLevels(
        slots=np.zeros(8 * MAX_STRING_LEVELS, np.int32),
        spans=np.empty((MAX_STRING_LEVELS, 2), np.int64),
        prefixes=np.empty((MAX_STRING_LEVELS, PREFIX_BYTES), np.uint8),
    )
    chunks, codes, offset = list(stream), np.empty(len(column), np.int32), 0
    assert sum(map(len, chunks)) == len(codes)
    for chunk in chunks:
        for rows in threads.iter_row_ranges(0, len(chunk), 5):
            if not get_kernel("factorize_strings")(chunk.strings, *rows, table, codes[offset:]):
                return None
        offset += len(chunk)
    spans = table.spans[: table.read_field("count")].tolist()
    return codes, np.array([ctypes.string_at(*span).decode() for span in spans], object)


def _factorize_arrow(column: Any) -> tuple[np.ndarray, np.ndarray]:
    import pyarrow as pa

    if len(column) >= _MIN_STREAM_ROWS:
        stream = column if hasattr(column, "chunks") else pa.chunked_array([column])
        if factorized := _factorize_strings(stream):
            return factorized
    starts = range(0, len(column), _ARROW_SLICE_ROWS)
    parts = [column.slice(start, _ARROW_SLICE_ROWS) for start in starts] if starts[1:] else [column]
    slices = [part.dictionary_encode() for part in parts if len(part)]
    chunks = [chunk for encoded in slices for chunk in getattr(encoded, "chunks", [encoded])]
    codes, dictionaries = _concatenate_indices(chunks)
    if not any(map(len, dictionaries)):
        return codes, np.empty(0, object)
    if len(dictionaries) > 1 or dictionaries[0].null_count:
        encoded = pa.chunked_array(dictionaries).dictionary_encode()
        mapping, dictionaries = _concatenate_indices(encoded.chunks)
        codes = translate_codes(codes, mapping)
    values = dictionaries[0].to_numpy(zero_copy_only=False)
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return codes, values
    # A dictionary that came with the data may hold NaN and duplicates.
    numbers, levels = _factorize_array(values, 1)
    if len(levels) == len(numbers) and (numbers == np.arange(len(numbers))).all():
        return codes, levels
    return translate_codes(codes, numbers), levels


def _factorize_polars(column: Any) -> tuple[np.ndarray, np.ndarray]:
    import polars as pl

    if column.dtype == pl.String and (factorized := _factorize_strings(column)):
        return factorized
    if not isinstance(column.dtype, pl.Enum):
        levels = column.unique(maintain_order=True).drop_nulls()
        if column.dtype not in (pl.String, pl.Categorical):
            numbers = pl.int_range(len(levels), dtype=pl.Int32, eager=True)
            codes = column.replace_strict(levels, numbers, default=-1, return_dtype=pl.Int32)
            return codes.to_numpy(), levels.to_numpy()
        column = column.cast(pl.Enum(levels.cast(pl.String)))
    codes = column.to_physical().cast(pl.Int32).fill_null(-1)
    return codes.to_numpy(), column.dtype.categories.to_numpy()


def factorize(column: Any, n_jobs: int | None = 1) -> tuple[np.ndarray, np.ndarray]:
    """Factorize a NumPy, pandas, polars or Arrow column.

    Returns
    -------
    codes : ndarray of int32
        Each value's index in `levels`, or -1 if it is missing. May be read-only.
    levels : ndarray
        Distinct values in unspecified order. A categorical column may list some that do not occur.
    """
    if is_instance(column, "pandas", "Series") or is_instance(column, "pandas", "Index"):
        if isinstance(column.dtype, np.dtype):
            return _factorize_array(column.to_numpy(), n_jobs)
        if column.dtype.name == "category":
            return column.array.codes.astype(np.int32), column.array.categories.to_numpy()
        if getattr(column.dtype, "storage", None) == "pyarrow" and column.dtype.kind in "OU":
            return _factorize_arrow(column.array.__arrow_array__())
        codes, levels = column.factorize()
        return codes.astype(np.int32), levels.to_numpy()
    if is_instance(column, "polars", "Series"):
        if column.dtype.is_float() or (column.dtype.is_numeric() and not column.null_count()):
            return _factorize_array(column.to_numpy(), n_jobs)
        if len(column) < _MAX_SHORT_ROWS and column.dtype.to_python() is str:
            return _factorize_array(column.to_numpy(), n_jobs)
        return _factorize_polars(column)
    if is_instance(column, "pyarrow", "ChunkedArray") or is_instance(column, "pyarrow", "Array"):
        return _factorize_arrow(column)
    codes, levels = _factorize_array(np.asarray(column), n_jobs)
    if np.ma.is_masked(column):
        codes[np.ma.getmaskarray(column)] = -1
    return codes, levels
