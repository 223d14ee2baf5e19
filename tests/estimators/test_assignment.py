"""Assigned fitted attributes, against scikit-learn's estimators with the same assignments."""

import copy
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.exceptions import NotFittedError

import fastnb

NAMES = fastnb.naive_bayes.__all__
each_name = pytest.mark.parametrize("name", NAMES)
y = np.arange(90) % 3
X = np.random.default_rng(0).poisson(0.7 + y[:, None] * [1, 0, 0.5, 0.1]).clip(0, 3).astype(float)
EDITS = {
    "classes_": lambda _: np.array(["spam", "ham", "other"]),
    "class_prior_": lambda _: np.array([0.7, 0.2, 0.1]),
    "class_log_prior_": lambda _: np.log([0.7, 0.2, 0.1]),
    "theta_": lambda theta: theta[::-1] + 1,
    "var_": lambda variance: variance * [1, 2, 3, 4],
    "feature_log_prob_": lambda tables: [1.5 * table[::-1] for table in tables],
}


def fit_pair(name, rows=slice(None)):
    return [getattr(module, name)().fit(X[rows], y[rows]) for module in (fastnb, naive_bayes)]


def save_to_buffer(model):
    fastnb.save(model, buffer := io.BytesIO())
    return io.BytesIO(buffer.getvalue())


def assert_same_predictions(model, expected):
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-9)
    assert_array_equal(model.predict(X), expected.predict(X))


@pytest.mark.parametrize(
    ("name", "attribute"),
    [(name, key) for name in NAMES for key in EDITS if hasattr(getattr(fastnb, name), key)],
)
def test_an_assignment_reaches_every_consumer(name, attribute):
    model, expected = fit_pair(name)
    model.predict(X)
    value = EDITS[attribute](getattr(expected, attribute))
    value = value if name == "CategoricalNB" else np.array(value)
    for estimator in (model, expected):
        setattr(estimator, attribute, value)
    loaded = fastnb.load(save_to_buffer(model))
    copies = pickle.loads(pickle.dumps(model)), copy.deepcopy(model), model.to_sklearn(), loaded
    for other in (model, *copies, model.compile(), fastnb.Predictor.load(save_to_buffer(model))):
        assert_same_predictions(other, expected)
    assert_array_equal(getattr(loaded, attribute)[0], value[0])
    assert_allclose(model.predict_joint_log_proba(X), expected.predict_joint_log_proba(X))
    assert_allclose(model.explain(X).log_proba, expected.predict_log_proba(X), atol=1e-9)
    assert model.score(X, expected.predict(X)) == 1
    assert_array_equal(model.summary().classes, expected.classes_)


@each_name
def test_a_model_restored_by_setattr_predicts_and_learns(name):
    (_, original), model = fit_pair(name, slice(60)), getattr(fastnb, name)()
    for key, value in vars(original).items():
        setattr(model, key, value)
    assert_same_predictions(model, original)
    assert_same_predictions(model.partial_fit(X[60:], y[60:]), original.fit(X, y))


@each_name
def test_published_parameters_predict_but_do_not_learn(name):
    (_, original), model = fit_pair(name), getattr(fastnb, name)()
    model.classes_ = original.classes_
    with pytest.raises(NotFittedError):
        model.predict(X)
    for key in EDITS.keys() & vars(original).keys():
        setattr(model, key, getattr(original, key))
    assert model.n_features_in_ == 4
    for other in (model, fastnb.load(save_to_buffer(model))):
        assert_same_predictions(other, original)
        with pytest.raises(ValueError, match="without class_count_"):
            other.partial_fit(X, y)


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"GaussianNB"}))
def test_assigned_counts_give_the_model_of_those_counts(name):
    (model, _), (_, expected) = fit_pair(name, slice(20)), fit_pair(name)
    for key in ("class_count_", "category_count_" if name == "CategoricalNB" else "feature_count_"):
        setattr(model, key, getattr(expected, key))
    assert_same_predictions(model, expected)


def test_learning_continues_from_assigned_means_as_in_scikit_learn():
    model, expected = (cls(var_smoothing=0).fit(X, y) for cls in map(type, fit_pair("GaussianNB")))
    for estimator in (model, expected):
        estimator.theta_, estimator.class_count_ = estimator.theta_ + 2, np.array([5.0, 9, 70])
        estimator.partial_fit(X, y)
    assert_same_predictions(model, expected)


