"""The numerical contract, as properties of small random data sets."""

import copy
import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.assertions import (
    assert_distribution,
    assert_same_attributes,
    assert_same_model,
    assert_scores,
    list_attribute_arrays,
    snapshot_state,
)
from tests.cases import (
    BERNOULLI,
    CATEGORICAL,
    COMPLEMENT,
    DISCRETE,
    GAUSSIAN,
    LAYOUTS,
    MAIN_LAYOUTS,
    MULTINOMIAL,
    SCORING_METHODS,
)

problems = st.fixed_dictionaries(
    {
        "n_rows": st.integers(12, 70),
        "n_features": st.integers(1, 18),
        "n_classes": st.integers(1, 6),
        "seed": st.integers(0, 10_000),
        "sort": st.booleans(),
    }
)
layouts = st.sampled_from(MAIN_LAYOUTS).map(LAYOUTS.get)


def draw_weights(y, seed):
    """Draw integer weights with some zeros, and a positive total in every class."""
    weights = np.random.default_rng(seed).integers(4, size=len(y))
    weights[np.unique(y, return_index=True)[1]] = 2
    weights[-1] = 1
    return weights


@given(problem=problems, convert=layouts, smoothing=st.floats(1e-6, 10))
def test_weighted_fits_match_the_formulas(family, problem, convert, smoothing):
    X, y = family.draw_data(**problem)
    weights = np.random.default_rng(problem["seed"]).lognormal(size=len(y))
    parameters = {"var_smoothing" if family is GAUSSIAN else "alpha": smoothing}
    reference = family.make_naive(**parameters).fit(X, y, weights)
    model = family.make_fastnb(**parameters).fit(convert(X), y, weights)
    assert_same_attributes(family, model, reference)
    unseen_rows, _ = family.draw_data(**{**problem, "seed": problem["seed"] + 1})
    assert_scores(model, convert(unseen_rows), reference.predict_joint_log_proba(unseen_rows))


@given(
    problem=problems,
    boundaries=st.sets(st.integers(1, 11)),
    convert=layouts,
    weighted=st.booleans(),
    score_between=st.booleans(),
)
def test_batched_partial_fit_equals_fit(
    family, problem, boundaries, convert, weighted, score_between
):
    X, y = family.draw_data(**problem)
    weights = np.linspace(0.1, 3, len(y)) if weighted else None
    model = family.make_fastnb()
    for start, stop in pairwise([0, *sorted(boundaries), len(y)]):
        rows = slice(start, stop)
        model.partial_fit(
            convert(X[rows]), y[rows], np.unique(y), weights[rows] if weighted else None
        )
        if score_between:
            assert_distribution(model.predict_proba(X))
    assert_same_model(family, model, family.make_naive().fit(X, y, weights), X)


def test_partial_fit_continues_a_fit(family):
    X, y = family.draw_data()
    model = family.make_fastnb().fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    assert_same_model(family, model, family.make_naive().fit(X, y), X)


@given(problem=problems, convert=layouts)
def test_an_integer_weight_equals_repeated_rows(family, problem, convert):
    X, y = family.draw_data(**problem)
    weights = draw_weights(y, problem["seed"])
    model = family.make_fastnb().fit(convert(X), y, weights)
    copies = family.make_naive().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_same_model(family, model, copies, X)


