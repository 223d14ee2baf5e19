"""The one table of estimators, input layouts and label types, for the tests and the benchmarks.

A new estimator is one line in FAMILIES, and a new kind of input is one line in LAYOUTS.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp
from sklearn import naive_bayes

import fastnb
from tests import naive

SCORING_METHODS = ("predict", "predict_proba", "predict_log_proba", "predict_joint_log_proba")


def draw_measurements(rng, y, n_classes, n_features):
    X = rng.standard_normal((len(y), n_features))
    X *= rng.uniform(0.7, 1.3, (n_classes, n_features))[y]
    X += rng.normal(0, 0.4, (n_classes, n_features))[y]
    return X


def draw_counts(rng, y, n_classes, n_features):
    return rng.poisson(rng.uniform(0.2, 1.2, (n_classes, n_features))[y])


def draw_codes(rng, y, n_classes, n_features):
    levels = rng.integers(2, 10, n_features)
    X = rng.integers(levels, size=(len(y), n_features))
    return X + rng.integers(3, size=(n_classes, n_features))[y]


@dataclass(frozen=True)
class Family:
    """One estimator: its name in every library, its data generator, and its fitted attributes."""

    name: str
    draw: Callable
    attributes: tuple[str, ...]
    usual_dtype: str = "float64"
    sklearn_takes_sparse: bool = True

    def __repr__(self):
        return self.name

    def make_fastnb(self, **parameters):
        return getattr(fastnb, self.name)(**parameters)

    def make_sklearn(self, **parameters):
        return getattr(naive_bayes, self.name)(**parameters)

    def make_naive(self, **parameters):
        return getattr(naive, self.name)(**parameters)

    def draw_data(
        self, n_rows=60, n_features=5, n_classes=3, dtype="float64", seed=0, **label_options
    ):
        """Draw a C-ordered X, and labels from 0 up. `label_options` go to `draw_labels`."""
        rng = np.random.default_rng(seed)
        y = draw_labels(rng, n_rows, n_classes, **label_options)
        return to_dtype(self.draw(rng, y, n_classes, n_features), dtype), y


def draw_labels(rng, n_rows, n_classes, sort=False, skew=0.0):
    """Draw at least one row per class if possible; a fraction `skew` of the rest is class 0."""
    y = rng.integers(n_classes, size=n_rows)
    y[rng.random(n_rows) < skew] = 0
    y[:n_classes] = np.arange(n_classes)[:n_rows]
    return np.sort(y) if sort else rng.permutation(y)


def to_dtype(X, dtype):
    """Convert, spreading measurements over the range that every integer type holds."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        return X.mean() < X
    if kind in "iu" and X.dtype.kind == "f":
        X = np.rint(10 * X + 64).clip(0, 127)
    return X.astype(dtype, copy=False)


def draw_documents(rng, y, n_features, length, dtype="float64"):
    """Draw CSR word counts with Zipf-like frequencies, `length` words a row."""
    rank = (n_features ** rng.random(len(y) * length)).astype(int) + np.repeat(y, length)
    words = rng.permutation(n_features).astype(np.int32)[rank % n_features]
    indptr = np.arange(len(y) + 1, dtype=np.int32) * length
    X = sp.csr_array((np.ones(len(words)), words, indptr), shape=(len(y), n_features))
    X.sum_duplicates()
    return X.astype(dtype)


_DISCRETE = ("class_count_", "class_log_prior_", "feature_log_prob_")
GAUSSIAN = Family(
    "GaussianNB",
    draw_measurements,
    ("class_count_", "class_prior_", "theta_", "var_", "epsilon_"),
    sklearn_takes_sparse=False,
)
MULTINOMIAL = Family("MultinomialNB", draw_counts, (*_DISCRETE, "feature_count_"))
COMPLEMENT = Family("ComplementNB", draw_counts, (*_DISCRETE, "feature_count_", "feature_all_"))
BERNOULLI = Family("BernoulliNB", draw_counts, (*_DISCRETE, "feature_count_"))
CATEGORICAL = Family(
    "CategoricalNB",
    draw_codes,
    (*_DISCRETE, "category_count_", "n_categories_"),
    usual_dtype="int64",
    sklearn_takes_sparse=False,
)
FAMILIES = [GAUSSIAN, MULTINOMIAL, COMPLEMENT, BERNOULLI, CATEGORICAL]
DISCRETE = [MULTINOMIAL, COMPLEMENT, BERNOULLI, CATEGORICAL]

