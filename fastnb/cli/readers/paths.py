"""What a path says about its file: format, compression and partition columns."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from urllib.parse import unquote

from fastnb.cli.terminal import InputError, format_list, print_message

STANDARD_INPUT = "-"
PARQUET, JSON_LINES = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json")
ARROW_IPC, WORKBOOKS = (".arrow", ".arrows", ".feather", ".ipc"), (".xlsx", ".xlsm")
LIBSVM = (".libsvm", ".svm", ".svmlight")
TABLES = (".csv", ".tsv", ".arff", *PARQUET, *JSON_LINES, *ARROW_IPC, *WORKBOOKS, *LIBSVM)
_COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": "xz"}
_COMPRESSIONS[".zip"] = "zip"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def split_suffixes(path: str) -> tuple[str, str | None]:
    """The suffix that gives a file's format, and its compression."""
    stem, suffix = os.path.splitext(path.lower())
    if suffix in _COMPRESSIONS:
        return os.path.splitext(stem)[1], _COMPRESSIONS[suffix]
    return suffix, None


def parse_partitions(path: str) -> dict[str, str | None]:
    """The keys and values of the ``key=value`` directories in `path`."""
    pairs = (part.split("=", 1) for part in PurePath(path).parent.parts if "=" in part[1:])
    return {unquote(k): None if v == _NULL_PARTITION else unquote(v) for k, v in pairs}


def _is_parquet_file(path: str) -> bool:
    """Whether a file has Parquet's suffix or, as Hive's files do, only its magic number."""
    if (suffix := split_suffixes(path)[0]) or not os.path.isfile(path):
        return suffix in PARQUET
    with open(path, "rb") as file:
        return file.read(5) == b"PAR1\x15"


def _compute_sort_key(path: str) -> list[str | int]:
    """A key that orders part-2 before part-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split("([0-9]+)", path))]


def _walk_files(directory: Path) -> Iterator[str]:
    if any((directory / name).exists() for name in ("_delta_log", ".hoodie")) or any(
        directory.glob("metadata/*.metadata.json")
    ):
        raise InputError(
            f"{directory} is a Delta, Hudi or Iceberg table, whose files may hold deleted rows. "
            "Export it to Parquet."
        )
    for entry in directory.iterdir():
        if entry.name.startswith(("_", ".")) and not (entry.is_dir() and "=" in entry.name):
            continue  # markers and checksums, such as _SUCCESS
        yield from _walk_files(entry) if entry.is_dir() else [str(entry)]


def expand_paths(paths: Iterable[str]) -> list[str]:
    """`paths`, with each directory replaced by the Parquet files below it."""
    expanded = []
    for path in paths:
        if path == STANDARD_INPUT or not os.path.isdir(path):
            expanded.append(path)
            continue
        files = sorted(_walk_files(Path(path)), key=_compute_sort_key)
        if not (tables := list(filter(_is_parquet_file, files))):
            raise InputError(f"{path} is a directory with no Parquet file. Name the files in it.")
        if others := sorted({*files} - {*tables}):
            print_message(f"{path}: skipped {format_list(others, 3)}, not Parquet.")
        expanded += tables
    return expanded