@pytest.mark.parametrize("n_jobs", [1, 2, 5, -1, -2, -1000])
def test_the_model_is_independent_of_n_jobs(family, n_jobs):
    X, y = family.draw_data(12_000, 20)
    model = family.make_fastnb(n_jobs=n_jobs).fit(X, y)
    assert_same_model(family, model, family.make_sklearn().fit(X, y), X)


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
@pytest.mark.parametrize("n_rows", [300, 30_000])
def test_variances_are_accurate_with_a_large_offset(n_rows, layout):
    X, y = GAUSSIAN.draw_data(n_rows, 9)
    X[:, ::2] += 1.7e9
    offsets = np.where(np.arange(9) % 2, 0, 1.7e9)
    centred = GAUSSIAN.make_sklearn().fit(X - offsets, y)
    model = GAUSSIAN.make_fastnb().fit(LAYOUTS[layout](X), y)
    assert_allclose(model.var_, centred.var_, rtol=1e-9)
    assert_allclose(model.theta_, centred.theta_ + offsets, rtol=1e-14, atol=1e-13)


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
@pytest.mark.parametrize(("dtype", "offset"), [("float64", 1.7e9), ("float32", 1e5)])
def test_scores_are_accurate_with_a_large_offset(dtype, offset, layout):
    X, y = GAUSSIAN.draw_data(100, 9)
    X[:, ::2] += offset
    X[y == 1, 1] -= offset  # the classes need different shifts
    X = X.astype(dtype)
    model = GAUSSIAN.make_fastnb(var_smoothing=0).fit(X, y)
    # Means near 1.7e9 are rounded to 2e-7, so the formula must start from the model's own.
    reference = GAUSSIAN.make_naive().fit(X, y)
    reference.theta_, reference.var_ = model.theta_.tolist(), model.var_.tolist()
    assert_scores(model, LAYOUTS[layout](X), reference.predict_joint_log_proba(X))


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
@pytest.mark.parametrize("first_weight", [1, 1e-30, 0])
def test_variances_are_accurate_with_an_outlier_in_the_first_row(first_weight, layout):
    X, y = GAUSSIAN.draw_data(3000, 3)
    X[0] = 1e12
    weights = np.r_[first_weight, np.ones(len(y) - 1)]
    model = GAUSSIAN.make_fastnb(var_smoothing=0).fit(LAYOUTS[layout](X), y, weights)
    assert_same_attributes(GAUSSIAN, model, GAUSSIAN.make_naive(var_smoothing=0).fit(X, y, weights))


@pytest.mark.parametrize("family", DISCRETE, ids=repr)
@given(problem=problems, convert=layouts)
def test_probabilities_are_a_distribution_without_smoothing(family, problem, convert):
    X, y = family.draw_data(**problem)
    model = family.make_fastnb(alpha=0).fit(convert(X), y)
    rows = convert(family.draw_data(**{**problem, "seed": problem["seed"] + 1})[0])
    probabilities = model.predict_proba(rows)
    assert_distribution(probabilities)
    assert_allclose(np.exp(model.predict_log_proba(rows)), probabilities, atol=1e-12)
    chosen = probabilities[np.arange(len(y)), model.predict(rows)]
    assert_allclose(chosen, probabilities.max(axis=1))


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "value"), [("float64", 1e100), ("float64", 1e308), ("float32", 3e38)]
)
def test_probabilities_are_a_distribution_for_huge_finite_values(family, dtype, value, layout):
    X, y = family.draw_data(dtype=dtype)
    model = family.make_fastnb().fit(X, y)
    X[::2, 1:3] = value
    assert_distribution(model.predict_proba(LAYOUTS[layout](X)))


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
@pytest.mark.parametrize("family", [MULTINOMIAL, BERNOULLI, CATEGORICAL], ids=repr)
def test_zero_likelihood_in_every_class_gives_the_prior(family, layout):
    X, y = np.array([[1.0, 0], [0, 1], [0, 1], [0, 1]]), [0, 1, 1, 1]
    model = family.make_fastnb(alpha=0).fit(X, y)
    rows = LAYOUTS[layout](np.array([[1.0, 1], [1, 0]]))
    assert_allclose(model.predict_proba(rows), [[0.25, 0.75], [1, 0]])
    assert_allclose(model.predict_log_proba(rows), [np.log([0.25, 0.75]), [0, -np.inf]])
    assert_array_equal(model.predict(rows), [1, 0])
    assert_array_equal(model.predict_joint_log_proba(rows)[0], -np.inf)


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("constant", [0, 0.1, 1e6])
def test_an_uninformative_column_affects_only_the_joint(constant, dtype, layout):
    X, y = GAUSSIAN.draw_data(dtype=dtype)
    extended = np.insert(X, 2, constant, axis=1)
    model = GAUSSIAN.make_fastnb().fit(LAYOUTS[layout](extended), y)
    reference = GAUSSIAN.make_naive().fit(extended, y)
    extended[:, 2] += 1e4
    rows, tolerance = LAYOUTS[layout](extended), 1e-8 if dtype == "float64" else 1e-4
    reduced = GAUSSIAN.make_naive().fit(X, y)
    assert_allclose(model.predict_proba(rows), reduced.predict_proba(X), atol=tolerance)
    assert_array_equal(model.predict(rows), reduced.predict(X))
    assert_scores(model, rows, reference.predict_joint_log_proba(extended))


