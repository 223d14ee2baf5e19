"""`forget`, `decay` and classes that appear in later batches, against plain fits."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnb
from fastnb import BernoulliNB, CategoricalNB, GaussianNB, MixedNB, MultinomialNB
from tests.parts import each_subject, select_rows

each_seed = pytest.mark.parametrize("seed", range(4))
each_gaussian = pytest.mark.parametrize(
    "make_estimator", [GaussianNB, lambda: MixedNB(numeric="gaussian")], ids=["drop-in", "mixed"]
)


def split_rows(data, seed):
    """Split into two random parts. With an odd seed, only the second has the last class."""
    rng, (_, y, weights) = np.random.default_rng(seed), data
    is_second = rng.random(len(y)) < rng.uniform(0.1, 0.7)
    if seed % 2:
        is_second |= y == max(y[weights > 0])
    return select_rows(data, ~is_second), select_rows(data, is_second)


@each_subject
@each_seed
@pytest.mark.parametrize("n_arguments", [2, 3], ids=["unweighted", "weighted"])
def test_forget_equals_a_fit_without_the_rows(subject, seed, n_arguments):
    data = subject.draw_data(seed=seed)
    kept, removed = (part[:n_arguments] for part in split_rows(data, seed))
    model = subject.make_estimator().fit(*data[:n_arguments])
    assert model.forget(*removed) is model
    subject.assert_equal(model, subject.make_estimator().fit(*kept), data[0])


@each_subject
@each_seed
def test_decay_equals_a_weighted_fit(subject, seed):
    data, factor = subject.draw_data(seed=seed), np.random.default_rng(seed).uniform(0.01, 1)
    first, second = select_rows(data, slice(50)), select_rows(data, slice(50, None))
    model = subject.make_estimator().fit(*first).decay(factor)
    model.partial_fit(*second[:2], sample_weight=second[2])
    weights = np.r_[first[2] * factor, second[2]]
    subject.assert_equal(model, subject.make_estimator().fit(*data[:2], weights), data[0])


@each_subject
def test_rows_can_be_forgotten_one_at_a_time_after_decay(subject):
    X, y, weights = data = subject.draw_data(40)
    model = subject.make_estimator().fit(*data).decay(0.3)
    for i in range(39, 14, -1):
        model.forget(*select_rows((X, y, 0.3 * weights), [i]))
    expected = subject.make_estimator().fit(*select_rows((X, y, 0.3 * weights), slice(15)))
    subject.assert_equal(model, expected, X)


@each_subject
def test_forgetting_more_than_was_learned_changes_nothing(subject):
    X, y, _ = subject.draw_data()
    model = subject.make_estimator().fit(X, y)
    before = pickle.dumps(model)
    for arguments in [(X, y, 2), (X, np.full(90, "unknown")), (X, np.full(90, y[0]))]:
        with pytest.raises(ValueError, match="were not learned"):
            model.forget(*arguments)
    with pytest.raises(ValueError, match="Cannot forget all rows"):
        model.forget(X, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("estimator", "row"),
    [
        (GaussianNB(), [50, 1]),
        (MultinomialNB(), [4, 0]),
        (BernoulliNB(), [0, 1]),
        (CategoricalNB(), [7, 1]),
        (MixedNB(numeric="binned"), [7, 1]),
        (MixedNB({0: "bernoulli", 1: "ignore"}), [0, 1]),
    ],
)
def test_forgetting_an_impossible_row_raises(estimator, row):
    model = estimator.fit([[1, 0], [1, 1], [1, 1], [0, 1], [1, 0]], [0, 0, 0, 1, 1])
    with pytest.raises(ValueError, match="were not learned"):
        model.forget([row], [0])


@each_gaussian
@pytest.mark.parametrize("n_classes", [1, 3])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_forgetting_an_outlier_is_accurate_or_raises(make_estimator, n_classes, offset):
    X, y = offset + np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % n_classes
    expected, raised = make_estimator().fit(X, y).summary().table(0).values, []
    for exponent in (1, 2, 3, 4, 5, 6, 8, 12, 20, 60):
        row = [[offset + 10.0**exponent, offset]]
        model = make_estimator().fit(X, y).partial_fit(row, [0])
        try:
            model.forget(row, [0])
        except ValueError as error:
            assert "Column 0 has a value so extreme" in str(error)
            assert model.class_count_.sum() == 61
            raised.append(exponent)
        else:
            assert_allclose(model.summary().table(0).values, expected, rtol=1e-5)
    assert min(raised) > 4


def test_forgetting_a_count_that_dominated_its_class_raises():
    model = MultinomialNB().fit([[0.3, 2], [1e18, 0], [1, 1]], [0, 0, 1])
    with pytest.raises(ValueError, match="Column 0 has a value so large"):
        model.forget([[1e18, 0]], [0])


@each_gaussian
@pytest.mark.parametrize("constant", [0, 0.1, 1.7e9])
def test_a_column_that_becomes_constant_is_no_evidence(make_estimator, constant):
    rng = np.random.default_rng(0)
    X, y = np.c_[np.full(40, constant), rng.normal(size=40)], np.arange(40) % 3
    X[30:, 0] += rng.uniform(1, 100, 10)
    model = make_estimator().fit(X, y).forget(X[30:], y[30:])
    expected = make_estimator().fit(X[:30], y[:30])
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-9)


def test_forgotten_levels_and_classes_leave_the_file():
    X = pd.DataFrame({"city": ["Oslo", "Rome", "Oslo", "Rome", "private-city"]})
    y, weights = np.array(["a", "b", "a", "b", "private-label"]), np.linspace(0.1, 0.7, 5)
    model, file = MixedNB().fit(X, y, weights).forget(X[4:], y[4:], weights[4:]), io.BytesIO()
    fastnb.save(model, file)
    for data in (file.getvalue(), pickle.dumps(model)):
        assert b"Oslo" in data and b"private" not in data.replace(b"\0", b"")


def test_declared_classes_and_given_priors_keep_an_emptied_class():
    X, y = np.arange(8.0).reshape(4, 2), np.array([0, 0, 1, 1])
    declared = MultinomialNB().partial_fit(X, y, classes=[0, 1])
    for model in (declared, MultinomialNB(class_prior=[0.5, 0.5]).fit(X, y)):
        assert_array_equal(model.forget(X[2:], y[2:]).class_count_, [2, 0])


@pytest.mark.parametrize("factor", [0, -1, 1.5, np.nan, "0.5", None, True])
def test_an_invalid_decay_factor_raises(factor):
    with pytest.raises(ValueError, match=r"'factor' parameter must be a float in the range"):
        GaussianNB().fit([[0], [1]], [0, 1]).decay(factor)


@each_subject
def test_partial_fit_adds_classes_as_they_appear(subject):
    X, y, _ = subject.draw_data()
    model = subject.make_estimator()
    for label in sorted(set(y), reverse=True):
        model.partial_fit(*select_rows((X, y), y == label))
    subject.assert_equal(model, subject.make_estimator().fit(X, y), X)


def test_declared_classes_survive_pickles_and_files(tmp_path):
    model = GaussianNB().partial_fit([[0], [1]], [0, 1], classes=[0, 1]).partial_fit([[2]], [1])
    fastnb.save(model, tmp_path / "model.fnb")
    for copy in (model, pickle.loads(pickle.dumps(model)), fastnb.load(tmp_path / "model.fnb")):
        with pytest.raises(ValueError, match="do not exist in the initial classes"):
            copy.decay(0.5).partial_fit([[2]], [2])


def test_a_new_class_must_match_the_priors_and_the_label_type():
    model = GaussianNB(priors=[0.5, 0.5]).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="Number of priors"):
        model.partial_fit([[2]], [2])
    with pytest.raises(ValueError, match="Mix of label input types"):
        model.partial_fit([[2]], ["1"])
    assert model.classes_.tolist() == [0, 1]


@each_seed
@pytest.mark.parametrize("likelihood", ["multinomial", "complement", "bernoulli"])
def test_text_forgets_and_decays(likelihood, seed):
    rng, y = np.random.default_rng(seed), np.arange(60) % 3
    X = [" ".join(f"w{word}" for word in rng.integers(20 * label, 200, 8)) for label in y]
    weights = rng.uniform(0.1, 2, 60)

    def fit_rows(rows, weights):
        return fastnb.TextNB(likelihood=likelihood).fit(X[rows], y[rows], weights[rows])

    model = fit_rows(slice(60), weights).forget(X[20:], y[20:], weights[20:])
    expected = fit_rows(slice(20), weights)
    assert model.vocabulary_ == expected.vocabulary_
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-9)
    model.decay(0.3).partial_fit(X[20:], y[20:], sample_weight=weights[20:])
    expected = fit_rows(slice(60), weights * np.repeat([0.3, 1], [20, 40]))
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-9)


@each_gaussian
def test_a_small_sliding_window_equals_a_fit_of_its_rows(make_estimator):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(5, 2, 100), rng.random(100) < 0.1, rng.poisson(0.2, 100) * 1000.5]
    y = rng.integers(3, size=100)
    model = make_estimator().fit(X[:12], y[:12])
    for i in range(1, 88):
        model.partial_fit(X[[i + 11]], y[[i + 11]]).forget(X[[i - 1]], y[[i - 1]])
        expected = make_estimator().fit(X[i : i + 12], y[i : i + 12])
        assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)
