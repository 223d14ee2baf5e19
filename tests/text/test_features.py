"""The features that all estimators share, on `TextNB`."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

import fastnb
from fastnb import NaiveBayesCV, Predictor, TextNB
from fastnb.model_file import manifest
from tests.text.corpora import TOPICS, draw_documents, draw_messages

TEXTS, LABELS = draw_messages(0)
TEST_TEXTS = [*draw_messages(1, 20)[0], "", None, "unseen"]
LIKELIHOODS = ["multinomial", "complement", "bernoulli"]


def assert_same_model(actual, expected):
    assert actual.vocabulary_ == expected.vocabulary_
    assert_array_equal(actual.classes_, expected.classes_)
    assert_allclose(actual.predict_proba(TEST_TEXTS), expected.predict_proba(TEST_TEXTS), 1e-9)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_any_split_gives_the_model_of_one_fit(likelihood):
    expected, model = (TextNB(likelihood=likelihood) for _ in range(2))
    expected.fit(TEXTS, LABELS)
    parts = [(TEXTS[rows], LABELS[rows]) for rows in (slice(1), slice(1, 4), slice(4, None))]
    for texts, labels in parts:
        model.partial_fit(texts, labels, classes=list(TOPICS))
    assert_same_model(model, expected)
    assert_same_model(model.fit_batches(iter(parts)), expected)
    models = [TextNB(likelihood=likelihood).fit(*part) for part in parts]
    assert_same_model(fastnb.merge(models[::-1]), expected)


def test_batches_must_share_their_tokenizer():
    model = TextNB().fit(TEXTS, LABELS)
    with pytest.raises(ValueError, match="'ngram_range' differs"):
        fastnb.merge([model, TextNB(ngram_range=(1, 2)).fit(TEXTS, LABELS)])
    with pytest.raises(ValueError, match="'binary' has changed"):
        model.set_params(binary=True).partial_fit(TEXTS, LABELS)


def test_forget_removes_tokens():
    model = TextNB().fit(TEXTS, LABELS).forget(TEXTS[80:], LABELS[80:])
    assert_same_model(model, TextNB().fit(TEXTS[:80], LABELS[:80]))
    with pytest.raises(ValueError, match="Cannot forget"):
        model.forget(["never learned"], ["spam"])


def test_decay_scales_the_weights():
    model = TextNB().fit(TEXTS[:80], LABELS[:80]).decay(0.25).partial_fit(TEXTS[80:], LABELS[80:])
    assert_same_model(model, TextNB().fit(TEXTS, LABELS, np.repeat([0.25, 1], [80, 40])))


@pytest.mark.parametrize("collection", ["array", "series"])
def test_dask(collection):
    texts = da.from_array(np.array(TEXTS, object), chunks=50)
    if collection == "series":
        texts = dd.from_pandas(pd.Series(TEXTS), npartitions=3)
    model, expected = fastnb.dask.fit(TextNB(), texts, LABELS), TextNB().fit(TEXTS, LABELS)
    assert_same_model(model, expected)
    assert_array_equal(fastnb.dask.predict(model, texts).compute(), expected.predict(TEXTS))
    proba = fastnb.dask.predict_proba(model, texts).compute()
    assert_allclose(proba, expected.predict_proba(TEXTS), 1e-9)


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pl.Series, pa.array, iter])
def test_search_equals_grid_search(convert):
    grid = {"alpha": ["auto", 30.0], "ngram_range": [(1, 1), (2, 2)]}
    options = {"cv": 3, "scoring": "neg_log_loss"}
    search = NaiveBayesCV(TextNB(), grid, **options).fit(convert(TEXTS), LABELS)
    expected = GridSearchCV(TextNB(), grid, **options).fit(TEXTS, LABELS)
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (search, expected)), 1e-9)
    assert_same_model(search.best_estimator_, expected.best_estimator_)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"likelihood": "bernoulli", "stop_words": "english", "ngram_range": (1, 2)},
        {"analyzer": "char", "alpha": 0.5, "class_prior": [0.2, 0.8]},
    ],
    ids=str,
)
def test_files_and_pickles_predict_bit_for_bit(parameters, tmp_path):
    texts = draw_documents(0)
    model = TextNB(**parameters).fit(texts, np.arange(len(texts)) % 2)
    fastnb.save(model, path := tmp_path / "model.fnb")
    copies = [fastnb.load(path), pickle.loads(pickle.dumps(model))]
    for copy in (*copies, Predictor.load(path), pickle.loads(pickle.dumps(model.compile()))):
        assert_array_equal(copy.predict_proba(texts), model.predict_proba(texts))
    merged = fastnb.merge([model, *copies]).partial_fit(["aa"], [0], sample_weight=[0])
    assert_allclose(merged.feature_count_, 3 * model.feature_count_)


def test_stored_tokens_are_not_in_document_order():
    model = TextNB().fit(["my secret is here"], [0])
    assert b"here\0is\0my\0secret\0" in pickle.dumps(model)
    members = manifest.encode_model(manifest.Contents(model._get_model(), None, {}))
    assert members["all/0/tokens"] == b"here\0is\0my\0secret\0"


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("all/0/tokens", b"aa\0aa\0"),
        ("all/0/tokens", b"aa\0b\xff\0"),
        ("all/0/tokens", b"aa\0bb"),
        ("all/0/tokens", b"aaxbb\0"),
        ("all/0/lengths", np.array([-1, 5], "<i4").tobytes()),
        ("all/0/lengths", np.array([2, 1 << 30], "<i4").tobytes()),
        ("all/0/sums", np.array([1.0, 0, 0, 0]).tobytes()),
        ("all/0/sums", np.array([1.0, 0, -1, 2]).tobytes()),
        ("all/documents", np.array([1.0, 9]).tobytes()),
        ("all/documents", np.zeros(2).tobytes()),
        ("all/sizes", np.array([3], "<i8").tobytes()),
    ],
)
def test_a_damaged_file_is_refused(name, data):
    model = TextNB().fit(["aa", "bb"], [0, 1])._get_model()
    members = manifest.encode_model(manifest.Contents(model, None, {}))
    assert name in members
    with pytest.raises(manifest.InvalidModelFileError):
        manifest.decode_model(members | {name: data})


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_predictor_equals_the_estimator(likelihood):
    model = TextNB(likelihood=likelihood).fit(TEXTS, LABELS)
    texts = [*TEST_TEXTS, np.nan, np.str_("free prize"), "oven " * 5000, "ꙮ𐌰 keel"] * 8
    predictor = model.compile()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(predictor.predict_one, texts)) == model.predict(texts).tolist()
        proba = list(pool.map(predictor.predict_proba_one, texts))
    assert_allclose(proba, model.predict_proba(texts), 1e-12)
    assert_array_equal(predictor.predict(np.array(texts[:5])), model.predict(texts[:5]))
    with pytest.raises(TypeError, match="Decode"):
        predictor.predict_one(b"free")


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_contributions_add_up_to_the_joint_log_probability(likelihood):
    model = TextNB(likelihood=likelihood).fit([*TEXTS, None], [*LABELS, "spam"])
    explanation = model.explain(iter(TEST_TEXTS))
    assert list(explanation.features) == list(model.vocabulary_)
    assert_allclose(explanation.joint_log_proba, model.predict_joint_log_proba(TEST_TEXTS), 1e-9)
    assert_allclose(explanation.proba, model.predict_proba(TEST_TEXTS), 1e-9)


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_reports_show_the_words(likelihood):
    model = TextNB(likelihood=likelihood).fit(TEXTS, LABELS)
    explanation = model.explain(["About the prize", None])
    assert explanation.evidence(max_features=1).steps[likelihood != "complement"].name == "prize"
    assert "prize" in str(explanation)
    summary = model.summary()
    assert_array_equal(summary.class_count, model.class_count_)
    for label, features in summary.top_features(3).items():
        assert {feature.name for feature in features} <= set(TOPICS[label].split())
    assert "garlic" in str(summary)


def test_reports_without_a_vocabulary():
    model = TextNB().fit(["", "?"], [0, 1])
    assert "no known word" in str(model.explain(["aa"]))
    assert model.summary().top_features() == {0: [], 1: []}
    assert "prior" in str(model.summary())
