"""Published figures, R's posteriors, and public tables as their users get them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

import fastnb
from benchmarks import accuracy
from fastnb import MixedNB
from tests.mixed import naive
from tests.mixed.tables import assert_matches, take_rows


@pytest.mark.parametrize(
    ("alpha", "ddof", "good", "bad"),
    [
        (0, 1, 0.0523787189, 6.85842403e-5),
        (0, 0, 0.0445523103, 4.36587668e-5),
        (1, 1, 0.0254635015, 7.76778627e-5),
        (1, 0, 0.0216587546, 4.94475069e-5),
    ],
)
def test_the_watermelon(alpha, ddof, good, bad):
    X, y = fastnb.datasets.load_watermelon()
    model = MixedNB(numeric="gaussian", alpha=alpha, ddof=ddof, var_smoothing=0).fit(X, y)
    products = np.exp(model.predict_joint_log_proba(take_rows(X, [0]))[0])
    assert model.classes_.tolist() == ["坏瓜", "好瓜"]
    assert_allclose(products, [bad, good], rtol=3e-9)  # the figures have nine digits


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv], ids=["pandas", "polars"])
@pytest.mark.parametrize(
    ("table", "posterior", "parameters"),
    [
        ("adult.csv.gz", "adult_posterior.csv.gz", {}),
        ("housevotes84.csv", "housevotes84_posterior.csv", {}),
        ("penguins.csv", "penguins_posterior.csv", {}),
        ("penguins.csv", "penguins_posterior_ddof0.csv", {"ddof": 0}),
        ("titanic.csv", "titanic_posterior.csv", {}),
        ("titanic.csv", "titanic_posterior_ddof0.csv", {"ddof": 0}),
        (
            "titanic.csv",
            "titanic_posterior_poisson.csv",
            {"columns": {"SibSp": "poisson", "Parch": "poisson"}},
        ),
    ],
)
def test_posteriors_computed_by_r(test_data, read, table, posterior, parameters):
    frame = read(test_data / "expected" / table)
    expected = pd.read_csv(test_data / "expected" / posterior)
    pick = frame.filter if isinstance(frame, pl.DataFrame) else frame.__getitem__
    train, test = (pick(frame["split"] == part) for part in ("train", "test"))
    model = MixedNB(numeric="gaussian", var_smoothing=0, ddof=1).set_params(**parameters)
    model.fit(train[list(frame.columns[:-2])], train["label"])
    assert_allclose(model.predict_proba(test), expected[model.classes_], rtol=0, atol=1e-9)


@pytest.mark.parametrize("numeric", ["categorical", "binned", "auto"])
def test_iris_matches_reference(numeric):
    values, y = load_iris(return_X_y=True)
    X = dict(enumerate(values.T.tolist()))
    reference = naive.MixedNB(numeric=numeric).fit(take_rows(X, range(0, 150, 2)), y[::2])
    model = MixedNB(numeric=numeric).fit(values[::2], y[::2])
    assert_matches(model, reference, X, lambda _: values)


# The targets are those of a separate trial of the binning rule, in NumPy.
@pytest.mark.parametrize(
    ("name", "target"), [("Iris", 95.6), ("Digits", 90.8), ("Breast cancer", 94.4)]
)
def test_accuracy_on_bundled_data(name, target):
    assert 100 * accuracy.BUNDLED[name](MixedNB()) >= target - 0.5


@pytest.mark.parametrize(("name", "target"), [("Adult", 84.3), ("Spambase", 89.8), ("Bank", 87.6)])
def test_accuracy_on_public_data(test_data, name, target):
    assert 100 * accuracy.PUBLIC[name](test_data / "data", MixedNB()) >= target - 0.5


def read_adult_with_polars(path):
    frame = pl.read_csv(path, has_header=False, null_values=" ?", infer_schema=False)
    numbers = pl.nth(0, 2, 4, 10, 11, 12).str.strip_chars().cast(pl.Int64)
    return frame.filter(pl.nth(0).is_not_null()).with_columns(numbers)


@pytest.mark.parametrize(
    ("file", "label", "least_accuracy", "with_pandas", "with_polars"),
    [
        (
            "adult.data.gz",
            14,
            0.83,
            lambda path: pd.read_csv(path, header=None, na_values="?", skipinitialspace=True),
            read_adult_with_polars,
        ),
        (
            "bank.csv",
            16,
            0.87,
            lambda path: pd.read_csv(path, sep=";"),
            lambda path: pl.read_csv(path, separator=";"),
        ),
        (
            "agaricus-lepiota.data",
            0,
            0.95,
            lambda path: pd.read_csv(path, header=None, na_values="?"),
            lambda path: pl.read_csv(path, has_header=False, null_values="?"),
        ),
        (
            "penguins-raw.csv",
            2,
            0.97,
            lambda path: pd.read_csv(path, parse_dates=["Date Egg"]),
            lambda path: pl.read_csv(path, null_values="NA", try_parse_dates=True),
        ),
    ],
    ids=["adult", "bank", "mushroom", "penguins"],
)
def test_pandas_and_polars_give_equal_models(
    test_data, file, label, least_accuracy, with_pandas, with_polars
):
    probabilities = []
    for read in (with_pandas, with_polars):
        frame = read(test_data / "data" / file)
        names = list(frame.columns)
        y, X = frame[names.pop(label)], frame[names]
        model = MixedNB().fit(X, y)
        assert model.score(X, y) > least_accuracy
        probabilities.append(model.predict_proba(X))
    assert_allclose(*probabilities, rtol=0, atol=1e-9)
