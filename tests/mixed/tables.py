"""Random tables as dicts of lists, and the containers that `MixedNB` takes them in."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from tests.assertions import assert_scores
from tests.cases import draw_labels

# Values that a likelihood needs; the others take any numbers.
COUNTS_ONLY = ("multinomial", "poisson")


def add_missing_values(rng, values, fraction):
    return [None if rng.random() < fraction else value for value in np.asarray(values).tolist()]


def draw_table(n_rows=90, n_classes=3, seed=0, missing=0.15):
    """A column of each kind, and labels from 0 up."""
    rng = np.random.default_rng(seed)
    y = draw_labels(rng, n_rows, n_classes)
    columns = {
        "height": rng.normal(0.8 * y, 1 + 0.2 * y),
        "income": np.exp(rng.normal(1.5 * (y % 2), 1)) * (rng.random(n_rows) < 0.7) * 1e3,
        "visits": rng.poisson(1 + 2 * y),
        "calls": rng.poisson(3 / (1 + y)),
        "colour": np.array(["red", "", "青绿", "nan", "blue"])[
            (rng.integers(3, size=n_rows) + y) % 5
        ],
        "member": rng.random(n_rows) < (1 + y) / (2 + n_classes),
    }
    return {name: add_missing_values(rng, values, missing) for name, values in columns.items()}, y


def take_rows(X, rows):
    return {name: [values[i] for i in rows] for name, values in X.items()}


def convert_to_rows(X):
    return [list(row) for row in zip(*X.values(), strict=True)]


def convert_to_chunked_table(X):
    table = pa.table(X)
    return pa.concat_tables([table[:1], table[1:1], table[1:7], table[7:]])


def convert_to_masked(values):
    filler = next(value for value in values if value is not None)
    mask = [value is None for value in values]
    return np.ma.array([filler if value is None else value for value in values], mask=mask)


NAMED = {
    "dict": dict,
    "dict-of-tuples": lambda X: {name: tuple(values) for name, values in X.items()},
    "dict-of-series": lambda X: {name: pd.Series(v, range(len(v), 0, -1)) for name, v in X.items()},
    "dict-of-masked": lambda X: {name: convert_to_masked(values) for name, values in X.items()},
    "records": lambda X: [dict(zip(X, row, strict=True)) for row in convert_to_rows(X)],
    "pandas": pd.DataFrame,
    "pandas-object": lambda X: pd.DataFrame(X, dtype=object),
    "pandas-nullable": lambda X: pd.DataFrame({name: pd.array(v) for name, v in X.items()}),
    "pandas-arrow": lambda X: convert_to_chunked_table(X).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars-chunks": lambda X: pl.from_arrow(convert_to_chunked_table(X), rechunk=False),
    "arrow": pa.table,
    "arrow-chunks": convert_to_chunked_table,
    "arrow-batch": pa.record_batch,
}
UNNAMED = {"rows": convert_to_rows, "objects": lambda X: np.array(convert_to_rows(X), object)}
CONTAINERS = NAMED | UNNAMED


def assert_matches(model, reference, X, container=dict):
    """Compare a fitted `MixedNB` with the reference, on the rows of a dict of lists."""
    assert model.classes_.tolist() == reference.classes_
    assert list(model.likelihoods_.values()) == list(reference.likelihoods_.values())
    assert_scores(model, container(X), reference.predict_joint_log_proba(X))
