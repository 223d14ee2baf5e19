"""`WeightedNB` agrees with a slow reference, and its probabilities are calibrated."""

import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_info

from fastnb import GaussianNB, MixedNB, WeightedNB
from fastnb.statistics import sample
from fastnb.weighting import optimizer, training
from fastnb.weighting.linear_algebra import SymmetricMatrix
from tests.weighted.reference import SlowWeightedNB
from tests.weighted.tables import compute_test_scores, load_tables, make_frame, make_normal


def compute_test_loss(model, X, y):
    return log_loss(y, model.predict_proba(X))


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("n_rows", "n_classes", "max_pairs", "max_copies"),
    [(60, 2, 64, 1), (500, 3, 0, 1), (700, 5, 64, 1), (600, 3, 1, 4), (2500, 2, 64, 2)],
)
def test_probabilities_equal_the_reference(n_rows, n_classes, max_pairs, max_copies, monkeypatch):
    monkeypatch.setattr(optimizer, "TOLERANCE", 1e-14)
    X, y = make_frame(n_rows, n_classes, seed=n_rows)
    rows = np.arange(n_rows).repeat(np.random.default_rng(0).integers(max_copies, size=n_rows) + 1)
    X, y = X.iloc[rows], y[rows]
    X_test, _ = make_frame(300, n_classes, seed=1)
    X_test = X_test.assign(shape=X_test["shape"].replace("star", "unseen"))
    X_test.loc[::7, "b"] = np.nan
    X_test[["a", "copy", "b", "c"]] += 1e-4  # off the cuts, which differ by rounding
    expected = SlowWeightedNB(max_pairs).fit(X, y).predict_proba(X_test)
    model = WeightedNB(max_pairs=max_pairs).fit(X, y)
    assert_allclose(model.predict_proba(X_test), expected, atol=2e-5)
    assert len(model.pairs_) <= max_pairs


@pytest.mark.parametrize("seed", range(10))
def test_bounded_quadratic_solution_equals_scipy(seed):
    rng = np.random.default_rng(seed)
    matrix, target = rng.normal(size=(40, 25)) + 2 * rng.normal(size=(40, 1)), rng.normal(size=40)
    bounds = rng.choice([0, -0.05, -np.inf], 25)
    expected = lsq_linear(matrix, target, (bounds, np.inf), method="bvls", tol=1e-14).x
    hessian = SymmetricMatrix(25)
    hessian.add_outer_products(matrix, matrix[:0])
    step = optimizer.solve_bounded_quadratic(hessian, -matrix.T @ target, bounds)
    assert_allclose(step, expected, atol=1e-9)


@pytest.mark.kernels
@pytest.mark.parametrize("size", [1, 3, 15, 16, 17, 70])
def test_symmetric_matrix_operations_equal_numpy(size):
    rng = np.random.default_rng(size)
    rows, vector = rng.normal(size=(200, size)), rng.normal(size=size)
    matrix, expected = SymmetricMatrix(size), rows[3:].T @ rows[3:]
    matrix.add_outer_products(rows, rows[:3])
    assert_allclose(matrix.values, expected, atol=1e-11)
    assert_allclose(matrix.multiply_vector(vector), expected @ vector, atol=1e-10)
    for indices in (np.arange(size), np.flatnonzero(vector > 0)):
        solution = np.linalg.solve(expected[indices][:, indices], vector[indices])
        assert_allclose(matrix.solve_subsystem(indices, vector[indices]), solution, atol=1e-12)


def test_interactions_are_found_and_probabilities_are_calibrated():
    (X, y), (X_test, y_test) = make_frame(5000), make_frame(5000, seed=1)
    model = WeightedNB().fit(X, y)
    assert set(model.pairs_[:2]) == {("b", "c"), ("color", "shape")}
    others = WeightedNB(max_pairs=0).fit(X, y), MixedNB().fit(X, y)
    losses = [compute_test_loss(each, X_test, y_test) for each in (model, *others)]
    assert losses[0] < 0.7 * losses[1] < 0.7 * losses[2]
    assert model.predict_proba(X_test).max(axis=1).mean() == pytest.approx(
        model.score(X_test, y_test), abs=0.03
    )


def test_few_gaussian_rows_are_as_accurate_as_in_gaussian_nb():
    X, y = make_normal(5600, 20, 4)
    ours, theirs = (
        model.fit(X[:600], y[:600]).score(X[600:], y[600:])
        for model in (WeightedNB(), GaussianNB())
    )
    assert ours > theirs - 0.015


