"""The rows of many files as one stream of batches, with the format of each column."""

import contextlib
import threading
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from fastnb.cli.parsing.cells import MissingValues, get_bytes, reject_cells
from fastnb.cli.parsing.columns import ColumnFormat, get_kind, parse_column
from fastnb.cli.parsing.dates import infer_date_order, needs_date_order
from fastnb.cli.parsing.numbers import infer_decimal_mark
from fastnb.cli.readers.source import Chunk, TableReader
from fastnb.cli.terminal import CellError, InputError, print_message, quote_value
from fastnb.inputs.columns import DATES, NUMBERS, TEXT

tqdm.set_lock(threading.RLock())  # its default lock starts a resource tracker process


class RowBatch(NamedTuple):
    """Consecutive rows of a file, with the indices and formats of the named columns."""

    reader: TableReader
    chunk: Chunk
    indices: Mapping[str, int]
    formats: Mapping[str, ColumnFormat]

    def get_cells(self, name: str) -> pa.Array:
        """A column as the file stores it."""
        return self.chunk.columns[self.indices[name]]

    @contextlib.contextmanager
    def add_error_context(self, name: str, hint: str = "") -> Iterator[pa.Array]:
        """A column's cells. An error in the block gains the file, the line and the column."""
        path, column = self.reader.path, f"column {quote_value(name)}"
        try:
            yield self.get_cells(name)
        except CellError as error:
            cell = self.get_cells(name)[error.row].as_py()
            value = quote_value("" if cell is None else str(cell).strip())
            location = f"{path}, {self.chunk.locate_row(error.row)}, {column}"
            raise InputError(f"{location}: {value} {error.problem}{hint}") from None
        except pa.ArrowException as error:
            raise InputError(f"{path}, {column} cannot be read: {error}") from None

    def parse_column(self, name: str, missing: MissingValues, hint: str = "") -> pa.Array:
        """A column of any kind but text."""
        with self.add_error_context(name, hint) as cells:
            return parse_column(cells, self.formats[name], missing, self.reader.assumes_point)

    def find_plain_numeric(self) -> frozenset[int]:
        """The indices of the columns in which a float literal has its usual value."""
        styles = (".", None) if self.reader.assumes_point else (".",)
        return frozenset(
            self.indices[name]
            for name, (kind, unit, style, _) in self.formats.items()
            if kind == NUMBERS and not unit and style in styles
        )

    def check_counts(self, name: str, values: pa.Array) -> None:
        """Reject a negative number here, where its line is known."""
        if get_kind(values.type) == NUMBERS:
            with self.add_error_context(name):
                reject_cells(values.to_numpy(zero_copy_only=False) < 0, "is a negative count.")

    def slice_rows(self, start: int, max_count: int) -> RowBatch:
        """At most `max_count` rows, from index `start`."""
        columns, size, locate_row = self.chunk
        columns = {index: cells[start : start + max_count] for index, cells in columns.items()}
        chunk = Chunk(columns, min(max_count, size - start), lambda row: locate_row(start + row))
        return self._replace(chunk=chunk)


