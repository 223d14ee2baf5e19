"""Time `fit_batches` and `predict_batches` against reading a partitioned Parquet dataset.

python -m benchmarks.sources [--gigabytes 1] [--sources dataset duckdb polars]

Each measurement runs in its own process. The partitions are hard links to one file.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

import fastnb
from benchmarks.markdown import format_duration, format_ratio, print_table

FILE_ROWS, ROW_GROUP_ROWS, COLUMN_COUNT, CLASS_COUNT = 500_000, 125_000, 30, 5
SOURCES = "dataset", "duckdb", "polars"


def draw_table(row_count):
    rng = np.random.default_rng(0)
    y = rng.integers(CLASS_COUNT, size=row_count)
    return pa.table({f"x{j}": rng.normal(0.1 * y) for j in range(COLUMN_COUNT)} | {"label": y})


def write_dataset(directory, gigabytes):
    first_path = directory / "part=0" / "rows.parquet"
    first_path.parent.mkdir()
    pq.write_table(draw_table(FILE_ROWS), first_path, row_group_size=ROW_GROUP_ROWS)
    for index in range(1, round(gigabytes * 1e9 / first_path.stat().st_size)):
        (directory / f"part={index}").mkdir()
        (directory / f"part={index}" / "rows.parquet").hardlink_to(first_path)


def open_source(name, directory):
    """The lazy source, and a function that returns the library's own batch iterator."""
    if name == "polars":
        import polars as pl

        query = pl.scan_parquet(directory)
        return query, query.collect_batches
    if name == "duckdb":
        import duckdb

        relation = duckdb.read_parquet(f"{directory}/*/*.parquet", hive_partitioning=True)
        return relation, lambda: relation.to_arrow_reader(ROW_GROUP_ROWS)
    dataset = ds.dataset(directory, partitioning="hive")
    return dataset, dataset.to_batches


def measure_call(source_name, directory, estimator_name=None, method=None):
    """Seconds and peak megabytes of one call, or of only reading the source."""
    source, read_batches = open_source(source_name, directory)
    if estimator_name:
        model = getattr(fastnb, estimator_name)()
        sample = draw_table(5000).append_column("part", pa.array(np.arange(5000) % 3))
        model.fit_batches(sample, label="label").predict_batches(sample).read_all()
    start = time.perf_counter()
    if method == "fit_batches":
        model.fit_batches(source, label="label")
    else:
        sum(map(len, model.predict_batches(source) if method else read_batches()))
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=1, help="size of the dataset")
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=SOURCES)
    arguments = parser.parse_args()
    rows = []
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as pool,
    ):
        directory = Path(name)
        pool.submit(write_dataset, directory, arguments.gigabytes).result()
        for source in arguments.sources:
            read_seconds, peak = pool.submit(measure_call, source, directory).result()
            rows.append([source, "read only", format_duration(read_seconds), "", f"{peak:.0f} MB"])
            for estimator in ("GaussianNB", "MixedNB"):
                for method in ("fit_batches", "predict_batches"):
                    future = pool.submit(measure_call, source, directory, estimator, method)
                    seconds, peak = future.result()
                    times = format_duration(seconds), format_ratio(seconds / read_seconds)
                    rows.append([source, f"{estimator}.{method}", *times, f"{peak:.0f} MB"])
    header = ["Source", "Call", "Time", "Over reading", "Peak memory"]
    print_table(f"{arguments.gigabytes:g} GB of Parquet", header, rows)


if __name__ == "__main__":
    main()
