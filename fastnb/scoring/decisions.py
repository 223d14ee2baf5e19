"""Decisions from probabilities: the least expected cost, and the k most probable classes."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from fastnb.inputs.matrices import is_instance
from fastnb.inputs.tables import CsrTable, Table
from fastnb.runtime import abi, threads
from fastnb.scoring.scorer import Scorer

_CHUNK_SCORES = 1 << 17  # of all rows x classes, a thread holds only this many at once
_MIN_CHUNK_ROWS = 16
_MAX_ARGMAX_PASSES = 32  # a larger k is faster by sorting
_WORK_PER_SCORE = 3
_TIE_TOLERANCE = 1e-13  # relative; equal expected costs differ by the order of summation


def _align_cost_frame(costs: Any, classes: np.ndarray) -> Any:
    """Order the labelled axes of a pandas frame as `classes`. A default index has no labels."""
    labels = classes.tolist()
    for axis, index in enumerate(costs.axes):
        if not is_instance(index, "pandas", "RangeIndex") or (index.start, index.step) != (0, 1):
            if unknown := [label for label in index if label not in labels]:
                raise ValueError(f"costs names {unknown[0]!r}, which is not a class of the model.")
            if set(index) == set(labels) and index.is_unique:
                costs = costs.reindex(labels, axis=axis)
            elif len(index) == len(labels):
                raise ValueError("costs names a class more than once.")
    return costs


def check_costs(costs: Any, classes: np.ndarray) -> np.ndarray:
    """Return `costs` as a finite matrix by [true class, predicted class]."""
    if is_instance(costs, "pandas", "DataFrame"):
        costs = _align_cost_frame(costs, classes)
    shape = len(classes), len(classes)
    try:
        matrix = np.asarray(costs, np.float64)
    except TypeError, ValueError:
        raise ValueError(f"costs must be a matrix of numbers with the shape {shape}.") from None
    if matrix.shape != shape:
        raise ValueError(
            f"costs must have the shape {shape}, with a row for each true class and a column for "
            f"each prediction, but has the shape {matrix.shape}."
        )
    if not np.isfinite(matrix).all():
        raise ValueError("costs must be finite, but contains NaN or infinity.")
    return matrix


def _score_chunks(
    scorer: Scorer,
    table: Table,
    output: int,
    consume_scores: Callable[[slice, np.ndarray], None],
    n_jobs: int | None,
) -> None:
    """Call ``consume_scores(rows, scores)`` on consecutive chunks of rows, in parallel."""
    n_rows, n_classes = table.shape[0], len(scorer.classes)
    step = max(_MIN_CHUNK_ROWS, _CHUNK_SCORES // n_classes)
    if isinstance(table, CsrTable) and n_rows > step:
        table = getattr(table, "csr_table", table)
        table.check_indices()  # SciPy's slicing would drop those that are out of range

    def score_chunk(start: int) -> None:
        rows = slice(start, start + step)
        chunk = table if n_rows <= step else table.select_rows(rows)
        consume_scores(rows, scorer.score_table(chunk, output, n_jobs))

    work = n_rows * (table.work_per_row + _WORK_PER_SCORE * n_classes)
    n_threads = threads.choose_thread_count(n_jobs, work)
    threads.run_parallel(score_chunk, range(0, n_rows, step), n_threads)


def choose_least_cost(proba: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return the index of the prediction with the least expected cost, along the last axis."""
    expected = proba @ costs
    least = expected.min(axis=-1, keepdims=True)
    return (expected <= least + _TIE_TOLERANCE * np.abs(least)).argmax(axis=-1)


def predict_least_cost(scorer: Scorer, table: Table, costs: Any, n_jobs: int | None) -> np.ndarray:
    """Return the label with the least expected cost for each row."""
    matrix = check_costs(costs, scorer.classes)
    labels = np.empty(table.shape[0], scorer.classes.dtype)

    def write_labels(rows: slice, proba: np.ndarray) -> None:
        labels[rows] = scorer.classes[choose_least_cost(proba, matrix)]

    _score_chunks(scorer, table, abi.PROBA, write_labels, n_jobs)
    return labels


def _find_top_indices(scores: np.ndarray, k: int) -> np.ndarray:
    """Return the indices of each row's `k` highest scores. Ties go to the first."""
    if k > _MAX_ARGMAX_PASSES:
        return np.argsort(-scores, axis=1, kind="stable")[:, :k]
    # A class that is ruled out must still rank above those that are already taken.
    remaining, rows = np.maximum(scores, np.finfo(scores.dtype).min), np.arange(len(scores))
    indices = np.empty((len(scores), k), np.intp)
    for rank in range(k):
        indices[:, rank] = remaining.argmax(axis=1)
        remaining[rows, indices[:, rank]] = -np.inf
    return indices


def predict_top_k(
    scorer: Scorer, table: Table, k: Any, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels and the probabilities of each row's `k` most probable classes."""
    n_classes = len(scorer.classes)
    if isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= int(k) <= n_classes:
        raise ValueError(f"k must be an integer from 1 to {n_classes} (the classes), not {k!r}.")
    labels = np.empty((table.shape[0], int(k)), scorer.classes.dtype)
    proba = np.empty(labels.shape, scorer.get_result_dtype(table, abi.LOG_PROBA))

    # Log-probabilities still rank the classes whose probabilities underflow to 0.
    def write_top_classes(rows: slice, log_proba: np.ndarray) -> None:
        indices = _find_top_indices(log_proba, labels.shape[1])
        labels[rows] = scorer.classes[indices]
        proba[rows] = np.exp(np.take_along_axis(log_proba, indices, axis=1))

    _score_chunks(scorer, table, abi.LOG_PROBA, write_top_classes, n_jobs)
    return labels, proba
