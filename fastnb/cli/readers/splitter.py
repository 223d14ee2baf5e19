"""Splitting one block of delimited text into columns, without losing a row."""

import functools
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.csv

from fastnb.cli.readers.dialect import Dialect
from fastnb.cli.readers.file import TextBlock, count_line_ends
from fastnb.cli.readers.template import split_block
from fastnb.cli.terminal import InputError, format_count, quote_value

_MAX_LITERAL_QUOTE_FRACTION = 0.05  # of the lines


class BlockColumns(NamedTuple):
    """The result of splitting a block."""

    get_column: Callable[[int], pa.Array]
    row_count: int
    blank_count: int


class BlockSplitter(NamedTuple):
    """Splits the blocks of one file: by the kernel, or by Arrow where their lines are irregular."""

    path: str
    dialect: Dialect
    width: int

    def _is_blank(self, cells: list[str]) -> bool:
        """Whether a record is no row. One with the table's width is a row of missing cells."""
        return len(cells) != self.width > 1 and not "".join(cells).strip(" \t\x1a")

    def find_line(self, block: TextBlock, row: int) -> int:
        """The line on which a row starts."""
        records = self.dialect.iter_records(block.iter_lines())
        return block.first_line + [r.start for r in records if not self._is_blank(r.cells)][row]

    def has_literal_quotes(self, block: TextBlock) -> bool:
        """Whether a block is tab-separated text with one row a line, and few cells quoted."""
        if self.dialect.separator != "\t" or not self.dialect.has_quotes or self.width < 2:
            return False
        lines = list(filter(None, block.data.splitlines()))
        quoted_count = sum(line.startswith(b'"') or b'\t"' in line for line in lines)
        is_rare = quoted_count <= _MAX_LITERAL_QUOTE_FRACTION * len(lines)
        return is_rare and all(line.count(b"\t") == self.width - 1 for line in lines)

    def _check_widths(self, block: TextBlock) -> None:
        lines = list(block.iter_lines())
        for start, stop, cells in self.dialect.iter_records(lines):
            if max(len(cells), 1) != self.width and not self._is_blank(cells):
                text = "".join(lines[start:stop]).rstrip("\r\n")
                hint = "; see --no-quotes" if '"' in text else ""
                hint = "; see --backslash-escapes" if '\\"' in text else hint
                raise InputError(
                    f"{self.path}, line {block.first_line + start}: {quote_value(text)} has "
                    f"{format_count(len(cells), 'cell')} where the table has {self.width}. "
                    f"Correct the line, or check --sep and --skip{hint}."
                )

    def _make_quote_error(self, line: int) -> InputError:
        return InputError(
            f"{self.path}, line {line}: a quotation mark opens a cell that includes the rows "
            "below it. Correct the line, or pass --no-quotes."
        )

    def _check_quotes(self, block: TextBlock, row_count: int) -> int:
        """Reject stray quotation marks, and return the number of line breaks in cells."""
        if row_count == block.line_count and not block.is_last:
            return 0
        marks = self.dialect.find_quoted_spans(block.data)
        if len(marks) % 2:
            line = block.first_line + count_line_ends(block.data[: marks[-1]])
            raise self._make_quote_error(line)
        if not len(marks) or row_count == block.line_count:
            return 0
        lines = list(block.iter_lines())
        records = list(self.dialect.iter_records(lines))
        if record := self.dialect.find_stray_quotes(lines, records, self.width):
            raise self._make_quote_error(block.first_line + record.start)
        return len(lines) - len(records)

    def _split_with_arrow(self, block: TextBlock) -> pa.Table:
        separator, has_quotes, *_ = self.dialect
        types = dict.fromkeys(map(str, range(self.width)), pa.string())

        def handle_ragged_row(row: Any) -> str:
            cells = next(self.dialect.iter_records([row.text])).cells
            return "skip" if self._is_blank(cells) else "error"

        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(block.data),
                pyarrow.csv.ReadOptions(
                    column_names=list(types), block_size=len(block.data) + 1, use_threads=False
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    quote_char=has_quotes and '"',
                    newlines_in_values=has_quotes,
                    ignore_empty_lines=self.width > 1,
                    invalid_row_handler=handle_ragged_row,
                ),
                pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False),
            )
        except pa.ArrowInvalid:
            self._check_widths(block)
            raise

    def split_columns(self, block: TextBlock, numeric: Collection[int]) -> BlockColumns:
        """A block's columns as strings, or as float64 if they are `numeric` and regular."""
        separator, has_quotes, *_ = self.dialect
        literals = [b"", *[separator.encode()] * (self.width - 1), b""]
        numeric = () if separator in "0123456789+-.eE" else numeric
        if cells := split_block(block, literals, numeric, separator, has_quotes):
            return BlockColumns(functools.cache(cells.build_column), block.line_count, 0)
        table = self._split_with_arrow(block)
        blank_count = block.line_count - len(table) - self._check_quotes(block, len(table))
        columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        return BlockColumns(columns.__getitem__, len(table), blank_count)
