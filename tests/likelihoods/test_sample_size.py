"""Weights and repeated rows, and the reference implementation of the binning rule."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss

import fastnb
from fastnb import MixedNB
from tests.assertions import assert_scores
from tests.mixed import naive
from tests.mixed.tables import assert_matches, draw_table


def draw_rows(n_rows, seed, positive_fraction=0.5, decimals=15):
    """Two informative columns and six of noise."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < positive_fraction).astype(int)
    X = np.c_[rng.lognormal(y[:, None], 1, (n_rows, 2)), rng.normal(size=(n_rows, 6))]
    return X.round(decimals), y


def count_bins(model):
    (block,) = model._get_model().scorer.blocks
    return block.term.sizes.tolist()


def find_reference_cuts(x, y):
    cells = [(value, label, 1) for value, label in zip(x, y, strict=True)]
    return naive.mdl_cuts(naive.build_histogram(cells, max(y) + 1))


def test_reference_gives_the_known_iris_cuts():
    X, y = load_iris(return_X_y=True)
    cuts = [find_reference_cuts(column.tolist(), y.tolist()) for column in X.T]
    assert_allclose(cuts, [[5.55, 6.15], [2.95, 3.35], [2.45, 4.75], [0.8, 1.75]])


@pytest.mark.parametrize(
    ("low", "high", "is_cut"),
    [
        # N x gain against log2(N - 1) + log2(7) - 2 Ent(S) + k1 Ent(S1) + k2 Ent(S2), in bits
        ((1, 0), (0, 1), True),  # 2 > 0.81
        ((3, 0), (1, 3), False),  # 3.65 < 5.04
        ((4, 0), (1, 4), True),  # 5.31 > 5.27
        ((5, 1), (1, 5), False),  # 4.20 < 6.87
        ((9, 1), (1, 9), True),  # 10.62 > 6.93
    ],
)
def test_stopping_rule_on_small_tables(low, high, is_cut):
    x = [0.0] * sum(low) + [1.0] * sum(high)
    y = np.repeat([0, 1, 0, 1], [*low, *high]).tolist()
    assert find_reference_cuts(x, y) == [0.5] * is_cut
    assert count_bins(MixedNB(numeric="binned").fit({"x": x}, y)) == [1 + is_cut]


def test_reference_separates_adjacent_floats():
    low = np.nextafter(1.0, 2)
    assert find_reference_cuts([low, np.nextafter(low, 2)] * 5, [0, 1] * 5) == [low]


@pytest.mark.parametrize("weight", [1e-200, 1 / 90, 0.5])
def test_small_uniform_weights_equal_no_weights(weight):
    X, y = draw_table()
    model = MixedNB({"visits": "poisson", "calls": "binned", "member": "bernoulli"}, ddof=1)
    expected = model.fit(X, y).predict_joint_log_proba(X)
    assert_scores(model.fit(X, y, np.full(90, weight)), X, expected)


@pytest.mark.parametrize("weight", [2, 1000, 1e200])
def test_large_uniform_weights_keep_the_bins(weight):
    X, y = draw_rows(600, 0)
    expected = count_bins(MixedNB(numeric="binned").fit(X, y))
    assert count_bins(MixedNB(numeric="binned").fit(X, y, np.full(600, weight))) == expected


@pytest.mark.parametrize("n_rows", [300, 5000])
@pytest.mark.parametrize("decimals", [1, 15])
@pytest.mark.parametrize("method", ["repeat", "resample", "survey"])
def test_noise_is_not_cut(method, decimals, n_rows):
    rng, (X, y) = np.random.default_rng(1), draw_rows(n_rows, 0, 0.1, decimals)
    reference = MixedNB(numeric="binned", priors=[0.5, 0.5]).fit(X, y)
    copies, weights = np.where(y, rng.poisson(9, n_rows) if method == "resample" else 9, 1), None
    if method == "survey":
        copies, weights = 1, rng.lognormal(7, 0.5, n_rows)
    rows = np.arange(n_rows).repeat(copies)
    model = MixedNB(numeric="binned", priors=[0.5, 0.5]).fit(X[rows], y[rows], weights)
    assert sum(count_bins(model)[2:]) <= 7
    X, y = draw_rows(2000, 2)
    assert log_loss(y, model.predict_proba(X)) < 1.25 * log_loss(y, reference.predict_proba(X))