def test_a_wide_table_of_noise_gives_about_the_prior():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2300, 200)), rng.integers(2, size=2300)
    assert compute_test_loss(WeightedNB().fit(X[:300], y[:300]), X[300:], y[300:]) < 0.74


@pytest.mark.parametrize("columns", [slice(None), slice(4, None), slice(2, 3)])
def test_repeating_every_row_changes_nothing(columns):
    X, y = make_frame(400)
    X, rows = X.iloc[:, columns], np.tile(np.arange(400), 5)
    expected = WeightedNB().fit(X, y).predict_proba(X)
    assert_allclose(WeightedNB().fit(X.iloc[rows], y[rows]).predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize("format_key", [int, "key{}".format], ids=["row number", "string"])
def test_copies_that_differ_only_in_an_identifier_change_nothing(format_key, monkeypatch):
    monkeypatch.setattr(optimizer, "TOLERANCE", 1e-14)  # other hashes give other iterates
    X, y = make_frame(400)
    rows, keys = np.tile(np.arange(400), 5), [format_key(i) for i in range(2000)]
    copies = X.iloc[rows].assign(id=keys)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # names the row number
        proba = WeightedNB().fit(copies, y[rows]).predict_proba(copies[:400])
    assert_allclose(proba, WeightedNB().fit(X, y).predict_proba(X), atol=1e-6)


def test_redundant_levels_keep_their_accuracy():
    rng = np.random.default_rng(0)
    postcode = rng.integers(400, size=8000)
    y = (2 * rng.normal(size=400)[postcode] + rng.logistic(size=8000) > 0).astype(int)
    X = pd.DataFrame({"postcode": postcode, "city": postcode // 4, "region": postcode // 40})
    X = X.astype("category")
    alone, together = (
        WeightedNB().fit(table[:4000], y[:4000]).score(table[4000:], y[4000:])
        for table in (X[["postcode"]], X)
    )
    assert together > alone - 0.01 > 0.7


def test_redundant_levels_that_decide_the_label_are_not_copies():
    rng = np.random.default_rng(0)
    postcode = rng.integers(400, size=6000)
    X = pd.DataFrame({"postcode": postcode, "city": postcode // 4, "region": postcode // 40})
    X, y = X.astype("category"), rng.integers(2, size=400)[postcode]
    assert WeightedNB().fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > 0.99


@pytest.mark.parametrize(
    ("min_copies", "max_copies", "has_identifier"),
    [(3, 3, True), (10, 10, True), (1, 19, True), (1, 19, False)],
)
def test_copies_do_not_make_noise_levels_look_informative(
    min_copies, max_copies, has_identifier, monkeypatch
):
    monkeypatch.setattr("fastnb.statistics.sample.MAX_ROWS", 5000)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(6000, 5))).add_prefix("x")
    X["noise"] = pd.Categorical(rng.integers(700, size=6000))
    y = (X["x0"] + rng.logistic(size=6000) > 0).to_numpy()
    rows = np.arange(2000).repeat(rng.integers(min_copies, max_copies + 1, 2000))
    copies = X.iloc[rows].assign(id=np.arange(len(rows))) if has_identifier else X.iloc[rows]
    original, repeated = (
        log_loss(y[2000:], model.predict_proba(X[2000:].assign(id=0)))
        for model in (WeightedNB().fit(X[:2000], y[:2000]), WeightedNB().fit(copies, y[rows]))
    )
    assert repeated < original + 0.015


def test_sample_weights_are_copies_of_rows():
    X, y = make_frame(500)
    weights = np.random.default_rng(0).integers(4, size=500)
    rows = np.random.default_rng(1).permutation(np.arange(500).repeat(weights))
    expected = WeightedNB().fit(X.iloc[rows], y[rows]).predict_proba(X)
    assert_allclose(WeightedNB().fit(X, y, weights).predict_proba(X), expected, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-200, 1e-3, 7.5, 1e200])
@pytest.mark.parametrize("columns", [slice(None), slice(4, None)])
def test_the_scale_of_sample_weights_does_not_matter(scale, columns):
    X, y = make_frame(500)
    X = X.iloc[:, columns]
    expected = WeightedNB().fit(X, y).predict_proba(X)
    model = WeightedNB().fit(X, y, np.full(500, scale))
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)


def test_a_class_without_weight_is_never_predicted():
    X, y = make_frame(500)
    proba = WeightedNB().fit(X, y, (y != 1) * 1.0).predict_proba(X)
    assert not proba[:, 1].any()
    assert_allclose(proba[:, [0, 2]], WeightedNB().fit(X[y != 1], y[y != 1]).predict_proba(X))


@pytest.mark.parametrize("max_rows", [sample.MAX_ROWS, 600])
def test_any_split_and_order_of_the_rows_gives_the_same_model(max_rows, monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", max_rows)
    X, y = make_frame(3000)
    X, y = pd.concat([X, X[:500]]), np.append(y, y[:500])
    rows = np.lexsort((y, X["color"].notna()))  # the first batches lack classes and a column
    batches = [(X.iloc[part], y[part]) for part in np.split(rows, [1, 40, 300, 900, 2500])]
    batches[3] = batches[3][0][X.columns[::-1]], batches[3][1]
    expected = WeightedNB().fit(X, y).predict_proba(X)
    assert_allclose(WeightedNB().fit_batches(batches).predict_proba(X), expected, atol=1e-12)


def test_the_sample_keeps_every_row_of_a_rare_class(monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", 400)
    rng = np.random.default_rng(0)
    y = (np.arange(40_000) % 400 == 0).astype(int)
    X = rng.normal(size=(40_000, 3)) + 1.5 * y[:, None]
    statistics = WeightedNB()._build_spec().accumulate_statistics(X, y, None, None, 1)
    assert np.bincount(statistics.blocks["sample"].statistics.labels).tolist() == [300, 100]
    model = WeightedNB().fit(X, y)
    assert compute_test_loss(model, X, y) < 1.25 * compute_test_loss(GaussianNB().fit(X, y), X, y)


def test_the_thread_count_does_not_change_the_model():
    X, y = make_normal(20_000, 12, 3)
    one, two = (WeightedNB(n_jobs=n_jobs).fit(X, y).predict_proba(X[:100]) for n_jobs in (1, 2))
    assert_array_equal(one, two)


def test_the_memory_of_a_stream_does_not_grow_with_its_rows(monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", 2000)

    def measure_peak(n_batches):
        tracemalloc.start()
        WeightedNB().fit_batches(make_normal(5000, 4, 2, seed) for seed in range(n_batches))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    measure_peak(1)
    assert measure_peak(40) < 1.5 * measure_peak(4)


def test_a_wide_table_keeps_its_most_informative_columns(monkeypatch):
    monkeypatch.setattr(training, "MAX_COLUMNS", 3)
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1000)
    X = rng.normal(size=(1000, 12)) + np.isin(np.arange(12), [2, 7, 11]) * y[:, None]
    assert WeightedNB().fit(X, y).feature_importances_.nonzero()[0].tolist() == [2, 7, 11]


@pytest.mark.parametrize(("scale", "offset"), [(1e300, 0), (1e-300, 0), (1, 1.7e9)])
def test_extreme_values_give_the_model_of_ordinary_ones(scale, offset, monkeypatch):
    monkeypatch.setattr(optimizer, "TOLERANCE", 1e-14)  # other hashes give other iterates
    X, y = make_normal(300, 4, 2)
    X = (16 * X).round()
    expected = WeightedNB().fit(X, y).predict_proba(X)
    X = X * scale + offset
    assert_allclose(WeightedNB().fit(X, y).predict_proba(X), expected, atol=1e-6)


def test_accuracy_and_log_loss_on_public_tables(test_data):
    scores = {n: compute_test_scores(WeightedNB(), t) for n, t in load_tables(test_data).items()}
    accuracy, loss = np.mean(list(scores.values()), axis=0)
    assert len(scores) == 11
    assert accuracy >= 0.94 and loss <= 0.150
    assert scores["Adult"][0] >= 0.87 and scores["Adult"][1] <= 0.280


def test_concurrent_fits_agree_and_leave_the_thread_count_of_blas(monkeypatch):
    X, y = make_normal(500, 5, 3)
    expected = threadpool_info()

    def check_and_minimize(*arguments):
        assert threadpool_info() == expected
        return optimizer.minimize_objective(*arguments)

    monkeypatch.setattr(training, "minimize_objective", check_and_minimize)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: WeightedNB().fit(X, y).predict_proba(X), range(4)))
    assert all(np.array_equal(result, results[0]) for result in results)
