"""Inference of a column's format from its first cells, and checks of the later ones."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from fastnb.cli.parsing import dates, numbers
from fastnb.cli.parsing.cells import get_bytes, match_words, trim_cells
from fastnb.cli.parsing.columns import ColumnFormat
from fastnb.cli.terminal import CellError, format_list
from fastnb.inputs.columns import BOOLEANS, DATES, DURATIONS, NUMBERS, TEXT

MAX_FEW_VALUES = 20  # so few distinct values lose nothing as categories
_MAX_ORDINAL_VALUES = 200
_MAX_MISSING_WORDS = 5
_SAMPLE_SIZE = 400  # distinct values that are classified in Python
_MIN_CODE_FRACTION = 0.005  # of the rows; fewer irregular cells are taken for typos
_OCTET = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
# IPv4 addresses, integers that float64 would round, and international telephone numbers.
_CODE = rf"^({_OCTET}(\.{_OCTET}){{3}}|-?\d{{16,}}|\+\d{{10,}})$"
_POSTCODE_NAME = re.compile(r"(?i)(?<![a-z])(zip|plz|postal)(code)?(?![a-z])|post.?code")
_BOUND = re.compile(r"(?i)[<>≤≥]=? ?-?[\d.,]+|[\d.,]+ ?(\+|or more|or less|st|nd|rd|th)")
_INFINITY = re.compile(r"(?i)[-+]?(inf|infinity|∞)")

type Report = Callable[[str], None]


def _count_matches(cells: pa.StringArray, pattern: str) -> int:
    return pc.match_substring_regex(cells, pattern).true_count


def _count_values(value_counts: pa.StructArray) -> dict[str, int]:
    return dict(zip(*(field.to_pylist() for field in value_counts.flatten()), strict=True))


def _infer_majority_format(counts: dict[str, int]) -> ColumnFormat:
    """The format of most distinct values, or of nearly all rows."""

    def is_majority(values: Iterable[str]) -> bool:
        row_counts = [counts[value] for value in values]
        return 2 * len(row_counts) >= len(counts) or sum(row_counts) >= 0.9 * sum(counts.values())

    if is_majority(filter(dates.is_date, counts)):
        return ColumnFormat(DATES)
    if is_majority(filter(dates.is_duration, counts)):
        return ColumnFormat(DURATIONS)
    units = {value: numbers.find_unit(value) for value in counts}
    ((unit, _),) = Counter(filter(None, units.values())).most_common(1) or [("", 0)]
    unitless = [value for value in counts if units[value] == ""]
    in_unit = [value for value in counts if units[value] == unit]
    if numbers.is_currency(unit) and is_majority(unitless + in_unit):
        return ColumnFormat(NUMBERS, unit)
    if is_majority(unitless) and len(unitless) >= len(in_unit):
        return ColumnFormat(NUMBERS)
    quantities = [value for value in counts if units[value] is not None]
    if len(in_unit) == len(counts) or (len(counts) > MAX_FEW_VALUES and is_majority(quantities)):
        is_measured = any(" " in value or "." in value for value in quantities)
        if is_measured or is_majority(in_unit):  # 12A and 14C are seat codes
            return ColumnFormat(NUMBERS, unit)
    return ColumnFormat(TEXT)


def _are_digit_codes(cells: pa.StringArray, name: str) -> bool:
    """Whether cells that parse as numbers are identifiers, which a number would alter."""
    sample = cells[:: 1 + len(cells) // _SAMPLE_SIZE]
    is_long = len(get_bytes(sample)) > 3 * len(sample)  # saves compiling the pattern
    if is_long and 2 * _count_matches(sample, _CODE) > len(sample):
        return True
    padded_count, is_postcode = len(numbers.find_zero_padded(cells)), _POSTCODE_NAME.search(name)
    if not (padded_count or is_postcode) or _count_matches(cells, r"^-|^\d*[.,]\d*$"):
        return False
    return (
        bool(is_postcode)
        or padded_count >= min(3, _MIN_CODE_FRACTION * len(cells))
        or len(pc.binary_length(cells).unique()) == 1
        or len(cells.unique()) <= MAX_FEW_VALUES
    )


def _is_placeholder(word: str, count: int) -> bool:
    """Whether a cell among measurements is a recurring word or bound, and so no typo."""
    is_word = word == "#DIV/0!" or not re.search(r"\d", word)  # Excel's only error with a digit
    return count > 1 and (is_word or bool(_BOUND.fullmatch(word)))


def _are_categories(words: dict[str, int], distinct: pa.StringArray, row_count: int) -> bool:
    """Whether the non-numeric `words` among numbers make the column categorical."""
    has_bound, has_few_values = any(map(_BOUND.fullmatch, words)), len(distinct) <= MAX_FEW_VALUES
    if _count_matches(distinct, r"^[-+]?\d*[.,](\d*[1-9]\d*)$"):
        return has_bound and has_few_values
    if all(numbers.find_unit(word) and not word.isalnum() for word in words):
        return False  # 5 kg or 5% among plain numbers is an inconsistent unit
    if has_bound and len(distinct) <= _MAX_ORDINAL_VALUES:
        return True
    codes = {word: count for word, count in words.items() if not _is_placeholder(word, count)}
    if sum(codes.values()) >= max(3, _MIN_CODE_FRACTION * row_count):
        return True
    return has_few_values and sum(words.values()) >= max(2, _MIN_CODE_FRACTION * row_count)


def _find_other_units(counts: dict[str, int], unit: str) -> list[str]:
    """The integers with another suffix than `unit`, if they are too frequent to be typos."""
    if numbers.is_currency(unit) or any(re.search(r"\d[.,]\d", value) for value in counts):
        return []
    others = [v for v in counts if re.search("[1-9]", v) and numbers.find_unit(v) != unit]
    minimum = max(2, _MIN_CODE_FRACTION * sum(counts.values()))
    return others if sum(counts[value] for value in others) >= minimum else []


def _report_trailing_zeros(cells: pa.StringArray, report: Report) -> None:
    """Report 3.1 beside 3.10, which are equal as numbers and different as versions."""
    candidates = cells.filter(pc.ends_with(cells, "0"))
    candidates = candidates.filter(pc.match_substring_regex(candidates, r"^\d+\.\d*[1-9]0+$"))
    stripped = pc.ascii_rtrim(candidates, "0")
    if len(equal := cells.filter(pc.is_in(cells, stripped))):
        pair = equal[0].as_py(), candidates[pc.index(stripped, equal[0]).as_py()].as_py()
        report(f"has {format_list(pair)}, which are read as one number. For codes, pass --text.")


def infer_format(cells: pa.StringArray, name: str, report: Report) -> ColumnFormat:
    """The format of column `name`, from trimmed cells with nulls for the missing ones.

    `report` receives each decision that the user should check. A cell that does not fit the
    result is rejected when it is parsed, so one typo never turns numbers into categories.
    """
    cells = cells.drop_null()
    if not len(cells):
        return ColumnFormat()
    result, words, distinct = ColumnFormat(NUMBERS), {}, cells
    if numbers.cast_numbers(cells) is None:
        if match_words(cells, ["true", "false"]).false_count == 0:
            return ColumnFormat(BOOLEANS)
        counts = cells.value_counts()
        sample = _count_values(counts[:: 1 + len(counts) // _SAMPLE_SIZE])
        result = _infer_majority_format(sample)
        if result.kind == TEXT:
            return result
        if result.unit and (others := _find_other_units(sample, result.unit)):
            report(
                f"has {format_list(others, 3)} beside unit {result.unit!r}, so it is read as text."
            )
            return ColumnFormat(TEXT)
        distinct, is_unitless = counts.field("values"), result == ColumnFormat(NUMBERS)
        has_digit = pc.match_substring_regex(distinct, r"\pN")
        is_regular = numbers.find_plain_numbers(distinct) if is_unitless else has_digit
        words = {
            word: count
            for word, count in _count_values(counts.filter(pc.invert(is_regular))).items()
            if numbers.find_unit(word) != "" and not _INFINITY.fullmatch(word)
        }
    if result == ColumnFormat(NUMBERS):
        if _are_digit_codes(cells, name):
            return ColumnFormat(TEXT)
        if words and _are_categories(words, distinct, len(cells)):
            report(f"has {format_list(words, 3)} among its numbers, so it is read as text.")
            return ColumnFormat(TEXT)
        if not has_only_digits(cells):
            _report_trailing_zeros(cells, report)
    recurring = sorted(word for word, count in words.items() if _is_placeholder(word, count))
    if len(recurring) > _MAX_MISSING_WORDS:
        return ColumnFormat(TEXT)
    if recurring:
        report(f"has {format_list(recurring)} among its {result.kind}, read as missing.")
    return result._replace(missing=tuple(recurring))


def are_integer_codes(column: pa.Array, name: str) -> bool:
    """Whether a typed column holds postcodes, or keys that float64 would round."""
    if not pa.types.is_integer(column.type):
        return False
    is_long = pc.greater(pc.abs(column.cast(pa.float64(), safe=False)), 2.0**53)
    return is_long.true_count > is_long.false_count or bool(_POSTCODE_NAME.search(name))


def has_only_digits(cells: pa.StringArray) -> bool:
    """Whether no cell has a sign or a decimal mark."""
    data = get_bytes(cells)
    return not any(ord(character) in data for character in "-.,")


def check_zero_padding(cells: pa.StringArray) -> None:
    """Reject a code, such as 007, in a column that was inferred to hold integers."""
    for row in numbers.find_zero_padded(trim_cells(cells)).tolist():
        if cells[row].as_py().strip().isdecimal():
            raise CellError(row, "has a leading zero, unlike the column's other numbers.")


def check_late_numbers(text: pa.DictionaryArray) -> None:
    """Reject many distinct numbers in a column that was inferred to hold a few categories."""
    if len(levels := text.dictionary) > 2 * MAX_FEW_VALUES:
        sample = levels[:: 1 + len(levels) // 40].drop_null().to_pylist()
        found = [value for value in sample if numbers.find_unit(value) == ""]
        if len(found) > 0.9 * len(sample):
            row = pc.index(text.dictionary_decode(), found[-1]).as_py()
            raise CellError(row, "is one of many numbers below words. Pass the words to --na.")


def has_na_code(cells: pa.StringArray) -> bool:
    """Whether NA occurs among short uppercase codes, such as those of countries or regions."""
    if not pc.is_in(pa.array(["NA"]), cells)[0].as_py():
        return False
    codes = cells.filter(pc.not_equal(cells, "")).unique()
    is_mostly_codes = _count_matches(codes, "^[A-Z]{2,5}$") >= 0.8 * len(codes)
    return is_mostly_codes and _count_matches(codes, "^[A-Z]{2}$") > 1
