"""fastnb and the libraries that it is compared with, each as a table of callables.

A library is a function from a case and its data to `{name of call: function of no arguments}`.
The table is empty where the library cannot take the case, or is not installed.
"""

import sys
from functools import partial
from importlib.util import find_spec
from types import ModuleType

import numpy as np
import scipy.sparse as sp
from scipy.special import log_softmax, softmax

import fastnb
from benchmarks.cases import generate_data
from tests.cases import CATEGORICAL, GAUSSIAN, MULTINOMIAL, SCORING_METHODS

# fastnb builds its tables on first use, a cost that `fit` alone does not show.
FIT_AND_USE = "fit, predict one row"
CALLS = ("fit", FIT_AND_USE, "partial_fit", *SCORING_METHODS, "score")
MIN_AGREEMENT = 0.999  # peers that sum in float32 resolve a few near ties differently
MAX_LOOP_STEPS = 100_000
BLOCK_CELLS = 2**17


def build_estimator_calls(make, data):
    model = make().fit(data.X, data.y, data.weights)
    calls = {name: partial(getattr(model, name), data.scored_X) for name in SCORING_METHODS}
    calls["fit"] = lambda: make().fit(data.X, data.y, data.weights)
    calls[FIT_AND_USE] = lambda: calls["fit"]().predict(data.first_row)
    if hasattr(model, "partial_fit"):
        weights = None if data.weights is None else data.weights[: len(data.scored_y)]
        incremental = make().fit(data.X, data.y, data.weights)
        calls["partial_fit"] = partial(
            incremental.partial_fit, data.scored_X, data.scored_y, sample_weight=weights
        )
        calls["score"] = partial(model.score, data.scored_X, data.scored_y)
    return calls


def build_fastnb_calls(case, data, n_jobs=None):
    return build_estimator_calls(partial(case.family.make_fastnb, n_jobs=n_jobs), data)


def build_sklearn_calls(case, data):
    if case.sparse and not case.family.sklearn_takes_sparse:
        return {}
    return build_estimator_calls(case.family.make_sklearn, data)


def build_naive_calls(case, data):
    if case.sparse or case.n_cells * case.n_classes > MAX_LOOP_STEPS:
        return {}
    return build_estimator_calls(case.family.make_naive, data)


