"""Known bugs of naive Bayes libraries, each tested on every estimator that it applies to.

Batches, weights, repeated sparse entries and wide indices are in test_contract.py and
test_parity.py, validation in inputs/test_validation.py, and memory in test_memory.py.
"""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from tests.assertions import (
    assert_distribution,
    assert_same_attributes,
    assert_same_model,
    assert_scores,
)
from tests.cases import (
    BERNOULLI,
    CATEGORICAL,
    COMPLEMENT,
    GAUSSIAN,
    LAYOUTS,
    MAIN_LAYOUTS,
    MULTINOMIAL,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
each_layout = pytest.mark.parametrize("layout", MAIN_LAYOUTS)


def test_a_single_labelled_row(family):
    model = family.make_fastnb().fit([[1.0, 2]], ["only"])
    rows = [[1.0, 2], [3, 0]]
    assert_array_equal(model.predict_proba(rows), 1)
    assert_array_equal(model.predict_log_proba(rows), 0)
    assert_array_equal(model.predict(rows), "only")


def test_one_row_for_each_class(family):
    X, y = family.draw_data(3, 6, 3)
    assert_same_model(family, family.make_fastnb().fit(X, y), family.make_naive().fit(X, y), X)


@each_layout
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_all_columns_constant(family, value, layout):
    X, y = np.full((4, 2), value), [0, 1, 1, 1]
    model = family.make_fastnb().fit(LAYOUTS[layout](X), y)
    if family is GAUSSIAN:
        assert_allclose(model.predict_proba(LAYOUTS[layout](np.r_[X, X + 5])), [[0.25, 0.75]] * 8)
    else:
        assert_same_model(family, model, family.make_naive().fit(X, y), X)


@each_layout
def test_zero_variance_without_smoothing(layout):
    X, y = np.array([[0.0, 1], [0, 2], [1, 1], [3, 2]]), [0, 0, 1, 1]
    model = GAUSSIAN.make_fastnb(var_smoothing=0).fit(X, y)
    assert_distribution(model.predict_proba(LAYOUTS[layout](X)))
    assert_array_equal(model.predict(LAYOUTS[layout](X)), y)


@each_layout
@pytest.mark.parametrize("family", [MULTINOMIAL, BERNOULLI, CATEGORICAL], ids=repr)
def test_zero_times_log_zero_is_zero(family, layout):
    X, y = family.draw_data(12, 19)
    X[y == 0, ::3] = 0
    X[y == 1, 1] = 1
    reference = family.make_naive(alpha=0).fit(X, y)
    joint = reference.predict_joint_log_proba(X)
    assert np.isinf(joint).any()
    model = family.make_fastnb(alpha=0).fit(LAYOUTS[layout](X), y)
    assert_same_attributes(family, model, reference)
    assert_scores(model, LAYOUTS[layout](X), joint)


@each_layout
@pytest.mark.parametrize("n_rows", [300, 50_000])
@pytest.mark.parametrize("family", [BERNOULLI, CATEGORICAL], ids=repr)
def test_weight_rounding_leaves_zero_counts_exact(family, n_rows, layout):
    X, y = family.draw_data(n_rows, 6, 2, dtype="bool")
    X[y == 0, 2] = True
    weights, absent = np.random.default_rng(0).random(n_rows), np.zeros((1, 6))
    model = family.make_fastnb(alpha=0).fit(LAYOUTS[layout](X.astype(float)), y, weights)
    assert_array_equal(model.predict_proba(LAYOUTS[layout](absent)), [[0, 1]])


# Not BernoulliNB: as in scikit-learn, its statistics hold no count of absences.
@each_layout
@pytest.mark.parametrize("family", [GAUSSIAN, MULTINOMIAL, COMPLEMENT, CATEGORICAL], ids=repr)
def test_a_small_weight_is_not_absorbed_by_large_ones(family, layout):
    X, y = np.array([[1.0, 2], [0, 1], [1, 0], [2, 1]]), [0, 0, 1, 1]
    weights = [1e10, 0.3, 1, 1]
    model = family.make_fastnb().fit(LAYOUTS[layout](X), y, weights)
    assert_same_model(family, model, family.make_naive().fit(X, y, weights), X)


@pytest.mark.parametrize("family", [MULTINOMIAL, COMPLEMENT, BERNOULLI, CATEGORICAL], ids=repr)
def test_a_stored_zero_is_a_zero_without_smoothing(family):
    X, y = np.array([[1.0, 3, 0], [3, 1, 1]]), [0, 1]
    model = family.make_fastnb(alpha=0).fit(X, y)
    stored = sp.csr_array(([1.0, 3, 0], [0, 1, 2], [0, 3]), shape=(1, 3))
    assert_distribution(model.predict_proba(stored))
    assert_allclose(model.predict_proba(stored), model.predict_proba(X[:1]))


def test_complement_without_smoothing_on_a_word_exclusive_to_one_class():
    model = COMPLEMENT.make_fastnb(alpha=0).fit([[1, 3, 0], [3, 1, 1]], [0, 1])
    expected = np.array([(5 / 3) ** 2, 4**2])
    assert_allclose(model.predict_proba([[2, 0, 0]])[0], expected / expected.sum())
    assert_allclose(model.predict_proba([[2, 0, 1]])[0], [0, 1])


def test_complement_counts_have_no_cancellation_error_with_a_huge_class():
    X, y = np.array([[1e18, 1], [1, 2], [2, 1]]), [0, 1, 2]
    model = COMPLEMENT.make_fastnb().fit(X, y)
    assert_same_attributes(COMPLEMENT, model, COMPLEMENT.make_naive().fit(X, y))


def test_complement_norm_with_one_feature():
    model = COMPLEMENT.make_fastnb(norm=True).fit([[1], [2]], [0, 1])
    assert_allclose(model.predict_proba([[3]]), 0.5)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("family", [MULTINOMIAL, COMPLEMENT, BERNOULLI], ids=repr)
def test_a_vector_of_alphas_is_indexed_by_feature(family, n_classes):
    X, y = family.draw_data(30, 4, n_classes)
    alpha = np.array([1.0, 5, 0.1, 2])
    model = family.make_fastnb(alpha=alpha).fit(X, y)
    assert_same_model(family, model, family.make_naive(alpha=alpha).fit(X, y), X)


@each_layout
@pytest.mark.parametrize("position", [0, 30, 60])
def test_an_outlier_with_zero_weight_is_ignored(family, position, layout):
    X, y = family.draw_data()
    outlier = 1e6 if family is CATEGORICAL else 1e200
    model = family.make_fastnb().fit(
        LAYOUTS[layout](np.insert(X, position, outlier, axis=0)),
        np.insert(y, position, 0),
        np.insert(np.ones(len(y)), position, 0),
    )
    assert_same_model(family, model, family.make_naive().fit(X, y), X)


@pytest.mark.parametrize("absent", [0, 1, 3])
@pytest.mark.parametrize("cause", ["declared", "zero weight"])
def test_a_class_without_rows_is_never_predicted(family, cause, absent):
    X, y = family.draw_data(n_classes=4)
    seen = y != absent
    if cause == "declared":
        model = family.make_fastnb().partial_fit(X[seen], y[seen], classes=range(4))
    else:
        model = family.make_fastnb().fit(X, y, sample_weight=seen.astype(float))
    joint = family.make_naive().fit(X[seen], y[seen]).predict_joint_log_proba(X)
    assert_scores(model, X, np.insert(joint, absent, -np.inf, axis=1))


@pytest.mark.parametrize("family", [GAUSSIAN, MULTINOMIAL, BERNOULLI, CATEGORICAL], ids=repr)
def test_a_prior_of_zero_excludes_the_class(family):
    X, y = family.draw_data()
    parameters = {"priors" if family is GAUSSIAN else "class_prior": [0, 0.4, 0.6]}
    model = family.make_fastnb(**parameters).fit(X, y)
    assert_same_model(family, model, family.make_naive(**parameters).fit(X, y), X)


def test_class_counts_exceed_float32_precision(family):
    X, y = family.draw_data(4, 3, 2, dtype="float32", sort=True)
    model = family.make_fastnb().partial_fit(X, y, [0, 1], np.array([2**24, 0, 0, 1], "float32"))
    for _ in range(10):
        model.partial_fit(X[:1], [0])
    assert model.class_count_[0] == 2**24 + 10


@each_layout
def test_float32_input_is_summed_in_float64(family, layout):
    index = np.arange(200_000)
    X, y = np.repeat(1001.0 + index[:, None] % 2, 2, axis=1), index // 100_000
    model = family.make_fastnb().fit(LAYOUTS[layout](X.astype("float32")), y)
    ends = [0, 1, -2, -1]
    assert_same_attributes(family, model, family.make_naive().fit(X[ends], y[ends], [50_000] * 4))


@pytest.mark.parametrize("layout", ["C", "fortran", "csr"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
@pytest.mark.parametrize("family", [GAUSSIAN, MULTINOMIAL, COMPLEMENT, BERNOULLI], ids=repr)
def test_integer_sums_do_not_overflow(family, dtype, layout):
    X, y = family.draw_data(600, 3, 2, dtype=dtype)
    X[::2, 0] = np.iinfo(dtype).max
    model = family.make_fastnb().fit(LAYOUTS[layout](X), y)
    assert_same_attributes(family, model, family.make_naive().fit(X, y))


@pytest.mark.parametrize("dtype", ["bool", "uint8"])
def test_boolean_counts_exceed_sixteen_bits(family, dtype):
    X, y = np.ones((140_002, 3), dtype), np.zeros(140_002, int)
    X[-2:], y[-1] = 0, 1
    rows = [0, -2, -1]
    reference = family.make_naive().fit(X[rows], y[rows], [140_000, 1, 1])
    assert_same_attributes(family, family.make_fastnb().fit(X, y), reference)


@each_layout
@pytest.mark.parametrize(
    ("dtype", "unit"),
    [
        ("float64", 1e-12),
        ("float64", 1e-120),
        ("float64", 1e120),
        ("float32", 1e-25),
        ("float32", 1e25),
    ],
)
def test_units_do_not_change_a_gaussian_posterior(dtype, unit, layout):
    X, y = GAUSSIAN.draw_data()
    scaled = LAYOUTS[layout]((X * unit).astype(dtype))
    assert_allclose(
        GAUSSIAN.make_fastnb().fit(scaled, y).predict_proba(scaled),
        GAUSSIAN.make_naive().fit(X, y).predict_proba(X),
        atol=1e-9 if dtype == "float64" else 1e-4,
    )


@pytest.mark.parametrize("scale", [1e-9, 1e-200, 1e200])
def test_very_small_and_very_large_weights(family, scale):
    X, y = family.draw_data()
    weights = scale * np.linspace(1, 2, len(y))
    model = family.make_fastnb().fit(X[:30], y[:30], weights[:30])
    model.partial_fit(X[30:], y[30:], sample_weight=weights[30:])
    assert_same_model(family, model, family.make_naive().fit(X, y, weights), X)


def test_wide_rows_do_not_underflow(family):
    X, y = family.draw_data(12, 2000)
    joint = family.make_naive().fit(X, y).predict_joint_log_proba(X)
    assert np.abs(joint).min() > 750
    assert_scores(family.make_fastnb().fit(X, y), X, joint)


@pytest.mark.parametrize("container", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("binarize", [0.0, 1.5])
def test_duplicate_entries_are_summed_before_they_are_binarized(binarize, container):
    X = container(([1.0, 1, 2, -2], [0, 0, 1, 1], [0, 2, 4]), shape=(2, 2))
    model = BERNOULLI.make_fastnb(binarize=binarize).fit(X, [0, 1])
    assert_array_equal(model.feature_count_, [[1, 0], [0, 0]])
    assert_allclose(model.predict_proba(X), model.predict_proba(X.toarray()))


def test_duplicate_entries_are_summed_before_the_sign_check(family):
    X = sp.csr_array(([3.0, -1, 1, 2], [0, 0, 1, 0], [0, 3, 4]), shape=(2, 2))
    dense = X.toarray()
    model = family.make_fastnb().fit(X, [0, 1])
    assert_same_attributes(family, model, family.make_naive().fit(dense, [0, 1]))


@pytest.mark.parametrize("rows", [[0, 1, 2], [2, 1, 0]])
def test_a_constant_true_column_gives_false_zero_probability_in_any_entry_order(rows):
    X = sp.csc_array(([1, 1, 1, 1], [1, *rows], [0, 0, 1, 4, 4]), shape=(3, 4))
    model = BERNOULLI.make_fastnb(alpha=0).fit(X, [0, 0, 0], [0.1, 0.2, 0.3])
    assert model.predict_joint_log_proba([[0, 1, 0, 0]]) == -np.inf
    assert_allclose(model.predict_joint_log_proba([[0, 1, 1, 0]]), np.log(1 / 3))


@pytest.mark.parametrize("container", [sp.csr_matrix, sp.coo_array])
def test_small_sparse_matrix_gives_the_dense_counts(container):
    model = MULTINOMIAL.make_fastnb().fit(container(np.eye(4)), [0, 0, 1, 1])
    assert_array_equal(model.feature_count_, [[1, 1, 0, 0], [0, 0, 1, 1]])


@pytest.mark.parametrize("n_rows", [1, 5, 5000])
def test_float32_scores_that_overflow_are_computed_in_float64(n_rows):
    model = GAUSSIAN.make_fastnb().fit(np.float32([[-1], [1], [-2], [2]]), [0, 0, 1, 1])
    X = np.zeros((n_rows, 1), np.float32)
    X[-1] = 1e20
    assert model.predict(X).tolist() == [0] * (n_rows - 1) + [1]
    assert model.predict_proba(X)[-1].tolist() == [0, 1]
    assert model.compile().predict_one(X[-1]) == 1


def test_an_extreme_sparse_row_does_not_change_the_row_before_it():
    model = GAUSSIAN.make_fastnb().fit(
        [[1e300, 0], [1e300, 1], [1e300, 5], [1e300, 6]], [0, 0, 1, 1]
    )
    X = sp.csr_array([[1e300, 6], [-np.finfo(float).max, 1]])
    assert_array_equal(model.predict_proba(X)[:1], model.predict_proba(X[:1]))
    assert model.predict(X)[0] == 1


@pytest.mark.parametrize(("value", "threshold"), [(2**63 - 1, 1e19), (2**53 + 1, 2.0**53)])
def test_huge_integers_are_compared_with_the_threshold_as_floats(value, threshold):
    X = np.array([[value, 0], [0, value]])
    assert not BERNOULLI.make_fastnb(binarize=threshold).fit(X, [0, 1]).feature_count_.any()
