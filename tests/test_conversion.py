"""Conversion to and from scikit-learn's estimators."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.exceptions import NotFittedError

import fastnb
from fastnb import from_sklearn
from tests.assertions import assert_same_attributes, assert_same_model, assert_scores
from tests.cases import (
    CATEGORICAL,
    COMPLEMENT,
    DISCRETE,
    GAUSSIAN,
    LABELS,
    MULTINOMIAL,
    to_pandas_frame,
)
from tests.storage.examples import PARAMETERS


def get_parameters(family, tuned):
    return {k: v for k, v in PARAMETERS[family.name].items() if tuned and k != "n_jobs"}


def assert_same_predictions(model, theirs, X):
    with np.errstate(divide="ignore"):
        assert_scores(model, X, theirs.predict_joint_log_proba(X))


@pytest.mark.parametrize("tuned", [False, True])
def test_from_sklearn_keeps_the_model(family, tuned):
    X, y = family.draw_data(n_features=4)
    theirs = family.make_sklearn(**get_parameters(family, tuned)).fit(
        X, y, np.linspace(0.1, 3, len(y))
    )
    before = pickle.dumps(theirs)
    ours = from_sklearn(theirs)
    assert pickle.dumps(theirs) == before
    assert ours.get_params() == theirs.get_params() | {"class_weight": None, "n_jobs": None}
    assert_same_model(family, ours, theirs, X)
    theirs.class_count_[:] = theirs.classes_[:] = 0
    assert ours.class_count_.all()
    assert ours.classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize("tuned", [False, True])
def test_to_sklearn_gives_the_model_that_scikit_learn_would_fit(family, tuned):
    X, y = family.draw_data(n_features=4)
    parameters = get_parameters(family, tuned)
    ours, theirs = (
        family.make_fastnb(**parameters).fit(X, y),
        family.make_sklearn(**parameters).fit(X, y),
    )
    converted = ours.to_sklearn()
    assert type(converted) is type(theirs)
    assert converted.get_params() == theirs.get_params()
    assert vars(converted).keys() == vars(theirs).keys()
    assert_same_model(family, converted, theirs, X)
    assert_same_model(family, from_sklearn(converted), theirs, X)
    assert_same_model(family, converted.partial_fit(X, y), theirs.partial_fit(X, y), X)
    assert ours.class_count_.sum() == len(y)


def test_a_converted_model_supports_partial_fit_and_merge(family):
    X, y = family.draw_data(120)
    expected = family.make_sklearn().fit(X, y)
    first, second = (from_sklearn(family.make_sklearn().fit(X[s], y[s])) for s in np.s_[:50, 50:])
    assert_same_model(family, fastnb.merge([first, second]), expected, X)
    assert_same_model(family, first.partial_fit(X[50:], y[50:]), expected, X)


@pytest.mark.parametrize("labels", ["negative", "float", "bool", "str", "object", "pandas-str"])
def test_labels_and_column_names_round_trip(labels):
    X, y = MULTINOMIAL.draw_data()
    frame = to_pandas_frame(X)
    theirs = MULTINOMIAL.make_sklearn().fit(frame, LABELS[labels](y))
    for model in (from_sklearn(theirs), from_sklearn(theirs).to_sklearn()):
        assert_array_equal(model.predict(frame), theirs.predict(frame))
        assert_array_equal(model.feature_names_in_, theirs.feature_names_in_, strict=True)


def test_a_model_of_float32_rows_converts(family):
    X, y = family.draw_data(dtype="float32")
    theirs = family.make_sklearn().fit(X, y)
    assert_allclose(from_sklearn(theirs).predict_proba(X), theirs.predict_proba(X), atol=1e-5)


def test_epsilon_is_preserved_until_partial_fit(tmp_path):
    X, y = GAUSSIAN.draw_data()
    theirs = GAUSSIAN.make_sklearn(var_smoothing=0.1).fit(X, y, np.where(X[:, 0] > 0, 9.0, 1.0))
    theirs.partial_fit(X / 2, y)
    ours = from_sklearn(theirs)
    fastnb.save(ours, tmp_path / "model")
    for model in (fastnb.load(tmp_path / "model"), pickle.loads(pickle.dumps(ours)), ours):
        assert model.epsilon_ == model.to_sklearn().epsilon_ == theirs.epsilon_
        assert_same_model(GAUSSIAN, model, theirs, X)
        model.partial_fit(X, y)
        weight, variances = model.class_count_, model.var_ - model.epsilon_
        centre = np.average(model.theta_, axis=0, weights=weight)
        pooled = np.average(variances + (model.theta_ - centre) ** 2, axis=0, weights=weight)
        assert model.epsilon_ == pytest.approx(0.1 * pooled.max(), rel=1e-9)


def test_a_variance_that_partial_fit_left_below_epsilon_is_kept():
    X, y = GAUSSIAN.draw_data()
    X[:, 0] = 1
    theirs = GAUSSIAN.make_sklearn().fit(X, y).partial_fit(X * [1, 3, 3, 3, 3], y)
    assert theirs.var_.min() < theirs.epsilon_
    assert_allclose(from_sklearn(theirs).var_, theirs.var_, rtol=1e-12)
    assert_same_predictions(from_sklearn(theirs), theirs, X)


def test_categories_from_earlier_batches_are_kept():
    theirs = CATEGORICAL.make_sklearn().fit([[4], [0]], [0, 1]).partial_fit([[1]], [1])
    assert_same_predictions(from_sklearn(theirs), theirs, np.arange(5)[:, None])


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_class_with_no_rows(family):
    X, y = family.draw_data()
    ours, theirs = (
        m.partial_fit(X, y, range(4)) for m in (family.make_fastnb(), family.make_sklearn())
    )
    if family is COMPLEMENT:
        for convert in (ours.to_sklearn, lambda: from_sklearn(theirs)):
            with pytest.raises(ValueError, match="class with no rows"):
                convert()
    else:
        assert_same_predictions(from_sklearn(theirs), theirs, X)
        assert_same_predictions(ours, ours.to_sklearn(), X)


def test_to_sklearn_keeps_the_floor_under_a_variance_of_zero():
    X = np.array([[0.0, 1], [0, 2], [1, 1], [1, 5]])
    ours = GAUSSIAN.make_fastnb(var_smoothing=0).fit(X, [0, 0, 1, 1])
    assert_same_predictions(ours, ours.to_sklearn(), X)


def test_to_sklearn_uses_the_parameters_of_the_fit():
    X, y = MULTINOMIAL.draw_data()
    converted = MULTINOMIAL.make_fastnb(alpha=2).fit(X, y).set_params(alpha=5).to_sklearn()
    assert converted.alpha == 2
    assert_same_attributes(MULTINOMIAL, converted, MULTINOMIAL.make_sklearn(alpha=2).fit(X, y))


def test_an_assigned_prior_is_kept(family):
    X, y = family.draw_data()
    theirs, prior = family.make_sklearn().fit(X, y), np.array([0.7, 0.1, 0.2])
    if family is GAUSSIAN:
        theirs.class_prior_, theirs.theta_, theirs.var_ = prior, -theirs.theta_, 3 * theirs.var_
    else:
        theirs.class_log_prior_ = np.log(prior)
    assert_same_predictions(from_sklearn(theirs), theirs, X)


CHANGES = {
    "scaled": lambda values: values * 1.01,
    "reversed": lambda values: values[::-1],
    "shortened": lambda values: values[:-1],
    "zeroed": lambda values: values * 0,
    "negated": lambda values: -values,
    "one-nan": lambda values: np.where(values == values.max(), np.nan, values),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("change", CHANGES)
def test_any_changed_attribute_is_applied_or_rejected(family, change):
    X, y = family.draw_data()
    for name in ("classes_", *family.attributes):
        theirs = family.make_sklearn().fit(X, y)
        value = getattr(theirs, name)
        if isinstance(value, list):
            setattr(theirs, name, [*value[:-1], CHANGES[change](value[-1])])
        elif np.ndim(value) or change not in ("reversed", "shortened"):
            setattr(theirs, name, CHANGES[change](value))
        try:
            ours = from_sklearn(theirs)
        except ValueError:
            continue
        joint = theirs.predict_joint_log_proba(X)
        defined = np.isfinite(joint)
        assert_array_equal(ours.classes_, theirs.classes_, name)
        assert_allclose(ours.predict_joint_log_proba(X)[defined], joint[defined], err_msg=name)


@pytest.mark.parametrize("family", DISCRETE, ids=repr)
def test_smoothing_changed_after_the_fit_is_refused(family):
    theirs = family.make_sklearn().fit(*family.draw_data()).set_params(alpha=1.001)
    with pytest.raises(ValueError, match="feature_log_prob_ does not follow"):
        from_sklearn(theirs)


def test_other_objects_are_refused():
    class GaussianNB(naive_bayes.GaussianNB):
        pass

    X, y = GAUSSIAN.draw_data()
    for other in (GaussianNB().fit(X, y), GAUSSIAN.make_fastnb().fit(X, y), None):
        with pytest.raises(ValueError, match="Only scikit-learn's own"):
            from_sklearn(other)
    for convert in (
        GAUSSIAN.make_fastnb().to_sklearn,
        lambda: from_sklearn(GAUSSIAN.make_sklearn()),
    ):
        with pytest.raises(NotFittedError):
            convert()
    theirs = GAUSSIAN.make_sklearn().fit(X, y)
    del theirs.class_count_
    with pytest.raises(ValueError, match="it has no class_count_"):
        from_sklearn(theirs)