DTYPES = [
    *("float64", "float32", "float16", "longdouble", "bool"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *(">f8", ">f4", ">i4"),
]


def make_read_only(X):
    view = X.view()
    view.flags.writeable = False
    return view


def make_unaligned(X):
    result = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    result[...] = X
    return result


def to_memory_map(X):
    with tempfile.TemporaryFile() as file:
        X.tofile(file)
        file.flush()
        return np.memmap(file, dtype=X.dtype, mode="r", shape=X.shape)


def list_column_names(X):
    return [f"x{j}" for j in range(X.shape[1])]


def to_pandas_frame(X):
    return pd.DataFrame(X, columns=list_column_names(X))


def to_fragmented_frame(X):
    """Return a frame with one allocation per column, as after assigning columns."""
    columns = zip(list_column_names(X), X.T, strict=True)
    return pd.DataFrame({name: column.copy() for name, column in columns}, copy=False)


def to_polars_frame(X):
    return pl.DataFrame(X, schema=list_column_names(X), orient="row")


def to_chunked_frame(X):
    half = len(X) // 2
    return pl.concat([to_polars_frame(X[:half]), to_polars_frame(X[half:])], rechunk=False)


def widen_indices(X):
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def reverse_entries(X):
    """Reverse the order of the stored entries within each row of CSR, or column of CSC."""
    major_indices = np.repeat(np.arange(len(X.indptr) - 1), np.diff(X.indptr))
    order = np.lexsort((-X.indices, major_indices))
    return type(X)((X.data[order], X.indices[order], X.indptr), shape=X.shape)


def duplicate_entries(X):
    """Store each cell as two entries that sum to it exactly; one is a stored zero for a 1."""
    part = np.trunc(X.data / 2).astype(X.dtype)
    data = np.column_stack([part, X.data - part]).ravel()
    return type(X)((data, X.indices.repeat(2), 2 * X.indptr), shape=X.shape)


# Each entry turns a C-ordered array into another container of the same values.
ARRAYS = {
    "C": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "strided-rows": lambda X: X.repeat(2, axis=0)[::2],
    "strided-columns": lambda X: X.repeat(2, axis=1)[:, ::2],
    "column-slice": lambda X: np.hstack([X, X[:, :1]])[:, :-1],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": make_read_only,
    "unaligned": make_unaligned,
    "memory-map": to_memory_map,
}
FRAMES = {
    "pandas": to_pandas_frame,
    "pandas-columns": to_fragmented_frame,
    "polars": to_polars_frame,
    "polars-chunks": to_chunked_frame,
}
SPARSE = {
    "csr": sp.csr_array,
    "csr-matrix": sp.csr_matrix,
    "csr-int64": lambda X: widen_indices(sp.csr_array(X)),
    "csr-unsorted": lambda X: reverse_entries(sp.csr_array(X)),
    "csr-repeated": lambda X: duplicate_entries(sp.csr_array(X)),
    "csc": sp.csc_array,
    "csc-int64": lambda X: widen_indices(sp.csc_matrix(X)),
    "csc-repeated": lambda X: reverse_entries(duplicate_entries(sp.csc_array(X))),
    "coo": sp.coo_array,
    "coo-by-column": lambda X: sp.csc_matrix(X).tocoo(),
    "coo-unsorted": lambda X: reverse_entries(sp.csr_array(X)).tocoo(),
    "coo-repeated": lambda X: duplicate_entries(sp.csr_array(X)).tocoo(),
    "lil": sp.lil_matrix,
}
LAYOUTS = {**ARRAYS, "list": np.ndarray.tolist, **FRAMES, **SPARSE}

# One layout for each memory access pattern of the kernels.
MAIN_LAYOUTS = ("C", "fortran", "strided-columns", "csr")


def make_string_labels(y):
    # Sorted as text, these are not in the order of their indices.
    return np.array([f"class {7 * c % 11}-{c}" for c in range(y.max() + 1)])[y]


# Each entry turns labels numbered from 0 into another type of label.
LABELS = {
    "int64": lambda y: y,
    "int16": lambda y: y.astype(np.int16),
    "negative": lambda y: 2 - 3 * y,
    "far-apart": lambda y: y * 10**15 - 2**62,
    "uint64": lambda y: y.astype(np.uint64) + np.uint64(2**63),
    "strided": lambda y: y.repeat(2)[::2],
    "float": lambda y: y - 1.0,
    "bool": lambda y: y % 2 == 1,
    "str": make_string_labels,
    "object": lambda y: make_string_labels(y).astype(object),
    "list": lambda y: y.tolist(),
    "str-list": lambda y: make_string_labels(y).tolist(),
    "pandas": lambda y: pd.Series(y, index=np.arange(len(y))[::-1]),
    "pandas-str": lambda y: pd.Series(make_string_labels(y)),
    "pandas-category": lambda y: pd.Series(make_string_labels(y), dtype="category"),
    "polars": pl.Series,
    "polars-str": lambda y: pl.Series(make_string_labels(y)),
}
