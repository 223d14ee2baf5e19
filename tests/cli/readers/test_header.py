"""Column names."""

import pyarrow as pa
import pytest

import fastnb
from tests.cli.sample import CLEAN, TABLE, assert_close, encode_parquet, fit_table, format_csv


def test_headers_that_differ_in_case_are_different_columns(shell):
    table = {"a": [1.0, 2, 5, 7], "A": [9.0, 7, 1, 2], "label": list("xxyy")}
    shell.fit_file(shell.write_file(format_csv(table)))
    swapped = shell.write_file(format_csv({"A": table["A"], "a": table["a"]}))
    assert_close(shell.predict_proba(swapped), fit_table(table).predict_proba(table))
    assert "no column 'A'" in shell.get_error("predict", "m.fnb", shell.write_file("a\n1\n"))


def test_ambiguous_headers_are_refused(shell):
    assert "columns 1 and 2" in shell.get_fit_error(shell.write_file("label,label,a\n1,2,x\n"))
    assert "columns 2 and 3" in shell.get_fit_error(shell.write_file("a,Label,LABEL\n1,x,x\n"))


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_columns_with_a_repeated_name_are_all_used(shell, expected, suffix):
    names = ["a", "a", "a.1", "a", "member", "label"]
    table = pa.table(list(TABLE.values()), names)
    content = CLEAN.replace(",".join(TABLE), ",".join(names))
    path = shell.write_file(content if suffix == ".csv" else encode_parquet(table), "t" + suffix)
    shell.fit_file(path)
    assert list(fastnb.load("m.fnb").likelihoods_) == ["a", "a.2", "a.1", "a.3", "member"]
    assert_close(shell.predict_proba(path), expected)


def test_a_name_that_is_repeated_only_in_predict_is_ambiguous(shell):
    shell.fit_file(shell.write_file("a,label\n1,x\n2,y\n"))
    assert "columns 1 and 2" in shell.get_error("predict", "m.fnb", shell.write_file("a,a\n1,2\n"))
