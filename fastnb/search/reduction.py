"""Reduce a model of word counts to the columns that the test rows use.

Columns absent from the test rows are summed into one, with their counts and smoothing. So are
columns whose counts duplicate another's, as is common for rare words; the rows are remapped to
that other column. Scores are unchanged, and each candidate finalizes a fraction of the table.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastnb.inputs.matrices import is_sparse
from fastnb.inputs.schema import Schema
from fastnb.model.spec import BLOCK, ModelSpec
from fastnb.statistics.model import ModelStatistics, StatisticsBlock, merge_statistics
from fastnb.statistics.sums import Sums


def can_reduce_columns(spec: ModelSpec, X: Any) -> bool:
    """Whether scores depend on a column only by its counts, and on unused ones by their sum."""
    if not (spec.name in ("MultinomialNB", "ComplementNB") and is_sparse(X)):
        return False
    alpha = spec.likelihood.alpha
    if spec.params.get("norm") or isinstance(alpha, np.ndarray):
        return False
    return alpha > 0  # with alpha=0, an empty class is uniform over all the columns


def merge_used_columns(
    parts: Sequence[ModelStatistics], classes: np.ndarray, X: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return the merged counts of the columns that X uses, and X's indices into those columns.

    The counts are by [class, column], with a last column that holds the total of all columns.
    """
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices] = True
    columns = is_used.nonzero()[0]
    rows: list[list[np.ndarray]] = [[] for _ in classes]
    for part in parts:
        sums: Any = part.blocks[BLOCK].statistics
        for c, row in zip(classes.searchsorted(part.classes), sums.totals, strict=True):
            rows[c].append(row)
    counts, merged = np.empty((len(classes), len(columns) + 1)), np.empty(parts[0].schema.width)
    for output, (first, *others) in zip(counts, rows, strict=True):
        for row in others:
            first = np.add(first, row, out=merged)
        first.take(columns, out=output[:-1], mode="clip")
        output[-1] = np.einsum("j->", first)
    return counts, (is_used.cumsum(dtype=X.indices.dtype) - 1).take(X.indices)


def _find_distinct_columns(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the distinct columns, and the inverse mapping, like `np.unique`."""
    digests = np.einsum("i,ij->j", np.random.default_rng(0).random(len(counts)), counts)
    distinct, inverse = np.unique(digests, return_inverse=True)
    kept = np.empty(len(distinct), np.intp)
    kept[inverse] = np.arange(len(inverse))
    representatives = kept[inverse]
    if all((row.take(representatives) == row).all() for row in counts):
        return kept, inverse
    return np.arange(len(inverse)), np.arange(len(inverse))


class ReducedFold:
    """Merged statistics and CSR test rows on the used columns, plus one for all the others."""

    def __init__(self, parts: Sequence[ModelStatistics], X: Any) -> None:
        self.schema = parts[0].schema
        statistics = merge_statistics([part._replace(blocks={}) for part in parts])
        counts, indices = merge_used_columns(parts, statistics.classes, X)
        kept, inverse = _find_distinct_columns(counts[:, :-1])
        totals = counts.take(np.append(kept, -1), axis=1)
        totals[:, -1] = np.maximum(totals[:, -1] - totals[:, :-1].sum(axis=1), 0)
        self.n_columns = len(kept) + 1
        blocks = {BLOCK: StatisticsBlock(Sums(totals))}
        self.statistics = statistics._replace(schema=Schema(self.n_columns), blocks=blocks)
        shape = X.shape[0], self.n_columns
        self.X = csr_array((X.data, inverse.astype(indices.dtype).take(indices), X.indptr), shape)

    def adapt_spec(self, original: Any) -> ModelSpec:
        """Return a spec that smooths the reduced statistics as `original` smooths the full ones."""
        alpha = np.full(self.n_columns, original.likelihood.alpha)
        alpha[-1] *= self.schema.width + 1 - self.n_columns
        return ModelSpec(original.name, original.params | {"alpha": alpha, "force_alpha": True})
