"""`WeightedNB` with the rest of the library."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastnb
from fastnb import Predictor, WeightedNB
from tests.weighted.tables import make_frame, make_normal


@pytest.fixture(scope="module")
def model():
    return WeightedNB().fit(*make_frame(2000))


@pytest.fixture(scope="module")
def X():
    X, _ = make_frame(70, seed=1)
    return X.assign(shape=X["shape"].replace("star", "moon"))


@parametrize_with_checks([WeightedNB()])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_contributions_add_up_to_the_scores(model, X):
    explanation = model.explain(X)
    assert model.pairs_
    scores = explanation.base + explanation.contributions.sum(axis=1)
    assert_allclose(scores, model.predict_joint_log_proba(X), atol=1e-12)
    unseen = np.flatnonzero(X["shape"] == "moon")
    assert not explanation.contributions[unseen, 5].any()
    assert "moon (unseen)" in str(model.explain(X.iloc[unseen[:1]]))


def test_a_missing_cell_is_evidence(model, X):
    explanation = model.explain(X.assign(a=np.nan)[:1])
    assert explanation.contributions[0, 0].argmax() == 0
    (line,) = (line for line in str(explanation).splitlines() if line.startswith("a "))
    assert "missing" in line
    assert "Cells are scores" in str(explanation)
    assert not line.rstrip().endswith("-")


@pytest.mark.kernels
@pytest.mark.parametrize(("n_columns", "n_classes"), [(1, 2), (33, 5), (70, 13)])
def test_rows_and_tiles_equal_the_sum_of_the_tables(n_columns, n_classes):
    X, y = make_normal(1500, n_columns, n_classes)
    X[:, 1:] += 2 * X[:, :1] * np.cos(np.outer(y, np.arange(1, n_columns)))
    X[::9, -1] = np.nan
    model = WeightedNB(max_pairs=40).fit(X, y)
    assert len(model.pairs_) > 5 * (n_columns > 1) - 1
    explanation, predictor = model.explain(X[:45]), model.compile()
    scores = explanation.base + explanation.contributions.sum(axis=1)
    for rows in (X[:45], np.asfortranarray(X[:45]), pd.DataFrame(X[:45])):
        assert_allclose(model.predict_joint_log_proba(rows), scores, atol=1e-11)
    by_row = [predictor.predict_proba_one(row) for row in X[:45]]
    assert_array_equal(by_row, model.predict_proba(X[:45]))


def test_a_predictor_takes_rows_with_missing_cells_and_unseen_levels(model, X):
    predictor = model.compile()
    by_row = [predictor.predict_proba_one(row) for row in X.to_dict("records")]
    assert_array_equal(by_row, model.predict_proba(X))


def test_the_summary_shows_scores_and_pairs(model):
    summary = model.summary()
    table = summary.table("a", max_levels=4)
    assert len(table.rows) == 5
    assert table.rows[0].startswith("<=") and table.rows[3].startswith(">")
    assert table.rows[4] == "missing"
    assert table.values[0, 1] > table.values[3, 1]  # class 1 falls with `a`
    assert summary.table("color", max_levels=2).rows[2:] == ["1 more", "missing"]
    assert "b and c" in str(summary)
    assert summary.top_features(1)[1][0].value.startswith("<=")


def test_the_summary_keeps_the_order_of_an_ordered_categorical():
    levels, codes = ["never", "sometimes", "often"], np.arange(60) % 4 % 3
    X = pd.DataFrame({"habit": pd.Categorical.from_codes(codes[::-1], levels, ordered=True)})
    assert WeightedNB().fit(X, codes).summary().table("habit").rows == levels


def test_pairs_use_the_most_frequent_levels():
    rng = np.random.default_rng(0)
    codes, flags = rng.integers(4, size=3000), rng.integers(2, size=3000)
    y = (codes % 2) ^ flags
    levels = np.where(rng.random(3000) < 0.05, rng.integers(40, size=3000), 100 + codes)
    X = pd.DataFrame({"level": levels, "flag": flags}).astype("category")
    assert WeightedNB().fit(X, y).score(X, y) > 0.95


def test_the_plots_draw(model, X):
    plt = pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("agg")
    display = fastnb.plot.FeatureDistributionDisplay.from_estimator(model)
    assert [ax.get_ylabel() for ax in display.axes_] == ["score"] * 6
    assert fastnb.plot.WaterfallDisplay.from_estimator(model, X[:1]).ax_.patches
    plt.close("all")


def test_importances_rank_the_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["strong", "weak", "noise"])
    X["key"] = [f"key {i}" for i in range(3000)]
    X["date"] = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(300, size=3000), "D")
    y = 3 * X["strong"] + X["weak"] + 4 * (X["date"] > "2024-06") + rng.logistic(size=3000) > 2
    model = WeightedNB().fit(X, y)
    strong, weak, noise, key, date = model.feature_importances_
    assert min(strong, date) > weak > 5 * noise >= key == 0
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert list(model.likelihoods_.values()) == ["binned"] * 3 + ["ignore", "binned"]
    assert b"key 1" not in pickle.dumps(model)


def test_files_and_pickles_predict_the_same(model, X, tmp_path):
    fastnb.save(model, tmp_path / "model.fnb")
    loaded = fastnb.load(tmp_path / "model.fnb")
    for copy in (loaded, Predictor.load(tmp_path / "model.fnb"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    assert loaded.get_params() == model.get_params()
    assert str(loaded.summary()) == str(model.summary())
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)


def test_a_fitted_model_holds_no_row():
    X, y = make_normal(20_000, 4, 2)
    data = pickle.dumps(WeightedNB().fit(X, y))
    assert len(data) < 40_000
    assert not any(value.tobytes() in data for value in X[:500].ravel())


def test_a_model_without_usable_columns_predicts_the_prior(tmp_path):
    X = {"empty": [None] * 4}
    with pytest.warns(UserWarning, match="constant"):
        fastnb.save(WeightedNB().fit(X, [0, 1, 1, 1]), tmp_path / "model.fnb")
    model = fastnb.load(tmp_path / "model.fnb")
    assert_allclose(model.predict_proba(X), [[0.25, 0.75]] * 4)
    assert model.feature_importances_.tolist() == [0]


def test_dask_gives_the_model_of_one_fit(model, X):
    dd = pytest.importorskip("dask.dataframe")
    X_train, y = make_frame(2000)
    fitted = fastnb.dask.fit(WeightedNB(), dd.from_pandas(X_train, npartitions=11), y)
    assert_allclose(fitted.predict_proba(X), model.predict_proba(X), atol=1e-12)


def test_updates_that_cannot_equal_one_fit_are_absent_or_refused(model):
    for name in ("partial_fit", "forget", "decay"):
        with pytest.raises(AttributeError, match=f"no {name}: its weights are fitted to a sample"):
            getattr(model, name)
    with pytest.raises(ValueError, match="WeightedNB cannot be merged: its weights"):
        fastnb.merge([model, model])


def test_a_search_tunes_max_pairs():
    search = fastnb.NaiveBayesCV(WeightedNB(), {"max_pairs": [0, 4]}, cv=3).fit(*make_frame(1500))
    assert search.best_params_ == {"max_pairs": 4}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_pairs": -1}, "max_pairs"),
        ({"max_pairs": 1.5}, "max_pairs"),
        ({"columns": {"a": "poisson"}}, r"columns\['a'\]"),
        ({"columns": {"z": "binned"}}, "'z'"),
        ({"columns": ["a"]}, "columns"),
    ],
)
def test_invalid_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        WeightedNB(**params).fit(*make_frame(50))


def test_infinity_and_too_many_classes_are_refused(model, X):
    with pytest.raises(ValueError, match="column 'c' contains infinity"):
        model.predict(X.assign(c=np.inf))
    with pytest.raises(ValueError, match="1,001 classes; the limit of WeightedNB is 1,000"):
        WeightedNB().fit(np.zeros((1001, 1)), np.arange(1001))
