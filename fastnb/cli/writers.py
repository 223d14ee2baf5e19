"""Output tables, written atomically and with spreadsheet formulas escaped."""

import contextlib
import gzip
import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastnb.cli.parsing.cells import convert_to_text
from fastnb.cli.readers.paths import PARQUET, STANDARD_INPUT, TABLES, split_suffixes
from fastnb.cli.terminal import InputError, quote_value
from fastnb.escaping import escape_control_characters
from fastnb.model_file.atomic import replace_file

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_SIGNED_NUMBER = r"^([-+]|[-+][.,]?\d[\d.,]*([eE][-+]?\d+)?%?)$"


def _get_file_status(file: str | IO[str]) -> os.stat_result | None:
    """The status of a path or an open stream, if it is a regular file."""
    try:
        status = os.stat(file if isinstance(file, str) else file.fileno())
    except AttributeError, OSError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _is_input_file(output: str | IO[str], inputs: Iterable[str]) -> bool:
    status = _get_file_status(output)
    others = (_get_file_status(sys.stdin if path == STANDARD_INPUT else path) for path in inputs)
    return status is not None and any(other and os.path.samestat(status, other) for other in others)


def check_output(path: str | None, inputs: Iterable[str]) -> None:
    """Refuse, before any work, an output that cannot be written or that is also an input."""
    if path is None:
        if _is_input_file(sys.stdout, inputs):
            raise InputError("standard output goes to a file that is also an input.")
        return
    if os.path.isdir(path) or not os.path.basename(path):
        raise InputError(f"{quote_value(path)} is not a file name; give -o one.")
    if not os.path.isdir(directory := os.path.dirname(path) or "."):
        raise InputError(f"{path} cannot be written: its directory does not exist.")
    if not os.access(path if os.path.exists(path) else directory, os.W_OK):
        raise InputError(f"{path} cannot be written: permission is denied.")
    if _is_input_file(path, inputs):
        raise InputError(f"{path} is both an input and the output; give -o another file.")


def check_model_output(path: str, inputs: Iterable[str]) -> None:
    """As `check_output`. A table's name is refused too: `-o *.csv` would destroy the first."""
    if path == "-":
        raise InputError("A model cannot go to standard output; give -o a file, such as model.fnb.")
    check_output(path, inputs)
    if split_suffixes(path)[0] in TABLES:
        raise InputError(f"{path} is named like a table, but -o writes a model, such as model.fnb.")


def escape_formulas(column: pa.Array) -> pa.Array:
    """A column with an apostrophe before each cell that a spreadsheet would evaluate."""
    dtype = column.type
    if pa.types.is_dictionary(dtype):
        return escape_formulas(column.dictionary).take(column.indices)
    if pa.types.is_primitive(dtype) or pa.types.is_decimal(dtype):
        return column
    column = convert_to_text(column)
    is_formula = pc.match_substring_regex(column, _FORMULA)
    if not is_formula.true_count:
        return column
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(column, _SIGNED_NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", column, ""), column)


class CsvWriter:
    """`encode_batch` may run on any thread, and `write_batch` runs in order."""

    def __init__(self, file: IO[bytes], schema: pa.Schema, separator: str) -> None:
        self._file, self._separator, self._on_terminal = file, separator, file.isatty()
        names = escape_formulas(pa.array(schema.names)).to_pylist()
        # The header is written with the first rows, so an error in them leaves no output.
        self._header = self._format_csv(
            [pa.array([], pa.string())] * len(names), names, header=True
        )

    def _format_csv(self, columns: list[pa.Array], names: list[str], header: bool) -> Any:
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(
            include_header=header, delimiter=self._separator, batch_size=1 << 13
        )
        pyarrow.csv.write_csv(pa.record_batch(columns, names), sink, options)
        text = sink.getvalue()
        return (
            escape_control_characters(text.to_pybytes().decode()).encode()
            if self._on_terminal
            else text
        )

    def encode_batch(self, batch: pa.RecordBatch) -> Any:
        """A batch in the form that `write_batch` takes."""
        columns = []
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            try:
                columns.append(escape_formulas(column))
            except pa.ArrowException:  # lists and structs
                raise InputError(
                    f"CSV cannot hold column {quote_value(name)}; write Parquet."
                ) from None
        return self._format_csv(columns, batch.schema.names, header=False)

    def write_batch(self, encoded: Any) -> None:
        """Add rows."""
        self._file.write(self._header)
        self._file.write(encoded)
        self._header = b""


class ParquetWriter:
    """Writes every cell as it is, in the steps of `CsvWriter`."""

    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        import pyarrow.parquet as pq

        # Probabilities seldom repeat, and dictionary encoding of them is slow.
        dictionary_columns = [
            field.name for field in schema if not pa.types.is_floating(field.type)
        ]
        writer = pq.ParquetWriter(file, schema, use_dictionary=dictionary_columns)
        self.write_batch, self.close = writer.write_batch, writer.close

    def encode_batch(self, batch: pa.RecordBatch) -> Any:
        """The batch itself."""
        return batch


@contextlib.contextmanager
def open_writer(path: str | None, schema: pa.Schema) -> Iterator[CsvWriter | ParquetWriter]:
    """A writer to standard output, or to a file in the format that its suffix gives."""
    suffix, compression = split_suffixes(path or "")
    is_csv = suffix in _SEPARATORS and compression in (None, "gzip")
    if not is_csv and (suffix not in PARQUET or compression):
        raise InputError(f"{path}: the output must end in .csv, .tsv, .csv.gz or .parquet.")
    with contextlib.ExitStack() as stack:
        file = sys.stdout.buffer if path is None else stack.enter_context(replace_file(path))
        if isinstance(file, io.FileIO):  # under `python -u`, whose writes may stop short
            file = stack.enter_context(open(file.fileno(), "wb", closefd=False))
        if compression:
            compressed: Any = gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0)
            file = stack.enter_context(compressed)
        if suffix in PARQUET:
            yield stack.enter_context(contextlib.closing(ParquetWriter(file, schema)))
        else:
            writer = CsvWriter(file, schema, _SEPARATORS[suffix])
            yield writer
            writer.write_batch(b"")  # the header, if there were no rows
