"""Class weights, costs and top-k, on every estimator."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils.class_weight import compute_sample_weight

import fastnb
from fastnb import GaussianNB, MultinomialNB, WeightedNB
from fastnb.estimators import ESTIMATORS
from fastnb.scoring import decisions

DROP_INS = [name for name in ESTIMATORS if hasattr(naive_bayes, name)]
CLASS_WEIGHTS = ["balanced", {"b": 4, "c": 0.5}, {"a": 0}]
COSTS = np.array([[0, 1, 1], [6, 0, 2], [20, 3, -1]])


def make_data(name, n_rows=400):
    rng = np.random.default_rng(0)
    codes = rng.choice(3, n_rows, p=[0.7, 0.2, 0.1])
    X = rng.poisson(rng.uniform(0.5, 2, (3, 5))[codes])
    words = np.array(["red ", "green ", "blue ", "black ", "white "])
    texts = ["".join(words.repeat(row)) for row in X]
    y = np.array(list("abc"))[codes]
    if name in ("MixedNB", "WeightedNB"):
        skewed = rng.lognormal(codes, 1.5)
        return pd.DataFrame({"count": X[:, 0], "level": words[X[:, 1] % 5], "size": skewed}), y
    return texts if name == "TextNB" else X, y


@pytest.mark.parametrize("class_weight", CLASS_WEIGHTS, ids=str)
@pytest.mark.parametrize("name", sorted(ESTIMATORS.keys() - {"WeightedNB"}))
def test_class_weights_multiply_the_sample_weights(name, class_weight, tmp_path):
    X, y = make_data(name)
    expected = ESTIMATORS[name]().fit(X, y, compute_sample_weight(class_weight, y))
    model = ESTIMATORS[name](class_weight=class_weight).fit(X, y)
    parts = [clone(model).partial_fit(X[rows], y[rows]) for rows in (slice(90), slice(90, None))]
    fastnb.save(model, tmp_path / "model.fnb")
    loaded = fastnb.load(tmp_path / "model.fnb")
    for each in (model, fastnb.merge(parts), loaded, pickle.loads(pickle.dumps(model))):
        assert_allclose(each.predict_proba(X), expected.predict_proba(X), atol=1e-9)
    assert loaded.class_weight == class_weight
    assert_allclose(model.summary().priors, expected.summary().priors)
    assert_allclose(model.explain(X[:3]).log_proba, expected.predict_log_proba(X[:3]))
    assert_array_equal(model.class_count_, np.unique(y, return_counts=True)[1])


@pytest.mark.parametrize("name", DROP_INS)
def test_a_converted_model_keeps_its_class_weights(name):
    X, y = make_data(name)
    model = ESTIMATORS[name](class_weight="balanced").fit(X, y)
    for each in (model.to_sklearn(), fastnb.from_sklearn(model.to_sklearn())):
        assert_allclose(each.predict_proba(X), model.predict_proba(X), atol=1e-9)


def test_class_weights_shift_the_intercepts_of_weighted_nb():
    X, y = make_data("WeightedNB")
    expected = WeightedNB().fit(X, y).predict_log_proba(X) + np.log([1, 4, 0.5])
    model = WeightedNB(class_weight={"b": 4, "c": 0.5}).fit(X, y)
    assert_allclose(model.predict_proba(X), softmax(expected, axis=1))
    assert_allclose(WeightedNB(class_weight="balanced").fit(X, y).class_prior_, 1 / 3)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_a_search_over_class_weights_equals_separate_fits(convert):
    from sklearn.model_selection import GridSearchCV

    X, y = make_data("MultinomialNB")
    arguments = MultinomialNB(), {"class_weight": [None, *CLASS_WEIGHTS]}
    ours, theirs = (
        search(*arguments, cv=3).fit(convert(X), y).cv_results_["mean_test_score"]
        for search in (fastnb.NaiveBayesCV, GridSearchCV)
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ({"z": 2}, "class_weight names 'z'"),
        ({"a": -1}, r"class_weight\['a'\].*Got -1"),
        ({"a": np.nan}, r"class_weight\['a'\]"),
        (dict.fromkeys("abc", 0), "total weight of the rows 0"),
        ({"a": 1e308}, "total weight of the rows inf"),
        ("even", "class_weight.*'even'"),
        ([1, 2, 3], "class_weight"),
    ],
)
@pytest.mark.parametrize("name", ["GaussianNB", "MixedNB", "TextNB", "WeightedNB"])
def test_invalid_class_weights_are_named(name, class_weight, message):
    with pytest.raises(ValueError, match=message):
        ESTIMATORS[name](class_weight=class_weight).fit(*make_data(name, 60))


@pytest.mark.parametrize("chunk_scores", [decisions._CHUNK_SCORES, 100])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_costs_and_top_k_follow_from_the_probabilities(name, chunk_scores, monkeypatch):
    monkeypatch.setattr(decisions, "_CHUNK_SCORES", chunk_scores)
    X, y = make_data(name)
    model = ESTIMATORS[name]().fit(X, y)
    proba, predictor = model.predict_proba(X), model.compile()
    expected = model.classes_[(proba @ COSTS).argmin(axis=1)]
    order = np.argsort(-proba, axis=1, kind="stable")[:, :2]
    assert (expected != model.predict(X)).any()
    inputs = [X, sp.csr_array(X), sp.csc_array(X)] if name in DROP_INS else [X]
    for each, rows in [(predictor, X), *((model, rows) for rows in inputs)]:
        assert_array_equal(each.predict(rows, costs=COSTS), expected)
        labels, top = each.predict_top_k(rows, 2)
        assert_array_equal(labels, model.classes_[order])
        assert_allclose(top, np.take_along_axis(proba, order, axis=1), rtol=1e-9)
    rows = X.to_dict("records") if isinstance(X, pd.DataFrame) else X
    assert [predictor.predict_one(row, costs=COSTS) for row in rows[:40]] == list(expected[:40])


def test_a_frame_of_costs_is_matched_by_its_labels():
    X, y = make_data("GaussianNB")
    model, frame = GaussianNB().fit(X, y), pd.DataFrame(COSTS, list("abc"), list("abc"))
    shuffled = frame.loc[list("cab"), list("bca")]
    assert_array_equal(model.predict(X, costs=shuffled), model.predict(X, costs=COSTS))
    with pytest.raises(ValueError, match="costs names 'z'"):
        model.predict(X, costs=frame.rename(index={"a": "z"}))


@pytest.mark.parametrize("costs", [COSTS[:2], COSTS[0], 1, [[0, 1], [1]], COSTS * np.nan, {"a": 1}])
def test_invalid_costs_are_named(costs):
    X, y = make_data("GaussianNB")
    with pytest.raises(ValueError, match=r"costs must (.*shape \(3, 3\)|be finite)"):
        GaussianNB().fit(X, y).predict(X, costs=costs)


@pytest.mark.parametrize("k", [0, 4, -1, 1.0, True, None])
def test_an_invalid_k_is_named(k):
    X, y = make_data("GaussianNB")
    with pytest.raises(ValueError, match="k must be an integer from 1 to 3"):
        GaussianNB().fit(X, y).predict_top_k(X, k)


@pytest.mark.parametrize("k", [4, 40])
def test_top_k_ranks_classes_that_underflow_or_are_ruled_out(k):
    X, y = np.arange(80.0)[:, None] // 2 * 1000 + np.arange(80)[:, None] % 2, np.arange(80) // 2
    model = GaussianNB(var_smoothing=0).fit(X, y, y >= 37)
    labels, proba = model.predict_top_k(X[-1:], k)
    assert labels[0].tolist() == [39, 38, 37, *range(k - 3)]
    assert proba[0].tolist() == [1] + [0] * (k - 1)


def test_top_k_does_not_hold_all_the_probabilities():
    X = np.random.default_rng(0).normal(size=(10_000, 2))
    model = GaussianNB(n_jobs=1).fit(X, np.arange(10_000) % 1000)
    model.predict_top_k(X[:50], 3)
    tracemalloc.start()
    model.predict_top_k(X, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 1000 * 8 / 10


def test_threshold_classifiers_of_scikit_learn_work():
    X, y = make_data("WeightedNB")
    y = y == "c"
    fixed = FixedThresholdClassifier(WeightedNB(), threshold=0.2).fit(X, y)
    assert_array_equal(fixed.predict(X), WeightedNB().fit(X, y).predict(X, costs=[[0, 1], [4, 0]]))
    assert TunedThresholdClassifierCV(WeightedNB(), cv=3).fit(X, y).best_threshold_ < 0.5


def test_a_cost_frame_with_a_range_of_labels_is_matched_by_them():
    X, y = make_data("GaussianNB")
    model = GaussianNB().fit(X, np.searchsorted(list("abc"), y))
    reversed_costs = pd.DataFrame(COSTS).iloc[::-1, ::-1]
    assert_array_equal(model.predict(X, costs=reversed_costs), model.predict(X, costs=COSTS))


@pytest.mark.parametrize("n_classes", [2, 6, 7, 13, 19])
def test_a_tie_in_expected_cost_goes_to_the_first_class(n_classes):
    model = MultinomialNB().fit(np.ones((n_classes, 1)), np.arange(n_classes))
    costs = 0.1 * (1 - np.eye(n_classes))
    assert not model.predict(np.ones((5, 1)), costs=costs).any()
    assert model.compile().predict_one([1.0], costs=costs) == 0


def test_a_search_has_the_top_k_of_its_best_estimator():
    X, y = make_data("MultinomialNB")
    search = fastnb.NaiveBayesCV(MultinomialNB(), {"alpha": [0.1, 1]}, cv=2).fit(X, y)
    assert_array_equal(search.predict_top_k(X, 2)[0][:, 0], search.predict(X))
