"""The command line on large files, beside readers alone and chunked scikit-learn.

    python -m benchmarks.files --megabytes 500

Each step is a process of its own, so its time includes starting Python and its memory is its own.
"""

import argparse
import gzip
import os
import shlex
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

KINDS = ("numbers", "adult", "jsonl", "parquet")
LABEL = "label"
_ADULT_HEADER = (
    "age,workclass,fnlwgt,education,education_num,marital_status,occupation,relationship,race,"
    f"sex,capital_gain,capital_loss,hours_per_week,native_country,{LABEL}\n"
)
_CHUNK_ROWS = 100_000


def write_numbers(path: Path, size: int) -> None:
    """20 Gaussian columns to six decimals, and 5 classes. No row repeats."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    random = np.random.default_rng(0)
    means = random.normal(scale=0.3, size=(20, 5))
    with pa.OSFile(str(path), "wb") as file:
        while file.tell() < size:
            labels = random.integers(5, size=min(_CHUNK_ROWS, size // 100))
            values = (random.normal(size=(20, len(labels))) + means[:, labels]).round(6)
            table = pa.table({f"x{j}": column for j, column in enumerate(values)} | {LABEL: labels})
            pyarrow.csv.write_csv(
                table, file, pyarrow.csv.WriteOptions(include_header=not file.tell())
            )


def convert_numbers(source: Path, path: Path) -> None:
    """Rewrite a file of `write_numbers` as JSON Lines, or as Parquet partitioned by label."""
    import duckdb

    options = "format json" if path.suffix else f"format parquet, partition_by {LABEL}, overwrite"
    duckdb.execute(f"copy (from read_csv($1)) to $2 ({options})", [str(source), str(path)])
    source.unlink()


def write_adult(path: Path, size: int, source: Path) -> None:
    """The rows of UCI's adult.data.gz as they are, repeated, under a header."""
    rows = gzip.decompress(source.read_bytes()).rstrip() + b"\n"
    with path.open("wb") as file:
        file.write(_ADULT_HEADER.encode())
        while file.tell() < size:
            file.write(rows)


def _open_arrow_reader(path: str) -> Any:
    """The reader under the command line, told the types so that it parses each number once."""
    import pyarrow.csv

    types = pyarrow.csv.open_csv(path).schema
    return pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(block_size=4 << 20),
        convert_options=pyarrow.csv.ConvertOptions(column_types=types),
    )


def _open_duckdb_reader(path: str) -> Any:
    import duckdb

    if os.path.isdir(path):
        relation = duckdb.read_parquet(f"{path}/*/*.parquet", hive_partitioning=True)
    else:
        relation = duckdb.read_csv(path) if path.endswith(".csv") else duckdb.read_json(path)
    return relation.to_arrow_reader(_CHUNK_ROWS)


def stream_file(reader: str, path: str, output: str = "") -> None:
    """Read a file and do nothing with it, except perhaps to write its labels."""
    import pyarrow.csv

    batches = {"pyarrow": _open_arrow_reader, "duckdb": _open_duckdb_reader}[reader](path)
    with pyarrow.OSFile(output or os.devnull, "wb") as file:
        for batch in batches:
            if output:
                pyarrow.csv.write_csv(
                    batch.select([LABEL]), file, pyarrow.csv.WriteOptions(include_header=False)
                )


def fit_with_pandas(path: str) -> None:
    """One pass of `partial_fit`, given for free the classes and levels of the first chunk."""
    import pandas as pd
    from sklearn.naive_bayes import CategoricalNB, GaussianNB
    from sklearn.preprocessing import OrdinalEncoder

    gaussian, categorical, encoder = GaussianNB(), CategoricalNB(), OrdinalEncoder()
    for number, chunk in enumerate(pd.read_csv(path, chunksize=_CHUNK_ROWS)):
        labels = chunk.pop(LABEL)
        numbers, text = chunk.select_dtypes("number"), chunk.select_dtypes(exclude="number")
        classes = None if number else labels.unique()
        gaussian.partial_fit(numbers, labels, classes)
        if text.shape[1]:
            codes = encoder.transform(text) if number else encoder.fit_transform(text)
            categorical.partial_fit(codes, labels, classes)


def list_steps(path: Path) -> dict[str, list[str]]:
    """Python's arguments for each step."""
    data, model, output = str(path), str(path.with_suffix(".fnb")), str(path.with_name("out.csv"))
    call = ["-m", "benchmarks.files", "--call"]
    found = {}
    for reader in filter(find_spec, ("pyarrow", "duckdb") if path.suffix == ".csv" else ["duckdb"]):
        found[f"{reader} reads"] = [*call, "stream_file", reader, data]
        found[f"{reader} reads and writes"] = [*call, "stream_file", reader, data, output]
    if path.suffix == ".csv":
        found["pandas and scikit-learn fit"] = [*call, "fit_with_pandas", data]
    return found | {
        "fastnb fit": ["-m", "fastnb", "fit", data, "--label", LABEL, "-o", model],
        "fastnb predict": ["-m", "fastnb", "predict", model, data, "-o", output],
    }


def measure_process(arguments: list[str]) -> None:
    """Run Python, and print its seconds and its peak resident megabytes."""
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"Failed: {shlex.join(arguments)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(time.perf_counter() - start, peak / 1e6)


def _measure_in_subprocess(arguments: list[str]) -> list[float]:
    """`measure_process` from a small process, since a child's peak starts at its parent's size."""
    command = [sys.executable, "-m", "benchmarks.files", "--call", "measure_process", *arguments]
    return list(map(float, subprocess.check_output(command, cwd=Path(__file__).parents[1]).split()))


def main() -> None:
    """Write each kind of file in a temporary directory, and print a Markdown table of the steps."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--steps", nargs="+", default=[""], help="only steps with these words")
    parser.add_argument("--adult", type=Path, help="default: $FASTNB_TEST_DATA/data/adult.data.gz")
    args = parser.parse_args()
    adult = args.adult or Path(os.environ.get("FASTNB_TEST_DATA", ""), "data", "adult.data.gz")
    if "adult" in args.kinds and not adult.exists():
        parser.error("pass --adult, or --kinds numbers")
    print("| File | Step | Seconds | Peak MB |\n|---|---|---|---|")
    for kind in args.kinds:
        with tempfile.TemporaryDirectory() as directory:
            csv_path = Path(directory, "data.csv")
            path = csv_path.with_suffix({"jsonl": ".jsonl", "parquet": ""}.get(kind, ".csv"))
            # The small round fills Numba's cache and the page cache of the libraries.
            for size, is_timed in ((10**6, False), (args.megabytes * 10**6, True)):
                if kind == "adult":
                    write_adult(path, size, adult)
                else:  # the keys make JSON about 1.6 times as large
                    write_numbers(csv_path, size * 10 // 16 if kind == "jsonl" else size)
                if path != csv_path:
                    convert_numbers(csv_path, path)
                os.sync()
                for name, arguments in list_steps(path).items():
                    if any(word in name for word in args.steps):
                        seconds, peak = _measure_in_subprocess(arguments)
                        if is_timed:
                            print(f"| {kind} | {name} | {seconds:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:3] == ["--call", "measure_process"]:
        measure_process(sys.argv[3:])
    elif sys.argv[1:2] == ["--call"]:
        globals()[sys.argv[2]](*sys.argv[3:])
    else:
        main()
