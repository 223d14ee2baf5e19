"""The fitted tables of `WeightedNB`, and the likelihood that describes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastnb.likelihoods.base import ColumnBlock, Likelihood
from fastnb.likelihoods.tokens import Tokens
from fastnb.scoring.pairs import PairLookupTerm
from fastnb.scoring.term import TermBlock
from fastnb.scoring.tokens import TokenTable
from fastnb.statistics.base import Statistics
from fastnb.statistics.tokens import TokenCounts, TokenSums


@dataclass(frozen=True, eq=False)
class WeightedTables(Statistics):
    """All that a fitted `WeightedNB` keeps of its columns. These do not merge."""

    term: PairLookupTerm
    used: np.ndarray  # the index of each of the term's columns among the block's
    levels: Sequence[np.ndarray | None]  # of each of the term's columns; None if it is numeric
    offsets: np.ndarray  # each class's intercept minus its log prior
    text_weights: np.ndarray  # of each column in the model's block of tokens
    text_importances: np.ndarray
    unit: float  # the sample weight of one observation, which scales the smoothing of tokens

    @property
    def size(self) -> int:
        return sum(2 * column.scores.size for column in self.term.columns) + sum(
            pair.scores.size for pair in self.term.pairs
        )


def build_token_table(column: TokenSums, unit: float) -> TokenTable:
    """Return the multinomial table of a text column, before its weight is applied."""
    block = ColumnBlock([TokenCounts([column]).scale_weights(1 / unit)])
    term: Any = Tokens().build_terms(block, column.document_counts)[0].term
    return term.tables[0]


def compute_spread(scores: np.ndarray, frequencies: np.ndarray) -> float:
    """Return the mean over rows of the standard deviation of their centred scores by class."""
    scores, frequencies = scores.reshape(frequencies.size, -1), frequencies.ravel()
    deviations = scores - frequencies @ scores / frequencies.sum()
    return np.average(deviations.std(axis=1), weights=frequencies)


def compute_importances(term: PairLookupTerm) -> np.ndarray:
    """Return the spread of each column's scores on an average row, with half of each pair's."""
    importances = np.array([compute_spread(c.scores, c.counts.sum(axis=1)) for c in term.columns])
    for first, second, scores, frequencies in term.pairs:
        importances[[first, second]] += compute_spread(scores, frequencies) / 2
    return importances


class Weighted(Likelihood):
    """Scores that are fitted together with the intercepts, and so are not log-probabilities."""

    text_columns: Sequence[int] = ()
    name = "weighted"
    statistics_types = (WeightedTables,)

    def build_terms(self, block: ColumnBlock, class_counts: np.ndarray) -> list[TermBlock]:
        (tables,) = block.statistics
        return [TermBlock(self, tables.term, tables.used, tables.levels)] * bool(len(tables.used))

    def compute_strengths(self, term: Any, priors: np.ndarray) -> np.ndarray:
        """How much a column's scores favour a class on its rows, beyond what they do on all."""
        return np.transpose([compute_slot_strengths(c, priors).sum(axis=0) for c in term.columns])


def compute_slot_strengths(column: Any, priors: np.ndarray) -> np.ndarray:
    """Return each slot's part of `Weighted.compute_strengths`, by [slot, class]."""
    totals = column.counts.sum(axis=0)
    frequencies = column.counts / np.where(totals > 0, totals, 1)
    evidence = column.scores - (column.scores @ priors)[:, None]
    return frequencies * (evidence - (frequencies @ priors) @ evidence)
