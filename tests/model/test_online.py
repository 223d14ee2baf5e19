"""Predicting and learning one row at a time, against a fit of all earlier rows."""

import copy
import pickle
import threading

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fastnb import ComplementNB, GaussianNB, MultinomialNB
from fastnb.model.spec import ModelSpec
from tests.memory import measure_peak_memory

METHODS = "predict_proba", "predict_log_proba", "predict_joint_log_proba"
ESTIMATORS = [
    GaussianNB(),
    GaussianNB(priors=[0.2, 0.3, 0.5], var_smoothing=0.01),
    GaussianNB(var_smoothing=0),
    MultinomialNB(),
    MultinomialNB(alpha=np.linspace(0.1, 2, 6), fit_prior=False),
    MultinomialNB(class_prior=[1, 2, 0]),
    MultinomialNB(alpha=0),
    ComplementNB(alpha=0.3),
    ComplementNB(norm=True),
]
each_kind = pytest.mark.parametrize("estimator_type", [GaussianNB, MultinomialNB, ComplementNB])


def draw_rows(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    y = np.r_[0, 1, 2, rng.integers(3, size=n_rows - 3)]
    X = rng.gamma(1 + y[:, None], 1, (n_rows, 6)) * (rng.random((n_rows, 6)) < 0.7)
    return X, np.array(["ham", "news", "spam"])[y], rng.choice([0.2, 1, 3], n_rows)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, sp.csr_array])
def test_each_step_equals_a_fit_of_the_earlier_rows(estimator, convert):
    X, y, weights = draw_rows(25)
    model = clone(estimator).fit(X[:3], y[:3], weights[:3])
    for i in range(3, 25):
        expected, row = clone(estimator).fit(X[:i], y[:i], weights[:i]), X[i : i + 1]
        for name in METHODS:
            actual = getattr(model, name)(convert(row))
            assert_allclose(actual, getattr(expected, name)(row), rtol=1e-9, atol=1e-9)
        assert_array_equal(model.predict(convert(row)), expected.predict(row))
        model.partial_fit(convert(row), y[i : i + 1], sample_weight=weights[i : i + 1])
    expected = clone(estimator).fit(X, y, weights)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), expected.predict_proba(X))


@each_kind
def test_a_long_stream_never_finalizes_and_stays_accurate(estimator_type, monkeypatch):
    X, y, _ = draw_rows(1500)
    X += 1.7e9 * (estimator_type is GaussianNB)
    expected = estimator_type().fit(X, y).predict_proba(X[:1])
    model = estimator_type().fit(X[:30], y[:30])
    monkeypatch.setattr(ModelSpec, "build_scorer", None)
    for i in range(30, 1500):
        actual = model.partial_fit(X[i : i + 1], [y[i]]).predict_proba(X[:1])
    assert_allclose(actual, expected, atol=1e-6 if estimator_type is GaussianNB else 1e-12)
    assert model.class_count_.sum() == 1500


def test_a_step_allocates_nothing_of_the_size_of_the_vocabulary():
    row = sp.csr_array(([1.0, 2.0], [5, 99_999], [0, 2]), (1, 100_000))
    model = MultinomialNB().partial_fit(row, [0], classes=[0, 1])
    model.partial_fit(row, [1]).predict(row)
    assert measure_peak_memory(lambda: model.partial_fit(row, [1], [0, 1]).predict(row)) < 20_000


@each_kind
def test_copies_diverge_and_other_updates_mix_in(estimator_type):
    X, y, _ = draw_rows(40)
    model = estimator_type().fit(X[:20], y[:20]).partial_fit(X[20:21], y[20:21])
    model.predict(X[:1])
    branch, predictor = copy.copy(model), model.compile()
    model.partial_fit(X[21:22], y[21:22]).partial_fit(X[22:23], ["new"])
    model.partial_fit(X[23:24], y[23:24]).forget(X[22:23], ["new"])
    model.partial_fit(X[24:25], y[24:25])
    branch.partial_fit(X[30:31], y[30:31])
    for actual, extra in ((model, [21, 23, 24]), (branch, [30]), (predictor, [])):
        expected = estimator_type().fit(X[rows := [*range(21), *extra]], y[rows])
        assert_allclose(actual.predict_proba(X[:1]), expected.predict_proba(X[:1]))


@each_kind
def test_invalid_rows_get_the_usual_errors(estimator_type):
    X, y, _ = draw_rows(20)
    model = estimator_type().partial_fit(X, y, np.unique(y)).partial_fit(X[:1], y[:1])
    before, corrupt = model.predict_proba(X[:1]), sp.csr_array(X[:1] + 1)
    corrupt.indices[-1] = 6
    for row in (X[:1] * np.nan, X[:1, :5], corrupt, [["text"] * 6]):
        for call in (model.predict, lambda row: model.partial_fit(row, ["ham"])):
            with pytest.raises(ValueError):
                call(row)
    for arguments in ((["new"],), (["ham"], ["ham"]), (["ham"], None, [-1]), ([None],)):
        with pytest.raises(ValueError):
            model.partial_fit(X[:1], *arguments)
    assert_array_equal(model.predict_proba(X[:1]), before)


def test_a_changed_parameter_and_a_reused_buffer():
    X, y, _ = draw_rows(20)
    model, buffer = MultinomialNB().fit(X[:10], y[:10]), np.empty((1, 6))
    for i in range(10, 20):
        buffer[0] = X[i]
        model.set_params(alpha=i).partial_fit(buffer, [y[i]]).partial_fit(buffer, [y[i]])
        model.predict(buffer)
    expected = MultinomialNB(alpha=19).fit(X, y, np.repeat([1, 2], 10))
    assert_allclose(model.predict_proba(X[:1]), expected.predict_proba(X[:1]))


def test_a_constant_column_cancels_and_float32_stays_float32():
    X, y, _ = draw_rows(20)
    X[:, 0] = 1
    model = GaussianNB().fit(X, y).partial_fit(X[:1], y[:1])
    assert_allclose(model.predict_proba([[1e9, *X[0, 1:]]]), model.predict_proba(X[:1]))
    assert model.predict_proba(X[:1].astype(np.float32)).dtype == np.float32


def test_a_concurrent_reader_sees_whole_rows():
    model, row, results = MultinomialNB().fit(np.eye(2), [0, 1]), np.ones((1, 2)), []

    def learn_rows():
        for _ in range(2000):
            model.partial_fit(row, [0])

    thread = threading.Thread(target=learn_rows)
    thread.start()
    while thread.is_alive() or not results:
        results.append(model.predict_joint_log_proba(row)[0])
    joint = np.exp(results)
    n_rows = np.rint(2 / 9 / joint[:, 1])  # class 1 keeps one row, so its prior gives the count
    expected = (n_rows - 1) / n_rows * n_rows * (n_rows - 1) / (2 * n_rows - 1) ** 2
    assert_allclose(joint[:, 0], expected, rtol=1e-10)


def test_class_weight_applies_to_single_rows():
    X, y, _ = draw_rows(20)
    model = MultinomialNB().fit(X[:18], y[:18]).partial_fit(X[18:19], y[18:19])
    model.set_params(class_weight="balanced").partial_fit(X[19:], y[19:])
    assert_allclose(model.predict_proba(X[:1]), clone(model).fit(X, y).predict_proba(X[:1]))
