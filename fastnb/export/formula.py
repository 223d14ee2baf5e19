"""A model's terms as plain finite arrays, which both exporters read.

Arrays are indexed by score. There is one score per class; if any parameter is infinite, a second
score per class sums the signs of the infinite terms, so that no backend computes 0 x infinity.
The first class's finite terms are subtracted from all, which leaves the posterior unchanged.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastnb.estimators.base import BaseNB
from fastnb.inputs.columns import NUMBERS
from fastnb.inputs.factorize import format_level
from fastnb.runtime import abi
from fastnb.scoring.linear import LinearTerm
from fastnb.scoring.lookup import LookupTerm
from fastnb.scoring.pairs import PairLookupTerm
from fastnb.scoring.quadratic import QuadraticTerm
from fastnb.scoring.scorer import Scorer
from fastnb.scoring.term import count_infinities, find_uninformative_columns


class InputColumn(NamedTuple):
    """A column that the model reads. Its value is a number, or the index of its level."""

    name: str
    kind: str | None
    levels: list[str] | list[float] | None
    value_flags: int

    @property
    def has_string_levels(self) -> bool:
        return self.levels is not None and isinstance(self.levels[0], str)

    @property
    def has_large_integer_levels(self) -> bool:
        """Whether float64 could round one level to another."""
        return any(isinstance(level, int) and abs(level) >= 2**53 for level in self.levels or ())


class LinearBlock(NamedTuple):
    """``x * weights + offsets`` by [score, column], or 0 if x is missing."""

    columns: list[int]
    weights: np.ndarray
    offsets: np.ndarray
    threshold: float | None  # if set, x is replaced by ``x > threshold``

    @property
    def n_scores(self) -> int:
        return len(self.weights)


class QuadraticBlock(NamedTuple):
    """``offsets - ((x - means) * scales) ** 2`` by [score, column], or 0 if x is missing."""

    columns: list[int]
    means: np.ndarray
    scales: np.ndarray
    offsets: np.ndarray

    @property
    def n_scores(self) -> int:
        return len(self.means)


class PairTable(NamedTuple):
    """Scores by [first code, second code, score] for two columns of a `LookupBlock`."""

    indices: tuple[int, int]  # into the block's columns
    codes: tuple[np.ndarray, np.ndarray]  # by slot
    table: np.ndarray


class LookupBlock(NamedTuple):
    """A table by [slot, score] per column. The last two slots are "unseen" and "missing".

    Without cuts, a value is its slot. With them, the slot is the number of cuts below it.
    """

    columns: list[int]
    cuts: list[np.ndarray | None]
    tables: list[np.ndarray]
    pairs: Sequence[PairTable] = ()

    @property
    def n_scores(self) -> int:
        return self.tables[0].shape[1]


type Block = LinearBlock | QuadraticBlock | LookupBlock


class Formula:
    """The inputs, intercept and term blocks of a fitted estimator.

    Raises ValueError if the estimator has a column that cannot be exported.
    """

    def __init__(self, estimator: Any) -> None:
        if not isinstance(estimator, BaseNB):
            raise TypeError(
                f"model must be a fitted fastnb estimator, not {type(estimator).__name__}. "
                "For a search, pass its best_estimator_."
            )
        scorer = estimator._get_model().scorer
        self.name, self.classes = type(estimator).__name__, scorer.classes
        self.log_prior, self._is_live = scorer.log_prior, scorer.base > -np.inf
        self.intercept = scorer.base - scorer.base.max()
        self.takes_matrix = scorer.reader.schema.kinds is None
        self.inputs: dict[int, InputColumn] = {}
        self.blocks: list[Block] = []
        self.has_infinities = False
        for part in scorer.blocks:
            columns = list(range(scorer.width)) if part.columns is None else part.columns.tolist()
            if part.likelihood.input_type == "text":
                label = scorer.reader.schema.get_label(columns[0])
                raise ValueError(
                    f"Column {label!r} of this {self.name} cannot be exported: it is free text, "
                    "which needs fastnb's tokenizer."
                )
            self.blocks.append(self._convert_term(part.term, columns))
            self.inputs |= {j: _describe_input(scorer, j, part.term.value_flags) for j in columns}
        self.inputs = dict(sorted(self.inputs.items()))

    def _convert_term(self, term: Any, columns: list[int]) -> Block:
        if isinstance(term, LinearTerm):
            offsets = np.zeros_like(term.weights) if term.offsets is None else term.offsets
            weights, offsets = np.hsplit(self._split_scores(np.hstack([term.weights, offsets])), 2)
            if term.binary:
                return LinearBlock(columns, weights - offsets, offsets, term.threshold)
            return LinearBlock(columns, weights, offsets, None)
        if isinstance(term, QuadraticTerm):
            return self._convert_quadratic(term, columns)
        if isinstance(term, LookupTerm):
            tables = np.split(self._split_scores(term.log_proba.T).T, term.starts[1:-1])
            cuts: list[np.ndarray | None] = [None] * len(columns)
            if term.cuts is not None:
                cuts = [own[:-1] for own in np.split(term.cuts, term.starts[1:-1])]
            return LookupBlock(columns, cuts, [np.pad(t, ((0, 2), (0, 0))) for t in tables])
        if isinstance(term, PairLookupTerm):
            return self._convert_pairs(term, columns)
        raise ValueError(f"A {type(term).__name__} cannot be exported.")

    def _convert_pairs(self, term: PairLookupTerm, columns: list[int]) -> LookupBlock:
        """Insert the slot "unseen", which adds nothing to a column or to its pairs."""
        tables = [
            np.insert(self._split_scores(column.scores.T).T, -1, 0, axis=0)
            for column in term.columns
        ]
        pairs = []
        for first, second, scores, _ in term.pairs:
            rows, offsets = (
                np.insert(term.columns[j].coarse_codes.astype(np.int64), -1, size)
                for j, size in zip((first, second), scores.shape, strict=False)
            )
            table = np.pad(self._split_scores(scores.T).T, ((0, 1), (0, 1), (0, 0)))
            pairs.append(PairTable((first, second), (rows, offsets), table))
        return LookupBlock(columns, [column.cuts for column in term.columns], tables, pairs)

    def _split_scores(self, values: np.ndarray) -> np.ndarray:
        """Convert values by [class, ...] to finite values by [score, ...]."""
        values = values.copy()
        reference = values[self._is_live.argmax()]
        values[self._is_live] -= np.where(np.isfinite(reference), reference, 0)
        values[~self._is_live] = 0
        if np.isfinite(values).all():
            return values
        self.has_infinities = True
        return count_infinities(values)

    def _convert_quadratic(self, term: QuadraticTerm, columns: list[int]) -> QuadraticBlock:
        is_used = np.repeat(self._is_live[:, None], len(columns), axis=1)
        is_used[:, find_uninformative_columns(self._is_live, term.mean, term.variance)] = False
        variances = np.where(is_used, term.variance, 1)
        scales = is_used / np.sqrt(2 * variances)
        offsets = self._split_scores(-0.5 * np.log(variances))
        return QuadraticBlock(columns, np.where(is_used, term.mean, 0), scales, offsets)


def _describe_input(scorer: Scorer, column: int, value_flags: int) -> InputColumn:
    schema = scorer.reader.schema
    label = schema.get_label(column)
    name = f"x{label}" if isinstance(label, Integral) else str(label)
    levels = getattr(scorer.reader, "levels", {}).get(column)
    if levels is not None:
        levels, value_flags = _convert_levels(levels.tolist(), label), abi.MISSING
    kind = NUMBERS if schema.kinds is None else schema.kinds[column]
    return InputColumn(name, kind, levels, value_flags)


def _convert_levels(levels: list[Any], label: Any) -> list[Any]:
    """Return all numbers or all strings. Beside strings, 10 is "10", as it is in `predict`."""
    if all(isinstance(level, int | float) for level in levels):
        return levels
    levels = [format_level(level) for level in levels]
    for level in levels:
        if not isinstance(level, str) or not is_portable_string(level):
            raise ValueError(f"Column {label!r} cannot be exported: it has the level {level!r}.")
    return levels


def is_portable_string(text: str) -> bool:
    """Whether `text` is valid Unicode without NUL, which databases and runtimes require."""
    return "\0" not in text and text.encode(errors="ignore").decode() == text
