"""Random workloads for the sweep: one generator for each suite of estimators and interfaces.

A generator takes a `random.Random` and a size limit in cells, and returns a `Workload`. It draws
only parameters, so a workload that `--only` skips costs nothing.
"""

import math
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import fastnb
from benchmarks.cases import Case, generate_data
from benchmarks.mixed import SklearnPipeline, draw_frame
from benchmarks.peers import (
    CALLS,
    FIT_AND_USE,
    MIN_AGREEMENT,
    build_verified_calls,
    open_onnx_session,
)
from tests.cases import CATEGORICAL, FAMILIES, FRAMES, GAUSSIAN, draw_labels

# Repeats make the usual choices more likely.
DTYPES = [*["float64"] * 4, "float32", "float32", "int64", "int64", "int32", "uint8", "bool"]
DENSE_LAYOUTS = [
    *["C"] * 5,
    *("fortran", "fortran", "strided-rows", "strided-columns", "column-slice", "memory-map"),
    *("pandas", "pandas-columns", "polars", "list"),
]
SPARSE_LAYOUTS = ["csr", "csr", "csr-matrix", "csr-int64", "csr-unsorted", "csc", "coo"]
NUMBER_LABELS = [*["int64"] * 6, "int16", "negative", "far-apart", "float", "list", "pandas"]
TEXT_LABELS = ["str", "object", "pandas-str", "pandas-category", "polars-str"]
TABLE_CONTAINERS = {
    "pandas": lambda frame: frame,
    "pandas-category": lambda frame: frame.astype({c: "category" for c in frame if c[0] == "s"}),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "dict of lists": lambda frame: frame.to_dict("list"),
}
TEXT_CONTAINERS = {"list": list, "pandas": pd.Series, "polars": pl.Series, "arrow": pa.array}
ALPHABETS = {"Latin": "abcdefghijklmnopqrstuvwxyz", "Cyrillic": "бвгджзиклмнптфцчшщэюя"}


class Workload(NamedTuple):
    """`build_calls(directory)` returns ``{library: {name of call: function}}``."""

    description: str
    build_calls: Callable[..., dict[str, dict[str, Callable[[], Any]]]]
    case: Case | None = None  # if the machine's limit is known for its calls


def draw_log_uniform(rng, low, high):
    return round(math.exp(rng.uniform(math.log(low), math.log(max(low, high)))))


def estimate_cost(case):
    """Roughly how long the slowest library takes, in units of one cell of a plain array."""
    n_rows, table = case.n_fitted_rows, case.n_features * case.n_classes
    return max(
        case.n_cells * (10 if case.layout == "list" else 1),
        case.n_cells * case.n_classes / (4 if case.family in (GAUSSIAN, CATEGORICAL) else 40),
        n_rows * case.n_classes,
        n_rows * (50 if case.labels in TEXT_LABELS else 5),
        table * (500 if case.family is CATEGORICAL else 1),
        case.n_features * (2000 if case.layout in FRAMES else 1),
    )


def draw_case(rng, max_cells):
    """Draw the kind of input first, so that the cap on size does not favour the cheap kinds."""
    family = rng.choice(FAMILIES)
    sparse = family.sklearn_takes_sparse and rng.random() < 0.4
    kind = {
        "dtype": rng.choice(DTYPES),
        "layout": rng.choice(SPARSE_LAYOUTS if sparse else DENSE_LAYOUTS),
        "labels": rng.choice(NUMBER_LABELS + TEXT_LABELS),
        "weighted": rng.random() < 0.25,
        "sort": rng.random() < 0.25,
        "skew": rng.choice([0, 0, 0, 0.99]),
        "words_per_row": draw_log_uniform(rng, 3, 300),
    }
    # Most draws are tiny, so two shapes in five are held near the cap.
    min_cells = max_cells * rng.choice([0.25, 0.25, 0.02, 0.001, 0])
    while True:
        n_rows = draw_log_uniform(rng, 1, 10**7)
        n_features = draw_log_uniform(rng, 100 if sparse else 1, 10**6)
        n_classes = draw_log_uniform(rng, 2, rng.choice([10, 1000]))
        case = Case(family, n_rows, n_features, n_classes, **kind)
        if min_cells <= estimate_cost(case) <= max_cells:
            return case


