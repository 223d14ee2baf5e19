"""Explaining text by its tokens."""

from typing import Any

import numpy as np

from fastnb.explanation.report import format_label
from fastnb.inputs.schema import Schema
from fastnb.inputs.strings import Strings
from fastnb.likelihoods.divergence import compare_outcomes, compute_divergence
from fastnb.model.model import Model
from fastnb.model.spec import BLOCK, ModelSpec
from fastnb.scoring.tokens import TokenTable
from fastnb.statistics.model import ModelStatistics, StatisticsBlock
from fastnb.statistics.sums import Sums

_SHOWN_TOKENS = 4
_MAX_TOKEN_LENGTH = 20
_DROP_INS: dict[str, tuple[str, dict[str, Any]]] = {
    "multinomial": ("MultinomialNB", {}),
    "complement": ("ComplementNB", {"norm": False}),
    "bernoulli": ("BernoulliNB", {"binarize": 0.0}),
}


def get_matrix_model(model: Model) -> Model | None:
    """For a `TextNB` with a vocabulary, the equal drop-in model with a named column a token."""
    if model.spec.name != "TextNB":
        return None
    if "explanation.matrix_model" not in model.derived:
        model.derived["explanation.matrix_model"] = _build_matrix_model(model)
    return model.derived["explanation.matrix_model"]


def _build_matrix_model(model: Any) -> Model | None:
    column = model.weighted_statistics.blocks[BLOCK].statistics.columns[0].sort_tokens()
    if not len(column.sums):
        return None
    name, params = _DROP_INS[model.spec.params["likelihood"]]
    alpha = model.scorer.blocks[0].term.tables[0].alpha
    params = params | {"alpha": alpha, "force_alpha": True, "fit_prior": True}
    spec = ModelSpec(name, params | {"class_prior": np.exp(model.scorer.log_prior)})
    counts = (
        column.document_counts if name == "BernoulliNB" else model.weighted_statistics.class_counts
    )
    schema = Schema(len(column.sums), tuple(column.vocabulary.to_list()))
    blocks = {BLOCK: StatisticsBlock(Sums(np.ascontiguousarray(column.sums.T)))}
    return Model(spec, ModelStatistics(schema, model.classes, counts, blocks))


def _format_tokens(table: TokenTable, ids: np.ndarray, scores: np.ndarray) -> str:
    """List the tokens with the highest positive scores."""
    top = np.argsort(-scores, kind="stable")[:_SHOWN_TOKENS]
    tokens = table.vocabulary.to_list(ids[top[scores[top] > 0]])
    return ", ".join(format_label(token, _MAX_TOKEN_LENGTH) for token in tokens)


class TextColumnValues:
    """The token values of a text column's rows, which reports print in place of the text."""

    def __init__(self, table: TokenTable, strings: Strings) -> None:
        self._table, self._matrix = table, table.build_value_matrix(strings)

    def compute_contributions(self) -> np.ndarray:
        """The column's term, by [row, class]."""
        return self._matrix @ self._table.linear.weights.T * self._table.scale

    def describe_row(self, row: int, favoured: int, rival: int) -> tuple[str, bool]:
        """The tokens that give the most of the row's evidence, and False if it has no token."""
        entries = slice(*self._matrix.indptr[row : row + 2])
        ids, weights = self._matrix.indices[entries], self._table.linear.weights
        if not len(ids):
            return "no known word", False
        log_odds = self._matrix.data[entries] * (weights[favoured, ids] - weights[rival, ids])
        return _format_tokens(self._table, ids, log_odds * np.sign(log_odds.sum())), True


def describe_top_tokens(table: TokenTable, class_index: int, priors: np.ndarray) -> str:
    """List the tokens that most favour a class."""
    scores = compare_outcomes(np.exp(table.linear.weights), priors)[class_index]
    return _format_tokens(table, np.arange(len(scores)), scores)


def tabulate_tokens(
    table: TokenTable, sums: np.ndarray, priors: np.ndarray, max_tokens: int | None
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The most informative tokens, strongest first, with their probabilities and `sums`."""
    proba = np.exp(table.linear.weights)
    ids = np.argsort(-(priors @ compute_divergence(proba, priors)), kind="stable")[:max_tokens]
    rows, values, counts = table.vocabulary.to_list(ids), proba.T[ids], sums[ids]
    if n_others := proba.shape[1] - len(ids):
        rows.append(f"{n_others:,} more")
        values = np.vstack([values, np.delete(proba, ids, axis=1).sum(axis=1)])
        counts = np.vstack([counts, np.delete(sums, ids, axis=0).sum(axis=0)])
    return rows, values, counts