def apply_in_blocks(function, X, cells_per_row):
    """Keep a peer's temporary arrays in cache, which is its fastest way to take a large batch."""
    X, step = np.asarray(X), max(32, BLOCK_CELLS // cells_per_row)
    return np.concatenate([function(X[start : start + step]) for start in range(0, len(X), step)])


def build_numpy_calls(case, data):
    """Gaussian scoring with the square expanded, as two matrix products for each block of rows."""
    if case.family is not GAUSSIAN or case.sparse:
        return {}
    model = GAUSSIAN.make_sklearn().fit(np.asarray(data.X, float), data.y, data.weights)
    dtype = np.float32 if case.dtype == "float32" else np.float64
    mean, var = model.theta_, model.var_
    base = np.log(model.class_prior_) - 0.5 * (np.log(2 * np.pi * var) + mean**2 / var).sum(axis=1)
    square, linear, base = (
        np.ascontiguousarray(table.T, dtype) for table in (-0.5 / var, mean / var, base)
    )

    def score_rows(transform):
        def score_block(block):
            block = block.astype(dtype, copy=False)
            return transform((block * block) @ square + block @ linear + base)

        return apply_in_blocks(score_block, data.scored_X, case.n_features + case.n_classes)

    return {
        "predict": partial(score_rows, lambda joint: model.classes_[joint.argmax(axis=1)]),
        "predict_proba": partial(score_rows, partial(softmax, axis=1)),
        "predict_log_proba": partial(score_rows, partial(log_softmax, axis=1)),
        "predict_joint_log_proba": partial(score_rows, lambda joint: joint),
    }


def open_onnx_session(model, dtype):
    """Load a model's exported graph in ONNX Runtime, or return None if that is not installed."""
    if not find_spec("onnxruntime"):
        return None
    import onnxruntime

    return onnxruntime.InferenceSession(fastnb.to_onnx(model, dtype=dtype).SerializeToString())


def build_onnx_calls(case, data):
    if case.sparse:
        return {}
    dtype = "float32" if case.dtype == "float32" else case.family.usual_dtype
    classes, y = np.unique(np.asarray(data.y), return_inverse=True)
    session = open_onnx_session(case.family.make_fastnb().fit(data.X, y, data.weights), dtype)
    if session is None:
        return {}
    # A lookup's temporaries hold up to 64 columns x classes per row; the others, a copy of X.
    cells_per_row = min(case.n_features, 64) * case.n_classes if case.family is CATEGORICAL else 0
    cells_per_row = (cells_per_row + case.n_features + case.n_classes) // 4 + 1

    def compute_output(output):
        def run_block(block):
            return session.run([output], {"X": np.ascontiguousarray(block, dtype)})[0]

        return apply_in_blocks(run_block, data.scored_X, cells_per_row)

    return {
        "predict": lambda: classes[compute_output("label")],
        "predict_proba": partial(compute_output, "probabilities"),
    }


def build_onedal_calls(case, data):
    """oneDAL's multinomial model, with its uniform prior: labels from 0, and no weights."""
    plain_labels = case.labels == "int64" and not case.weighted
    if case.family is not MULTINOMIAL or not plain_labels or not find_spec("daal4py"):
        return {}
    # This subpackage does not import beside scikit-learn 1.10, and naive Bayes does not need it.
    sys.modules.setdefault("daal4py.sklearn", ModuleType("daal4py.sklearn"))
    import daal4py

    if not hasattr(daal4py, "multinomial_naive_bayes_training"):  # gone from recent releases
        return {}
    dtype, fptype = ("float32", "float") if case.dtype == "float32" else ("float64", "double")

    def fit():
        X = sp.csr_matrix(data.X, dtype=dtype) if case.sparse else np.asarray(data.X, dtype, "C")
        method = "fastCSR" if case.sparse else "defaultDense"
        training = daal4py.multinomial_naive_bayes_training(case.n_classes, fptype, method)
        return training.compute(X, data.y.astype(dtype)[:, None]).model

    def predict(model, X):
        prediction = daal4py.multinomial_naive_bayes_prediction(case.n_classes, fptype)
        return prediction.compute(np.asarray(X, dtype, "C"), model).prediction.ravel()

    if case.sparse:
        # Its labels for CSR rows are no better than chance, so dense rows verify its fit.
        rows = sp.csr_array(data.scored_X)[: max(1, 2**23 // case.n_features)].toarray()
        return {"fit": fit, "first labels": partial(predict, fit(), rows)}
    return {"fit": fit, "predict": partial(predict, fit(), data.scored_X)}


OTHER_PEERS = {
    "plain loops": build_naive_calls,
    "blocked NumPy": build_numpy_calls,
    "ONNX Runtime": build_onnx_calls,
    "oneDAL": build_onedal_calls,
}
LIBRARIES = {
    "fastnb": build_fastnb_calls,
    "fastnb, 1 thread": partial(build_fastnb_calls, n_jobs=1),
    "fastnb, 2 threads": partial(build_fastnb_calls, n_jobs=2),
    "scikit-learn": build_sklearn_calls,
    **OTHER_PEERS,
}


def build_calls(library, case):
    return LIBRARIES[library](case, generate_data(case))


def compute_expected_labels(peer, case):
    # Given a prior that is not uniform, oneDAL departs from the formula's labels.
    model = case.family.make_fastnb(**({"fit_prior": False} if peer == "oneDAL" else {}))
    data = generate_data(case)
    return model.fit(data.X, data.y, data.weights).predict(data.scored_X)


def build_verified_calls(case):
    """The calls of fastnb and of each peer that gives the same labels, by library."""
    tables = {"fastnb": build_calls("fastnb", case)}
    for peer in ("scikit-learn", *OTHER_PEERS):
        if calls := build_calls(peer, case):
            labels = (calls.get("predict") or calls["first labels"])()
            agreement = np.mean(labels == compute_expected_labels(peer, case)[: len(labels)])
            if agreement >= MIN_AGREEMENT:
                tables[peer] = calls
            else:
                print(f"Not timed: {peer} agrees on {agreement:.2%} of {case}", file=sys.stderr)
    return tables
