"""Weka's ARFF, dense or sparse, tokenized by liac-arff."""

import itertools
import re
from collections.abc import Collection, Iterator
from typing import Any

import arff
import pyarrow as pa

from fastnb.cli.parsing.cells import MissingValues
from fastnb.cli.parsing.columns import ColumnFormat, parse_column
from fastnb.cli.readers.file import InputFile
from fastnb.cli.readers.source import Chunk, TableReader, choose_chunk_size
from fastnb.cli.terminal import CellError, InputError, quote_value
from fastnb.inputs.columns import DATES, NUMBERS

_DECLARATION = re.compile(r"(?i)\s*(@attribute|@relation)\s+")
_PARSED_ATTRIBUTE = re.compile(
    r"""(?i)(@attribute (?:'[^']*'|"[^"]*"|\S+))\s+(numeric|real|integer|date)(\s.*)?\s*"""
)
_NO_MISSING_WORDS = MissingValues([], use_defaults=False)


class ArffReader(TableReader):
    """An ARFF file. Nominal and string attributes are text, and the last one is the label."""

    is_typed, reports_numeric_strings = True, False

    def __init__(self, file: InputFile, args: Any) -> None:
        super().__init__(file, args)
        self._kinds: dict[int, str] = {}
        self._line_number = 0
        names = next(self._iter_rows())
        types = {NUMBERS: pa.float64(), DATES: pa.timestamp("us"), "": pa.string()}
        self._types = [types[self._kinds.get(index, "")] for index in range(len(names))]
        self._set_header(names)
        self.default_label = names[-1]

    def _iter_lines(self) -> Iterator[str]:
        """The lines, with numbers and dates declared as strings.

        liac-arff has no dates, truncates an integer's fraction, and lets invalid numbers pass.
        """
        indices = itertools.count()
        for block in self.file.iter_blocks():
            for self._line_number, line in enumerate(block.iter_lines(), block.first_line):
                if declaration := _DECLARATION.match(line):
                    keyword = declaration[1].lower()
                    line = f"{keyword} {line[declaration.end() :].strip()}"
                    index = next(indices) if keyword == "@attribute" else -1
                    if attribute := _PARSED_ATTRIBUTE.fullmatch(line):
                        self._kinds[index] = DATES if attribute[2].lower() == "date" else NUMBERS
                        line = f"{attribute[1]} string"
                yield line

    def _iter_rows(self) -> Iterator[list[Any]]:
        """The attributes' names, and then each row."""
        try:
            table = arff.load(self._iter_lines(), return_type=arff.DENSE_GEN)
            yield [name for name, _ in table["attributes"]]
            yield from table["data"]
        except (arff.ArffException, ValueError, IndexError) as error:
            # str(error) fails for a line with a percent sign.
            text = (getattr(error, "message", "") or str(error))[:200]
            problem = text.replace("%d", str(self._line_number))
            raise InputError(f"{self.path}, line {self._line_number}: {problem}") from None

    def _build_column(self, index: int, rows: list[list[Any]], lines: list[int]) -> pa.Array:
        cells = pa.array([row[index] for row in rows], pa.string())
        if index not in self._kinds:
            return cells
        style = "." if self._kinds[index] == NUMBERS else self.args.date_order
        column_format = ColumnFormat(self._kinds[index], style=style)
        try:
            return parse_column(cells, column_format, _NO_MISSING_WORDS, assume_point=True)
        except CellError as error:
            name, value = quote_value(self.header.names[index]), quote_value(cells[error.row])
            raise InputError(
                f"{self.path}, line {lines[error.row]}, column {name}: {value} does not fit the "
                f"declared type, {self._kinds[index]}. See --date-order for dates."
            ) from None

    def _read_chunks(self, indices: list[int], verbatim: Collection[int]) -> Iterator[Chunk]:
        numbered = ((self._line_number, row) for row in self._iter_rows())
        size = choose_chunk_size(len(self._types))
        for batch in itertools.batched(itertools.islice(numbered, 1, None), size, strict=False):
            lines, rows = map(list, zip(*batch, strict=True))
            columns = {index: self._build_column(index, rows, lines) for index in indices}
            yield Chunk(columns, len(rows), lambda row, lines=lines: f"line {lines[row]}")  # type: ignore[misc]
