"""LIBSVM files."""

import json

import numpy as np
import pytest
import scipy.sparse
from sklearn import naive_bayes
from sklearn.datasets import dump_svmlight_file

from tests.cli.sample import assert_close, fit_table

TRAIN = "# A comment\n+1 1:1 7:2.5\n+1 1:2\n\n-1 2:1 7:4 # another\n-1 2:3\n"
TABLE = {"a": [1, 2, 0, 0], "b": [0, 0, 1, 3], "c": [2.5, 0, 4, 0], "label": [1, 1, -1, -1]}


@pytest.mark.parametrize("name", ["t.libsvm", "a9a"])
def test_an_omitted_index_is_zero_and_a_new_one_is_ignored(shell, name):
    shell.run_successfully("fit", shell.write_file(TRAIN, name), "-o", "m.fnb")
    path = shell.write_file("1 1:1 5:9 2000000000:1\n-1 2:2\n0\n", name)
    new = {"a": [1, 0, 0], "b": [0, 2, 0], "c": [0, 0, 0]}
    assert_close(shell.predict_proba(path), fit_table(TABLE).predict_proba(new))
    rows = shell.run_successfully("predict", "m.fnb", path).rows
    assert [row["prediction"] for row in rows[:2]] == ["1", "-1"]


@pytest.mark.parametrize("row", ["1 2:x", "1 3:1 2:1", "x 1:1", "1 1:inf", "1 99999999999:1"])
def test_an_invalid_row_is_rejected_with_its_line(shell, row):
    path = shell.write_file(f"{TRAIN}{row}\n{TRAIN}", "t.svm")
    assert "t.svm, line 7" in shell.get_fit_error(path)


def test_features_come_from_all_training_files(shell):
    lines = TRAIN.splitlines(keepends=True)
    paths = (
        shell.write_file("".join(lines[:3]), "a.svm"),
        shell.write_file("".join(lines[3:]), "b.svm"),
    )
    shell.run_successfully("fit", *paths, "-o", "m.fnb")
    actual = shell.predict_proba(shell.write_file(TRAIN, "t.svm"))
    assert_close(actual, fit_table(TABLE).predict_proba(TABLE))


@pytest.mark.parametrize(
    ("flags", "reference", "zero_based"),
    [
        ((), naive_bayes.MultinomialNB(), False),
        (("--cv", 2, "--alpha", 0.5), naive_bayes.MultinomialNB(alpha=0.5), True),
        (("--model", "complement"), naive_bayes.ComplementNB(), False),
        (("--model", "bernoulli"), naive_bayes.BernoulliNB(), True),
    ],
)
def test_wide_files_match_scikit_learn(shell, small_chunks, flags, reference, zero_based):
    width, y = 50_000, np.arange(120) % 3
    X = scipy.sparse.random_array((120, width + 100), density=0.001, rng=0, format="lil")
    X[0, 0] = X[70, width - 1] = 1
    X = X.tocsr()
    dump_svmlight_file(X[:60, :30_000], y[:60], "a.svm", zero_based=zero_based)
    dump_svmlight_file(X[60:, :width], y[60:], "b.svm", zero_based=zero_based)
    dump_svmlight_file(X[1:], y[1:], "test.svm", zero_based=zero_based)
    training = X[:60, :30_000]
    training.resize(60, width)
    reference.fit(scipy.sparse.vstack([training, X[60:, :width]]), y)
    result = shell.run_successfully("fit", "a.svm", "b.svm", "-o", "m.fnb", *flags)
    assert "50,000 sparse columns" in result.out
    assert_close(shell.predict_proba("test.svm"), reference.predict_proba(X[1:, :width]))
    metrics = json.loads(shell.run_successfully("evaluate", "m.fnb", "test.svm", "--json").out)
    assert metrics["accuracy"] == pytest.approx(reference.score(X[1:, :width], y[1:]))


def test_a_sparse_model_takes_only_libsvm_files(shell):
    table = shell.write_file("features,label\n1,1\n")
    assert "only LIBSVM" in shell.get_fit_error(table, "--model", "multinomial")
    shell.fit_file(shell.write_file(TRAIN, "t.svm"), "--model", "multinomial")
    assert "t.csv is not a LIBSVM file" in shell.get_error("predict", "m.fnb", table)
    path = shell.write_file("1 1:1\n2 2000000000:1\n", "t.svm")
    assert "the limit" in shell.get_fit_error(path, "--model", "multinomial")
