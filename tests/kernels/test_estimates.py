"""Labels of large batches are estimated in float32, and must equal those of float64."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastnb.scoring.plans import PlanBuilder
from tests.cases import BERNOULLI, COMPLEMENT, GAUSSIAN, LAYOUTS, MULTINOMIAL

pytestmark = pytest.mark.kernels
LINEAR_FAMILIES = [MULTINOMIAL, COMPLEMENT, BERNOULLI]


@pytest.fixture(autouse=True)
def estimate_every_batch(monkeypatch):
    def should_estimate(builder, table, layout):
        return table.shape[0] >= 64 and not (builder.keeps_float32 and hasattr(table, "indptr"))

    monkeypatch.setattr(PlanBuilder, "should_estimate", should_estimate)
    monkeypatch.setattr("fastnb.runtime.threads.WORK_PER_THREAD", 100)


def assert_exact_labels(model, X, layout="C"):
    X = LAYOUTS[layout](X)
    predicted = model.predict(X)
    joint = model.predict_joint_log_proba(X)
    best = np.sort(joint, axis=1)[:, -2:]
    is_clear = best[:, 1] - best[:, 0] > 1e-12 * np.abs(best[:, 1])
    assert is_clear.mean() > 0.5
    assert_array_equal(predicted[is_clear], model.classes_[joint.argmax(axis=1)][is_clear])


def find_boundary_rows(model, X):
    """Bisect between rows of different labels, to distances that float32 cannot resolve."""
    labels = model.predict_joint_log_proba(X).argmax(axis=1)
    is_pair = labels[:-1] != labels[1:]
    low, high, labels = X[:-1][is_pair], X[1:][is_pair], labels[:-1][is_pair]
    for _ in range(27):
        middle = (low + high) / 2
        is_low = (model.predict_joint_log_proba(middle).argmax(axis=1) == labels)[:, None]
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return np.concatenate([low, high])


@pytest.mark.parametrize("family", [GAUSSIAN, *LINEAR_FAMILIES], ids=repr)
@pytest.mark.parametrize("layout", ["C", "fortran", "strided-columns", "pandas-columns", "csr"])
@pytest.mark.parametrize(
    "shape", [(301, 5, 3), (333, 70, 9), (260, 33, 17), (400, 130, 50), (1100, 260, 7)], ids=str
)
def test_estimated_labels_are_exact(family, shape, layout):
    X, y = family.draw_data(*shape)
    assert_exact_labels(family.make_fastnb().fit(LAYOUTS[layout](X), y), X, layout)


@pytest.mark.parametrize(
    ("family", "layout", "offset"),
    [
        *((GAUSSIAN, layout, offset) for layout in ("C", "fortran") for offset in (0, 25, 1e9)),
        *((MULTINOMIAL, layout, 0) for layout in ("C", "fortran", "csr")),
    ],
    ids=str,
)
@pytest.mark.parametrize("spacing", [1, 20])  # most rows are uncertain, or few
@pytest.mark.parametrize("n_features", [40, 260])
def test_rows_near_a_boundary(family, layout, offset, spacing, n_features):
    X, y = family.draw_data(300, n_features, 6)
    X = X.astype(np.float64) + offset
    model = family.make_fastnb().fit(X, y)
    near = find_boundary_rows(model, X)
    rows = np.resize(X, (len(near) * spacing, X.shape[1]))
    rows[::spacing] = near
    assert_exact_labels(model, rows, layout)


@pytest.mark.parametrize("layout", ["C", "fortran", "csr"])
@pytest.mark.parametrize("value", [-3.0, 1e-60, 1e39, -1e39, 1e200])
@pytest.mark.parametrize("family", [GAUSSIAN, *LINEAR_FAMILIES], ids=repr)
def test_values_that_float32_cannot_hold(family, value, layout):
    X, y = family.draw_data(300, 12, 5)
    model = family.make_fastnb().fit(X, y)
    X = X.astype(np.float64)
    X[::7, 3] = value
    assert_exact_labels(model, X, layout)


@pytest.mark.parametrize("layout", ["C", "fortran", "csr"])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("family", [GAUSSIAN, *LINEAR_FAMILIES], ids=repr)
def test_invalid_values_are_refused(family, value, cause, layout):
    X, y = family.draw_data(300, 12, 5)
    model = family.make_fastnb().fit(X, y)
    X = X.astype(np.float64)
    X[299, 11] = value
    with pytest.raises(ValueError, match=cause):
        model.predict(LAYOUTS[layout](X))


@pytest.mark.parametrize("layout", ["C", "fortran", "csr"])
@pytest.mark.parametrize("family", [GAUSSIAN, *LINEAR_FAMILIES], ids=repr)
def test_an_exact_tie_goes_to_the_first_class(family, layout):
    rows = np.random.default_rng(0).integers(4, size=(8, 19)).astype(np.float64)
    X, y = LAYOUTS[layout](np.tile(rows, (17, 1))), np.arange(17).repeat(8)
    assert_array_equal(family.make_fastnb().fit(X, y).predict(X), 0)


def test_long_sparse_rows_and_infinite_weights():
    X, y = MULTINOMIAL.draw_data(80, 5000, 5)
    X[::3, 30:] = 0
    for alpha in (1, 0):
        assert_exact_labels(MULTINOMIAL.make_fastnb(alpha=alpha).fit(X, y), X, "csr")