def test_an_uninformative_word_affects_only_the_joint():
    model = MULTINOMIAL.make_fastnb().fit([[3, 1, 2], [1, 3, 2]], [0, 1])
    row = [[1, 0, 1e17]]
    assert_allclose(model.predict_proba(row), [[2 / 3, 1 / 3]])
    assert_allclose(model.predict_joint_log_proba(row), 1e17 * np.log(1 / 3))


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "code"),
    [("uint8", 255), ("int64", 2**32), ("int64", 2**63 - 1), ("uint64", 2**63), ("float64", 1e30)],
)
def test_an_unseen_level_is_ignored(dtype, code, layout):
    X, y = CATEGORICAL.draw_data(dtype=dtype, skew=0.5)
    model = CATEGORICAL.make_fastnb().fit(X, y)
    rows = X.copy()
    rows[:, 0] = code
    rows[:, -1] = model.n_categories_[-1]
    joint = CATEGORICAL.make_naive().fit(X[:, 1:-1], y).predict_joint_log_proba(X[:, 1:-1])
    assert_scores(model, LAYOUTS[layout](rows), joint)


def test_a_gap_in_the_codes_is_smoothed():
    model = CATEGORICAL.make_fastnb().fit([[0], [0], [2]], [0, 0, 1])
    assert_allclose(model.predict_joint_log_proba([[1]]), np.log([[2 / 3 / 5, 1 / 3 / 4]]))


def test_categories_grow_and_never_shrink_between_batches():
    X, y = np.array([[0, 300], [1, 0], [70_000, 1], [2, 0]]), np.array([0, 1, 1, 0])
    model = CATEGORICAL.make_fastnb()
    for row in range(4):
        model.partial_fit(X[[row]], y[[row]], classes=[0, 1])
    assert_same_model(CATEGORICAL, model, CATEGORICAL.make_naive().fit(X, y), X)


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
def test_fractional_codes_are_truncated_with_a_warning(layout):
    X, y = CATEGORICAL.draw_data()
    with pytest.warns(UserWarning, match="MixedNB"):
        model = CATEGORICAL.make_fastnb().fit(LAYOUTS[layout](X + 0.75), y)
    assert_same_model(CATEGORICAL, model, CATEGORICAL.make_naive().fit(X, y), X)


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
@pytest.mark.parametrize("family", [MULTINOMIAL, COMPLEMENT], ids=repr)
def test_negative_counts_are_scored(family, layout):
    X, y = family.draw_data()
    joint = family.make_sklearn().fit(X, y).predict_joint_log_proba(X - 0.5)
    assert_scores(family.make_fastnb().fit(X, y), LAYOUTS[layout](X - 0.5), joint)


@pytest.mark.parametrize("layout", [*MAIN_LAYOUTS, "csr-unsorted", "csr-repeated", "csc-repeated"])
def test_no_call_writes_to_its_input(family, layout):
    X, y = family.draw_data()
    X, weights, classes = LAYOUTS[layout](X), np.linspace(0, 2, len(y)), np.array([2, 0, 1])
    arrays = [X] if isinstance(X, np.ndarray) else [X.data, X.indices, X.indptr]
    arrays += [y, weights, classes]
    before = copy.deepcopy(arrays)
    family.make_fastnb().partial_fit(X, y, classes, weights)
    model = family.make_fastnb().fit(X, y, weights)
    for name in SCORING_METHODS:
        getattr(model, name)(X)
    for array, original in zip(arrays, before, strict=True):
        assert_array_equal(array, original)
        assert array.flags.writeable