class FormatResolver:
    """One file's decimal marks and date orders.

    In order of priority: a flag; a column's first cells; the other columns of its kind, if they
    agree; `trained`, the formats of fit. A column without a style rejects a cell that needs one.
    """

    def __init__(
        self, reader: TableReader, missing: MissingValues, trained: Mapping[str, ColumnFormat]
    ) -> None:
        self._flags = {NUMBERS: reader.args.decimal, DATES: reader.args.date_order}
        self._reader, self._missing, self._trained = reader, missing, trained
        self._observed: dict[str, set[str]] = {NUMBERS: set(), DATES: set()}
        self._styles: dict[str, str | None] = {}

    def _infer_style(self, cells: pa.StringArray, kind: str) -> str | None:
        infer = infer_decimal_mark if kind == NUMBERS else infer_date_order
        return self._flags[kind] or infer(cells)

    def _derive_decimal_mark(self, cells: pa.StringArray, mark: str, name: str) -> str | None:
        """The `mark` of the other columns, unless it alone would make 1.250 1250."""
        is_grouped = pc.match_substring(cells, "," if mark == "." else ".")
        if self._reader.separator == ",":
            if mark == "." or ord(",") in get_bytes(cells):
                return mark
        elif is_grouped.false_count or not is_grouped.true_count:
            return mark  # fixed-point output would have 987.000, and not 987, beside 1.250
        styles = {each: column_format.style for each, column_format in self._trained.items()}
        if styles.get(name) and mark in styles.values():
            return styles[name]
        problem = f"is ambiguous beside the decimal mark {mark!r} of another column."
        reject_cells(is_grouped, f"{problem} Pass --decimal '.' or ','.")
        return None

    def _derive_style(self, cells: pa.StringArray, kind: str, name: str) -> str | None:
        if len(self._observed[kind]) == 1:
            (style,) = self._observed[kind]
            return self._derive_decimal_mark(cells, style, name) if kind == NUMBERS else style
        trained = self._trained.get(name, ColumnFormat()).style
        if trained and kind == DATES and needs_date_order(cells):
            path = self._reader.path
            print_message(f"{path}: {quote_value(name)} is read in the order {trained}, as in fit.")
        return trained

    def apply_styles(self, batch: RowBatch) -> RowBatch:
        """The batch, with a style in each format that takes one."""
        unresolved = {}
        for name, (kind, *_) in batch.formats.items():
            is_new = kind in self._flags and name not in self._styles
            if kind and is_new and get_kind(batch.get_cells(name).type) == TEXT:
                with batch.add_error_context(name) as column:
                    cells = self._missing.mask_cells(column)
                is_native = kind == NUMBERS and self._reader.has_native_numbers(batch.indices[name])
                if is_native and ord(",") not in get_bytes(cells):  # a comma shows strings
                    self._styles[name] = "."
                    continue
                self._styles[name] = style = self._infer_style(cells, kind)
                if style:
                    self._observed[kind].add(style)
                else:
                    unresolved[name] = cells, kind
        for name, (cells, kind) in unresolved.items():
            with batch.add_error_context(name):
                self._styles[name] = self._derive_style(cells, kind, name)
        formats = {n: f._replace(style=self._styles.get(n)) for n, f in batch.formats.items()}
        return batch._replace(formats=formats)


def iter_batches(
    files: Sequence[tuple[TableReader, Mapping[str, int]]],
    verbatim: Collection[str],
    missing: MissingValues,
    get_formats: Callable[[RowBatch], Mapping[str, ColumnFormat]],
    trained: Mapping[str | None, Mapping[str, ColumnFormat]],
) -> Generator[RowBatch]:
    """The rows of `files`, each a reader and its column indices, with a progress bar on a terminal.

    `trained` has the formats of fit, by the separator of the files to which they apply.
    """
    total, finished = sum(reader.file.size for reader, _ in files), 0
    with tqdm(total=total, unit="B", unit_scale=True, delay=1, leave=False, disable=None) as bar:
        for reader, indices in files:
            resolver = FormatResolver(reader, missing, trained.get(reader.separator, {}))
            verbatim_indices = {indices[name] for name in verbatim if name in indices}
            reader.numeric_indices = frozenset()  # an earlier pass may have had other formats
            chunks = reader.iter_chunks(indices.values(), verbatim_indices)
            with contextlib.closing(chunks):
                for chunk in chunks:
                    bar.update(finished + reader.file.fraction_read * reader.file.size - bar.n)
                    batch = RowBatch(reader, chunk, indices, {})
                    batch = resolver.apply_styles(batch._replace(formats=get_formats(batch)))
                    reader.numeric_indices = batch.find_plain_numeric() - verbatim_indices
                    yield batch
            finished += reader.file.size
