"""Parquet and Arrow IPC files, whose columns keep their types."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa

from fastnb.cli.readers.file import InputFile
from fastnb.cli.readers.source import Chunk, TableReader, choose_chunk_size


class ColumnarReader(TableReader):
    """A format that PyArrow reads as record batches."""

    is_typed = True

    def __init__(self, file: InputFile, args: Any) -> None:
        super().__init__(file, args)
        schema = self._read_schema()
        self._names, self._types = schema.names, schema.types
        # pandas stores its index as a column, which is not a feature.
        self._set_header(["" if n.startswith("__index_level_") else n for n in self._names])

    def _read_schema(self) -> pa.Schema:
        raise NotImplementedError

    def _read_batches(self, indices: list[int]) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError

    def _read_chunks(self, indices: list[int], verbatim: Collection[int]) -> Iterator[Chunk]:
        first_row = 1
        for batch in filter(len, self._read_batches(indices)):
            columns = dict(zip(indices, batch.columns, strict=True))
            yield Chunk(columns, len(batch), lambda row, first=first_row: f"row {first + row}")  # type: ignore[misc]
            first_row += len(batch)


class ParquetReader(ColumnarReader):
    """A Parquet file."""

    @contextlib.contextmanager
    def _open_table(self) -> Iterator[Any]:
        import pyarrow.parquet as pq

        with self.file.open_seekable_file() as file:
            yield pq.ParquetFile(
                file,
                buffer_size=1 << 18,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit="us",  # nanoseconds wrap outside the years 1677 to 2262
            )

    def _read_schema(self) -> pa.Schema:
        with self._open_table() as table:
            return table.schema_arrow

    def _read_batches(self, indices: list[int]) -> Iterator[pa.RecordBatch]:
        names = [self._names[index] for index in indices]
        is_unique = len(set(self._names)) == len(self._names)  # PyArrow selects columns by name
        size, row_count = choose_chunk_size(len(names)), 0
        with self._open_table() as table:
            selection = names if is_unique else None
            for batch in table.iter_batches(size, columns=selection, use_threads=False):
                row_count += len(batch)
                self.file.fraction_read = row_count / max(table.metadata.num_rows, 1)
                yield batch.select(names if is_unique else indices)


class IpcReader(ColumnarReader):
    """An Arrow IPC file (Feather version 2) or stream."""

    @contextlib.contextmanager
    def _open_table(self) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        with self.file.open_seekable_file() as file:
            is_stream = file.read(6) != b"ARROW1"
            file.seek(0)
            if is_stream:
                stream = pa.ipc.open_stream(file)
                yield stream.schema, stream
            else:
                table = pa.ipc.open_file(file)
                yield table.schema, map(table.get_batch, range(table.num_record_batches))

    def _read_schema(self) -> pa.Schema:
        with self._open_table() as (schema, _):
            return schema

    def _read_batches(self, indices: list[int]) -> Iterator[pa.RecordBatch]:
        size = choose_chunk_size(len(indices))
        with self._open_table() as (_, batches):
            for batch in batches:
                batch = batch.select(indices)
                batch.validate(full=True)  # the reader does not check offsets or dictionary indices
                yield from (batch.slice(start, size) for start in range(0, len(batch), size))
