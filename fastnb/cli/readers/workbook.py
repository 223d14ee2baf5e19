"""Excel workbooks. openpyxl reads a sheet, and the CSV reader finds its header and its types."""

import argparse
import bisect
import csv
import datetime as dt
import io
import re
import warnings
import zipfile
from collections.abc import Collection
from typing import IO, Any

import openpyxl

from fastnb.cli.readers.delimited import DelimitedReader
from fastnb.cli.readers.file import InputFile, count_line_ends
from fastnb.cli.readers.header import fold_name
from fastnb.cli.readers.layout import SAMPLE_RECORDS
from fastnb.cli.terminal import InputError, format_list, print_message, quote_value

MAX_WORKBOOK_BYTES = 512 << 20  # uncompressed
MAX_SHEET_CELLS = 20_000_000  # rows times columns, with the empty cells
_GROUPED = re.compile(r"\d\.\d{3}\b")


def _format_cell(value: Any) -> Any:
    if isinstance(value, dt.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return value.date() if isinstance(value, dt.datetime) and value.time() == dt.time() else value


def _count_names(sheet: Any, names: Collection[str]) -> int:
    """The most `names` in one of a sheet's first rows that has the cells of a header."""
    folded = set(map(fold_name, names))
    rows = sheet.iter_rows(max_row=SAMPLE_RECORDS, values_only=True)
    texts = ({fold_name(str(value)) for value in row if value is not None} for row in rows)
    return max((len(folded & cells) for cells in texts if len(cells) > 1), default=0)


class WorkbookReader(DelimitedReader):
    """The sheet that --sheet names, or else the first visible one with the most required names."""

    def __init__(self, file: InputFile, args: Any, required: Collection[str]) -> None:
        self.path, self.args = file.path, args
        self._row_starts = [1]  # the line of the CSV on which each of the sheet's rows starts
        self._string_number_indices: set[int] = set()
        # openpyxl warns about styles and extensions, which do not affect values.
        with file.open_seekable_file() as stream, warnings.catch_warnings(action="ignore"):
            try:
                rows = self._encode_rows(self._open_sheet(stream, required))
            except InputError:
                raise
            except Exception as error:  # openpyxl has no error type of its own
                raise InputError(f"{self.path} cannot be read: {error}") from error
        width = max((cell_count for _, cell_count in rows), default=0)
        file.replace_contents(text + b"," * (width - max(n, 1)) + b"\n" for text, n in rows)
        csv_args = argparse.Namespace(**vars(args) | {"sep": ",", "no_quotes": False})
        super().__init__(file, csv_args, required)
        dialect = self._splitter.dialect._replace(is_trusted=True)
        self._splitter = self._splitter._replace(dialect=dialect)

    def _open_sheet(self, stream: IO[bytes], required: Collection[str]) -> Any:
        if sum(m.file_size for m in zipfile.ZipFile(stream).infolist()) > MAX_WORKBOOK_BYTES:
            raise self._make_size_error(f"{MAX_WORKBOOK_BYTES >> 20} MiB")
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        if self.args.sheet is not None:
            if self.args.sheet not in workbook.sheetnames:
                name, names = quote_value(self.args.sheet), format_list(workbook.sheetnames)
                raise InputError(f"{self.path} has no sheet {name}. It has {names}.")
            return workbook[self.args.sheet]
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        if len(sheets) == 1:
            return sheets[0]
        chosen = max(sheets, key=lambda sheet: _count_names(sheet, required))
        others = format_list(sheet.title for sheet in sheets if sheet is not chosen)
        print_message(f"{self.path}: read {chosen.title!r}, and not {others}. See --sheet.")
        return chosen

    def _make_size_error(self, limit: str) -> InputError:
        return InputError(f"{self.path} expands past the limit of {limit}. Save it as CSV.")

    def _encode_rows(self, sheet: Any) -> list[tuple[bytes, int]]:
        """Each row as CSV without its trailing empty cells, and its number of cells."""
        sheet.reset_dimensions()  # some programs write wrong ones, which would drop rows
        rows, width, scanned_count = [], 1, 0
        for values in sheet.iter_rows(values_only=True):
            cells, text = list(values), io.StringIO()
            scanned_count += len(cells)
            while cells and cells[-1] is None:
                cells.pop()
            self._string_number_indices.update(
                i for i, cell in enumerate(cells) if type(cell) is str and _GROUPED.search(cell)
            )
            csv.writer(text).writerow(map(_format_cell, cells))
            data = text.getvalue().encode()
            rows.append((data.removesuffix(b"\r\n"), len(cells)))
            self._row_starts.append(self._row_starts[-1] + count_line_ends(data))
            width = max(width, len(cells))
            if (
                max(scanned_count, len(rows) * width * bool(cells), len(rows) * 10)
                > MAX_SHEET_CELLS
            ):
                raise self._make_size_error(f"{MAX_SHEET_CELLS:,} cells")
        while rows and not rows[-1][1]:
            rows.pop()
        return rows

    def has_native_numbers(self, index: int) -> bool:
        return index not in self._string_number_indices

    def _format_location(self, line: int) -> str:
        return f"row {bisect.bisect_right(self._row_starts, line)}"
