"""The format of a column, and its cells parsed in that format."""

import contextlib
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastnb.cli.parsing import dates, numbers
from fastnb.cli.parsing.cells import (
    MissingValues,
    convert_to_text,
    format_level,
    is_bytes_type,
    is_string_type,
    mask_values,
    match_words,
    normalize_cells,
    reject_cells,
    trim_cells,
)
from fastnb.inputs.columns import BOOLEANS, DATES, DURATIONS, NUMBERS, TEXT, normalize_scalar

_TRUE, _FALSE = ("true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")
_STYLE_NAMES = {",": "(decimal comma)", "dmy": "(day first)", "mdy": "(month first)"}
_TYPE_TESTS = {
    TEXT: (is_string_type, is_bytes_type, lambda dtype: isinstance(dtype, pa.JsonType)),
    NUMBERS: (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal),
    BOOLEANS: (pa.types.is_boolean,),
    DATES: (pa.types.is_date, pa.types.is_timestamp),
    DURATIONS: (pa.types.is_duration, pa.types.is_time),
}


class ColumnFormat(NamedTuple):
    """How a column is parsed. The field names are keys in the model file."""

    kind: str | None = None  # None until the column has had a value
    unit: str = ""
    style: str | None = None  # the decimal mark or the date order, once it is known
    missing: tuple[str, ...] = ()  # the words that mean missing in this column only

    def __str__(self) -> str:
        unit = self.unit and f"in {self.unit}"
        words = self.kind or "empty", unit, _STYLE_NAMES.get(self.style or "")
        return " ".join(filter(None, words))


def get_kind(dtype: pa.DataType) -> str | None:
    """The kind of an Arrow type, or None if it has none."""
    if pa.types.is_dictionary(dtype):
        return get_kind(dtype.value_type)
    return next((kind for kind, tests in _TYPE_TESTS.items() if any(t(dtype) for t in tests)), None)


def _parse_booleans(cells: pa.StringArray) -> pa.BooleanArray:
    encoded = cells.dictionary_encode()
    is_true, is_false = (match_words(encoded.dictionary, words) for words in (_TRUE, _FALSE))
    reject_cells(
        pc.invert(pc.or_(is_true, is_false)).take(encoded.indices),
        "is neither true nor false. If it means missing, pass it to --na.",
    )
    return is_true.take(encoded.indices)


def _convert_typed_column(column: pa.Array, kind: str, missing: MissingValues) -> pa.Array:
    stored_kind = get_kind(column.type)
    if stored_kind == kind != NUMBERS:
        return column
    if kind == NUMBERS and pa.types.is_integer(column.type) and not missing.numbers:
        return column
    if kind == NUMBERS and stored_kind in (NUMBERS, BOOLEANS):
        return numbers.check_finite(column.cast(pa.float64(), safe=False), missing.numbers)
    if kind == BOOLEANS and stored_kind == NUMBERS:
        return _parse_booleans(missing.mask_cells(column))
    reject_cells(column.is_valid(), f"is of type {column.type}, where the column holds {kind}.")
    return pa.nulls(len(column))


def parse_column(
    column: pa.Array, column_format: ColumnFormat, missing: MissingValues, assume_point: bool
) -> pa.Array:
    """A column of any kind but text. See `numbers.parse_numbers` for `assume_point`."""
    kind, unit, style, missing_words = column_format
    if kind is None:
        return pa.nulls(len(column))
    if get_kind(column.type) != TEXT:
        decoded = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        return _convert_typed_column(decoded, kind, missing)
    cells = trim_cells(convert_to_text(column))
    if missing_words:
        cells = mask_values(cells, pa.array(missing_words))
    if kind == NUMBERS:
        values = numbers.parse_numbers(cells, style, unit, assume_point, missing.in_non_text)
        return numbers.check_finite(values, missing.numbers)
    cells = mask_values(cells, missing.in_non_text)
    if kind == DATES:
        return dates.parse_dates(cells, style)
    return _parse_booleans(cells) if kind == BOOLEANS else dates.parse_durations(cells)


class LevelMatcher:
    """Maps cells to the levels of a model's text column."""

    def __init__(self, levels: Iterable[Any], missing: MissingValues) -> None:
        levels = list(levels)
        texts = pa.array(map(format_level, levels), pa.string())
        self._by_text = dict(zip(normalize_cells(texts).to_pylist(), levels, strict=True))
        self._by_text.update(zip(texts.to_pylist(), levels, strict=True))
        self._by_number = {level: level for level in levels if isinstance(level, int | float)}
        self._missing = missing
        self._are_strings = all(isinstance(level, str) for level in levels)

    def _find_level(self, cell: str, normalized: str) -> Any:
        level = self._by_text.get(cell, self._by_text.get(normalized))
        if level is None and self._by_number:  # 1 matches 1.0, and a date matches its seconds
            for parse in (int, float, lambda text: normalize_scalar(datetime.fromisoformat(text))):
                with contextlib.suppress(ValueError):
                    return self._by_number.get(parse(normalized))
        return level

    def match_column(self, column: pa.Array) -> tuple[Any, Counter[str]]:
        """A column as the model's levels, and the count of each value that is not one."""
        encoded = convert_to_text(column).dictionary_encode()
        normalized = normalize_cells(encoded.dictionary).to_pylist()
        levels = [
            None if text in self._missing.explicit else self._find_level(cell, text)
            for cell, text in zip(encoded.dictionary.to_pylist(), normalized, strict=True)
        ]
        missing_words = self._missing.in_text.to_pylist()
        unseen: Counter[str] = Counter()
        if None in levels:
            codes, counts = encoded.indices.drop_null().value_counts().flatten()
            for code, count in zip(codes.to_pylist(), counts.to_pylist(), strict=True):
                if levels[code] is None and normalized[code] not in missing_words:
                    unseen[normalized[code]] += count
                    levels[code] = normalized[code]  # WeightedNB tells it from a missing cell
        if not self._are_strings:  # a model saved from Python may have levels of any type
            codes = encoded.indices.fill_null(len(levels)).to_numpy()
            return np.fromiter([*levels, None], object)[codes], unseen
        dictionary = pa.array(levels, pa.string())
        return pa.DictionaryArray.from_arrays(encoded.indices, dictionary, safe=False), unseen