def test_labels_that_are_a_permutation_of_the_indices():
    model = fastnb.GaussianNB().fit(X, np.arange(90) % 4)
    expected = np.array([0, 2, 1, 3])[model.predict(X)]
    model.classes_ = [0, 2, 1, 3]
    assert_array_equal(model.predict(X), expected)
    with pytest.raises(ValueError, match="not sorted"):
        model.partial_fit(X, y)
    with pytest.raises(ValueError, match="assigned attributes"):
        fastnb.merge([model, model])


@each_name
def test_a_wrong_shape_raises_and_can_be_corrected(name):
    model, expected = fit_pair(name)
    for key, value in vars(expected).items():
        if not key.endswith("_") or np.isscalar(value):
            continue
        shorter = value[:-1]
        narrower = [row[..., :-1] for row in value] if np.ndim(value[0]) else [value]
        for invalid in (shorter,) if key == "category_count_" else (shorter, narrower):
            with pytest.raises(ValueError, match=key):
                setattr(model, key, invalid)
                model.predict(X)
        model = fit_pair(name)[0]
        setattr(model, key, shorter)
        setattr(model, key, value)
        assert_same_predictions(model, expected)
        model.fit(X, y)


@pytest.mark.parametrize(
    ("name", "attribute", "value"),
    [
        ("GaussianNB", "var_", -np.ones((3, 4))),
        ("GaussianNB", "theta_", np.full((3, 4), np.nan)),
        ("GaussianNB", "theta_", "text"),
        ("GaussianNB", "class_prior_", [0, 0, 0]),
        ("GaussianNB", "classes_", [1, 1, 2]),
        ("GaussianNB", "feature_names_in_", ["a"]),
        ("MultinomialNB", "class_log_prior_", [np.nan, 0, 0]),
        ("MultinomialNB", "feature_count_", -np.ones((3, 4))),
        ("MultinomialNB", "feature_log_prob_", np.full((3, 4), np.nan)),
        ("BernoulliNB", "feature_log_prob_", np.ones((3, 4))),
        ("BernoulliNB", "feature_count_", np.full((3, 4), 1000)),
    ],
)
def test_an_invalid_value_raises(name, attribute, value):
    model = fit_pair(name)[0]
    with pytest.raises(ValueError, match=attribute):
        setattr(model, attribute, value)
        model.predict(X)


def test_an_assigned_array_is_a_read_only_copy():
    model, prior = fit_pair("GaussianNB")[0], np.array([0.7, 0.2, 0.1])
    model.class_prior_ = prior
    assert prior.flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        model.class_prior_[0] = 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("estimator", [fastnb.GaussianNB(), fastnb.MixedNB({"a": "poisson"})])
def test_feature_names_can_be_replaced_and_removed(estimator):
    model = estimator.fit(pd.DataFrame(X, columns=list("abcd")), y)
    expected = model.predict_proba(pd.DataFrame(X, columns=list("abcd")))
    model.feature_names_in_ = list("wxyz")
    for other in (model, fastnb.load(save_to_buffer(model))):
        assert_allclose(other.predict_proba(pd.DataFrame(X, columns=list("wxyz"))), expected)
    model.feature_names_in_ = None
    assert_allclose(model.predict_proba(X), expected)
    del model.feature_names_in_
    assert not hasattr(model, "feature_names_in_")


def test_mixed_takes_a_prior_but_no_counts():
    model = fastnb.MixedNB().fit(X, y)
    model.class_prior_ = [0.7, 0.2, 0.1]
    expected = fastnb.MixedNB(priors=[0.7, 0.2, 0.1]).fit(X, y)
    assert_same_predictions(fastnb.load(save_to_buffer(model)), expected)
    assert_array_equal(model.summary().priors, [0.7, 0.2, 0.1])
    with pytest.raises(AttributeError, match="class_count_ is read-only in MixedNB"):
        model.class_count_ = [1, 2, 3]


@pytest.mark.parametrize("name", ["MixedNB", "TextNB", "WeightedNB"])
def test_the_other_estimators_can_be_relabelled(name):
    rows = [f"word{int(row[0])} other{int(row[2])}" for row in X] if name == "TextNB" else X
    model, labels = getattr(fastnb, name)().fit(rows, y), np.array(["spam", "ham", "other"])
    expected = labels[model.predict(rows)]
    model.classes_ = labels
    for other in (model, fastnb.load(save_to_buffer(model)), model.compile()):
        assert_array_equal(other.predict(rows), expected)
    assert_array_equal(model.summary().classes, labels)
    assert_array_equal(model.explain(rows).classes, labels)
