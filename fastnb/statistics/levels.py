"""Counts of a column's distinct values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from fastnb.inputs.factorize import factorize_levels
from fastnb.runtime import abi
from fastnb.statistics.base import (
    Batch,
    ColumnError,
    MergeInput,
    Statistics,
    UnlearnedRowsError,
    group_by_column,
    subtract_columns,
    subtract_counts,
)
from fastnb.statistics.codes import MAX_CELLS, CodeCounts, compute_offsets

MAX_LEVELS = 1_000_000
VALUE_FLAGS = abi.MISSING | abi.NEGATIVE_IS_MISSING | abi.CODE

_MIN_IDENTIFIER_LEVELS = 10
_MIN_DISTINCT_FRACTION = 0.9
_MIN_PLACEHOLDER_ROWS = 3
_MIN_PLACEHOLDER_FRACTION = 0.01


class Frequencies(NamedTuple):
    """One column's levels, in unspecified order, and their counts."""

    levels: np.ndarray  # Python objects
    counts: np.ndarray  # weights, by [level, class]
    row_counts: np.ndarray  # of each level: the rows with a positive weight, as int64
    is_inferred_text: bool = False  # text whose likelihood the user did not specify
    is_discarded: bool = False  # identifiers that exceeded a limit, and are no longer counted
    ranks: np.ndarray | None = None  # of each level, in an ordered categorical; -1 if unknown

    def has_identifiers(self, allow_placeholders: bool = True) -> bool:
        """Whether this is inferred text that is nearly all distinct."""
        if self.is_discarded or not self.is_inferred_text:
            return self.is_discarded
        return _are_distinct(self.row_counts, allow_placeholders) and any(
            isinstance(level, str | bytes) for level in self.levels
        )

    def replace_counts(self, counts: np.ndarray) -> Frequencies:
        """Replace the counts, and drop the levels that have none."""
        mask = counts.any(axis=1)
        rows = np.maximum(self.row_counts[mask], 1)  # a row can be forgotten in several parts
        ranks = None if self.ranks is None else self.ranks[mask]
        return self._replace(
            levels=self.levels[mask], counts=counts[mask], row_counts=rows, ranks=ranks
        )

    def subtract_part(self, part: Frequencies, classes: np.ndarray) -> Frequencies:
        """Remove the rows of `part`."""
        if self.is_discarded:
            return self
        codes, _ = factorize_levels(np.concatenate([self.levels, part.levels]))
        n_levels = len(self.levels)
        index_by_code = np.full(len(codes), -1)
        index_by_code[codes[:n_levels]] = np.arange(n_levels)
        indices = index_by_code[codes[n_levels:]]
        if part.is_discarded or (indices < 0).any():
            raise UnlearnedRowsError
        removed, rows = np.zeros(self.counts.shape), self.row_counts.copy()
        np.add.at(removed, (indices[:, None], classes), part.counts)
        np.subtract.at(rows, indices, part.row_counts)
        return self._replace(row_counts=rows).replace_counts(subtract_counts(self.counts, removed))

    def discard_levels(self) -> Frequencies:
        """The column without levels, marked as discarded."""
        arrays = self.levels[:0].copy(), self.counts[:0].copy(), self.row_counts[:0].copy()
        return Frequencies(*arrays, is_inferred_text=True, is_discarded=True)


def _are_distinct(row_counts: np.ndarray, allow_placeholders: bool) -> bool:
    if len(row_counts) < _MIN_IDENTIFIER_LEVELS:
        return False
    n_rows = int(row_counts.sum())
    if len(row_counts) >= _MIN_DISTINCT_FRACTION * n_rows:
        return True
    if not allow_placeholders:
        return False
    rare = row_counts[row_counts < max(_MIN_PLACEHOLDER_ROWS, _MIN_PLACEHOLDER_FRACTION * n_rows)]
    # A categorical column with a few misspelled levels must fail the last two conditions.
    return bool(
        len(rare) >= max(_MIN_IDENTIFIER_LEVELS, _MIN_DISTINCT_FRACTION * rare.sum())
        and len(rare) >= min(100, n_rows / 10)
        and len(rare) >= (n_rows - row_counts.max()) / 2
    )