def draw_drop_in(rng, max_cells):
    """Every call that scikit-learn's estimators also have."""
    case = draw_case(rng, max_cells)

    def build_calls(directory):
        tables = build_verified_calls(case).items()
        return {name: {c: calls[c] for c in CALLS if c in calls} for name, calls in tables}

    return Workload(str(case), build_calls, case)


def build_fit_predict_calls(make, X, y, scored_X, first_row):
    model = make().fit(X, y)
    calls = {
        "fit": lambda: make().fit(X, y),
        FIT_AND_USE: lambda: make().fit(X, y).predict(first_row),
        "predict": partial(model.predict, scored_X),
    }
    if hasattr(model, "predict_proba"):
        calls["predict_proba"] = partial(model.predict_proba, scored_X)
    return model, calls


def draw_table(rng, max_cells):
    """`MixedNB` beside scikit-learn's two estimators, and `WeightedNB` beside its boosting.

    These are different models, so their labels are not compared. The peer always gets pandas.
    """
    name, container = (
        rng.choice(["MixedNB", "MixedNB", "WeightedNB"]),
        rng.choice([*TABLE_CONTAINERS]),
    )
    max_cells /= 10 if name == "MixedNB" else 40
    n_numbers = draw_log_uniform(rng, 1, min(300, max_cells / 100))
    n_strings = rng.choice([0, draw_log_uniform(rng, 1, min(50, max_cells / 100))])
    n_rows = draw_log_uniform(rng, 50, max_cells / (n_numbers + 3 * n_strings + 3))

    def build_calls(directory):
        frame, y = draw_frame(n_rows, n_numbers, n_strings)
        convert = TABLE_CONTAINERS[container]
        X, row = convert(frame), convert(frame[:1])
        model, ours = build_fit_predict_calls(getattr(fastnb, name), X, y, X, row)
        peer = SklearnPipeline if name == "MixedNB" else HistGradientBoostingClassifier
        if name == "WeightedNB" or container == "pandas-category":
            frame = TABLE_CONTAINERS["pandas-category"](frame)
        peer_model, theirs = build_fit_predict_calls(peer, frame, y, frame, frame[:1])
        record = frame[:1].to_dict("records")[0]
        ours["Predictor.predict_one"] = partial(model.compile().predict_one, record)
        theirs["Predictor.predict_one"] = partial(peer_model.predict, frame[:1])
        return {"fastnb": ours, "scikit-learn": theirs}

    shape = f"{n_rows:,} rows, {n_numbers} numbers, {n_strings} strings"
    return Workload(f"{name} {shape}, {container}", build_calls)


