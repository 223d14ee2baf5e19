"""`TextNB` against a slow reference and scikit-learn."""

import json
import lzma
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import cross_val_score

from fastnb import TextNB
from fastnb.inputs import strings
from fastnb.statistics import tokens
from tests.memory import measure_peak_memory
from tests.text import reference
from tests.text.corpora import draw_documents, draw_messages

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("n_classes", [1, 2, 9, 20])
def test_default_model_equals_the_reference(n_classes):
    train, test = draw_documents(n_classes, 80), [*draw_documents(0, 40), "ab " * 300 + "aa", None]
    labels = np.arange(80) % n_classes
    model = TextNB().fit(train, labels)
    assert list(model.vocabulary_) == reference.list_tokens(train)
    assert_allclose(model.predict_proba(test), reference.predict_proba(train, labels, test), 1e-9)


def test_word_class_and_script_of_every_code_point():
    # A character's class shows in whether it joins, splits or separates the letters around it.
    points = [*range(0x3500), *range(0x9F00, 0x20100), *range(0x3FF00, 0x40100), sys.maxunicode]
    texts = [f"a{chr(point)}b" for point in [*points, *range(0xE0000, 0xE0200)]]
    model = TextNB().fit(texts, np.zeros(len(texts)))
    assert list(model.vocabulary_) == reference.list_tokens(texts)


@pytest.mark.parametrize(
    ("parameters", "vectorizer_parameters", "estimator"),
    [
        ({}, {}, naive_bayes.MultinomialNB),
        ({"binary": True}, {"binary": True}, naive_bayes.MultinomialNB),
        ({"likelihood": "complement"}, {}, naive_bayes.ComplementNB),
        ({"likelihood": "bernoulli"}, {}, naive_bayes.BernoulliNB),
        *(
            (shared, shared, naive_bayes.MultinomialNB)
            for shared in (
                {"ngram_range": (1, 3), "stop_words": "english"},
                {"analyzer": "char", "ngram_range": (2, 3), "lowercase": False},
                {"analyzer": "char_wb", "ngram_range": (3, 5)},
            )
        ),
    ],
    ids=str,
)
def test_counts_equal_sklearn_pipeline(parameters, vectorizer_parameters, estimator):
    (train, labels), (test, _) = draw_messages(0), draw_messages(1)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(labels))
    vectorizer = CountVectorizer(**vectorizer_parameters)
    expected = estimator(alpha=0.3).fit(vectorizer.fit_transform(train), labels, weights)
    model = TextNB(weighting="count", alpha=0.3, **parameters).fit(train, labels, weights)
    assert model.vocabulary_ == vectorizer.vocabulary_
    assert_allclose(model.feature_count_, expected.feature_count_, 1e-12)
    assert_allclose(model.feature_log_prob_, expected.feature_log_prob_, 1e-9)
    joint = expected.predict_joint_log_proba(vectorizer.transform(test))
    assert_allclose(model.predict_joint_log_proba(test), joint, 1e-9)


@pytest.mark.parametrize("likelihood", ["multinomial", "complement", "bernoulli"])
def test_a_document_without_a_known_token_gets_the_prior(likelihood):
    model = TextNB(likelihood=likelihood).fit(["aa bb", "cc", None, ""], [0, 1, 1, 1])
    test = [None, np.nan, pd.NA, "", " ?! ", "unseen", "\0", "\ud800"]
    assert_allclose(model.predict_proba(test), [[0.25, 0.75]] * len(test))
    empty = TextNB(likelihood=likelihood).fit(["", None, "?"], [0, 1, 1])
    assert_allclose(empty.predict_proba(["aa"]), [[1 / 3, 2 / 3]])


@pytest.mark.parametrize(
    "convert",
    [
        iter,
        tuple,
        pd.Series,
        pl.Series,
        pa.array,
        lambda texts: pl.DataFrame({"text": texts}),
        lambda texts: np.array(texts, object)[:, None],
        lambda texts: pd.Series(texts, dtype="string[python]"),
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pa.array([None, "x", None, *texts], pa.string_view())[3:],
        lambda texts: [text and np.str_(text.rstrip("\0")) for text in texts],
    ],
)
def test_containers_with_missing_documents(convert):
    texts, labels = [None, *draw_documents(0, 38, surrogates=False), None], np.arange(40) % 3
    model, expected = TextNB().fit(convert(texts), labels), TextNB().fit(texts, labels)
    assert np.array_equal(model.predict_proba(convert(texts)), expected.predict_proba(texts))


def test_threads_and_batches_of_rows_give_one_model():
    texts, labels = draw_messages(0, 500)
    texts, labels = texts * 80, np.tile(labels, 80)
    expected = TextNB(n_jobs=1).fit(texts[:500], labels[:500], np.full(500, 80))
    model = TextNB().fit(texts, labels)
    assert_allclose(model.feature_count_, expected.feature_count_, 1e-10)
    assert_allclose(model.predict_proba(texts)[-500:], expected.predict_proba(texts[:500]), 1e-9)