def _compute_limit_fraction(columns: Sequence[Frequencies], n_classes: int) -> float:
    sizes = [len(column.levels) for column in columns]
    return max(max(sizes) / MAX_LEVELS, sum(sizes) * n_classes / MAX_CELLS)


def _enforce_limits(columns: list[Frequencies], n_classes: int) -> list[Frequencies]:
    """Discard identifiers if the columns exceed a limit, and raise if the others still do."""
    if _compute_limit_fraction(columns, n_classes) <= 1:
        return columns
    columns = [
        column.discard_levels() if column.has_identifiers() else column for column in columns
    ]
    if _compute_limit_fraction(columns, n_classes) <= 1:
        return columns
    sizes = np.array([len(column.levels) for column in columns])
    if sizes.max() > MAX_LEVELS:
        message = f"has more than {MAX_LEVELS:,} levels, the limit."
    else:
        message = f"has {sizes.max():,} levels; the limit on levels x classes is {MAX_CELLS:,}."
    raise ColumnError(int(sizes.argmax()), f'{message} Map it to "ignore" in `columns`.')


def _count_rows(codes: np.ndarray, weights: np.ndarray | None, n_levels: int) -> np.ndarray:
    codes = codes if weights is None else codes[weights > 0]
    return np.bincount(codes + 1, minlength=n_levels + 1)[1:]


def _merge_ranks(parts: Sequence[Frequencies], codes: np.ndarray, n_levels: int) -> np.ndarray:
    """Rank the merged levels, unless the parts disagree. `codes` maps their levels to those."""
    given = np.concatenate(
        [np.full(len(p.levels), -1) if p.ranks is None else p.ranks for p in parts]
    )
    ranks = np.full(n_levels, -1)
    np.maximum.at(ranks, codes, given)
    is_consistent = ((given < 0) | (given == ranks[codes])).all()
    is_distinct = len(np.unique(ranks[ranks >= 0])) == np.count_nonzero(ranks >= 0)
    return ranks if is_consistent and is_distinct else np.full(n_levels, -1)


_NO_COUNTS = np.empty((0, 0))


def _find_oversized_identifiers(
    batch: Batch, all_levels: Sequence[np.ndarray], inferred_text: Sequence[bool]
) -> set[int]:
    """Apply the limits before the [level, class] counts are allocated."""
    assert batch.columns is not None
    columns = []
    for j, levels, is_inferred in zip(batch.columns, all_levels, inferred_text, strict=True):
        rows = _count_rows(batch.table.get_column(j), batch.target.weights, len(levels))
        columns.append(Frequencies(levels[rows > 0], _NO_COUNTS, rows[rows > 0], is_inferred))
    checked = _enforce_limits(columns, len(batch.target.classes))
    return {index for index, column in enumerate(checked) if column.is_discarded}


