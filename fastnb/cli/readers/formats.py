"""The reader for each file format. A format's library is imported only when it is needed."""

import re
from collections.abc import Collection
from typing import Any

from fastnb.cli.readers.columnar import IpcReader, ParquetReader
from fastnb.cli.readers.delimited import DelimitedReader
from fastnb.cli.readers.file import InputFile
from fastnb.cli.readers.json_lines import JsonLinesReader
from fastnb.cli.readers.libsvm import LibsvmReader
from fastnb.cli.readers.paths import ARROW_IPC, JSON_LINES, LIBSVM, PARQUET, WORKBOOKS
from fastnb.cli.readers.source import TableReader
from fastnb.cli.terminal import InputError

_UNSUPPORTED = {
    **dict.fromkeys((".7z", ".rar", ".tar", ".tgz"), "extract it, or pipe it to -"),
    **dict.fromkeys(("Excel 97", ".xlsb", ".ods", ".numbers"), "save it as .xlsx or CSV"),
    **dict.fromkeys((".orc", ".avro"), "convert it to Parquet"),
}
# LIBSVM's own data sets have names such as a9a and a9a.t, and Hive's files have no suffix.
_SIGNATURES = {
    "Excel 97": rb"\xd0\xcf\x11\xe0",
    ".parquet": rb"PAR1\x15",
    ".jsonl": rb'(\xef\xbb\xbf)?\s*\{\s*"[^"\n]*"\s*:',
    ".libsvm": rb"(#.*\n)*[-+]?[\d.]+( qid:\d+)?(\s+\d+:[-+.\deE]+)+\s*?([#\r\n]|[\d:]*\Z)",
}


def _identify_format(file: InputFile, args: Any) -> str:
    """The suffix or the name of the file's format."""
    if file.suffix in (".csv", ".tsv", *PARQUET) or args.sep or args.no_header:
        return file.suffix
    head = file.read_head()
    return next((key for key, value in _SIGNATURES.items() if re.match(value, head)), file.suffix)


def open_reader(path: str, args: Any, required: Collection[str]) -> TableReader:
    """The reader of a file. The `required` column names locate its header."""
    file = InputFile(path, args.encoding)
    if (suffix := _identify_format(file, args)) in _UNSUPPORTED:
        raise InputError(f"{path}: {suffix} files cannot be read; {_UNSUPPORTED[suffix]}.")
    if suffix in PARQUET:
        return ParquetReader(file, args)
    if suffix in ARROW_IPC:
        return IpcReader(file, args)
    if suffix in JSON_LINES:
        return JsonLinesReader(file, args, required)
    if suffix in WORKBOOKS:
        from fastnb.cli.readers.workbook import WorkbookReader

        return WorkbookReader(file, args, required)
    if suffix in LIBSVM:
        return LibsvmReader(file, args, required)
    if suffix == ".arff":
        from fastnb.cli.readers.arff import ArffReader

        return ArffReader(file, args)
    file.has_backslash_escapes = args.backslash_escapes
    return DelimitedReader(file, args, required)