def test_the_model_does_not_alias_its_input(family):
    X, y = family.draw_data()
    prior, weights, classes = np.array([0.2, 0.5, 0.3]), np.linspace(1, 2, len(y)), np.arange(3)
    parameters = {"priors" if family is GAUSSIAN else "class_prior": prior}
    rows, reference = X.copy(), family.make_naive(**parameters).fit(X, y, weights)
    model = family.make_fastnb(**parameters)
    for half in (slice(30), slice(30, None)):
        model.partial_fit(X[half], y[half], classes, weights[half])
    for array in (X, y, weights, prior, classes):
        array[...] = 1
    assert_same_model(family, model, reference, rows)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_parameters_are_recorded_when_fitting(family, method):
    X, y = family.draw_data()
    smoothing = "var_smoothing" if family is GAUSSIAN else "alpha"
    model = family.make_fastnb().partial_fit(X, y, classes=[0, 1, 2])
    getattr(model, method)(X, y).set_params(**{smoothing: 5.0})
    copies = 1 if method == "fit" else 2
    assert_same_model(family, model, family.make_naive().fit(X, y, np.full(len(y), copies)), X)

    reference = family.make_naive(**{smoothing: 5.0}).fit(X, y, np.full(len(y), copies + 1))
    assert_same_model(family, model.partial_fit(X, y), reference, X)


def test_scoring_does_not_modify_the_estimators_dict(family):
    X, y = family.draw_data()
    model = family.make_fastnb().partial_fit(X, y, classes=[0, 1, 2])
    before = dict(vars(model))
    for name in SCORING_METHODS:
        getattr(model, name)(X)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


@pytest.mark.parametrize("score_first", [False, True])
@pytest.mark.parametrize(
    "duplicate",
    [lambda m: pickle.loads(pickle.dumps(m)), copy.deepcopy],
    ids=["pickle", "deepcopy"],
)
def test_a_copy_is_updated_independently(family, duplicate, score_first):
    X, y = family.draw_data()
    model = family.make_fastnb().partial_fit(X[:30], y[:30], classes=[0, 1, 2])
    if score_first:
        model.predict(X)
    duplicated = duplicate(model).partial_fit(X[30:], y[30:])
    assert_same_model(family, duplicated, family.make_naive().fit(X, y), X)
    assert_same_model(family, model, family.make_naive().fit(X[:30], y[:30]), X)


def test_an_attribute_once_read_does_not_change_with_the_next_batch(family):
    X, y = family.draw_data()
    model = family.make_fastnb().fit(X, y)
    arrays = [table for name in family.attributes for table in list_attribute_arrays(model, name)]
    before = copy.deepcopy(arrays)
    model.partial_fit(X[:9], y[:9]).predict(X)
    for table, original in zip(arrays, before, strict=True):
        assert_array_equal(table, original)


@pytest.mark.parametrize("pickled", [False, True])
def test_fitted_attributes_reject_edits_in_place(family, pickled):
    X, y = family.draw_data()
    model = family.make_fastnb().fit(X, y)
    before = snapshot_state(family, model, X)
    if pickled:
        model = pickle.loads(pickle.dumps(model))
    for name in (*family.attributes, "classes_"):
        value = getattr(model, name)
        if not np.isscalar(value):
            assert isinstance(value, np.ndarray | tuple)
            for table in list_attribute_arrays(model, name):
                with pytest.raises(ValueError, match="read-only"):
                    table[0] = 1
    assert snapshot_state(family, model, X) == before


def test_results_share_no_memory_between_calls(family):
    X, y = family.draw_data()
    model = family.make_fastnb().fit(X, y)
    for name in SCORING_METHODS:
        for rows in (X, X[:1]):
            first = getattr(model, name)(rows)
            expected = first.copy()
            first[...] = 7
            assert_array_equal(getattr(model, name)(rows), expected)
            assert_array_equal(first, 7)
