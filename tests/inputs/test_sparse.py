"""COO input equals its CSR conversion, whatever the order of its entries."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes

from fastnb import BernoulliNB, MultinomialNB, NaiveBayesCV

Y = np.arange(12) % 2


def draw_coo(rng, sort_axis, dtype="float64"):
    """A matrix with duplicate entries and empty rows."""
    coords = rng.integers([12, 5], size=(rng.integers(1, 40), 2)).T
    if sort_axis is not None:
        coords = coords[:, coords[sort_axis].argsort()]
    return sp.coo_array((rng.integers(200, size=coords.shape[1]).astype(dtype), coords), (12, 5))


@given(
    seed=st.integers(0, 10**6),
    sort_axis=st.sampled_from([0, 1, None]),
    dtype=st.sampled_from(["float64", "float32", "uint8", "bool"]),
)
def test_coo_matches_sklearn(seed, sort_axis, dtype):
    X = draw_coo(np.random.default_rng(seed), sort_axis, dtype)
    dense = X.toarray().astype(np.float64)
    for model in (MultinomialNB(), BernoulliNB(binarize=150)):
        reference = getattr(naive_bayes, type(model).__name__)()
        reference.set_params(**{name: getattr(model, name) for name in reference.get_params()})
        assert_array_equal(model.fit(X, Y).feature_count_, reference.fit(dense, Y).feature_count_)
        assert_allclose(model.predict_proba(X), reference.predict_proba(dense), atol=1e-9)
    assert_array_equal(X.toarray(), dense)


@pytest.mark.parametrize("sort_axis", [0, 1])
def test_sorted_coo_supports_row_selection(sort_axis):
    X = draw_coo(np.random.default_rng(0), sort_axis)
    actual, expected = (
        NaiveBayesCV(MultinomialNB(), {"alpha": [1, 50]}, cv=2).fit(rows, Y).cv_results_
        for rows in (X, X.toarray())
    )
    assert_allclose(actual["mean_test_score"], expected["mean_test_score"])


@pytest.mark.parametrize("sort_axis", [0, 1, None])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("entry", "index"), [(0, -1), (-1, 12), (-1, 2**31 - 1)])
def test_coo_index_out_of_range_is_rejected(sort_axis, axis, entry, index):
    X = draw_coo(np.random.default_rng(0), sort_axis)
    model = MultinomialNB().fit(X, Y)
    X.coords[axis][entry] = index
    search = NaiveBayesCV(MultinomialNB(), {"alpha": [1]}, cv=2)
    for call in (
        model.predict,
        model.explain,
        lambda X: model.fit(X, Y),
        lambda X: search.fit(X, Y),
    ):
        with pytest.raises(ValueError, match="out of range"):
            call(X)


@given(seed=st.integers(0, 10**6))
def test_single_csc_row_equals_dense_row(seed):
    X = draw_coo(np.random.default_rng(seed), None).toarray()
    model = MultinomialNB().fit(X, Y)
    actual = [model.predict_joint_log_proba(sp.csc_array(row[None]))[0] for row in X]
    assert_allclose(actual, model.predict_joint_log_proba(X), rtol=1e-12)