@dataclass(frozen=True, eq=False)
class LevelCounts(Statistics):
    """The frequencies of each column."""

    frequencies: Sequence[Frequencies]

    @classmethod
    def accumulate_batch(
        cls, batch: Batch, all_levels: Sequence[np.ndarray], inferred_text: Sequence[bool]
    ) -> Self:
        """Count columns of codes into `all_levels`, and omit the levels that do not occur."""
        assert batch.columns is not None
        n_classes, weights = len(batch.target.classes), batch.target.weights
        sizes = np.maximum([len(levels) for levels in all_levels], 1)
        indices = list(range(len(sizes)))
        if sizes.max() > MAX_LEVELS or sizes.sum() * n_classes > MAX_CELLS:
            indices = sorted(
                set(indices) - _find_oversized_identifiers(batch, all_levels, inferred_text)
            )
        empty = np.empty(0, object), np.empty((0, n_classes)), np.empty(0, np.int64)
        frequencies = [Frequencies(*empty, True, True)] * len(sizes)
        if not indices:
            return cls(frequencies)
        sizes, counted = sizes[indices], batch._replace(columns=batch.columns[indices])
        all_counts = (
            CodeCounts.accumulate_batch(counted, VALUE_FLAGS, sizes)[1].resize_columns(sizes).counts
        )
        totals = all_counts.sum(axis=1).astype(np.int64) if weights is None else None
        for index, start in zip(indices, compute_offsets(sizes).tolist(), strict=False):
            levels = all_levels[index]
            counts = all_counts[start : start + len(levels)]
            if totals is None:
                rows = _count_rows(
                    batch.table.get_column(batch.columns[index]), weights, len(levels)
                )
            else:
                rows = totals[start : start + len(levels)]
            if np.count_nonzero(rows) < len(rows):
                levels, counts, rows = levels[rows > 0], counts[rows > 0], rows[rows > 0]
            frequencies[index] = Frequencies(levels, counts, rows, inferred_text[index])
        return cls(frequencies)

    def add_ranks(self, ranks: Sequence[Mapping[Any, int] | None]) -> Self:
        """Return the counts with the given rank of each level, for each column that has them."""
        columns = list(self.frequencies)
        for j, known in enumerate(ranks):
            if known is not None:
                values = [known.get(level, -1) for level in columns[j].levels]
                columns[j] = columns[j]._replace(ranks=np.array(values, np.int64))
        return type(self)(columns)

    def select_columns(self, indices: np.ndarray) -> Self:
        return type(self)([self.frequencies[index] for index in indices])

    @property
    def size(self) -> int:
        return sum(column.counts.size + 8 * len(column.levels) + 64 for column in self.frequencies)

    def compute_limit_fraction(self, n_classes: int) -> float:
        return _compute_limit_fraction(self.frequencies, n_classes)

    @classmethod
    def merge_parts(cls, parts: Sequence[MergeInput], n_classes: int, n_columns: int) -> Self:
        grouped = group_by_column(parts, n_columns, lambda counts: counts.frequencies)
        columns, all_codes = [], []
        for items in grouped:
            levels, _, row_counts, is_inferred, is_discarded, _ = zip(
                *(column for column, _ in items), strict=True
            )
            codes, distinct = factorize_levels(np.concatenate(levels))
            rows = np.zeros(len(distinct), np.int64)
            np.add.at(rows, codes, np.concatenate(row_counts))
            column = Frequencies(distinct, _NO_COUNTS, rows, any(is_inferred))
            if any(part.ranks is not None for part, _ in items):
                column = column._replace(
                    ranks=_merge_ranks([p for p, _ in items], codes, len(rows))
                )
            columns.append(column.discard_levels() if any(is_discarded) else column)
            all_codes.append(codes)
        frequencies = []
        for items, codes, column in zip(
            grouped, all_codes, _enforce_limits(columns, n_classes), strict=True
        ):
            counts, start = np.zeros((len(column.levels), n_classes)), 0
            for part, classes in () if column.is_discarded else items:
                stop = start + len(part.levels)
                # Two levels of one part can become equal, as True and "True" do.
                np.add.at(counts, (codes[start:stop, None], classes), part.counts)
                start = stop
            frequencies.append(column._replace(counts=counts))
        return cls(frequencies)

    def subtract_part(self, part: MergeInput, class_counts: np.ndarray) -> Self:
        return type(self)(
            subtract_columns(self, part, class_counts, lambda block: block.frequencies)
        )

    def scale_weights(self, factor: float) -> Self:
        return type(self)([f.replace_counts(f.counts * factor) for f in self.frequencies])

    def select_classes(self, mask: np.ndarray) -> Self:
        return type(self)([f.replace_counts(f.counts.compress(mask, 1)) for f in self.frequencies])
