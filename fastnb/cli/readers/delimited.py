"""CSV and similar files, read in blocks that several threads split."""

import functools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastnb.cli.parsing.cells import trim_cells
from fastnb.cli.readers import file as input_file
from fastnb.cli.readers.file import InputFile, TextBlock
from fastnb.cli.readers.header import fold_name
from fastnb.cli.readers.layout import find_layout
from fastnb.cli.readers.parallel import map_parallel
from fastnb.cli.readers.source import Chunk, TableReader
from fastnb.cli.readers.splitter import BlockSplitter
from fastnb.cli.terminal import InputError, format_count, quote_value

_HEAD_BYTES = 1 << 18
_HEAD_LINES = 2_000
_MIN_CHUNK_ROWS = 4_096  # a chunk has a fixed cost for each column, so wide rows get larger blocks
_MAX_BLOCK_MULTIPLE = 8
_TOTAL_WORDS = ("total", "totals", "grand total", "sum")


class DelimitedReader(TableReader):
    """A text file with one separator between its cells."""

    def __init__(self, file: InputFile, args: Any, required: Collection[str]) -> None:
        super().__init__(file, args)
        lines = self._read_head_lines()
        self._layout = find_layout(self.path, b"".join(lines), required, args)
        self._splitter = BlockSplitter(self.path, self._layout.dialect, len(self._layout.names))
        self._has_empty_rows = self._has_literal_quotes = False
        self.separator = self._layout.dialect.separator
        self._set_header(self._layout.names, args.no_header)
        row_bytes = sum(map(len, lines)) // len(lines)
        multiple = min(_MAX_BLOCK_MULTIPLE, 1 + row_bytes * _MIN_CHUNK_ROWS // (4 << 20))
        self._block_size = multiple * input_file.BLOCK_BYTES

    def _read_head_lines(self) -> list[bytes]:
        lines: list[bytes] = []
        for block in self.file.iter_blocks(self.args.skip or 0, size=_HEAD_BYTES):
            if re.search(b"\0.\0.\0", block.data[:1000]):  # UTF-16, read as UTF-8
                raise self.file.make_encoding_error(block.first_line)
            lines += block.data.splitlines(keepends=True)
            if len(lines) > _HEAD_LINES or (len(lines) > 4 and sum(map(len, lines)) > 1 << 20):
                break
        return lines[:_HEAD_LINES]

    def _format_location(self, line: int) -> str:
        return f"line {line}"

    def _parse_block(self, block: TextBlock, indices: list[int]) -> tuple[Chunk, int]:
        """A block's rows, and its number of blank lines."""
        splitter = self._splitter
        block = block._replace(data=splitter.dialect.remove_padding(block.data) or b"\n")
        with self.file.translate_errors():
            try:
                get_column, size, blank_count = splitter.split_columns(block, self.numeric_indices)
            except InputError:
                if not splitter.has_literal_quotes(block):
                    raise
                self._has_literal_quotes = True
                splitter = splitter._replace(dialect=splitter.dialect._replace(has_quotes=False))
                get_column, size, blank_count = splitter.split_columns(block, self.numeric_indices)
        columns = {index: get_column(index) for index in {0, *indices}}
        kept = _find_filled_rows(map(get_column, range(splitter.width)))
        # A row of empty cells is scored, but has nothing to fit or evaluate.
        if kept is not None and self.args.command not in ("fit", "evaluate"):
            kept, self._has_empty_rows = None, True
        if kept is not None:
            columns = {index: cells.take(kept) for index, cells in columns.items()}
            size, blank_count = len(kept), blank_count + size - len(kept)

        def locate_row(row: int) -> str:
            line = splitter.find_line(block, row if kept is None else kept[row])
            return self._format_location(line)

        return Chunk(columns, size, locate_row), blank_count

    def _read_chunks(self, indices: list[int], verbatim: Collection[int]) -> Iterator[Chunk]:
        layout, blank_count, last_cell = self._layout, 0, ""
        if layout.title_line_count:
            lines = format_count(layout.title_line_count, "line")
            self._print_message(f"skipped {lines} above the table.")
        if layout.has_row_names:
            self._print_message("the first cell of each row is read as its name.")
        find_end = self._layout.dialect.find_record_end
        blocks = self.file.iter_blocks(layout.skip_count, find_end, self._block_size)
        parse = functools.partial(self._parse_block, indices=indices)
        with map_parallel(parse, blocks, self.args.n_jobs) as results:
            for chunk, count in results:
                blank_count += count
                if chunk.size:
                    last_cell = str(chunk.columns[0][-1])
                    yield chunk
        if blank_count:
            self._print_message(f"skipped {format_count(blank_count, 'blank row')}.")
        if self._has_literal_quotes:
            self._print_message("its quotation marks are unbalanced, and are read as characters.")
        if self._has_empty_rows:
            self._print_message("some rows have only empty cells. They get a prediction too.")
        if fold_name(last_cell).rstrip(":") in _TOTAL_WORDS:
            cell = quote_value(last_cell)
            self._print_message(f"the last row starts with {cell}, and was read as data.")


def _find_filled_rows(columns: Iterable[pa.Array]) -> np.ndarray | None:
    """The indices of the rows that have a non-empty cell, or None if all do."""
    is_empty = pa.scalar(True)
    for cells in columns:
        is_text = cells.type == pa.string()
        is_empty = pc.and_(is_empty, pc.equal(trim_cells(cells), "") if is_text else cells.is_nan())
        if not is_empty.true_count:
            return None
    return np.flatnonzero(~np.asarray(is_empty))
