"""`fastnb export`."""

from pathlib import Path

import duckdb
import pyarrow as pa

import fastnb
from tests.cli.sample import NEW, TABLE, assert_close, fit_table


def test_sql_gives_the_probabilities_of_the_model(trained):
    trained.run_successfully("export", "m.fnb", "-o", "m.sql", "--table", "new", "--keep", "city")
    connection = duckdb.connect().register("new", pa.table(NEW))
    result = connection.execute(Path("m.sql").read_text()).fetchnumpy()
    assert list(result["city"]) == NEW["city"]
    assert_close(result["proba_yes"], fit_table(TABLE).predict_proba(NEW)[:, 1])


def test_onnx_is_the_graph_of_to_onnx(trained):
    trained.run_successfully("export", "m.fnb", "-o", "m.onnx")
    assert Path("m.onnx").read_bytes() == fastnb.to_onnx(fastnb.load("m.fnb")).SerializeToString()


def test_invalid_outputs_and_flags(trained):
    assert ".onnx or .sql" in trained.get_error("export", "m.fnb", "-o", "m.pmml")
    assert "--table" in trained.get_error("export", "m.fnb", "-o", "m.onnx", "--table", "t")
    assert "nosuch" in trained.get_error("export", "m.fnb", "-o", "m.sql", "--dialect", "nosuch")
