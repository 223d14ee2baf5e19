"""Output files."""

import contextlib
import gzip
import os
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastnb.model_file.atomic import replace_file
from tests.cli.sample import NEW, format_csv, make_table


def test_formulas_are_escaped_in_csv_and_exact_in_parquet(shell):
    formulas, non_formulas = (
        ["=1+1", "@SUM(A1)", "-2+3", "+A1", "\t=1"],
        ["-1", "+1", "-1.5e3", "a=b", "-"],
    )
    pq.write_table(
        pa.table({"=h": formulas + non_formulas, "n": range(10), "label": ["=x"] * 10}), "t.parquet"
    )
    shell.fit_file("t.parquet")
    rows = shell.run_successfully("predict", "m.fnb", "t.parquet", "--keep", "=h").rows
    assert [row["'=h"] for row in rows] == ["'" + cell for cell in formulas] + non_formulas
    assert rows[0]["prediction"] == "'=x"
    shell.run_successfully("predict", "m.fnb", "t.parquet", "--keep", "=h", "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {
        "=h": formulas + non_formulas,
        "prediction": ["=x"] * 10,
    }


def test_output_formats(trained):
    printed = trained.run_successfully("predict", "m.fnb", "new.csv", "--proba").out
    for name in ("o.csv", "o.tsv", "o.csv.gz"):
        assert (
            trained.run_successfully("predict", "m.fnb", "new.csv", "--proba", "-o", name).out == ""
        )
    assert Path("o.csv").read_text() == printed
    assert Path("o.tsv").read_text() == printed.replace(",", "\t")
    assert gzip.decompress(Path("o.csv.gz").read_bytes()).decode() == printed
    assert (
        trained.run_successfully("predict", "m.fnb", trained.write_file(",".join(NEW))).out
        == '"prediction"\n'
    )


@pytest.mark.parametrize("output", ["old.csv", "old.parquet", "old.csv.gz"])
def test_a_late_error_leaves_the_old_output(trained, small_chunks, output):
    trained.write_file("previous contents", output)
    path = trained.write_file(format_csv(make_table(1000)) + "Paris,oops,1,2024-01-01,True,no\n")
    assert "line 1002" in trained.get_error("predict", "m.fnb", path, "-o", output)


def test_redirection_cannot_make_an_input_the_output(trained, monkeypatch):
    with open("new.csv") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", file)
        assert "both an input" in trained.get_error("predict", "m.fnb", "-", "-o", "new.csv")
    with open("new.csv", "a") as file, contextlib.redirect_stdout(file):
        assert "also an input" in trained.get_error("predict", "m.fnb", "new.csv")


@pytest.mark.parametrize("has_tmpfile", [True, False])
def test_an_unfinished_output_has_no_name(shell, monkeypatch, has_tmpfile):
    if not has_tmpfile:
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY, raising=False)  # unsupported
    with replace_file("out") as file:
        file.write(b"data")
        assert not os.listdir()
    assert os.listdir() == ["out"]
    assert Path("out").read_bytes() == b"data"
    assert os.stat("out").st_mode == os.stat(shell.write_file("")).st_mode
