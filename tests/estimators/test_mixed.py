"""`MixedNB` as an estimator: identifiers, batches, bad input and scikit-learn's checks."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastnb import MixedNB, load, merge, save
from fastnb.likelihoods import LIKELIHOODS
from fastnb.model.mixed import NUMERIC
from fastnb.statistics.levels import MAX_LEVELS
from tests.assertions import assert_scores
from tests.mixed import naive
from tests.mixed.tables import assert_matches, draw_table, take_rows

Y = [0, 0, 1, 1]
NUMBERS = [1.0, 2.0, 5.0, 7.0]


@parametrize_with_checks([MixedNB(numeric=numeric) for numeric in NUMERIC])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_fitted_attributes():
    X, y = draw_table()
    model = MixedNB({"calls": "ignore"}).fit(pd.DataFrame(X), y, np.full(len(y), 2))
    assert model.feature_names_in_.tolist() == list(model.likelihoods_) == list(X)
    assert model.n_features_in_ == 6
    assert_array_equal(model.class_count_, 2 * np.bincount(y))
    assert_allclose(model.class_prior_, np.bincount(y) / len(y))
    assert list(model.column_kinds_.values()) == [*["numbers"] * 3, None, "text", "booleans"]
    assert_scores(pickle.loads(pickle.dumps(model)), X, model.predict_joint_log_proba(X))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_cross_validation_takes_frames(container):
    X, y = draw_table(300)
    assert cross_val_score(MixedNB(), container(X), y, error_score="raise").min() > 0.6


def test_a_name_in_columns_comes_before_a_position():
    X = pd.DataFrame({1: NUMBERS, 0: NUMBERS})
    assert MixedNB({0: "poisson"}).fit(X, Y).likelihoods_ == {1: "gaussian", 0: "poisson"}


def test_level_limit():
    def make_rows(start, stop):
        return {"serial": np.arange(start, stop)}, np.zeros(stop - start, int)

    model, message = MixedNB(numeric="categorical"), "'serial' has more than 1,000,000 .*ignore"
    with pytest.raises(ValueError, match=message):
        model.fit(*make_rows(0, MAX_LEVELS + 1))
    model.fit(*make_rows(0, MAX_LEVELS))
    with pytest.raises(ValueError, match=message):
        model.partial_fit(*make_rows(-1, 0))
    assert model.class_count_.tolist() == [MAX_LEVELS]


@pytest.mark.parametrize("container", [dict, pd.Series])
def test_priors_are_matched_by_label(container, tmp_path):
    X, y = {"x": NUMBERS}, ["b", "b", "a", "a"]
    model = MixedNB(priors=container({"b": 0.9, "a": 0.1})).fit(X, y)
    save(model, tmp_path / "model.fnb")
    expected = MixedNB(priors=[0.1, 0.9]).fit(X, y).predict_joint_log_proba(X)
    for actual in model, merge([model]), load(tmp_path / "model.fnb"):
        assert_scores(actual, X, expected)
    with pytest.raises(ValueError, match=r"priors has the labels \['a', 'b'\]"):
        model.fit(X, ["a", "a", "c", "c"])
    with pytest.raises(ValueError, match="priors has the labels"):
        model.set_params(priors=container({"b": 0.9, "z": 0.1})).partial_fit(X, y)


def test_priors_from_value_counts():
    y = pd.Series([0, 1, 1, 1])
    model = MixedNB(priors=y.value_counts(normalize=True)).fit({"x": NUMBERS}, y)
    assert model.class_prior_.tolist() == [0.25, 0.75]


@pytest.mark.parametrize("numeric", NUMERIC)
def test_columns_keep_their_identity_across_batches(numeric):
    X, y = draw_table(60, missing=0)
    for name in ("visits", "member"):
        X[name][45] = None
    X["colour"][:20] = X["height"][20:40] = [None] * 20
    first, second, third = (pd.DataFrame(take_rows(X, range(i, i + 20))) for i in (0, 20, 40))
    assert (first["visits"].dtype, third["visits"].dtype) == (np.int64, np.float64)
    model = MixedNB(numeric=numeric).partial_fit(first, y[:20], classes=[0, 1, 2])
    model.partial_fit(second.iloc[:, ::-1], y[20:40])
    model.partial_fit(third.astype({"member": float}), y[40:])
    assert_matches(model, naive.MixedNB(numeric=numeric).fit(X, y), X)


@pytest.mark.parametrize("missing_value", [None, np.nan, pd.NA, pd.NaT, np.datetime64("NaT", "s")])
def test_missing_cells_and_labels(missing_value):
    X, y = draw_table()
    with_missing = {
        name: [missing_value if x is None else x for x in column] for name, column in X.items()
    }
    assert_matches(
        MixedNB().fit(with_missing, y), naive.MixedNB().fit(X, y), X, lambda _: with_missing
    )
    with pytest.raises(ValueError, match="2 of 4 labels are missing"):
        MixedNB().fit({"x": NUMBERS}, ["a", missing_value, "b", missing_value])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"numeric": "poisson"}, "'numeric'"),
        ({"columns": ["x"]}, "'columns'"),
        ({"columns": {"x": "normal"}}, "'x'.*one of.*'normal'"),
        ({"columns": {"z": "gaussian"}}, "'z', which is not a column"),
        ({"columns": {1: "gaussian"}}, "1, which is not a column"),
        ({"columns": {"x": "gaussian", 0: "binned"}}, "'x' two likelihoods"),
        ({"alpha": -1}, "'alpha'"),
        ({"var_smoothing": np.nan}, "'var_smoothing'"),
        ({"ddof": "1"}, "'ddof'"),
        ({"priors": [1.0]}, "Number of priors"),
        ({"priors": [0.5, 0.6]}, "sum of the priors"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        MixedNB(**parameters).fit({"x": NUMBERS}, Y)


@pytest.mark.parametrize(
    ("likelihood", "value", "message"),
    [
        *[
            (name, np.inf, "'x' contains infinity")
            for name in LIKELIHOODS
            if name not in ("categorical", "tokens")
        ],
        ("poisson", -1, "Negative.*'x'"),
        ("multinomial", -1, "Negative.*'x'"),
        ("gaussian", "?", r"'x' must hold numbers, but has '\?'"),
        ("gaussian", dt.date(2020, 1, 1), "'x' must hold numbers, but has several kinds"),
        ("gaussian", 10**400, "'x' has a value too large"),
        ("gaussian", 1e300, "too large"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_value_is_refused_and_nothing_is_lost(likelihood, value, message):
    X = {"before": NUMBERS, "x": NUMBERS}
    model = MixedNB({"x": likelihood}).fit(X, Y)
    joint = model.predict_joint_log_proba(X)
    for learn in (model.fit, model.partial_fit):
        with pytest.raises(ValueError, match=message):
            learn(X | {"x": [1, 2, 3, value]}, Y)
    assert_array_equal(model.predict_joint_log_proba(X), joint)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (NUMBERS, list("abcd")),
        (list("1257"), NUMBERS),
        ([True, False] * 2, list("abcd")),
        (np.arange(4).astype("M8[D]"), NUMBERS),
        (NUMBERS, np.arange(4).astype("m8[s]")),
    ],
)
def test_a_column_that_changes_its_kind_is_refused(trained, given):
    model = MixedNB().fit({"x": trained}, Y)
    for call in (model.predict, lambda X: model.partial_fit(X, Y)):
        with pytest.raises(ValueError, match="Column 'x'"):
            call({"x": given})


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ({"a": NUMBERS, "b": [1]}, ValueError, "'b' has 1 rows, not 4"),
        ({"a": "text"}, ValueError, "'a' must be a sequence"),
        ({"a": {1, 2, 3, 4}}, ValueError, "'a' must be a sequence"),
        ({"a": np.eye(4)}, ValueError, "'a' must be a sequence"),
        ({}, ValueError, "0 sample"),
        ([[1, 2], [1], [1], [1]], ValueError, "differ in length"),
        (pd.DataFrame(np.eye(4), columns=list("abca")), ValueError, "more than one .*'a'"),
        (pl.DataFrame({"tags": [["a"]] * 4}), TypeError, "'tags': 'ignore'"),
        (pl.LazyFrame({"a": NUMBERS}), TypeError, "collect"),
        (sp.eye_array(4), TypeError, "sparse"),
    ],
)
def test_invalid_table_is_rejected(X, error, message):
    with pytest.raises(error, match=message):
        MixedNB().fit(X, Y)


def test_an_ignored_column_may_hold_anything():
    X = pl.DataFrame({"tags": [["a"]] * 4, "x": NUMBERS, "wild": [np.inf] * 4})
    assert MixedNB({"tags": "ignore", "wild": "ignore"}).fit(X, Y).predict(X).tolist() == Y


def test_partial_fit_takes_new_smoothing_but_not_new_likelihoods():
    X, y = draw_table()
    model = MixedNB().fit(take_rows(X, range(40)), y[:40]).set_params(alpha=3)
    model.partial_fit(take_rows(X, range(40, 90)), y[40:])
    assert_matches(model, naive.MixedNB(alpha=3).fit(X, y), X)
    with pytest.raises(ValueError, match="'numeric' has changed"):
        model.set_params(numeric="binned").partial_fit(X, y)
