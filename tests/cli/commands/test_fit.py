"""`fastnb fit`."""

import numpy as np
import pytest

import fastnb
from tests.cli.sample import (
    NEW,
    TABLE,
    assert_close,
    encode_parquet,
    fit_table,
    format_csv,
    make_table,
)


def test_parameters_weights_and_ignored_columns(shell):
    weights = np.arange(60) % 4 / 2
    path = shell.write_file(format_csv({**TABLE, "w": weights, "junk": ["oops", 1, 2] * 20}))
    flags = "--alpha 0.5 --var-smoothing 0.01 --ddof 1 --priors 0.2,0.8 --numeric gaussian"
    flags += " --weight W --ignore junk --column visits=poisson"
    shell.fit_file(path, *flags.split())
    parameters = {"alpha": 0.5, "var_smoothing": 0.01, "ddof": 1, "priors": [0.2, 0.8]}
    model = fit_table(
        TABLE, weights, numeric="gaussian", columns={"visits": "poisson"}, **parameters
    )
    assert_close(shell.predict_proba(shell.write_file(format_csv(NEW))), model.predict_proba(NEW))
    assert_close(fastnb.load("m.fnb").predict_proba(NEW), model.predict_proba(NEW))


@pytest.mark.parametrize("weight", ["-1", ""])
def test_bad_weights(shell, weight):
    path = shell.write_file(f"a,w,label\n1,1,x\n2,{weight},y\n")
    assert "line 3, column 'w'" in shell.get_fit_error(path, "--weight", "w")


def test_a_negative_count_is_refused_with_its_line(shell):
    bad = shell.write_file("n,label\n1,x\n,x\n-2,y\n", "bad.csv")
    for likelihood in ("multinomial", "poisson"):
        assert "line 4, column 'n'" in shell.get_fit_error(bad, "--column", f"n={likelihood}")
    shell.fit_file(shell.write_file("n,label\n1,x\n2,y\n"), "--column", "n=poisson")
    assert "line 4, column 'n'" in shell.get_error("predict", "m.fnb", bad)


def test_two_dashes_as_a_value_and_a_fractional_ddof(shell):
    shell.fit_file(shell.write_file("t,label\n--,x\na,x\nb,y\nb,y\n"), "--na=--", "--ddof", 0.5)
    assert_close(shell.predict_proba(shell.write_file("t\n--\n")), [[0.5, 0.5]])
    assert fastnb.load("m.fnb").ddof == 0.5


def test_a_model_that_uses_no_column_is_reported(shell):
    table = {"id": [f"u{i}" for i in range(60)], "label": TABLE["label"]}
    assert (
        "fastnb: Every column is ignored" in shell.fit_file(shell.write_file(format_csv(table))).err
    )


@pytest.mark.parametrize(
    ("labels", "expected_text"),
    [
        ([f"{i}.99" for i in range(30)] * 5, "many numbers"),
        (range(50), "50 values in 50 rows"),
        ([f"c{i}" for i in range(10_001)] * 3, "more than 10,000"),
    ],
)
def test_a_label_column_of_prices_is_named(shell, labels, expected_text):
    message = shell.get_fit_error(
        shell.write_file(format_csv({"a": [1] * len(labels), "label": labels}))
    )
    assert expected_text in message
    assert "prices" in message


def test_the_defaults_are_those_of_the_estimator(trained):
    assert fastnb.load("m.fnb").get_params() == fastnb.MixedNB().get_params()


@pytest.mark.filterwarnings("default")
def test_a_warning_names_the_flag_and_not_the_parameter(shell):
    path = shell.write_file(format_csv({"n": range(60), **TABLE}))
    assert "pass --column 'n=auto'" in shell.fit_file(path).err
    assert not shell.fit_file(path, "--column", "n=auto").err


def test_the_weighted_model_equals_the_estimator(shell):
    table, new = make_table(300), make_table(20, seed=1)
    table["city"][:20:2], new["city"][:2] = [None] * 10, [None, "Oslo"]
    output = shell.fit_file(shell.write_file(format_csv(table)), "--model=weighted", "--cv=3")
    assert "city text categorical amount numbers binned" in " ".join(output.out.split())
    assert "--alpha does not apply" in shell.get_fit_error("t.csv", "--model=weighted", "--alpha=2")
    shell.fit_file("t.csv", "--model=weighted")
    assert fastnb.load("m.fnb").get_params() == fastnb.WeightedNB().get_params()
    labels = table.pop("label")
    expected = fastnb.WeightedNB().fit(table, labels).predict_proba(new)
    assert_close(shell.predict_proba(shell.write_file(format_csv(new))), expected)


@pytest.mark.parametrize(("flag", "class_weight"), [("balanced", "balanced"), ("1=2.5", {1: 2.5})])
def test_class_weights(shell, flag, class_weight):
    table = TABLE | {"label": [0, 0, 1] * 20}
    expected = fit_table(table, class_weight=class_weight).predict_proba(table)
    for name, content in (("t.csv", format_csv(table)), ("t.parquet", encode_parquet(table))):
        shell.fit_file(shell.write_file(content, name), "--class-weight", flag, "--cv", 2)
        assert_close(shell.predict_proba(name), expected)
        assert "other" in shell.get_fit_error(name, "--class-weight", "other=2")
