"""Columns of text cells: their whitespace, and the values that mean missing."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastnb.cli.terminal import CellError

_DEFAULT_MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N", "<NA>", "?")
# These may be categories, but they are no number, date or boolean.
_DASHES = ("-", "--", "\N{EN DASH}", "\N{EM DASH}")
_MISSING_UNLESS_TEXT = ("None", "none", "NONE", "Null", "na", "N/a", "NAN", "NaT", ".", *_DASHES)
NULL_STRING = pa.scalar(None, pa.string())


class MissingValues:
    """The cells that mean missing: empty ones, those of --na, and by default NA and the like."""

    def __init__(self, explicit: Iterable[str], use_defaults: bool) -> None:
        self.explicit, self.use_defaults = sorted({v.strip() for v in explicit}), use_defaults
        words = ["", *self.explicit]
        self._in_typed_text = pa.array(words)
        self.in_text = pa.array(words + list(_DEFAULT_MISSING * use_defaults))
        defaults = _DEFAULT_MISSING + _MISSING_UNLESS_TEXT
        self.in_non_text = pa.array(words + list(defaults * use_defaults))
        self.numbers = []  # -999 also matches -999.0
        for word in self.explicit:
            with contextlib.suppress(ValueError):
                self.numbers.append(float(word))

    def get_text_words(self, is_typed: bool) -> pa.StringArray:
        """The missing values of a text column. A typed format has nulls, so its NA is a value."""
        return self._in_typed_text if is_typed else self.in_text

    def mask_cells(self, column: pa.Array) -> pa.StringArray:
        """The trimmed cells of a column that is not text, with nulls for the missing ones."""
        return mask_values(trim_cells(convert_to_text(column)), self.in_non_text)


def is_string_type(dtype: pa.DataType) -> bool:
    """Whether `dtype` is one of Arrow's string types."""
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


def is_bytes_type(dtype: pa.DataType) -> bool:
    """Whether `dtype` is one of Arrow's binary types, or UUID."""
    binary_types = pa.binary(), pa.large_binary(), pa.binary_view(), pa.uuid()
    return dtype in binary_types or pa.types.is_fixed_size_binary(dtype)


def format_level(level: Any) -> str:
    """A category as text. Bytes that are not UTF-8 become escapes, and so stay distinct."""
    return level.decode(errors="backslashreplace") if isinstance(level, bytes) else str(level)


def convert_to_text(column: pa.Array) -> pa.StringArray:
    """A column of any scalar type as strings."""
    if pa.types.is_dictionary(column.type):
        return convert_to_text(column.dictionary).take(column.indices)
    if column.type != pa.uuid():  # Arrow's cast would give its 16 bytes
        try:
            return column.cast(pa.string())
        except pa.ArrowInvalid:
            if not is_bytes_type(column.type):
                raise
    cells = [None if cell is None else format_level(cell) for cell in column.to_pylist()]
    return pa.array(cells, pa.string())


def get_offsets(cells: pa.StringArray) -> np.ndarray:
    """The start of each cell in the array's data buffer, and the end of the last."""
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)


def get_bytes(cells: pa.StringArray) -> np.ndarray:
    """The concatenated bytes of all cells. A scan of them is faster than a test of each cell."""
    if not len(cells) or (data := cells.buffers()[2]) is None:
        return np.empty(0, np.uint8)
    offsets = get_offsets(cells)
    return np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]


def trim_cells(cells: pa.StringArray) -> pa.StringArray:
    """Cells without leading and trailing whitespace."""
    data = get_bytes(cells).view(np.int8)  # so that non-ASCII bytes are negative
    minimum = data.min(initial=127)
    if minimum > ord(" "):
        return cells
    trimmed = pc.utf8_trim_whitespace(cells) if minimum < 0 else pc.ascii_trim_whitespace(cells)
    if ord('"') in data:  # the CSV parser keeps quotation marks that follow a space
        is_quoted = pc.match_substring_regex(cells, r'^ +"[^"]*" *$')
        return pc.if_else(is_quoted, pc.utf8_trim(trimmed, '" '), trimmed)
    return trimmed


def mask_values(cells: pa.StringArray, values: pa.StringArray) -> pa.StringArray:
    """Cells with nulls instead of `values`."""
    is_masked = pc.is_in(cells, values)
    return pc.if_else(is_masked, NULL_STRING, cells) if is_masked.true_count else cells


def normalize_cells(cells: pa.StringArray) -> pa.StringArray:
    """Trimmed cells in Unicode NFC, with LF line breaks and no no-break spaces."""
    cells = trim_cells(cells)
    if ord("\r") in get_bytes(cells):
        cells = pc.replace_substring_regex(cells, "\r\n?", "\n")
    if get_bytes(cells).max(initial=0) <= 127:
        return cells
    return pc.utf8_normalize(pc.replace_substring(cells, "\N{NO-BREAK SPACE}", " "), "NFC")


def parse_text(column: pa.Array, missing: pa.StringArray) -> pa.DictionaryArray:
    """Cells as categories. The dictionary has nulls for missing cells, and may repeat a level."""
    is_integral = pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
    encoded = (column if is_integral else convert_to_text(column)).dictionary_encode()
    levels = mask_values(normalize_cells(convert_to_text(encoded.dictionary)), missing)
    return pa.DictionaryArray.from_arrays(encoded.indices, levels, safe=False)


def reject_cells(is_invalid: Any, problem: str) -> None:
    """Raise `CellError` for the first row in which `is_invalid` is true."""
    row = pc.index(pa.array(is_invalid), True).as_py()
    if row >= 0:
        raise CellError(row, problem)


def match_words(cells: pa.StringArray, words: Sequence[str]) -> pa.BooleanArray:
    """Which cells equal one of the lowercase `words`, ignoring case."""
    return pc.is_in(pc.utf8_lower(cells), pa.array(words, pa.string()))
