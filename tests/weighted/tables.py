"""Seeded and public tables for the tests of `WeightedNB`."""

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.metrics import log_loss


def make_frame(n_rows, n_classes=3, seed=0):
    """Correlated numbers, levels, missing cells and two interactions; at most 1,024 values each."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, n_rows))
    color, shape = rng.integers(4, size=n_rows), rng.integers(3, size=n_rows)
    scores = np.stack([a + 2 * b * c, 3.0 * (color == shape) - a, np.abs(a), c, -c][:n_classes], 1)
    y = (2 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    X = pd.DataFrame(
        {
            "a": np.where(rng.random(n_rows) < 0.05 + 0.2 * (y == 0), np.nan, a.round(2)),
            "copy": (a + 0.1 * rng.normal(size=n_rows)).round(2),
            "b": b.round(1),
            "c": c.round(2),
            "color": np.array(["red", "green", "blue", None], object)[color],
            "shape": np.array(["disc", "square", "star"], object)[shape],
        }
    )
    return X, y


def make_normal(n_rows, n_columns, n_classes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    scales = rng.uniform(0.8, 1.2, (n_classes, n_columns))
    means = 0.3 * rng.normal(size=(n_classes, n_columns))
    return rng.normal(size=(n_rows, n_columns)) * scales[y] + means[y], y


def _read_public_tables(directory):
    def read_table(path, label="label", **options):
        return pd.read_csv(directory / path, **options).rename(columns={label: "label"})

    return {
        "Adult": read_table("expected/adult.csv.gz"),
        "Bank": read_table("data/bank.csv", "y", sep=";"),
        "Spambase": read_table("data/spambase.data", 57, header=None),
        "Mushrooms": read_table("data/agaricus-lepiota.data", 0, header=None, na_values="?"),
        "Penguins": read_table("expected/penguins.csv"),
        "Titanic": read_table("expected/titanic.csv"),
        "House votes": read_table("expected/housevotes84.csv"),
    }


def load_tables(directory):
    """Return (X, y, X_test, y_test) by name: a table's own split, or else every third row."""
    frames, tables = _read_public_tables(directory) if directory else {}, {}
    for name in ("iris", "wine", "digits", "breast_cancer"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        frames[name.replace("_", " ").capitalize()] = X.assign(label=y)
    for name, X in frames.items():
        is_test = np.asarray(X.pop("split") == "test" if "split" in X else X.index % 3 == 0)
        y = X.pop("label").to_numpy()
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        X = X.rename(columns=str)
        tables[name] = X[~is_test], y[~is_test], X[is_test], y[is_test]
    return tables


def compute_test_scores(model, table):
    """Fit `model`, and return its accuracy and log-loss on the test rows."""
    X, y, X_test, y_test = table
    proba = model.fit(X, y).predict_proba(X_test)
    accuracy = np.mean(model.classes_[proba.argmax(axis=1)] == y_test)
    return accuracy, log_loss(y_test, proba, labels=model.classes_)
