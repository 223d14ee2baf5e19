"""Directories and partition columns."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import fastnb
from tests.cli.sample import (
    CLEAN,
    TABLE,
    assert_close,
    encode_parquet,
    fit_table,
    make_table,
)


def test_partition_directories_are_columns(shell):
    table = make_table()
    table["city"][0] = None
    pq.write_to_dataset(pa.table(table), "data", partition_cols=["city", "label"])
    Path("data/_SUCCESS").touch()
    files = sorted(Path("data").rglob("*.parquet"))
    files[0].with_name(".part.crc").write_bytes(b"crc")
    files[0] = files[0].rename(files[0].with_name("000000_0"))
    for paths in (["data"], files):
        output = shell.run_successfully("fit", *paths, "--label", "label", "-o", "m.fnb")
        assert not output.err
        actual = fastnb.load("m.fnb").predict_proba(table)
        assert_close(actual, fit_table(table).predict_proba(table))
    rows = shell.run_successfully("predict", "m.fnb", "data", "--keep", "city").rows
    assert sorted(row["city"] for row in rows) == sorted(city or "" for city in table["city"])


def test_a_table_with_a_transaction_log_is_rejected(shell):
    os.makedirs("data/_delta_log")
    shell.write_file(encode_parquet(TABLE), "data/part-0.parquet")
    assert "deleted rows" in shell.get_fit_error("data")


def test_a_directory_above_all_training_files_is_optional(shell, expected):
    Path("run=3").mkdir()
    shell.fit_file(shell.write_file(CLEAN, "run=3/t.csv"))
    assert_close(shell.predict_proba(shell.write_file(CLEAN)), expected)
    path = shell.write_file(CLEAN.split("\n", 1)[1])
    assert_close(shell.predict_proba(path, "--no-header"), expected)
