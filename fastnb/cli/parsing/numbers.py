"""Formatted numbers: either decimal mark, thousands, minus signs and units."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastnb.cli.parsing.cells import get_bytes, get_offsets, mask_values, reject_cells
from fastnb.cli.terminal import CellError

_CURRENCIES = "$€£¥₹₩₽₺₪฿"
_MINUS_SIGNS = "[\N{MINUS SIGN}\N{EN DASH}]"
_GROUP_SEPARATORS = " '\N{RIGHT SINGLE QUOTATION MARK}"
_OTHER_MARK = {".": ",", ",": "."}
_ORDINAL_SUFFIXES = ("st", "nd", "rd", "th")
_PROBE_ROWS = 64


def _build_pattern(mark: str) -> str:
    group = f"[{_OTHER_MARK[mark]}{_GROUP_SEPARATORS}]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return rf"^[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?$"


_PATTERNS = {mark: _build_pattern(mark) for mark in _OTHER_MARK}
_MATCHERS = {mark: re.compile(pattern).match for mark, pattern in _PATTERNS.items()}
_QUANTITY = re.compile(
    rf"[-+(]?(?P<before>[A-Z]{{0,2}}[{_CURRENCIES}]|[A-Z]{{3}}(?= ))? ?[-+(]?"
    rf"(?P<digits>[\d.,{_GROUP_SEPARATORS}]*\d\.?(?:[eE][-+]?\d+)?)"
    r" ?(?P<after>[^\d\s.,()+-][^\s()\d]{0,9}[23]?)?[)-]?"
)


def _split_quantity(cell: str) -> tuple[set[str], str]:
    """The decimal marks under which a cell is a number, and its unit."""
    found = _QUANTITY.fullmatch(re.sub(_MINUS_SIGNS, "-", unicodedata.normalize("NFKC", cell)))
    if not found:
        return set(), ""
    marks = {mark for mark, matches in _MATCHERS.items() if matches(found["digits"])}
    return marks, found["before"] or found["after"] or ""


def find_unit(cell: str) -> str | None:
    """A number's unit, "" if it has none, or None if the cell is no number."""
    marks, unit = _split_quantity(cell)
    return unit if marks and unit.lower() not in _ORDINAL_SUFFIXES else None


def find_plain_numbers(cells: pa.StringArray) -> pa.BooleanArray:
    """Which cells are numbers without a unit, under either decimal mark."""
    return pc.match_substring_regex(cells, "|".join(_PATTERNS.values()))


def find_zero_padded(cells: pa.StringArray) -> np.ndarray:
    """The indices of the cells that start with 0 and another digit."""
    if not len(data := get_bytes(cells)):
        return np.empty(0, np.intp)
    offsets = get_offsets(cells)
    starts = offsets[:-1] - offsets[0]
    (rows,) = np.nonzero((data.take(starts, mode="clip") == ord("0")) & (np.diff(offsets) > 1))
    return rows[data[starts[rows] + 1] - ord("0") < 10]  # uint8 wraps below "0"


def is_currency(unit: str) -> bool:
    """Whether a unit is a currency sign, which some cells of a column may leave out."""
    return any(sign in unit for sign in _CURRENCIES)


def infer_decimal_mark(cells: pa.StringArray) -> str | None:
    """The decimal mark of the majority of the first unambiguous cells, if there are any."""
    data = get_bytes(cells)
    if ord(".") not in data and ord(",") not in data:
        return None
    # Only 1.234 and 1,234 can be read in two ways.
    is_unambiguous = pc.match_substring_regex(
        cells, r"[.,](\d{0,2}(\D|$)|\d{4})|(\d{4}|\b0|^)[.,]|\d[.,].*[.,]"
    )
    marks = [_split_quantity(cell)[0] for cell in cells.filter(is_unambiguous)[:15].to_pylist()]
    votes = [min(found) for found in marks if len(found) == 1]
    return max(_OTHER_MARK, key=votes.count) if votes else None


