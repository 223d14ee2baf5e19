"""NaiveBayesCV against GridSearchCV, which refits for every candidate and split."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from sklearn import model_selection as ms
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning, NotFittedError, UnsetMetadataPassedError
from sklearn.metrics import f1_score, get_scorer, make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import fastnb
from fastnb import NaiveBayesCV
from fastnb.model.spec import ModelSpec
from tests.cases import draw_documents

GRIDS = {
    "GaussianNB": {"var_smoothing": [1e-9, 0.1, 3.0]},
    "MultinomialNB": {"alpha": [0.01, 1.0, 50.0], "fit_prior": [True, False]},
    "ComplementNB": {"alpha": [0.01, 50.0], "norm": [False, True]},
    "BernoulliNB": {"alpha": [0.1, 20.0], "binarize": [0.0, 1.0]},
    "CategoricalNB": [{"alpha": [0.1, 20.0], "min_categories": [30]}, {"min_categories": [40]}],
}
N_ROWS = 120
SPLITTERS = {
    "stratified": 4,
    "shuffled": ms.KFold(3, shuffle=True, random_state=0),
    "many folds": ms.KFold(19),
    "repeated": ms.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
    "groups": ms.GroupKFold(3),
    "time": ms.TimeSeriesSplit(3),
    "shuffle split": ms.ShuffleSplit(4, test_size=0.3, random_state=0),
    "never tested": ms.PredefinedSplit(np.arange(N_ROWS) % 4 - 1),
    "bootstrap": [(np.arange(90) // 2, np.arange(90, N_ROWS))],
}


def draw_rows(family):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=N_ROWS)
    return family.draw(rng, y, 3, 6), np.array(["a", "b", "c"])[y]


def draw_word_counts():
    rng = np.random.default_rng(1)
    y = rng.integers(4, size=N_ROWS)
    return sp.csr_array(draw_documents(rng, y, 5000, 12)), y


def assert_same_search(ours, theirs):
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        if key.startswith(("rank", "param")):
            assert list(map(str, ours.cv_results_[key])) == list(map(str, expected)), key
        elif "_test_" in key:
            np.testing.assert_allclose(ours.cv_results_[key], expected, 1e-9, 1e-12, err_msg=key)
    for name in ("best_params_", "best_index_", "n_splits_", "multimetric_"):
        assert getattr(ours, name, None) == getattr(theirs, name, None)
    assert getattr(ours, "best_score_", 0) == pytest.approx(getattr(theirs, "best_score_", 0), 1e-9)


@pytest.mark.parametrize("cv", SPLITTERS)
@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_results_match_grid_search(family, cv, scoring):
    X, y = draw_rows(family)
    options = {"param_grid": GRIDS[family.name], "cv": SPLITTERS[cv], "scoring": scoring}
    if cv == "many folds" and scoring:
        y = np.resize(["a", "b", "c"], N_ROWS)  # log-loss needs every class in every fold
    groups = {"groups": np.arange(N_ROWS) % 7} if cv == "groups" else {}
    ours = NaiveBayesCV(getattr(fastnb, family.name)(), **options).fit(X, y, **groups)
    theirs = ms.GridSearchCV(getattr(naive_bayes, family.name)(), **options).fit(X, y, **groups)
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)
    assert_same_search(ours, theirs)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB", "BernoulliNB"])
@pytest.mark.parametrize("scoring", [None, "neg_log_loss", make_scorer(f1_score, average="macro")])
@pytest.mark.parametrize("scale", [1.0, 0.37])
def test_sparse_words(name, scoring, scale):
    X, y = draw_word_counts()
    X.data = X.data * scale ** (np.arange(X.nnz) % 5)
    grid = [GRIDS[name], {"alpha": [np.linspace(0.1, 2, 5000)]}][
        : 1 if name == "BernoulliNB" else 2
    ]
    ours = NaiveBayesCV(getattr(fastnb, name)(), grid, scoring=scoring).fit(X.tocsc(), y)
    theirs = ms.GridSearchCV(getattr(naive_bayes, name)(), grid, scoring=scoring).fit(X, y)
    for split in range(5):
        key = f"split{split}_test_score"
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], 1e-9)


@pytest.mark.kernels
@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB"])
@pytest.mark.parametrize("weight", [None, 40, 0.37])
@pytest.mark.parametrize("cv", [ms.KFold(2), ms.TimeSeriesSplit(2)], ids=["folds", "time"])
def test_many_alphas_on_integer_counts(name, weight, cv):
    """Integer counts use `AlphaPath`, and fractional weights must not."""
    rng, y = np.random.default_rng(6), np.arange(N_ROWS) % 4
    y[-3:] = 9  # absent from some training sets
    counts = rng.poisson(rng.gamma(0.2, size=(10, 300))[y] * 0.05 + rng.gamma(0.3, size=300))
    counts[7] = 0
    X, weights = sp.csr_array(counts), weight and weight * rng.integers(1, 4, size=N_ROWS)
    grid = {"alpha": np.geomspace(1e-3, 1e3, 13), "fit_prior": [True, False]}
    ours = NaiveBayesCV(getattr(fastnb, name)(), grid, cv=cv).fit(X, y, sample_weight=weights)
    assert len(set(ours.cv_results_["mean_test_score"])) > 2
    for i, (train, test) in enumerate(cv.split(X)):
        train_weights, test_weights = (weight and weights[rows] for rows in (train, test))
        models = (getattr(naive_bayes, name)(**params) for params in ms.ParameterGrid(grid))
        fitted = (model.fit(counts[train], y[train], train_weights) for model in models)
        expected = [
            np.average(m.predict(counts[test]) == y[test], weights=test_weights) for m in fitted
        ]
        np.testing.assert_allclose(ours.cv_results_[f"split{i}_test_score"], expected, 1e-12)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5}], ids=str)
@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB", "TextNB"])
def test_class_weights_and_text(name, class_weight):
    X, y = draw_word_counts()
    if name == "TextNB":
        X = [" ".join(f"w{j}" for j in row.indices) for row in sp.csr_matrix(X)]
    arguments = getattr(fastnb, name)(class_weight=class_weight), {"alpha": [0.01, 0.1, 1, 10]}
    searches = (search(*arguments, cv=3) for search in (NaiveBayesCV, ms.GridSearchCV))
    assert_same_search(*(search.fit(X, y) for search in searches))


@pytest.mark.parametrize("estimator", [fastnb.MultinomialNB(), fastnb.ComplementNB()], ids=repr)
def test_no_smoothing_and_a_class_with_no_words(estimator):
    y = np.arange(N_ROWS) % 2
    counts = np.random.default_rng(5).poisson(0.5, (N_ROWS, 60)) * (np.arange(60) < 6)
    X, options = sp.csr_array(counts * y[:, None]), {"scoring": "neg_log_loss"}
    assert_same_search(
        NaiveBayesCV(estimator, {"alpha": [0, 1]}, **options).fit(X, y),
        ms.GridSearchCV(estimator, {"alpha": [0, 1]}, **options).fit(X, y),
    )


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_weights_apply_to_fitting_and_scoring(family, scoring):
    X, y = draw_rows(family)
    weights = np.random.default_rng(2).integers(4, size=N_ROWS)
    estimator, grid = getattr(fastnb, family.name)(), GRIDS[family.name]
    splits = list(ms.StratifiedKFold(3).split(X, y))
    ours = NaiveBayesCV(estimator, grid, cv=splits, scoring=scoring)
    copies = [tuple(np.repeat(rows, weights[rows]) for rows in split) for split in splits]
    theirs = ms.GridSearchCV(estimator, grid, cv=copies, scoring=scoring).fit(X, y)
    np.testing.assert_allclose(
        ours.fit(X, y, sample_weight=weights).cv_results_["mean_test_score"],
        theirs.cv_results_["mean_test_score"],
        1e-9,
    )


@pytest.mark.parametrize("container", [pd.DataFrame, dict])
def test_no_level_bin_or_variance_of_a_held_out_fold_leaks(container):
    rng = np.random.default_rng(3)
    y, fold = np.arange(300) % 2, np.arange(300) // 100
    table = {
        "word": [
            f"{f}-{rng.integers(3) + c}" if c else "same" for f, c in zip(fold, y, strict=True)
        ],
        "skewed": np.exp(rng.normal(y + 3 * fold)),
        "late": np.where(fold < 2, np.nan, rng.normal(y)),
    }
    grid = {"numeric": ["auto", "binned", "gaussian"], "var_smoothing": [1e-9, 0.5]}
    options = {"cv": ms.KFold(3), "scoring": "neg_log_loss"}
    ours = NaiveBayesCV(fastnb.MixedNB(), grid, **options).fit(container(table), y)
    assert_same_search(
        ours, ms.GridSearchCV(fastnb.MixedNB(), grid, **options).fit(pd.DataFrame(table), y)
    )


@pytest.mark.parametrize("refit", ["loss", False, lambda results: 1])
def test_several_metrics(refit):
    X, y = draw_word_counts()
    options = {"scoring": {"accuracy": "accuracy", "loss": "neg_log_loss"}, "refit": refit}
    ours = NaiveBayesCV(fastnb.MultinomialNB(), GRIDS["MultinomialNB"], **options).fit(X, y)
    theirs = ms.GridSearchCV(naive_bayes.MultinomialNB(), GRIDS["MultinomialNB"], **options)
    assert_same_search(ours, theirs.fit(X, y))
    assert hasattr(ours, "predict") == bool(refit)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("failing", ["f1", "neg_log_loss"])
def test_a_failing_metric_does_not_affect_the_others(failing):
    X, y = draw_word_counts()
    y[:30] %= 3  # log-loss fails on the first fold only, and binary F1 on all
    options = {"scoring": [failing, "accuracy"], "refit": "accuracy", "cv": ms.KFold(4)}
    ours = NaiveBayesCV(fastnb.MultinomialNB(), GRIDS["MultinomialNB"], **options)
    with pytest.warns(FitFailedWarning, match="scoring"):
        ours.fit(X, y)
    theirs = ms.GridSearchCV(naive_bayes.MultinomialNB(), GRIDS["MultinomialNB"], **options)
    assert_same_search(ours, theirs.fit(X, y))
    assert ours.score(X, y) == theirs.score(X, y)


def test_a_custom_scorer_receives_the_index_and_may_return_a_dict():
    X, y = draw_word_counts()
    y = pd.Series(y, index=np.arange(N_ROWS)[::-1])

    def scoring(estimator, X, y):
        return {"score": estimator.score(X, y), "weighted": estimator.score(X, y, y.index)}

    parts = fastnb.MultinomialNB(), GRIDS["MultinomialNB"]
    ours, theirs = (
        search(*parts, scoring=scoring, refit="weighted").fit(X, y)
        for search in (NaiveBayesCV, ms.GridSearchCV)
    )
    assert_same_search(ours, theirs)
    assert ours.score(X, y) == theirs.score(X, y)


def test_unused_arguments_warn_or_raise():
    search = NaiveBayesCV(fastnb.MultinomialNB(), {}, scoring=lambda model, X, y: model.score(X, y))
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        search.fit(*draw_word_counts(), sample_weight=np.arange(N_ROWS))
    with pytest.raises(TypeError, match="'weights'"):
        search.fit(*draw_word_counts(), weights=np.arange(N_ROWS))


@pytest.mark.parametrize(
    ("score_request", "multimetric"),
    [(False, False), (True, False), ("importance", False), (True, True)],
)
def test_metadata_routing(score_request, multimetric):
    X, y = draw_word_counts()
    rng, params = np.random.default_rng(4), {"groups": np.arange(N_ROWS) % 7}
    params["sample_weight"] = rng.random(N_ROWS)
    if score_request == "importance":
        params["importance"] = rng.random(N_ROWS).tolist()
    with sklearn.config_context(enable_metadata_routing=True):
        model = fastnb.MultinomialNB().set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=score_request)
        options = {"cv": ms.GroupKFold(3)}
        if multimetric:
            f1 = make_scorer(f1_score, average="macro").set_score_request(
                sample_weight=score_request
            )
            accuracy = get_scorer("accuracy").set_score_request(sample_weight=False)
            options |= {"scoring": {"f1": f1, "accuracy": accuracy}, "refit": "f1"}
        searches = [
            search(model, {"alpha": [0.01, 50]}, **options)
            for search in (NaiveBayesCV, ms.GridSearchCV)
        ]
        assert_same_search(*(search.fit(X, y, **params) for search in searches))
        ours, theirs = (
            ms.cross_val_score(search, X, y, cv=ms.GroupKFold(2), params=params)
            for search in searches
        )
    np.testing.assert_allclose(ours, theirs, 1e-9)
    assert not hasattr(searches[0], "set_fit_request")


@pytest.mark.parametrize("scoring", [None, "neg_log_loss", ["accuracy", "f1_macro"]], ids=str)
def test_sample_weight_is_auto_requested_as_in_sklearn(scoring):
    X, y = draw_word_counts()
    weights = np.random.default_rng(4).random(N_ROWS)
    refit = "accuracy" if isinstance(scoring, list) else True
    options = {"param_grid": {"alpha": [0.01, 50]}, "cv": 3, "scoring": scoring, "refit": refit}
    ours = NaiveBayesCV(fastnb.MultinomialNB(), **options)
    theirs = ms.GridSearchCV(naive_bayes.MultinomialNB(), **options)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_same_search(*(search.fit(X, y, sample_weight=weights) for search in (ours, theirs)))
        expected = theirs.score(X, y, sample_weight=weights)
        assert ours.score(X, y, sample_weight=weights) == pytest.approx(expected)
        pipeline = make_pipeline(clone(ours)).fit(X, y, sample_weight=weights)
        assert_same_search(pipeline[-1], theirs)
        assert pipeline.score(X, y, sample_weight=weights) == pytest.approx(expected)
        with sklearn.config_context(enable_metadata_auto_requests=False):
            for search in (ours, theirs):
                with pytest.raises(UnsetMetadataPassedError):
                    search.fit(X, y, sample_weight=weights)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (None, "2D"),
        (np.arange(6), "2D"),
        (sp.coo_array(np.arange(6)), "2D"),
        ({"a": range(6), "b": range(5)}, "'b' has 5 rows"),
        (pl.LazyFrame({"a": range(6)}), "lazy frame"),
    ],
)
def test_non_tabular_input_raises(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        NaiveBayesCV(fastnb.MixedNB(), {}, cv=2).fit(X, [0, 1] * 3)


def test_each_row_is_counted_once(monkeypatch):
    row_counts, count = [], ModelSpec.accumulate_statistics

    def record_call(self, X, *others):
        row_counts.append(X.shape[0])
        return count(self, X, *others)

    monkeypatch.setattr(ModelSpec, "accumulate_statistics", record_call)
    NaiveBayesCV(fastnb.MultinomialNB(), GRIDS["MultinomialNB"]).fit(*draw_word_counts())
    assert sum(row_counts) == N_ROWS


def test_a_bad_candidate_ranks_last_and_bad_data_is_an_error():
    X, y = draw_word_counts()
    search = NaiveBayesCV(fastnb.MultinomialNB(), {"alpha": [-1, 1]})
    with pytest.warns(FitFailedWarning, match="alpha"):
        assert search.fit(X, y).cv_results_["rank_test_score"].tolist() == [2, 1]
    best = search.best_estimator_
    with pytest.raises(ValueError, match="Negative values"):
        search.fit(-X, y)
    assert search.best_estimator_ is best
    with pytest.raises(ValueError, match="fastnb's estimators"):
        NaiveBayesCV(naive_bayes.MultinomialNB(), {}).fit(X, y)


def test_it_is_a_scikit_learn_estimator():
    X, y = draw_word_counts()
    X = X.toarray()[:, :400]
    search = NaiveBayesCV(fastnb.MultinomialNB(), {"alpha": [0.1, 1]}, cv=3)
    with pytest.raises(NotFittedError):
        search.predict(X)
    pipeline = make_pipeline(MinMaxScaler(), clone(search)).fit(X, y)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(pipeline)).predict(X), pipeline.predict(X)
    )
