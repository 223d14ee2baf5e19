"""The term of `WeightedNB`: one lookup for each column, and one for each of some pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastnb.kernels.registry import get_callback, get_kernel
from fastnb.runtime import abi
from fastnb.runtime.cpu import LANES
from fastnb.runtime.memory import allocate_aligned_zeros
from fastnb.runtime.pairs_abi import MAX_BINS, MAX_PAIR_COLUMNS, UNSEEN_CODE
from fastnb.scoring.term import PackedTerm, PackingOptions, ScorerVariant, Term


def pad_to_lanes(count: int) -> int:
    """Round up to a whole number of vectors."""
    return -(-count // LANES) * LANES


def _pad_cuts(cuts: np.ndarray) -> np.ndarray:
    return np.append(cuts, np.full(MAX_BINS - len(cuts), np.inf))


def find_bins(cuts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the number of cuts below each value, or ``len(cuts) + 1`` for NaN."""
    values, codes = np.ascontiguousarray(values, np.float64), np.empty(len(values), np.int64)
    get_kernel("find_bin_codes")(values, len(values), _pad_cuts(cuts), len(cuts) + 1, codes)
    return codes


class LookupColumn(NamedTuple):
    """One column's scores. Its slots are its bins or levels, then one for a missing cell."""

    scores: np.ndarray  # [slot, class]
    cuts: np.ndarray | None  # the inclusive upper edge of each bin but the last; None for levels
    coarse_codes: np.ndarray  # each slot's index in the tables of pairs
    counts: np.ndarray  # [slot, class], of the training rows

    def find_slots(self, values: np.ndarray) -> np.ndarray:
        """Return the slot of each encoded value, or -1 for an unseen level."""
        if self.cuts is not None:
            return find_bins(self.cuts, values)
        slots = np.where(values >= 0, values, len(self.scores) - 1).astype(np.int64)
        return np.where(values == UNSEEN_CODE, -1, slots)


class LookupPair(NamedTuple):
    """The scores of two columns together, which add to those of each."""

    first: int  # an index into the term's columns
    second: int
    scores: np.ndarray  # [coarse code of the first, coarse code of the second, class]
    frequencies: np.ndarray  # the fraction of the sampled weight in each cell


class _PackedPairs(PackedTerm):
    def get_callbacks(self, options: PackingOptions, variant: ScorerVariant) -> dict[str, int]:
        return {"scorer": get_callback("score_pairs", variant.traversal == abi.SINGLE)}


@dataclass(frozen=True, eq=False)
class PairLookupTerm(Term):
    """A missing cell has scores of its own. An unseen level adds nothing, nor do its pairs."""

    columns: Sequence[LookupColumn]
    pairs: Sequence[LookupPair]
    value_flags = abi.MISSING

    def pack_tables(self, options: PackingOptions, live: np.ndarray) -> PackedTerm:
        """Each table gets one more slot on each axis, with zeros for unseen levels.

        `first_slots` has the feature count, four numbers for each feature, then the coarse code
        of each column's slots. A column has its first slot, its missing code, its first cut or -1,
        and its line of coarse codes. A pair has its first slot, the length of its second axis, and
        its columns' lines.
        """
        paired = sorted({j for pair in self.pairs for j in pair[:2]})
        lines = {j: line for line, j in enumerate(paired)}
        tables: list[np.ndarray] = []
        coarse_codes: list[np.ndarray] = []
        layout, cuts, start = [], [np.empty(0)], 0
        for j, column in enumerate(self.columns):
            first_cut = -1
            if column.cuts is not None:
                first_cut = (len(cuts) - 1) * MAX_BINS
                cuts.append(_pad_cuts(column.cuts))
            layout.append(
                (start, len(column.scores) - 1, first_cut, lines.get(j, MAX_PAIR_COLUMNS))
            )
            tables += column.scores, np.zeros((1, len(live)))
            coarse_codes += column.coarse_codes, column.coarse_codes[-1:] + 1
            start += len(column.scores) + 1
        for first, second, scores, _ in self.pairs:
            layout.append((start, scores.shape[1] + 1, lines[first], lines[second]))
            tables.append(np.pad(scores, ((0, 1), (0, 1), (0, 0))).reshape(-1, len(live)))
            start += len(tables[-1])
        table = allocate_aligned_zeros((1, start, pad_to_lanes(len(live))))
        np.concatenate(tables, out=table[0, :, : len(live)])
        fields = {
            "table": table,
            "group_width": table.shape[2],
            "n_scores": len(live),
            "first_slots": np.concatenate([[len(layout)], *layout, *coarse_codes], dtype=np.int32),
            "cuts": np.concatenate(cuts),
        }
        return _PackedPairs(None, np.zeros(len(live)), fields)

    def evaluate_values(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`values` must be whole rows. Each column of a pair gets half, its Shapley value."""
        values = values.reshape(-1, len(self.columns))
        slots = [column.find_slots(values[:, j]) for j, column in enumerate(self.columns)]
        terms = np.stack(
            [
                np.where(own[:, None] < 0, 0.0, column.scores[own])
                for column, own in zip(self.columns, slots, strict=True)
            ],
            axis=1,
        )
        for first, second, scores, _ in self.pairs:
            cells = tuple(self.columns[j].coarse_codes[slots[j]] for j in (first, second))
            is_seen = (slots[first] >= 0) & (slots[second] >= 0)
            half = np.where(is_seen[:, None], scores[cells] / 2, 0.0)
            terms[:, first] += half
            terms[:, second] += half
        return terms.reshape(values.size, -1)