def generate_documents(n_rows, n_words, n_classes, alphabet="Latin"):
    """Return documents of `n_words` words with Zipf-like frequencies, and their labels."""
    rng, letters = np.random.default_rng(0), list(ALPHABETS[alphabet])
    y = draw_labels(rng, n_rows, n_classes)
    size = 100 + int(20 * math.sqrt(n_rows * n_words))
    spellings = rng.choice(letters, (size, 10)).view("U10").ravel().tolist()
    words = np.array([word[: 2 + i.bit_length() // 2] for i, word in enumerate(spellings)], object)
    ranks = (size ** rng.random((n_rows, n_words))).astype(int) + y[:, None]
    return [" ".join(row).capitalize() + "." for row in words[ranks % size].tolist()], y


def draw_text(rng, max_cells):
    """`TextNB`, with the parameters that make it scikit-learn's pipeline."""
    container, alphabet = rng.choice([*TEXT_CONTAINERS]), rng.choice(["Latin", "Latin", "Cyrillic"])
    ngram_range, n_classes = rng.choice([(1, 1), (1, 1), (1, 2)]), draw_log_uniform(rng, 2, 20)
    n_words = draw_log_uniform(rng, 5, min(1000, max_cells / 1000))
    n_rows = draw_log_uniform(rng, 2 * n_classes, max_cells / 20 / n_words)
    n_scored = rng.choice([1, n_rows, n_rows])

    def make_peer():
        return make_pipeline(CountVectorizer(ngram_range=ngram_range), MultinomialNB())

    def build_calls(directory):
        texts, y = generate_documents(n_rows, n_words, n_classes, alphabet)
        make = partial(fastnb.TextNB, alpha=1.0, weighting="count", ngram_range=ngram_range)
        X, scored, row = map(TEXT_CONTAINERS[container], (texts, texts[:n_scored], texts[:1]))
        model, ours = build_fit_predict_calls(make, X, y, scored, row)
        peer, theirs = build_fit_predict_calls(make_peer, texts, y, texts[:n_scored], texts[:1])
        ours["Predictor.predict_one"] = partial(model.compile().predict_one, texts[0])
        theirs["Predictor.predict_one"] = partial(peer.predict, texts[:1])
        is_same = np.mean(ours["predict"]() == theirs["predict"]()) >= MIN_AGREEMENT
        return {"fastnb": ours} | ({"scikit-learn": theirs} if is_same else {})

    shape = f"{n_rows:,} x {n_words} {alphabet} words, {n_classes} classes, {n_scored:,} scored"
    return Workload(f"TextNB {shape}, n-grams {ngram_range}, {container}", build_calls)


def compute_contributions(model, X):
    """The contributions of `explain`, in NumPy from a scikit-learn model: [row, column, class]."""
    if hasattr(model, "theta_"):
        squares = (X[:, :, None] - model.theta_.T) ** 2 / model.var_.T
        return -0.5 * (squares + np.log(2 * np.pi * model.var_.T))
    if hasattr(model, "n_categories_"):
        tables = zip(model.feature_log_prob_, X.T, strict=True)
        return np.stack([table.T[codes] for table, codes in tables], axis=1)
    weights = model.feature_log_prob_.T
    if hasattr(model, "binarize"):
        return np.where(X[:, :, None] > 0, weights, np.log1p(-np.exp(weights)))
    return X[:, :, None] * weights


def explain_with_numpy(model, X):
    return compute_contributions(model, X), model.predict_log_proba(X)


def save_pickle(model, path):
    """Replace `path` atomically and durably, as `fastnb.save` does."""
    with path.with_suffix(".tmp").open("wb") as file:
        pickle.dump(model, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)


def build_interface_calls(case, batch_rows, directory):
    X, y, *_ = generate_data(case)
    family, row, classes = case.family, X[:1], np.unique(y)
    # scikit-learn's CategoricalNB fails on a code that its first batch or its fold lacked.
    options = {"min_categories": int(X.max()) + 1} if family is CATEGORICAL else {}
    make, make_peer = (partial(f, **options) for f in (family.make_fastnb, family.make_sklearn))
    model, peer = make().fit(X, y), make_peer().fit(X, y)
    predictor, path, peer_path = model.compile(), directory / "model.fnb", directory / "model.pkl"
    batches = [(X[i : i + batch_rows], y[i : i + batch_rows]) for i in range(0, len(y), batch_rows)]
    explained = X[: max(1, 2**22 // (case.n_features * case.n_classes))]
    grid = {"var_smoothing" if family is GAUSSIAN else "alpha": np.logspace(-3, 0, 5)}
    cv = KFold(3, shuffle=True, random_state=0)

    def fit_peer_batches():
        incremental = make_peer()
        for batch in batches:
            incremental.partial_fit(*batch, classes)

    ours = {
        "Predictor.predict_one": partial(predictor.predict_one, X[0]),
        "Predictor.predict_proba_one": partial(predictor.predict_proba_one, X[0]),
        "fit_batches": lambda: make().fit_batches(batches),
        "explain": partial(model.explain, explained),
        "save": partial(fastnb.save, model, path),
        "load, predict one row": lambda: fastnb.load(path).predict(row),
        "NaiveBayesCV": lambda: fastnb.NaiveBayesCV(make(), grid, cv=cv).fit(X, y),
    }
    theirs = {
        "Predictor.predict_one": partial(peer.predict, row),
        "Predictor.predict_proba_one": partial(peer.predict_proba, row),
        "fit_batches": fit_peer_batches,
        "save": partial(save_pickle, peer, peer_path),
        "load, predict one row": lambda: pickle.loads(peer_path.read_bytes()).predict(row),
        "NaiveBayesCV": lambda: GridSearchCV(make_peer(), grid, cv=cv).fit(X, y),
    }
    ours["save"](), theirs["save"]()
    numpy_calls = {"explain": partial(explain_with_numpy, peer, explained)}
    tables = {"fastnb": ours, "scikit-learn": theirs, "NumPy": numpy_calls}
    if session := open_onnx_session(model, case.dtype):
        tables["ONNX Runtime"] = {
            "Predictor.predict_one": partial(session.run, ["label"], {"X": row}),
            "Predictor.predict_proba_one": partial(session.run, ["probabilities"], {"X": row}),
        }
    return tables


def draw_interfaces(rng, max_cells):
    """`Predictor`, streams, `explain`, model files and the search, on a drop-in."""
    family, n_classes = rng.choice(FAMILIES), draw_log_uniform(rng, 2, 30)
    n_features = draw_log_uniform(
        rng, 2, min(max_cells / 2000, 50 if family is CATEGORICAL else 1000)
    )
    n_rows = draw_log_uniform(rng, 20 * n_classes, max_cells / (n_features * n_classes))
    batch_rows = draw_log_uniform(rng, max(2, n_rows / 100), n_rows)
    case = Case(family, n_rows, n_features, n_classes, family.usual_dtype)
    description = f"{case}, batches of {batch_rows:,}"
    return Workload(description, partial(build_interface_calls, case, batch_rows))


PEER_SCRIPT = """
import pickle, sys
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

command, path = sys.argv[1:]
frame = pd.read_csv(path) if path.endswith("csv") else pd.read_parquet(path)
y = frame.pop("label")
if command == "fit":
    strings = OrdinalEncoder(), make_column_selector(dtype_exclude="number")
    model = make_pipeline(make_column_transformer(strings, remainder="passthrough"), GaussianNB())
    pickle.dump(model.fit(frame, y), open("model.pkl", "wb"))
else:
    labels = pickle.load(open("model.pkl", "rb")).predict(frame)
    pd.DataFrame({"prediction": labels}).to_csv("scored.csv", index=False)
"""


def draw_command(rng, max_cells):
    """Whole `fastnb` processes, beside a script with pandas and scikit-learn."""
    path, n_numbers = f"rows.{rng.choice(['csv', 'parquet'])}", draw_log_uniform(rng, 2, 50)
    n_strings = rng.choice([0, draw_log_uniform(rng, 1, 20)])
    n_rows = draw_log_uniform(rng, 50, max_cells / (n_numbers + n_strings))

    def build_calls(directory):
        frame, y = draw_frame(n_rows, n_numbers, n_strings)
        table = pl.from_pandas(frame.round(5).assign(label=y))
        (table.write_csv if path.endswith("csv") else table.write_parquet)(directory / path)

        def make_call(*arguments):
            options = {"cwd": directory, "check": True, "capture_output": True}
            return partial(subprocess.run, [sys.executable, *arguments], **options)

        program = partial(make_call, "-m", "fastnb")
        ours = {
            "fastnb fit": program("fit", path, "--label", "label", "-o", "model.fnb"),
            "fastnb predict": program("predict", "model.fnb", path, "-o", "scored.csv"),
        }
        theirs = {f"fastnb {c}": make_call("-c", PEER_SCRIPT, c, path) for c in ("fit", "predict")}
        return {"fastnb": ours, "scikit-learn": theirs}

    return Workload(
        f"{path}, {n_rows:,} rows, {n_numbers} numbers, {n_strings} strings", build_calls
    )


SUITES = {
    "drop-ins": draw_drop_in,
    "tables": draw_table,
    "text": draw_text,
    "interfaces": draw_interfaces,
    "commands": draw_command,
}
