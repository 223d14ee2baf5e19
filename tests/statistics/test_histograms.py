"""Each counting path (deferred, hashed, windowed, merged) against the reference histogram."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastnb import MixedNB
from fastnb.inputs.tables import ArrayTable
from fastnb.inputs.target import Target
from fastnb.statistics.base import Batch, MergeInput
from fastnb.statistics.histograms import Histograms

pytestmark = pytest.mark.kernels
N_CLASSES = 3


def draw_columns(n_rows, rng):
    x, u = rng.normal(size=n_rows), rng.random(n_rows)
    columns = [
        x,
        np.sort(x),
        1.7e9 + 1e3 * x,
        -np.exp(20 * x),
        np.sign(x) * 10 ** (616 * u - 308),
        1e-320 * x,
        np.finfo(float).max * u,
        np.where(u < 0.002, 1e30 * x, x),
        np.where(u < 0.3, np.nan, np.where(u < 0.6, 0.0 * x, x)),
        np.where(np.arange(n_rows) % 2, x, 1.0),
        x.round(2),
        np.full(n_rows, np.nan),
    ]
    return np.column_stack(columns)


def count_reference(values, codes, weights):
    mask = ~np.isnan(values) & (weights > 0)
    magnitudes = np.abs(values[mask]).view(np.int64)
    ranks = np.where(values[mask] < 0, -magnitudes - 1, magnitudes)
    shift = next(shift for shift in range(64) if len(np.unique(ranks >> shift)) <= 1024)
    keys, indices = np.unique(ranks >> shift, return_inverse=True)
    counts = np.zeros((len(keys), N_CLASSES))
    np.add.at(counts, (indices, codes[mask]), weights[mask])
    return shift, keys, counts


@pytest.mark.parametrize(
    ("n_rows", "n_parts"),
    [(1, 1), (1024, 1), (1025, 1), (4096, 1), (4099, 1), (9001, 1), (9001, 2), (3000, 7)],
)
@pytest.mark.parametrize(("order", "is_weighted"), [("C", False), ("F", True)])
def test_matches_reference(n_rows, n_parts, order, is_weighted):
    rng = np.random.default_rng(n_rows)
    X, codes = draw_columns(n_rows, rng), rng.integers(N_CLASSES, size=n_rows, dtype=np.int32)
    weights = rng.choice([0, 0.25, 3], n_rows) if is_weighted else np.ones(n_rows)
    classes, parts = np.arange(N_CLASSES), []
    for rows in np.array_split(np.arange(n_rows), n_parts):
        target = Target(classes, codes[rows], weights[rows] if is_weighted else None)
        batch = Batch(ArrayTable(X[rows].copy(order)), target, 1, np.arange(X.shape[1]))
        parts.append(Histograms.accumulate_batch(batch))
    inputs = [MergeInput(part, classes) for part in parts]
    total = Histograms.merge_parts(inputs, N_CLASSES, X.shape[1]) if n_parts > 1 else parts[0]
    for actual, column in zip(total.histograms, X.T, strict=True):
        for field, expected in zip(actual, count_reference(column, codes, weights), strict=True):
            assert_array_equal(field, expected)


@pytest.mark.parametrize("n_rows", [10, 2000, 9001])
@pytest.mark.parametrize("row", [0, 1, -1])
def test_infinity_is_rejected(n_rows, row):
    x = np.random.default_rng(0).normal(size=n_rows)
    x[row] = -np.inf
    with pytest.raises(ValueError, match="'x' contains infinity"):
        MixedNB(numeric="binned").fit({"x": x}, np.arange(n_rows) % 2)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_deferred_batch_is_a_private_copy(container):
    y = np.arange(60) % 2
    X, weights = np.random.default_rng(0).normal(3 * y[:, None], size=(60, 2)), np.ones(60)
    original, table = (
        X.copy(),
        container(X) if container is not pd.DataFrame else container(X, copy=False),
    )
    expected = MixedNB(numeric="binned").fit(X, y).predict_proba(X)
    model = MixedNB(numeric="binned").fit(table, y, weights)
    X[:], y[:], weights[:] = 0, 0, 0
    assert b"DeferredValues" not in pickle.dumps(model)
    assert_allclose(model.predict_proba(original), expected)


def test_frame_of_one_dtype_is_matched_by_name():
    y = np.arange(60) % 2
    X = pd.DataFrame(np.random.default_rng(0).normal(y[:, None] * [3, -3]), columns=["a", "b"])
    model, swapped = MixedNB().fit(X, y), X[["b", "a"]]
    assert_allclose(model.predict_proba(swapped), model.predict_proba(X))
    expected = MixedNB().fit(pd.concat([X, X]), np.tile(y, 2)).predict_proba(X)
    assert_allclose(model.partial_fit(swapped, y).predict_proba(X), expected)


def test_weighted_histograms_do_not_depend_on_the_threads():
    rng = np.random.default_rng(0)
    X, y = rng.integers(9, size=(3000, 40)).astype(float), rng.integers(2, size=3000)
    X[:, 0] = 1 + np.spacing(1) * rng.integers(500, size=3000)
    weights = rng.random(3000)
    one, two = (MixedNB(numeric="binned", n_jobs=n).fit(X, y, weights) for n in (1, 2))
    assert_array_equal(one.predict_proba(X), two.predict_proba(X))


def test_the_first_prediction_uses_the_current_n_jobs(monkeypatch):
    X = np.random.default_rng(0).normal(size=(3000, 200))
    model = MixedNB(n_jobs=2).fit(X, X[:, 0] > 0).set_params(n_jobs=1)
    monkeypatch.setattr("fastnb.runtime.threads._get_pool", None)
    assert model.score(X, X[:, 0] > 0) > 0.9
