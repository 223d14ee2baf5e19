"""Parquet and Arrow IPC."""

import datetime as dt
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastnb
from tests.cli.sample import TABLE, assert_close, encode_parquet, fit_table


def test_parquet_keeps_its_types(shell):
    table = {
        "text": pa.array(["1", "NA", "?", "1"]).dictionary_encode(),
        "large": pa.array(["a", None, "b", "a"], pa.large_string()),
        "small": pa.array([1, None, 3, 9], pa.int8()),
        "money": pa.array([1, 2, 3, 4]).cast(pa.decimal128(30, 2)),
        "wait": [dt.timedelta(seconds=s) for s in (1, 2, 30, 45)],
        "at": pa.array([1, 5, 70, 90], pa.timestamp("ms", "UTC")),
        "none": [None] * 4,
        "label": [10, 10, 2, 2],
    }
    pq.write_table(pa.table(table), "t.parquet")
    shell.fit_file("t.parquet")
    shell.run_successfully(
        "predict", "m.fnb", "t.parquet", "--proba", "--keep", "money", "-o", "out.parquet"
    )
    out, model = pq.read_table("out.parquet"), fit_table(table)
    assert out["prediction"].to_pylist() == model.predict(table).tolist()
    assert out["money"].chunk(0).equals(table["money"])
    assert_close(out["proba_10"], model.predict_proba(table)[:, 1])


def test_int96_timestamps_do_not_wrap(shell):
    days = np.array(["2020-01-01", "2021-01-01", "9999-12-30", "9999-12-31"], "M8[us]")
    table = {"day": days, "label": list("xxyy")}
    content = encode_parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)
    shell.fit_file(shell.write_file(content, "t.parquet"))
    assert_close(fastnb.load("m.fnb").predict_proba(table), fit_table(table).predict_proba(table))


def test_a_wrong_page_checksum_is_rejected(shell):
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    content = encode_parquet({"n": [1.0, 2.5, 9.0], "label": list("xxy")}, **options)
    corrupt = content.replace(np.float64(2.5).tobytes(), np.float64(7e9).tobytes())
    assert "checksum" in shell.get_fit_error(shell.write_file(corrupt, "t.parquet"))


@pytest.mark.parametrize(
    "column",
    [
        pa.array([uuid.UUID(int=2**127 + i).bytes for i in (0, 1)], pa.uuid()),
        pa.array([b"\xff\xfe", b"\xff\xfd"]),
        pa.array([b"\xff\xfe", b"ok"], pa.binary(2)),
        pa.array([b"\xff\xfe", b"ok"]).dictionary_encode(),
        pa.array([2**60, 2**60 + 1]),
    ],
    ids=lambda column: str(column.type),
)
def test_keys_are_categories(shell, column):
    path = shell.write_file(encode_parquet({"key": column, "label": ["x", "y"]}), "t.parquet")
    shell.fit_file(path)
    assert_close(shell.predict_proba(path), [[2 / 3, 1 / 3], [1 / 3, 2 / 3]])


@pytest.mark.parametrize("open_writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_ipc(shell, expected, open_writer):
    table = pa.table(TABLE)
    with open_writer("t.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=25)
    shell.fit_file("t.arrow")
    assert_close(shell.predict_proba("t.arrow"), expected)
