"""Predict with many values of `alpha` at once, for models of integer word counts.

A word's weight is ``log(count + alpha)``, minus a term that depends only on the class, and a
vocabulary has few distinct counts. So one small table by [count, alpha] scores every class for
every candidate, and no candidate builds a table of its own.
"""

from collections.abc import Sequence
from itertools import batched
from typing import Any

import numpy as np

from fastnb.kernels.registry import get_kernel
from fastnb.model.spec import ModelSpec
from fastnb.runtime import threads
from fastnb.runtime.memory import allocate_aligned
from fastnb.search.reduction import can_reduce_columns, merge_used_columns
from fastnb.statistics.model import ModelStatistics, merge_statistics

_LANES = 24  # candidates in one pass of the kernel
_MIN_CANDIDATES = 4  # with fewer, the kernel's vectors are mostly padding
_MAX_EXACT_INTEGER = 2.0**53
_MAX_DISTINCT_COUNTS = 1 << 18  # bounds the table at 50 MB
_CHUNK_SIZE = 1 << 20  # stored values times classes, in one task


def _are_exact_integers(values: np.ndarray) -> bool:
    return bool(((values == np.rint(values)) & (np.abs(values) < _MAX_EXACT_INTEGER)).all())


def _factorize_counts(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the distinct counts, and each one's offset in the kernel's table by [column, class].

    Returns None for fractional counts, or too many distinct ones.
    """
    with np.errstate(invalid="ignore"):
        small = counts.astype(np.uint8)  # most counts are their own index, which needs no sort
    classes, columns = np.divmod(np.flatnonzero(small != counts), counts.shape[1])
    if not _are_exact_integers(large := counts[classes, columns]):
        return None
    distinct, inverse = np.unique(large, return_inverse=True)
    if len(distinct) > _MAX_DISTINCT_COUNTS:
        return None
    offsets = np.ascontiguousarray(small.T) * np.int32(_LANES)
    offsets[columns, classes] = (256 + inverse) * _LANES
    return np.append(np.arange(256), distinct), offsets


class AlphaPath:
    """The training counts of one split and its test rows, for candidates of one estimator.

    Parameters
    ----------
    specs : sequence of ModelSpec
    statistics : ModelStatistics
        The training set's schema, classes and class counts.
    factorized : tuple
        The result of `_factorize_counts`.
    totals : ndarray
        Each class's sum of counts, including the columns that the test rows do not use.
    rows : tuple
        The `indptr`, `indices` and `data` of the CSR test rows, on the columns that they use.
    """

    def __init__(
        self,
        specs: Sequence[ModelSpec],
        statistics: ModelStatistics,
        factorized: tuple[np.ndarray, np.ndarray],
        totals: np.ndarray,
        rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    ) -> None:
        self.classes, self._statistics = statistics.classes, statistics
        self._specs, self._totals, self._rows = specs, totals, rows
        self._distinct_counts, self._offsets = factorized

    def _build_tables(self, specs: Sequence[ModelSpec]) -> list[np.ndarray]:
        """Return the kernel's weights, normalizers and intercepts, with a column per lane."""
        schema, _, class_counts, _ = self._statistics
        lanes = np.arange(_LANES) % len(specs)
        alphas = np.array([spec.likelihood.alpha for spec in specs], np.float64)[lanes]
        sign = -1 if specs[0].name == "ComplementNB" else 1
        weights = allocate_aligned((len(self._distinct_counts), _LANES), np.float64)
        weights[:] = sign * np.log(self._distinct_counts[:, None] + alphas)
        normalizers = sign * np.log(self._totals[:, None] + alphas * schema.width)
        intercepts = [
            spec.likelihood.compute_intercept(spec.compute_log_prior(class_counts), class_counts)
            for spec in specs
        ]
        return [weights, normalizers, np.column_stack(intercepts).take(lanes, axis=1)]

    def _predict_group(self, specs: Sequence[ModelSpec], n_threads: int) -> np.ndarray:
        n_rows, n_classes = len(self._rows[0]) - 1, len(self.classes)
        out, predict = np.empty((n_rows, _LANES)), get_kernel("predict_alpha_path", _LANES)
        arguments = self._offsets, n_classes, *self._build_tables(specs), out
        n_chunks = len(self._rows[1]) * n_classes // _CHUNK_SIZE + 1
        spans = threads.split_range(n_rows, n_chunks * n_threads)
        threads.run_parallel(lambda span: predict(*self._rows, *span, *arguments), spans, n_threads)
        return out.T[: len(specs)].astype(np.int32, order="C")

    def predict_indices(self, n_threads: int) -> list[np.ndarray]:
        """Return each candidate's predicted class indices."""
        groups = batched(self._specs, _LANES, strict=False)
        return [row for specs in groups for row in self._predict_group(specs, n_threads)]


def build_alpha_path(
    specs: Sequence[ModelSpec], parts: Sequence[ModelStatistics], X: Any
) -> AlphaPath | None:
    """Return the path of `specs` on the merged `parts`, or None where it does not apply.

    X is a CSR matrix whose structure has been checked, or any other input.
    """
    if len(specs) < _MIN_CANDIDATES or not all(can_reduce_columns(spec, X) for spec in specs):
        return None
    statistics = merge_statistics([part._replace(blocks={}) for part in parts])
    for spec in specs:
        has_invalid_prior = spec.prior is not None and len(spec.prior) != len(statistics.classes)
        if has_invalid_prior or spec.params.get("class_weight") is not None:
            return None
    values = X.data.astype(np.float64)
    if not X.nnz or not _are_exact_integers(values):
        return None
    counts, indices = merge_used_columns(parts, statistics.classes, X)
    if counts[:, -1].sum() >= _MAX_EXACT_INTEGER:
        return None
    if specs[0].name == "ComplementNB":
        np.subtract(counts.sum(axis=0), counts, out=counts)
    if (factorized := _factorize_counts(counts)) is None:
        return None
    rows = X.indptr.astype(np.int64), indices.astype(np.int32, copy=False), values
    return AlphaPath(specs, statistics, factorized, counts[:, -1].copy(), rows)
