"""The leave-one-out scores of a text column, which has one multinomial table."""

from typing import Any

import numpy as np

from fastnb.inputs.strings import convert_cell, read_strings
from fastnb.likelihoods.weighted import build_token_table
from fastnb.statistics.tokens import TokenSums
from fastnb.weighting.holdout import TrainingRows
from fastnb.weighting.tables import ScoreTable

_TOLERANCE = 1e-9  # relative; a smaller remainder of a token's sum is rounding error


def read_documents(column: TokenSums, documents: np.ndarray) -> Any:
    """Return the CSR matrix of the token values of the sample's `documents`, in sorted order."""
    return build_token_table(column, 1.0).build_value_matrix(read_strings(documents, convert_cell))


def build_text_table(
    key: tuple[int],
    matrix: Any,
    column: TokenSums,
    is_live: np.ndarray,
    training_rows: TrainingRows,
) -> ScoreTable:
    """Score each row of `matrix` as a new document. `is_live` marks the classes that have rows.

    A token that only this row has would be unknown, so it is dropped before the row is normalized.
    """
    n_rows, excluded = matrix.shape[0], training_rows.numeric_excluded
    alpha = build_token_table(column, training_rows.unit).alpha
    sums = column.sort_tokens().sums[:, is_live] / training_rows.unit
    rows, tokens = np.arange(n_rows).repeat(np.diff(matrix.indptr)), matrix.indices
    labels, removed = training_rows.labels[rows], excluded[rows] * matrix.data
    values = matrix.data * (removed < sums.sum(axis=1)[tokens] * (1 - _TOLERANCE))
    norms = np.sqrt(np.bincount(rows, values**2, n_rows))
    values /= np.where(norms > 0, norms, 1)[rows]

    totals = sums.sum(axis=0) + alpha * max(len(sums), 1)
    log_proba = np.log((sums + alpha) / totals)
    own_totals = totals[labels] - np.bincount(rows, removed, n_rows)[rows]
    own_log_proba = np.log((np.maximum(sums[tokens, labels] - removed, 0) + alpha) / own_totals)
    corrections = np.bincount(rows, values * (own_log_proba - log_proba[tokens, labels]), n_rows)
    scores = type(matrix)((values, tokens, matrix.indptr), matrix.shape) @ log_proba
    scores -= scores.mean(axis=1, keepdims=True)
    return ScoreTable(key, "tokens", scores, np.arange(n_rows), corrections.astype(np.float32))
