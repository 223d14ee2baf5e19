"""The columns that `MixedNB` ignores by itself: identifiers and row numbers."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastnb.statistics.levels import Frequencies, LevelCounts
from fastnb.statistics.model import ModelStatistics, StatisticsBlock
from fastnb.statistics.rows import DistinctIntegers, RowStatistics

ROWS_BLOCK = "rows"

_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_IDENTIFIER_NAME = re.compile(
    r"(.+ )?(id|key|no|nr|serial)|id .+|row ?(id|index|names?|num|number)?"
    r"|index|idx|level 0|unnamed \d+|"
)
# The values 1, 2, 3... of a day or a dose are those of a row number, so only the name can decide.
_QUANTITY_NAME = re.compile(
    r"\b(year|yr|quarter|month|week|wk|day|doy|date|hour|hr|minute|min|second|sec|time|timestamp"
    r"|timestep|t|period|season|epoch|step|cycle|round|age|duration|tenure|temp|temperature|height"
    r"|weight|mass|length|width|depth|size|area|volume|distance|altitude|elevation|angle|degree"
    r"|speed|pressure|voltage|frequency|wavelength|concentration|dose|dosage|price|cost|amount"
    r"|income|salary|quantity|count|total|score|point|rating|rank|grade|percent|percentile|pct|rate"
    r"|value|measurement|reading|x|ms|mm|cm|km|mg|kg|ml|hz)s?\b"
)
_YEARS = range(1000, 2200)
_MIN_NAMED_ROWS = 10
_MIN_ROWS_FROM_ZERO = 30  # for a sequence that starts near 0
_MIN_ROWS = 200  # for any other
_MAX_START = 10
_MIN_NUMERIC_LEVELS = 5
_MAX_MARKERS = 3


def get_row_statistics(statistics: ModelStatistics) -> RowStatistics:
    """The block of a `MixedNB` that belongs to no likelihood."""
    rows = statistics.blocks[ROWS_BLOCK].statistics
    assert isinstance(rows, RowStatistics)
    return rows


def _normalize_name(label: str) -> str:
    return _WORD_BOUNDARY.sub(" ", label).strip().lower()


def _has_identifier_name(label: Any) -> bool:
    return isinstance(label, str) and bool(_IDENTIFIER_NAME.fullmatch(_normalize_name(label)))


def _has_quantity_name(label: Any) -> bool:
    if not isinstance(label, str) or label == "X":  # R's name for saved row names
        return False
    return bool(_QUANTITY_NAME.search(_normalize_name(label)))


def _is_row_number(label: Any, column: DistinctIntegers, n_columns: int) -> bool:
    if column.n_rows > column.span or column.n_rows < _MIN_NAMED_ROWS:
        return False
    if _has_identifier_name(label):
        return True
    if n_columns == 1 or _has_quantity_name(label):
        return False
    if 0 <= column.minimum <= _MAX_START:  # a training split keeps only a part of the row numbers
        return column.n_rows >= max(_MIN_ROWS_FROM_ZERO, column.span / 2)
    is_year = column.minimum in _YEARS and column.maximum in _YEARS
    return column.minimum > 0 and column.n_rows == column.span >= _MIN_ROWS and not is_year


def _iter_frequencies(statistics: ModelStatistics) -> Iterator[tuple[int, Frequencies]]:
    for counts, columns in statistics.blocks.values():
        if isinstance(counts, LevelCounts) and columns is not None:
            yield from zip(columns.tolist(), counts.frequencies, strict=True)


def find_identifiers(statistics: ModelStatistics) -> set[int]:
    """The indices of the ignored columns, including those that are already discarded."""
    schema, rows = statistics.schema, get_row_statistics(statistics)
    indices = set(schema.discarded)
    for j, column in _iter_frequencies(statistics):
        if column.has_identifiers(allow_placeholders=not rows.is_version_1):
            indices.add(j)
    for j in range(schema.width) if rows.integers else ():
        integers = rows.integers.get(label := schema.get_label(j))
        if integers and _is_row_number(label, integers, schema.width):
            indices.add(j)
    return indices


def discard_identifiers(statistics: ModelStatistics) -> ModelStatistics:
    """The same model without any value of an ignored column. Those columns stay ignored."""
    indices = find_identifiers(statistics)
    blocks = statistics.blocks | {
        ROWS_BLOCK: StatisticsBlock(get_row_statistics(statistics).drop_integers())
    }
    for name, (block, columns) in statistics.blocks.items() if indices else ():
        if columns is not None:
            kept = np.flatnonzero(~np.isin(columns, list(indices)))
            if not len(kept):
                del blocks[name]
            elif len(kept) < len(columns):
                blocks[name] = StatisticsBlock(block.select_columns(kept), columns[kept])
    schema = statistics.schema._replace(discarded=frozenset(indices))
    return statistics._replace(schema=schema, blocks=blocks)


def _describe_numeric_text(levels: np.ndarray, is_ignored: bool) -> str | None:
    """Why a text column appears to hold numbers, or None if it does not."""
    markers, has_fractions = [], False
    for level in levels:
        try:
            has_fractions |= not float(level).is_integer()
        except OverflowError, TypeError, ValueError:
            markers.append(level)
            if len(markers) > _MAX_MARKERS:
                return None
    if len(levels) - len(markers) < _MIN_NUMERIC_LEVELS:
        return None
    if markers:
        return f"holds numbers apart from {', '.join(f'{m!r:.30}' for m in markers)}"
    return "holds numbers as strings" if is_ignored and has_fractions else None


def _iter_misread_columns(statistics: ModelStatistics, ignored: set[int]) -> Iterator[str]:
    schema, integers = statistics.schema, get_row_statistics(statistics).integers
    for j, column in _iter_frequencies(statistics):
        label = schema.get_label(j)
        if not column.is_inferred_text:
            continue
        if cause := _describe_numeric_text(column.levels, j in ignored):
            yield (
                f"Column {label!r} {cause}, so it is {'ignored' if j in ignored else 'categorical'}"
                f". Convert it to numbers, with NaN for missing values, or pass "
                f"columns={{{label!r}: 'categorical'}}."
            )
        elif j in ignored and column.counts.sum() >= 2 * column.row_counts.sum() > 0:
            yield (
                f"Column {label!r} has a different value in nearly every row, so it is ignored. If "
                f"sample_weight holds frequencies, pass columns={{{label!r}: 'categorical'}}."
            )
    for label in map(schema.get_label, sorted(ignored)):
        if label in integers and not _has_identifier_name(label):
            yield (
                f"Column {label!r} numbers the rows, so it is ignored. To use it, pass "
                f"columns={{{label!r}: 'auto'}}."
            )


def iter_column_warnings(statistics: ModelStatistics, is_complete: bool) -> Iterator[str]:
    """Warn about columns that may be misread, and about a complete fit that uses no column."""
    ignored, kinds = find_identifiers(statistics), statistics.schema.kinds or ()
    yield from _iter_misread_columns(statistics, ignored)
    if is_complete and all(kind is None or j in ignored for j, kind in enumerate(kinds)):
        yield (
            "Every column is ignored or has no value, so the model is constant: it predicts the "
            "class priors. See likelihoods_, and name the columns to use in `columns`."
        )
