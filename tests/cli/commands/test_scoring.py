"""Free text in files."""

import numpy as np
import pytest

import fastnb
from tests.cli.sample import assert_close, fit_table, format_csv, make_table


def make_text_table(row_count=300):
    table, random = make_table(row_count), np.random.default_rng(0)
    words = np.array([f"{a}{b}ing" for a in "bcdfghjklm" for b in "aeiou"])
    draws = (random.integers(40, size=12) + 10 * (i % 2) for i in range(row_count))
    return table | {"body": [" ".join(words[indices]) for indices in draws]}


@pytest.mark.parametrize("flags", [[], ["--column", "body=tokens"], ["--cv", 3]])
def test_free_text_is_used_and_reported(shell, small_chunks, flags):
    table = make_text_table()
    table["body"][5] = None
    path = shell.write_file(format_csv(table, {"body": lambda text: text or "NULL"}))
    assert "'body' as free text" in shell.fit_file(path, *flags).err
    expected = fit_table(table, columns={"body": "tokens"}).predict_proba(table)
    assert_close(shell.predict_proba(path), expected)
    assert "body" in shell.run_successfully("explain", "m.fnb", path).out


def test_a_text_model_saved_from_python(shell):
    table = make_text_table()
    model = fastnb.TextNB().fit(table["body"], table["label"])
    fastnb.save(model, "m.fnb")
    path = shell.write_file(format_csv(table))
    assert_close(shell.predict_proba(path, "--text", "body"), model.predict_proba(table["body"]))
    assert "--text" in shell.get_error("predict", "m.fnb", path)
    assert str(model.summary()) in shell.run_successfully("show", "m.fnb").out


def test_the_weighted_model_uses_free_text(shell):
    table = make_text_table()
    shell.fit_file(path := shell.write_file(format_csv(table)), "--model", "weighted", "--cv", 2)
    labels = table.pop("label")
    model = fastnb.WeightedNB().fit(table, labels)
    assert model.likelihoods_["body"] == "tokens"
    assert_close(shell.predict_proba(path, "--top-k", 1), model.predict_proba(table))