def test_a_weight_is_a_number_of_copies():
    texts, labels = draw_messages(0)
    weights = np.arange(len(texts)) % 3
    model = TextNB().fit(texts, labels, weights)
    expected = TextNB().fit(np.repeat(texts, weights), np.repeat(labels, weights))
    assert model.vocabulary_ == expected.vocabulary_
    assert_allclose(model.predict_proba(texts), expected.predict_proba(texts), 1e-9)


def test_large_documents_and_tokens():
    token = "x" * 10_000_000
    texts = [f"{token}a", f"{token}b", "spam eggs " * 1_000_000, "中文" * 500_000]
    model = TextNB().fit(texts, [0, 1, 2, 3])
    assert model.predict([*texts, f"{token}c"]).tolist() == [0, 1, 2, 3, 0]
    assert len(model.vocabulary_) == 6


def test_memory_does_not_grow_with_the_text():
    def measure_fit(n_documents):
        labels = np.arange(n_documents) % 2
        pad = partial(str.format, "{}th " + "w" * 100_000)
        return measure_peak_memory(lambda: TextNB().fit(map(pad, labels), labels))

    assert measure_fit(2400) < 1.2 * measure_fit(800)


def test_cross_validation_with_sklearn():
    assert cross_val_score(TextNB(), *draw_messages(0), cv=3).min() > 0.9


@pytest.mark.parametrize(
    ("texts", "error", "message"),
    [
        ("ab", TypeError, "got one str"),
        (b"ab", TypeError, "Decode"),
        (["aa", b"bb"], TypeError, "Decode"),
        (pa.array([b"aa", b"bb"]), TypeError, "Decode"),
        (pl.Series([b"aa", b"bb"]), TypeError, "Decode"),
        (["aa", 3], TypeError, "not int"),
        ([["aa"], ["bb"]], TypeError, "not list"),
        (pd.DataFrame({"aa": ["x", "y"], "bb": ["x", "y"]}), ValueError, "Select one column"),
        ({"aa": ["x"], "bb": ["y"]}, ValueError, "Select one column"),
        (None, ValueError, "got NoneType"),
        ({"aa"}, TypeError, "no order"),
        ([], ValueError, "inconsistent numbers|0 documents"),
    ],
    ids=str,
)
def test_invalid_documents(texts, error, message):
    with pytest.raises(error, match=message):
        TextNB().fit(texts, [0, 1])
    with pytest.raises(error, match=message):
        TextNB().fit(["aa", "bb"], [0, 1]).predict(texts)


@pytest.mark.parametrize("n_texts", [1, 3, 40])
def test_a_generator_must_match_the_labels(n_texts):
    with pytest.raises(ValueError, match="inconsistent numbers"):
        TextNB().fit(iter(["aa"] * n_texts), [0, 1])


@pytest.mark.parametrize(
    "parameters",
    [
        {"likelihood": "gaussian"},
        {"alpha": 0},
        {"alpha": "high"},
        {"weighting": None},
        {"analyzer": str.split},
        {"ngram_range": (2, 1)},
        {"ngram_range": 2},
        {"stop_words": "german"},
        {"stop_words": ["aa"], "analyzer": "char"},
        {"binary": "yes"},
    ],
    ids=str,
)
def test_invalid_parameters(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        TextNB(**parameters).fit(["aa"], [0])


def test_limits(monkeypatch):
    monkeypatch.setattr(tokens, "MAX_TOKEN_CELLS", 1000)
    monkeypatch.setattr(strings, "MAX_DOCUMENT_LENGTH", 5000)
    words = [f"w{number}" for number in range(501)]
    model = TextNB().fit([" ".join(words[:500]), "w0"], [0, 1])
    with pytest.raises(ValueError, match="narrower ngram_range"):
        TextNB().fit([" ".join(words), "w0"], [0, 1])
    with pytest.raises(ValueError, match="narrower ngram_range"):
        model.partial_fit(["w500"], [0])
    assert len(model.vocabulary_) == 500
    with pytest.raises(ValueError, match="the limit is 5,000"):
        model.predict(["a" * 5001])


@pytest.mark.skipif("FASTNB_TEST_DATA" not in os.environ, reason="needs FASTNB_TEST_DATA")
def test_accuracy_on_20_newsgroups():
    def read_split(name):
        paths = sorted(Path(os.environ["FASTNB_TEST_DATA"], "data").glob(f"20news-*-{name}*"))
        lines = b"".join(lzma.decompress(path.read_bytes()) for path in paths).splitlines()
        rows = list(map(json.loads, lines))
        return [row["text"] for row in rows], [row["label"] for row in rows]

    accuracy = TextNB().fit(*read_split("train")).score(*read_split("test"))
    assert accuracy == pytest.approx(0.8378, abs=5e-5)
