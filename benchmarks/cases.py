"""Benchmark inputs, and the cases that the asv and pytest-benchmark suites share."""

import os
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tests.cases import (
    FAMILIES,
    GAUSSIAN,
    LABELS,
    LAYOUTS,
    MAIN_LAYOUTS,
    MULTINOMIAL,
    SPARSE,
    Family,
    draw_documents,
    draw_labels,
)


class Data(NamedTuple):
    X: Any
    y: Any
    weights: np.ndarray | None
    scored_X: Any
    scored_y: Any
    first_row: Any


@dataclass(frozen=True)
class Case:
    """An estimator and its input. `layout` and `labels` are keys of the tests' tables."""

    family: Family
    n_rows: int
    n_features: int
    n_classes: int
    dtype: str = "float64"
    layout: str = "C"
    labels: str = "int64"
    weighted: bool = False
    sort: bool = False
    skew: float = 0.0
    words_per_row: int = 50  # in sparse layouts

    @property
    def sparse(self):
        return self.layout in SPARSE

    @property
    def n_fitted_rows(self):
        """A case of very few rows scores just those, with a model fitted on enough."""
        return max(self.n_rows, 4 * self.n_classes)

    @property
    def row_length(self):
        return min(self.words_per_row, self.n_features) if self.sparse else self.n_features

    @property
    def n_cells(self):
        return self.n_fitted_rows * self.row_length

    def __repr__(self):
        attributes = [
            f"{self.family} {self.n_rows:,} x {self.n_features:,}",
            f"{self.n_classes} classes",
            self.n_fitted_rows > self.n_rows and f"fitted on {self.n_fitted_rows:,}",
            self.dtype,
            self.layout != "C" and self.layout,
            self.sparse and f"{self.row_length} words a row",
            self.labels != "int64" and f"{self.labels} labels",
            self.weighted and "weighted",
            self.sort and "sorted",
            self.skew and f"{self.skew:.0%} in one class",
        ]
        return ", ".join(filter(None, attributes))


@lru_cache(maxsize=1)
def generate_data(case):
    rng = np.random.default_rng(0)
    n_rows, label_options = case.n_fitted_rows, {"sort": case.sort, "skew": case.skew}
    if case.sparse:
        y = draw_labels(rng, n_rows, case.n_classes, **label_options)
        X = draw_documents(rng, y, case.n_features, case.row_length, case.dtype)
    else:
        X, y = case.family.draw_data(
            n_rows, case.n_features, case.n_classes, case.dtype, **label_options
        )
    convert, convert_labels = LAYOUTS[case.layout], LABELS[case.labels]
    fitted = convert(X), convert_labels(y)
    scored = (
        fitted
        if case.n_rows == n_rows
        else (convert(X[: case.n_rows]), convert_labels(y[: case.n_rows]))
    )
    weights = rng.uniform(0.5, 2, n_rows) if case.weighted else None
    return Data(*fitted, weights, *scored, convert(X[:1]))


def list_suite_cases():
    """Each estimator small and large, then one axis at a time from a medium shape."""
    small = [Case(family, 500, 20, 3, family.usual_dtype) for family in FAMILIES]
    if os.environ.get("FASTNB_BENCH_QUICK"):
        return [*small, Case(MULTINOMIAL, 500, 1000, 3, layout="csr")]
    large = [replace(case, n_rows=100_000, n_features=50, n_classes=10) for case in small]
    base = Case(GAUSSIAN, 100_000, 50, 10)
    return [
        *small,
        *large,
        *(replace(base, n_rows=n_rows) for n_rows in (1, 10_000, 1_000_000)),
        *(replace(base, n_features=n_features) for n_features in (4, 500)),
        *(replace(base, n_classes=n_classes) for n_classes in (2, 100)),
        replace(base, dtype="float32"),
        *(replace(base, layout=layout) for layout in (*MAIN_LAYOUTS[1:], "pandas", "polars")),
        *(
            Case(family, 100_000, 100_000, 20, layout="csr")
            for family in FAMILIES
            if family.sklearn_takes_sparse
        ),
    ]


SUITE_CASES = list_suite_cases()
SUITE_CALLS = ["fit", "predict", "predict_proba"]
SUITE_LIBRARIES = ["fastnb", "fastnb, 1 thread", "scikit-learn", "plain loops"]
