"""Reading lazy frames, datasets and Arrow streams as Arrow tables of bounded size."""

from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from fastnb.inputs.matrices import SAVED_INDEX_NAMES, is_instance

BATCH_BYTES = 1 << 25  # large enough to amortize the cost of merging each batch's statistics
_MAX_BATCH_ROWS = 1 << 18
_MAX_CHUNKS = 1024  # bounds the overhead that `nbytes` does not count
_BATCHES_PER_SLICE = 16
_MAX_SLICES = 64  # each slice reads the footers of the files that it skips


class BatchSource(NamedTuple):
    """Rows that can be scanned once."""

    names: list[str]
    # Takes column indices and a batch size hint. Returns their schema and a lazy iterable.
    scan: Callable[[list[int], int], tuple[pa.Schema, Iterable[pa.RecordBatch]]]

    def find_columns(self, names: Sequence[Any], parameter: str) -> list[int]:
        """The index of each of `names`. `parameter` says in errors what requires them."""
        counts = Counter(self.names)
        for name in names:
            if counts[name] != 1:
                problem = "more than one column" if counts[name] else "no column"
                raise ValueError(f"The source has {problem} named {name!r}, for {parameter}.")
        index_by_name = {name: index for index, name in enumerate(self.names)}
        return [index_by_name[name] for name in names]

    def list_features(self, excluded: Collection[str | None]) -> list[str]:
        """The column names, without `excluded` and without a saved pandas index."""
        return [n for n in self.names if n not in excluded and n not in SAVED_INDEX_NAMES]

    def read_tables(
        self, indices: list[int], n_jobs: int | None, max_rows: int = BATCH_BYTES
    ) -> tuple[pa.Schema, Generator[pa.Table]]:
        """The schema of the columns at `indices`, and a lazy iterator of non-empty tables."""
        indices = sorted(set(indices)) or [0]  # the row count needs one column
        batch_rows = max(1, min(BATCH_BYTES // (8 * len(indices)), _MAX_BATCH_ROWS, max_rows))
        schema, batches = self.scan(indices, batch_rows)
        names = [self.names[index] for index in indices]
        if schema.names != names:  # DuckDB renames columns that differ only in case
            schema = pa.schema(map(pa.Field.with_name, schema, names, strict=True))
            batches = (batch.rename_columns(names) for batch in batches)
        tables = _resize_batches(batches, batch_rows)
        return schema, tables if n_jobs == 1 else _prefetch_items(tables)


def _resize_batches(batches: Iterable[pa.RecordBatch], batch_rows: int) -> Generator[pa.Table]:
    """Split large batches, and group small ones up to half of the limits on rows and bytes."""
    pending: list[pa.RecordBatch] = []
    n_rows = n_bytes = 0
    for batch in batches:
        n_slices = -(-len(batch) // batch_rows)
        for index in range(n_slices):
            start, stop = (len(batch) * i // n_slices for i in (index, index + 1))
            pending.append(batch.slice(start, stop - start))
            n_rows, n_bytes = n_rows + stop - start, n_bytes + pending[-1].nbytes
            if 2 * n_rows >= batch_rows or 2 * n_bytes >= BATCH_BYTES or len(pending) > _MAX_CHUNKS:
                yield pa.Table.from_batches(pending)
                pending, n_rows, n_bytes = [], 0, 0
    if pending:
        yield pa.Table.from_batches(pending)


def _prefetch_items[Item](items: Iterator[Item]) -> Generator[Item]:
    """Yield `items`, while a thread computes the next one."""
    with ThreadPoolExecutor(1, "fastnb-prefetch") as executor:
        future = executor.submit(next, items, None)
        while (item := future.result()) is not None:
            future = executor.submit(next, items, None)
            yield item


def _iter_polars_frames(query: Any, batch_rows: int) -> Iterator[Any]:
    """Run a query, in slices if it can skip rows without reading them.

    Polars buffers about 20 row groups of a partitioned dataset for a slower consumer.
    """
    import polars as pl

    slices, plan = [query], query.slice(1, 1).explain()
    is_one_scan = plan.count(" SCAN ") == 1 and "Parquet SCAN [" in plan
    if is_one_scan and plan.count("SLICE") == 1 and "SLICE: Positive { offset: 1, len: 1 }" in plan:
        n_rows = query.select(pl.len()).collect().item()
        size = max(_BATCHES_PER_SLICE * batch_rows, n_rows // _MAX_SLICES)
        slices = [query.slice(start, size) for start in range(0, n_rows, size)]
    for part in slices:
        yield from part.collect_batches(lazy=True)


def _open_polars_query(query: Any) -> BatchSource:
    import polars as pl

    def scan_query(indices: list[int], batch_rows: int) -> tuple[pa.Schema, Any]:
        selected = query.select(pl.nth(indices))  # polars reads a name such as "^a$" as a regex
        selected = selected.cast(dict.fromkeys([pl.Int128, pl.UInt128], pl.Decimal(38, 0)))
        frames = _iter_polars_frames(selected, batch_rows)
        schema = pl.DataFrame(schema=selected.collect_schema()).to_arrow().schema
        return schema, (batch for frame in frames for batch in frame.to_arrow().to_batches())

    return BatchSource(query.collect_schema().names(), scan_query)


def _open_duckdb_relation(relation: Any) -> BatchSource:
    def iter_batches(selected: Any, batch_rows: int) -> Iterator[pa.RecordBatch]:
        with selected.to_arrow_reader(batch_rows) as reader:  # blocks its connection while open
            yield from reader

    def scan_relation(indices: list[int], batch_rows: int) -> tuple[pa.Schema, Any]:
        selected = relation.project(", ".join(f"#{index + 1}" for index in indices))
        return selected.limit(0).to_arrow_table().schema, iter_batches(selected, batch_rows)

    return BatchSource(relation.columns, scan_relation)


def _split_row_groups(fragments: Iterable[Any], min_rows: int) -> Iterator[Any]:
    """Split Parquet fragments at row groups, into parts of about `min_rows` rows or more."""
    for fragment in fragments:
        row_group_ids, n_rows = [], 0
        for row_group in fragment.row_groups:
            row_group_ids.append(row_group.id)
            n_rows += row_group.num_rows
            if n_rows >= min_rows:
                yield fragment.subset(row_group_ids=row_group_ids)
                row_group_ids, n_rows = [], 0
        if row_group_ids:
            yield fragment.subset(row_group_ids=row_group_ids)


def _widen_int96_range(dataset: Any) -> Any:
    """Read Spark's INT96 timestamps in microseconds. Nanoseconds wrap outside 1677 to 2262."""
    import pyarrow.dataset as ds

    if not isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat):
        return dataset
    options, schema = dataset.format.read_options, dataset.schema
    indices = [i for i, dtype in enumerate(schema.types) if dtype == pa.timestamp("ns")]
    if not indices or options.coerce_int96_timestamp_unit != "ns":
        return dataset
    row_filter = dataset._scan_options.get("filter")  # PyArrow has no public accessor
    fragments = list(dataset._get_fragments(row_filter))
    columns = (column for fragment in fragments for column in fragment.metadata.schema)
    if not (names := {column.path for column in columns if column.physical_type == "INT96"}):
        return dataset
    for index in indices:
        if schema.names[index] in names:
            schema = schema.set(index, schema.field(index).with_type(pa.timestamp("us")))
    options.coerce_int96_timestamp_unit = "us"
    file_format = ds.ParquetFileFormat(options, dataset.format.default_fragment_scan_options)
    fragments = [
        file_format.make_fragment(
            fragment.path if fragment.filesystem else fragment.buffer,
            fragment.filesystem,
            fragment.partition_expression,
            [row_group.id for row_group in fragment.row_groups],
        )
        for fragment in fragments
    ]
    dataset = ds.FileSystemDataset(fragments, schema, file_format, dataset.filesystem)
    return dataset if row_filter is None else dataset.filter(row_filter)


def _open_dataset(dataset: Any) -> BatchSource:
    """A threaded scan buffers gigabytes for a slower consumer, so it gets a part at a time."""
    import pyarrow.dataset as ds

    def scan_dataset(indices: list[int], batch_rows: int) -> tuple[pa.Schema, Any]:
        schema = pa.schema([dataset.schema.field(index) for index in indices])
        options: dict[str, Any] = {
            "columns": {name: ds.field(name) for name in schema.names},  # a name may have a dot
            "batch_size": batch_rows,
            "batch_readahead": 0,
            "cache_metadata": False,
        }
        fragments = None
        if isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat):
            if dataset.format.default_fragment_scan_options.equals(ds.ParquetFragmentScanOptions()):
                options["fragment_scan_options"] = ds.ParquetFragmentScanOptions(
                    page_checksum_verification=True,
                    pre_buffer=not is_instance(dataset.filesystem, "pyarrow.fs", "LocalFileSystem"),
                )
            with suppress(ValueError):  # a filtered dataset does not list its fragments
                fragments = dataset.get_fragments()
        if fragments is None:
            return schema, dataset.to_batches(use_threads=False, fragment_readahead=1, **options)
        parts = _split_row_groups(fragments, batch_rows)
        return schema, (b for part in parts for b in part.to_batches(dataset.schema, **options))

    return BatchSource(dataset.schema.names, scan_dataset)


def _open_reader(reader: pa.RecordBatchReader) -> BatchSource:
    def scan_reader(indices: list[int], batch_rows: int) -> tuple[pa.Schema, Any]:
        schema = pa.schema([reader.schema.field(index) for index in indices])
        return schema, (batch.select(indices) for batch in reader)

    return BatchSource(reader.schema.names, scan_reader)


def open_source(source: Any) -> BatchSource:
    """Read the column names of a lazy frame, relation, dataset or Arrow stream, but no rows."""
    if is_instance(source, "narwhals", "LazyFrame"):
        source = source.to_native()
    if is_instance(source, "polars", "LazyFrame"):
        return _open_polars_query(source)
    if is_instance(source, "duckdb", "DuckDBPyRelation"):
        return _open_duckdb_relation(source)
    if is_instance(source, "pyarrow.dataset", "Dataset"):
        return _open_dataset(_widen_int96_range(source))
    if is_instance(source, "pyarrow.dataset", "Scanner"):
        source = source.to_reader()
    elif is_instance(source, "pandas", "DataFrame"):  # its own stream has the index as a column
        source = pa.Table.from_pandas(source, preserve_index=False)
    if isinstance(source, pa.RecordBatchReader):  # a second export would lose exception types
        return _open_reader(source)
    if hasattr(source, "__arrow_c_stream__"):
        return _open_reader(pa.RecordBatchReader.from_stream(source))
    raise TypeError(
        "source must be a polars LazyFrame, a DuckDB relation, a PyArrow dataset, or an object "
        f"with __arrow_c_stream__, not {type(source).__name__}."
    )


def select_features(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """The columns `names` of `table`, with nulls for those that were not read."""
    columns = dict(zip(table.schema.names, table.columns, strict=True))
    nulls = pa.nulls(len(table))
    return pa.Table.from_arrays([columns.get(name, nulls) for name in names], list(names))


def iter_labelled_batches(
    source: Any,
    label: str,
    weight: str | None,
    find_ignored: Callable[[list[str]], Collection[int]],
    n_jobs: int | None,
) -> Generator[tuple[Any, Any, Any]]:
    """Yield (X, y, weights). The features at the indices `find_ignored(names)` are not read."""
    for parameter, name in (("label", label), ("weight", weight)):
        if not isinstance(name, str | None):
            raise TypeError(f"{parameter} must be a column name, not {type(name).__name__}.")
    batch_source = open_source(source)
    indices = batch_source.find_columns([label], "label")
    if weight is not None:
        indices += batch_source.find_columns([weight], "weight")
    names = batch_source.list_features({label, weight})
    if not names:
        raise ValueError(f"The source has no feature columns, only {batch_source.names}.")
    ignored = find_ignored(names)
    used_names = [name for index, name in enumerate(names) if index not in ignored]
    indices += batch_source.find_columns(used_names, "a feature")
    for table in batch_source.read_tables(indices, n_jobs)[1]:
        yield select_features(table, names), table[label], None if weight is None else table[weight]
