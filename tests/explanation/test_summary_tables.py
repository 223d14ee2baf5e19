"""The counts and the order of the rows in a summary's tables."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnb

LEVELS = ["never", "sometimes", "often", "always"]
VALUES = ["always", "often", "never", "often", "sometimes", "often", "never", "always"]
y = np.array([1, 1, 0, 1, 0, 0, 0, 1])
ORDERED = pd.DataFrame({"usage": pd.Categorical(VALUES, ["unused", *LEVELS], ordered=True)})


def list_rows(model, **options):
    return list(model.summary().table("usage", **options).rows)


@pytest.mark.parametrize(
    "X",
    [
        ORDERED,
        pa.table(ORDERED),
        pa.table(ORDERED).to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame({"usage": pl.Series(VALUES, dtype=pl.Enum(LEVELS))}),
    ],
    ids=["pandas", "pyarrow", "pandas-pyarrow", "polars"],
)
def test_an_ordered_categorical_keeps_its_order(X):
    model, file = fastnb.MixedNB(), io.BytesIO()
    for rows in (slice(0, 2), slice(2, 8)):
        model.partial_fit(X[rows], y[rows])
    fastnb.save(model, file)
    assert list_rows(model) == list_rows(fastnb.load(io.BytesIO(file.getvalue()))) == LEVELS
    assert list_rows(model, max_levels=3) == ["never", "often", "always", "1 more"]
    assert list_rows(model.forget(X[4:5], y[4:5]).decay(0.5)) == ["never", "often", "always"]


def test_intervals_and_numbers_keep_their_order():
    intervals = pd.cut([1, 200, 30, 5, 1, 200, 30, 5], [0, 2, 10, 100, 1000])
    rows = list_rows(fastnb.MixedNB().fit(pd.DataFrame({"usage": intervals}), y))
    assert [float(row[1:].split(",")[0]) for row in rows] == [0, 2, 10, 100]
    descending = pd.Categorical([1, 2, 3, 1, 2, 3, 1, 2], [3, 2, 1], ordered=True)
    assert list_rows(fastnb.MixedNB().fit(pd.DataFrame({"usage": descending}), y)) == [3, 2, 1]


def test_levels_without_one_order_are_sorted():
    reverse = pd.DataFrame({"usage": pd.Categorical(VALUES, LEVELS[::-1], ordered=True)})
    assert list_rows(fastnb.MixedNB().fit(ORDERED, y).partial_fit(reverse, y)) == sorted(LEVELS)
    assert list_rows(fastnb.MixedNB().fit({"usage": pd.Categorical(VALUES)}, y)) == sorted(LEVELS)


def test_level_counts_are_the_cross_tabulation():
    summary = fastnb.MixedNB().fit(ORDERED, y).summary()
    assert_array_equal(summary.table("usage").counts, pd.crosstab(ORDERED["usage"], y))
    assert_array_equal(summary.table("usage", max_levels=1).counts, [[1, 2], [3, 2]])
    assert "0.375 (2)" in str(summary)


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (fastnb.MultinomialNB(), [[2, 1.5]]),
        (fastnb.ComplementNB(), [[2, 1.5]]),
        (fastnb.BernoulliNB(), [[1, 0.5]]),
        (fastnb.CategoricalNB(), [[1, 1], [0, 0], [1, 0], [0, 0.5]]),
        (fastnb.MixedNB({0: "multinomial", 1: "multinomial"}), [[2, 1.5]]),
        (fastnb.MixedNB({1: "bernoulli"}), [[1, 1], [1, 0.5]]),
    ],
    ids=repr,
)
def test_counts_are_weighted_and_unsmoothed(estimator, expected):
    model = estimator.fit([[1, 0], [1, 2], [2, 3], [0, 0]], [0, 0, 1, 1], [1, 1, 0.5, 1])
    assert_allclose(model.summary().table(1).counts, expected)


def test_parameters_that_are_not_counted_probabilities_have_no_counts():
    X = [[1, 0], [1, 2], [2, 3], [0, 0]]
    assert fastnb.GaussianNB().fit(X, [0, 0, 1, 1]).summary().table(0).counts is None
    model = fastnb.MultinomialNB().fit(X, [0, 0, 1, 1])
    model.feature_log_prob_ = np.log([[0.5, 0.5], [0.1, 0.9]])
    assert model.summary().table(0).counts is None
