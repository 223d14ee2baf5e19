"""Where the table is in a text file: its separator, its header and its first row."""

import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from fastnb.cli.parsing.numbers import find_unit
from fastnb.cli.readers.dialect import Dialect, Record
from fastnb.cli.readers.header import fold_name
from fastnb.cli.terminal import InputError, format_count, format_list

_SEPARATORS = ",;\t|"
SAMPLE_RECORDS = 200  # the header must be among this many
_SAMPLE_CELLS = 20_000


class TableLayout(NamedTuple):
    """The parameters of a delimited file's reader."""

    dialect: Dialect
    names: list[str]  # empty strings where there are none
    title_line_count: int
    skip_count: int  # the lines above the first row
    has_row_names: bool = False


def _unquote_cell(cell: str) -> str:
    is_quoted = cell.startswith(" ") and cell.strip()[:1] == cell.strip()[-1:] == '"'
    return cell.strip().strip('"') if is_quoted else cell.strip()


def _sample_records(data: bytes, dialect: Dialect) -> list[Record]:
    lines = map(bytes.decode, dialect.remove_padding(data).splitlines(keepends=True))
    records, cell_count = [], 0
    for record in itertools.islice(dialect.iter_records(lines), SAMPLE_RECORDS):
        records.append(record._replace(cells=list(map(_unquote_cell, record.cells))))
        if (cell_count := cell_count + len(record.cells)) > _SAMPLE_CELLS and len(records) > 10:
            break
    return [record for record in records if record.filled_count]


def _find_modal_width(records: Sequence[Record]) -> tuple[int, int]:
    """The most frequent number of cells, preferring any above 1, and its number of records."""
    counts = Counter(len(record.cells) for record in records)
    return max(counts.items(), key=lambda item: (item[0] > 1, item[1], item[0]), default=(0, 0))


def _find_header(records: Sequence[Record], required: set[str]) -> tuple[int, int]:
    """The number of `required` names in the best header, and its index."""
    width, _ = _find_modal_width(records)
    scores = [
        (len(required.intersection(map(fold_name, record.cells))), 2 * record.filled_count > width)
        for record in records
    ]
    best = max(scores, default=(0, False))
    return best[0], scores.index(best) if scores else 0


def _score_dialect(records: Sequence[Record], required: set[str]) -> tuple[int, ...]:
    """A sort key, whose first item is 0 if the records are no table."""
    width, count = _find_modal_width(records)
    if not required:  # a separator splits nearly every line alike
        return width > 1 and 2 * count >= len(records), count
    name_count, index = _find_header(records, required)
    fits = bool(records) and len(records[index].cells) == width
    return name_count, fits and width > 1, fits * count  # a title may be a required name too


def _choose_dialect(
    path: str, samples: dict[Dialect, list[Record]], required: set[str]
) -> Dialect | None:
    scores = {dialect: _score_dialect(records, required) for dialect, records in samples.items()}
    best = max(scores.values())
    tied = [dialect for dialect in samples if scores[dialect] == best]
    separators = list(dict.fromkeys(dialect.separator for dialect in tied))
    if not best[0]:
        return None
    if required or len(separators) == 1:
        return tied[0]
    if separators in ([",", "\t"], [",", ";"]):  # 1,5;2,5 has numbers when split one way only
        cells = [cell for record in samples[tied[1]] for cell in record.cells if "," in cell]
        if all(find_unit(cell) is not None for cell in cells):
            return tied[1]
    raise InputError(
        f"{path}: the separator could be any of {format_list(separators)}. Pass --sep."
    )


def _detect_dialect(
    path: str, data: bytes, required: set[str], args: Any
) -> tuple[Dialect, list[Record]]:
    aligned = Dialect(" ", not args.no_quotes, is_aligned=True)
    dialects = [aligned] * (args.sep == " ")
    dialects += [Dialect(separator, not args.no_quotes) for separator in args.sep or _SEPARATORS]
    samples = {dialect: _sample_records(data, dialect) for dialect in dialects}
    dialect = _choose_dialect(path, samples, required)
    if not dialect and not args.sep:  # prose has spaces too, so nearly all rows must agree
        records = _sample_records(data, aligned)
        name_count, start = _find_header(records, required)
        rows = records[start + 1 :] if required else records
        width, count = _find_modal_width(rows)
        if width > 1 and count >= 0.9 * len(rows) and (name_count if required else count > 2):
            return aligned, records
    return dialect or dialects[0], samples[dialect or dialects[0]]


def _is_data_row(record: Record, width: int, has_header: bool) -> bool:
    if not has_header:
        return len(record.cells) > 1 or width == 1
    return len(record.cells) == width and record.filled_count > max(2, width // 2)


def _has_row_names(data: bytes, dialect: Dialect, width: int, rows: Sequence[Record]) -> bool:
    """Whether each row starts with a name for which the header has no cell, as R writes them."""
    if any(len(row.cells) != width + 1 for row in rows):
        return False
    # An unquoted decimal comma adds a cell too.
    is_quoted = data.splitlines()[rows[0].start].startswith(b'"')
    is_unique = len({row.cells[0] for row in rows}) == len(rows)
    return is_unique and (is_quoted or dialect.separator != ",")


def find_layout(path: str, data: bytes, required: Collection[str], args: Any) -> TableLayout:
    """The layout of a file that starts with `data`, after the lines of --skip.

    The header is the record with the most `required` names. With no header, only lines of a
    single cell count as a title.
    """
    skip_count, has_header = args.skip or 0, not args.no_header
    names = set(map(fold_name, required)) if has_header else set()
    dialect, records = _detect_dialect(path, data, names, args)
    if not records:
        raise InputError(f"{path} is empty" + (" below the skipped lines." if skip_count else "."))
    (width, _), (name_count, start) = _find_modal_width(records), _find_header(records, names)
    if names and not name_count:
        raise InputError(
            f"{path}: found no header with {format_list(required, 3)}. Line "
            f"{skip_count + records[start].start + 1} has {format_list(records[start].cells)}. "
            "Check the name, or pass --no-header, --sep or --skip."
        )
    if args.skip is not None:
        start = 0
    elif not names:
        start = next((i for i, r in enumerate(records) if _is_data_row(r, width, False)), 0)
    elif any(_is_data_row(record, width, True) for record in records[:start]):
        line = records[start].start
        raise InputError(
            f"{path}: line {line + 1} looks like the header, but has rows above it. Pass "
            f"--skip {line} to leave out {format_count(line, 'line')}, or --no-header."
        )
    first, rows = records[start], records[start + has_header :]
    header, has_row_names = first.cells if has_header else [""] * len(first.cells), False
    if has_header and rows:
        width = _find_modal_width(rows)[0]
        if not any(any(record.cells[min(width, len(header)) :]) for record in records[start:]):
            header = (header + [""] * width)[:width]  # a separator ends only the header or the rows
        elif has_row_names := _has_row_names(data, dialect, len(header), rows):
            header = ["", *header]
    skip_count += first.stop if has_header else first.start
    return TableLayout(dialect, header, first.start if start else 0, skip_count, has_row_names)
