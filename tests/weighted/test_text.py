"""Text columns in `WeightedNB`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import fastnb
from fastnb import MixedNB, TextNB, WeightedNB
from fastnb.inputs.strings import read_strings
from fastnb.model.spec import BLOCK
from fastnb.statistics import sample
from fastnb.weighting.holdout import build_training_rows
from fastnb.weighting.text import build_text_table, read_documents

WORDS = np.array([f"w{a}{b}{c}" for a in "abcdefghij" for b in "abcdefghij" for c in "abcdefghij"])


def make_messages(n_rows, seed=0):
    """A body, a subject that repeats the body's first words, and a number."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 3
    is_topical = rng.random((n_rows, 12)) < 0.15
    ids = np.where(is_topical, 10 * y[:, None] + rng.integers(10, size=is_topical.shape), 0)
    words = WORDS[np.where(is_topical, ids, rng.integers(1000, size=ids.shape))]
    columns = {"subject": words[:, :8], "body": words}
    X = pd.DataFrame({name: list(map(" ".join, own)) for name, own in columns.items()})
    X.loc[::11, "body"] = None
    return X.assign(size=rng.normal(y / 2)), y


def test_leave_one_out_scores_equal_those_of_refitting():
    X, y = make_messages(30)
    texts = X["body"].to_numpy(object, na_value=None)
    column = TextNB().fit(texts, y)._model.statistics.blocks[BLOCK].statistics.columns[0]
    rows = build_training_rows([], np.bincount(y), [], y, *np.ones((2, 30)), 1.0, np.ones(30, bool))
    table = build_text_table((-1,), read_documents(column, texts), column, np.ones(3, bool), rows)
    scores = table.scores + np.eye(3)[y] * table.corrections[:, None]
    for row in range(30):
        others = np.arange(30) != row
        model = TextNB(alpha=TextNB().fit(texts, y).alpha_, fit_prior=False)
        expected = model.fit(texts[others], y[others]).predict_log_proba(texts[[row]])[0]
        # A refit also has a slightly smaller vocabulary in the smoothing of its class totals.
        assert_allclose(scores[row] - scores[row].mean(), expected - expected.mean(), atol=0.01)


def test_overlapping_text_columns_are_calibrated():
    (X, y), (X_test, y_test) = make_messages(2400), make_messages(2400, seed=1)
    model = WeightedNB().fit(X, y)
    assert model.likelihoods_ == {"subject": "tokens", "body": "tokens", "size": "binned"}
    assert model.feature_importances_.argmax() == 1
    proba = model.predict_proba(X_test)
    assert log_loss(y_test, proba) < log_loss(y_test, MixedNB().fit(X, y).predict_proba(X_test))
    assert proba.max(axis=1).mean() == pytest.approx(model.score(X_test, y_test), abs=0.03)


def test_text_of_random_words_gets_no_weight():
    X, y = make_messages(600)
    y = np.random.default_rng(0).permutation(y)
    proba = WeightedNB().fit(X[["body"]], y).predict_proba(X[["body"]])
    assert np.abs(proba - 1 / 3).mean() < 0.1


@pytest.mark.parametrize("n_rows", [300, 2400])
def test_batches_and_copies_give_the_model_of_one_fit(n_rows, monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", 900)
    X, y = make_messages(n_rows)
    expected = WeightedNB().fit(X, y).predict_proba(X)
    parts = np.split(np.arange(n_rows)[::-1], [1, 100, n_rows - 30])
    streamed = WeightedNB().fit_batches((X.iloc[rows], y[rows]) for rows in parts)
    repeated = WeightedNB().fit(pd.concat([X] * 3), np.tile(y, 3))
    for model in (streamed, repeated):
        assert_allclose(model.predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("columns", [["body"], ["subject", "size", "body"]])
def test_files_predictors_and_explanations_work_on_text(columns, tmp_path):
    X, y = make_messages(300)
    X = X[columns]
    model = WeightedNB(columns={"body": "tokens"}, class_weight={0: 0}).fit(X, y)
    fastnb.save(model, tmp_path / "model.fnb")
    proba, data = model.predict_proba(X), pickle.dumps(model)
    for copy in (fastnb.load(tmp_path / "model.fnb"), pickle.loads(data), model.compile()):
        assert_array_equal(copy.predict_proba(X), proba)
    assert X["body"][1].encode() not in data
    assert_allclose(model.compile().predict_proba_one(X.iloc[1].to_dict()), proba[1])
    explanation = model.explain(X)
    scores = explanation.base + explanation.contributions.sum(axis=1)
    assert_allclose(scores, model.predict_joint_log_proba(X))
    assert "body (tokens)" in str(model.summary())


def test_documents_of_every_encoding_reach_the_sample_unchanged():
    texts = ["plain", "", None, "café", "привет", "😀 𠀀", "\ud83d\ude00"]
    assert read_strings(texts).to_list() == texts
    assert read_strings(pd.Series(texts[:-1], dtype="string[pyarrow]")).to_list() == texts[:-1]