def cast_numbers(cells: pa.StringArray) -> pa.DoubleArray | None:
    """The numbers, if all cells are float literals."""
    try:
        cells[:_PROBE_ROWS].cast(pa.float64())  # a failing cast is slow, so probe a prefix first
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _strip_unit(cells: pa.StringArray, unit: str) -> pa.StringArray:
    """Cells in ASCII, with the sign in front and without their unit."""
    if get_bytes(cells).max(initial=0) > 127:
        cells = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFKC"), _MINUS_SIGNS, "-")
    if unit:
        name = rf"\Q{unit}\E"
        stripped = pc.replace_substring_regex(
            cells, rf"^([-+(]?){name} ?|([\d.]) ?{name}([)-]?)$", r"\1\2\3"
        )
        if not is_currency(unit):  # 500 among 5k and 7k is not 500k
            lacks_unit = pc.and_(
                pc.equal(stripped, cells),
                pc.match_substring_regex(cells, r"^[-+(\d., ]*[1-9][\d., )-]*([eE][-+]?\d+)?$"),
            )
            reject_cells(lacks_unit, f"is not a number in {unit!r}, as the column's others are.")
        cells = stripped
    return pc.replace_substring_regex(cells, r"^\((.+)\)$|^(.+)-$", r"-\1\2")


def _parse_formatted(
    cells: pa.StringArray, mark: str | None, unit: str, assume_point: bool
) -> pa.DoubleArray:
    cells = _strip_unit(cells, unit)
    mark = mark or infer_decimal_mark(cells)
    valid = pc.match_substring_regex(cells, _PATTERNS[mark or "."])
    if valid.false_count:
        row = pc.index(valid, False).as_py()
        if mark and _MATCHERS[_OTHER_MARK[mark]](cells[row].as_py()):
            raise CellError(row, f"does not fit the decimal mark {mark!r} (see --decimal).")
        if other := find_unit(cells[row].as_py()):
            expected = f"in {unit!r}" if unit else "plain numbers"
            raise CellError(row, f"is in {other!r}, but the column's values are {expected}.")
        raise CellError(row, "is not a number. If it means missing, pass it to --na.")
    if mark is None:
        reject_cells(
            pc.match_substring_regex(cells, "," if assume_point else "[.,]"),
            "may have a decimal mark or a thousands separator. Pass --decimal '.' or ','.",
        )
        mark = "."
    digits = pc.replace_substring_regex(cells, f"[{_OTHER_MARK[mark]}{_GROUP_SEPARATORS}]", "")
    return pc.replace_substring(digits, ",", ".").cast(pa.float64())


def _parse_literals(
    cells: pa.StringArray, mark: str | None, assume_point: bool
) -> pa.DoubleArray | None:
    if mark == "." or (mark is None and assume_point):
        return cast_numbers(cells)
    if ord(".") in get_bytes(cells):
        return None
    return cast_numbers(pc.replace_substring(cells, ",", ".") if mark else cells)


def parse_numbers(
    cells: pa.StringArray, mark: str | None, unit: str, assume_point: bool, missing: pa.StringArray
) -> pa.DoubleArray:
    """Trimmed cells as numbers. Missing words that are plain numbers are left to `check_finite`.

    With no `mark`, the cells must determine it; `assume_point` reads 1.234 as a decimal anyway.
    """
    values = None if unit or mark == "," else _parse_literals(cells, mark, assume_point)
    if values is None:
        cells = mask_values(cells, missing)
        values = None if unit else _parse_literals(cells, mark, assume_point)
    return _parse_formatted(cells, mark, unit, assume_point) if values is None else values


def check_finite(values: pa.DoubleArray, sentinels: Iterable[float]) -> pa.DoubleArray:
    """Numbers with NaN for those that mean missing, and no infinity."""
    array = values.to_numpy(zero_copy_only=False)
    for sentinel in sentinels:
        array = np.where(array == sentinel, np.nan, array)
    if (infinite := np.isinf(array)).any():
        reject_cells(infinite, "is infinite. If it means missing, pass it to --na.")
    return pa.array(array)