@pytest.mark.parametrize("numeric", ["auto", "binned"])
def test_heavy_weights_match_the_reference(numeric):
    X, y = draw_table(300)
    weights = np.random.default_rng(0).lognormal(5, 0.7, 300)
    reference = naive.MixedNB(numeric=numeric).fit(X, y, weights)
    assert reference.observation_weight > 100
    assert_matches(MixedNB(numeric=numeric).fit(X, y, weights), reference, X)


def test_survey_weights_on_columns_with_few_values():
    X, y = draw_rows(200, 0, decimals=0)
    weights = np.random.default_rng(0).uniform(800, 1200, 200)
    model, table = MixedNB(numeric="binned").fit(X, y, weights), dict(enumerate(X.T.tolist()))
    assert count_bins(model)[2:] == [1] * 6
    assert_matches(
        model, naive.MixedNB(numeric="binned").fit(table, y, weights), table, lambda _: X
    )


def test_frequency_table_of_several_columns_equals_its_rows():
    *columns, y = np.indices((4, 5, 3, 2)).reshape(4, -1)
    X, counts = np.column_stack(columns), np.random.default_rng(0).integers(1, 400, len(y))
    expected = MixedNB().fit(X.repeat(counts, axis=0), y.repeat(counts)).predict_joint_log_proba(X)
    assert_scores(MixedNB().fit(X, y, counts), X, expected)


def test_frequency_table_keeps_its_cuts():
    x, y = np.arange(12).repeat(2)[:, None], np.tile([0, 1], 12)
    counts = np.where(x[:, 0] % 2 == y, 600, 400)
    assert count_bins(MixedNB(numeric="binned").fit(x, y, counts * 10)) == [12]


@pytest.mark.parametrize("case", ["codes", "steep", "rounded"])
def test_unrepeated_rows_keep_the_unadjusted_cuts(case):
    rng = np.random.default_rng(0)
    if case == "codes":
        x = rng.integers(60, size=6000)
        y = rng.random(6000) < rng.random(60)[x]
    else:
        y = rng.random(20_000) < 0.5
        x = rng.normal(4 * y).round(1 if case == "rounded" else 15)
    n_cuts = len(find_reference_cuts(x.tolist(), y.astype(int).tolist()))
    assert count_bins(MixedNB(numeric="binned").fit({"x": x}, y)) == [n_cuts + 1]


def test_sample_size_survives_batches_and_files(tmp_path):
    X, y = draw_rows(600, 0)
    weights = np.random.default_rng(0).exponential(1e-3, 600)
    expected = MixedNB().fit(X, y, weights).predict_joint_log_proba(X)
    fastnb.save(MixedNB().fit(X[:200], y[:200], weights[:200]), tmp_path / "model.fnb")
    model = pickle.loads(pickle.dumps(fastnb.load(tmp_path / "model.fnb")))
    assert_scores(model.partial_fit(X[200:], y[200:], sample_weight=weights[200:]), X, expected)


@pytest.mark.parametrize("weight", [1e-3, 1, 1e3])
def test_forget_restores_the_sample_size(weight):
    X, y = draw_rows(600, 0)
    weights = np.where(np.arange(600) < 400, weight, 2.0)
    expected = MixedNB().fit(X[:400], y[:400], weights[:400]).predict_proba(X)
    model = MixedNB().fit(X, y, weights).forget(X[400:], y[400:], weights[400:])
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)


def test_copies_can_be_forgotten_as_one_weighted_row():
    X, y = draw_rows(100, 0)
    rows = np.r_[np.arange(100), np.zeros(50, int)]
    model = MixedNB().fit(X[rows], y[rows]).forget(X[:1], y[:1], [50])
    assert_allclose(model.predict_proba(X), MixedNB().fit(X, y).predict_proba(X), atol=1e-9)


def test_forget_with_coarsened_keys_matches_the_class_frequencies():
    X, y = draw_rows(12_000, 0)
    expected = MixedNB(numeric="binned").fit(X[:6000], y[:6000]).predict_proba(X)
    model = MixedNB(numeric="binned").fit(X, y).forget(X[6000:], y[6000:])
    assert np.abs(model.predict_proba(X) - expected).mean() < 0.02  # the keys stay coarser
