"""How delimited text splits into records and cells."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastnb.cli.readers.file import find_line_end

_PADDING = r'(?m)("[^"\n]*")|^ +| +(\r?$)|( ) +'
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")


class Record(NamedTuple):
    """A row of text, which takes the lines from index `start` up to `stop`."""

    start: int
    stop: int
    cells: list[str]

    @property
    def filled_count(self) -> int:
        return sum(map(bool, self.cells))


class Dialect(NamedTuple):
    """The syntax of a delimited file."""

    separator: str
    has_quotes: bool
    is_aligned: bool = False  # whether a run of spaces and tabs is one separator
    is_trusted: bool = False  # whether the text was written here, and so has no stray mark

    def remove_padding(self, data: bytes) -> bytes:
        """UTF-8 text with exactly one separator between cells."""
        if not self.is_aligned:
            return data
        text = pa.array([data.replace(b"\t", b" ")])
        return pc.replace_substring_regex(text, _PADDING, r"\1\2\3")[0].as_py()

    def iter_records(self, lines: Iterable[str], strict: bool = False) -> Iterator[Record]:
        """Records from the standard library's reader, which unlike Arrow's counts lines."""
        csv.field_size_limit(2**31 - 1)
        quoting = csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE
        reader = csv.reader(lines, delimiter=self.separator, quoting=quoting, strict=strict)  # type: ignore[arg-type]
        start = 0
        for cells in reader:
            yield Record(start, reader.line_num, cells)
            start = reader.line_num

    def find_quoted_spans(self, data: bytes) -> np.ndarray:
        """The offsets of the alternating opening and closing quotation marks of quoted cells."""
        if not self.has_quotes or b'"' not in data:
            return np.empty(0, np.intp)
        array = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(array == ord('"'))
        run_starts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
        # A run of even length changes nothing. One of odd length closes a quoted cell, and
        # otherwise opens one if it starts a cell.
        marks = quotes[run_starts[np.diff(run_starts, append=len(quotes)) % 2 == 1]]
        is_boundary = np.isin(np.arange(256), list(f"\r\n{self.separator}".encode()))
        starts_cell = is_boundary[array[marks - 1]] | (marks == 0)
        indices = np.arange(len(marks))
        last_reset = np.maximum.accumulate(np.where(starts_cell, -1, indices))
        is_open = (indices - last_reset) % 2 == 1
        return marks[np.diff(is_open, prepend=False)]

    def find_record_end(self, data: bytes) -> int:
        """The offset after the last line end that is not in a quoted cell."""
        marks, end = self.find_quoted_spans(data), find_line_end(data)
        while (index := marks.searchsorted(end)) % 2:
            end = find_line_end(data, int(marks[index - 1]))
        return end

    def find_stray_quotes(
        self, lines: Sequence[str], records: Sequence[Record], width: int
    ) -> Record | None:
        """The first record in which quotation marks join lines that are rows of the table."""
        if self.is_trusted:
            return None
        rows = [r.cells for r in records if r.stop - r.start == 1 and len(r.cells) == width]
        columns = [list(map(_mask_numbers, cells)) for cells in zip(*rows[:1000], strict=True)]
        # Only a column whose values repeat tells a row from a line of prose.
        domains = {i: set(v) for i, v in enumerate(columns) if 2 * len(set(v)) <= len(v)}
        for record in records:
            if record.stop - record.start > 1:
                own_lines = lines[record.start : record.stop]
                if self._is_malformed(own_lines, width) or self._are_rows(
                    own_lines, record, width, domains
                ):
                    return record
        return None

    def _is_malformed(self, lines: Sequence[str], width: int) -> bool:
        """Whether the lines have the separators of two rows, and text after a closing mark."""
        try:
            next(self.iter_records(lines, strict=True))
        except csv.Error:
            return "".join(lines).count(self.separator) >= 2 * (width - 1)
        return False

    def _are_rows(
        self, lines: Sequence[str], record: Record, width: int, domains: dict[int, set[str]]
    ) -> bool:
        rows = [line.split(self.separator) for line in lines if line.strip()]
        if len(rows) < 2 or width < 2 or any(len(cells) != width for cells in rows):
            return False
        opening = next(i for i, cell in enumerate(record.cells) if re.search("[\r\n]", cell))
        enclosed = [*itertools.chain(*map(enumerate, rows))][opening + 1 : opening - width]
        fits = [
            _mask_numbers(c) in domains[i] for i, c in enclosed if i in domains and i != opening
        ]
        if not fits:  # no evidence: a mark alone in its cell is a ditto mark
            return len(rows) > 2 or rows[0][opening].strip() == '"'
        return 2 * sum(fits) > len(fits)


def _mask_numbers(cell: str) -> str:
    return _NUMBER.sub("0", cell.strip())
