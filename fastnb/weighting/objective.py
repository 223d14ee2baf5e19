"""The penalized log-loss of the sample as a function of the tables' weights and the intercepts."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from fastnb.kernels.registry import get_kernel
from fastnb.runtime import threads
from fastnb.runtime.memory import allocate_aligned, allocate_aligned_zeros
from fastnb.runtime.pairs_abi import MAX_BINS
from fastnb.scoring.pairs import pad_to_lanes
from fastnb.weighting.holdout import TrainingRows
from fastnb.weighting.linear_algebra import SymmetricMatrix
from fastnb.weighting.tables import ScoreTable

RIDGE = 0.5
# family: (shrinkage towards the family's mean weight, L1 penalty)
PENALTIES = {
    "level": (5, 0),
    "raw": (5, 3),
    "smooth": (5, 0),
    "gaussian": (30, 0),
    "tokens": (0, 0),
    "pair": (5, 4),
}
_MAX_SPANS = 8
_DRAWS_PER_PARAMETER = 24
_MAX_DRAWS_PER_SCORE = 8  # more would only repeat the rows and classes of a small sample
_MIN_DRAWS, _MAX_DRAWS = 2048, 16384
_IRRATIONALS = np.sqrt([2, 3, 5]) % 1  # their multiples are low-discrepancy sequences


class Evaluation(NamedTuple):
    """The objective at some parameters."""

    parameters: np.ndarray
    value: float
    gradient: np.ndarray
    proba: np.ndarray  # [row, padded class]


def _drop_unsampled_codes(table: ScoreTable) -> ScoreTable:
    if len(table.scores) <= max(len(table.codes), MAX_BINS + 1):
        return table
    sampled, codes = np.unique(table.codes, return_inverse=True)
    return table._replace(scores=table.scores[sampled], codes=codes)


def _draw_classes(proba: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    cumulative = proba.cumsum(axis=1)
    return (cumulative[:, :-1] < (uniforms * cumulative[:, -1])[:, None]).sum(axis=1)


class Objective:
    """Parameters are one weight for each table, then each class's offset from its log prior.

    Tables of the same columns are summed before a pass over the rows, so no array of
    rows x classes x tables exists.
    """

    def __init__(self, tables: Sequence[ScoreTable], rows: TrainingRows, n_jobs: int | None):
        tables = [_drop_unsampled_codes(table) for table in tables]
        self.rows, self.n_tables, self.n_classes = rows, len(tables), len(rows.class_totals)
        self.width, n_rows = pad_to_lanes(self.n_classes), len(rows.labels)
        self.log_prior = np.log(rows.class_totals / rows.class_totals.sum())

        features = {table.columns: table for table in tables}
        feature_indices = {columns: i for i, columns in enumerate(features)}
        slot_starts = np.cumsum([0, *(len(table.scores) for table in features.values())])
        self.n_slots, self.n_first_slots = slot_starts[-1], slot_starts[1]
        self.table_features = np.array([feature_indices[table.columns] for table in tables])
        offsets = np.array([table.codes for table in features.values()], np.int32)
        offsets += slot_starts[:-1, None].astype(np.int32)
        self.offsets = np.multiply(offsets.T, self.width, order="C")

        # The tables' rows are stacked, and `entry_slots` has the slot that each adds to.
        self.sizes = np.array([len(table.scores) for table in tables])
        self.entry_starts = self.sizes.cumsum() - self.sizes
        self.entry_shifts = self.entry_starts - slot_starts[self.table_features]
        self.entry_slots = np.arange(self.sizes.sum()) - self.entry_shifts.repeat(self.sizes)
        self.entries = np.zeros((self.sizes.sum(), self.width))
        np.concatenate([t.scores for t in tables], out=self.entries[:, : self.n_classes])
        padding = [np.zeros(n_rows, np.float32)] * (pad_to_lanes(len(tables)) - len(tables))
        self.corrections = np.array([t.corrections for t in tables] + padding).T.copy()
        self.observed = np.zeros((self.n_slots, self.width))
        for table, start in zip(features.values(), slot_starts, strict=False):
            cells = table.codes * self.width + rows.labels
            counts = np.bincount(cells, rows.weights, len(table.scores) * self.width)
            self.observed[start : start + len(table.scores)] = counts.reshape(-1, self.width)

        shrinkage, l1_penalty = np.array([PENALTIES[table.family] for table in tables]).T
        self.linear_penalty = np.append(l1_penalty, np.zeros(self.n_classes))
        # The quadratic penalty's matrix is diag(penalty_diagonal) - family_means.T @ family_means.
        self.penalty_diagonal = np.append(shrinkage, np.zeros(self.n_classes)) + RIDGE
        is_member = np.equal.outer(list(PENALTIES), [table.family for table in tables])
        family_means = np.sqrt(is_member * shrinkage / (is_member.sum(axis=1) @ is_member))
        self.family_means = np.hstack([family_means, np.zeros((len(PENALTIES), self.n_classes))])

        # The spans fix the order of summation, so they do not depend on n_jobs.
        work = n_rows * len(features) * (1 + self.width / 4)
        n_spans = min(
            work / threads.WORK_PER_THREAD / 4, n_rows * len(features) / 16 / self.n_slots
        )
        self.spans = threads.split_range(n_rows, 2 ** int(np.log2(np.clip(n_spans, 1, _MAX_SPANS))))
        self.n_threads = threads.choose_thread_count(n_jobs, work)

    def evaluate(self, parameters: np.ndarray) -> Evaluation:
        """Compute the value and the gradient in one pass over the rows."""
        weights = np.zeros(self.corrections.shape[1])
        weights[: self.n_tables] = parameters[: self.n_tables]
        entry_weights = parameters[: self.n_tables].repeat(self.sizes)
        summation = csc_array(
            (entry_weights, self.entry_slots, np.arange(len(entry_weights) + 1)),
            (self.n_slots, len(entry_weights)),
        )
        table = allocate_aligned((self.n_slots, self.width))
        table[:] = summation @ self.entries
        # Each row has one slot of the first feature, so those slots carry the intercepts.
        table[: self.n_first_slots, : self.n_classes] += (
            parameters[self.n_tables :] + self.log_prior
        )
        table[: self.n_first_slots, self.n_classes :] = -np.inf
        proba = allocate_aligned((len(self.offsets), self.width))

        def evaluate_span(span: tuple[int, int]) -> tuple[float, np.ndarray, np.ndarray]:
            start, stop = span
            expected, weight_gradient = allocate_aligned_zeros(table.shape), np.zeros(len(weights))
            loss = get_kernel("compute_log_loss")(
                self.offsets[start:],
                self.offsets.shape[1],
                self.corrections[start:],
                self.rows.labels[start:],
                self.rows.weights[start:],
                stop - start,
                table,
                self.n_classes,
                self.width,
                weights,
                len(weights),
                proba[start:],
                expected,
                weight_gradient,
            )
            return loss, expected, weight_gradient

        results = threads.run_parallel(evaluate_span, self.spans, self.n_threads)
        loss, expected, weight_gradient = (
            reduce(np.add, parts) for parts in zip(*results, strict=True)
        )
        residuals = expected - self.observed
        by_entry = np.einsum("ec,ec->e", residuals.take(self.entry_slots, axis=0), self.entries)
        gradient = np.append(
            np.add.reduceat(by_entry, self.entry_starts) + weight_gradient[: self.n_tables],
            residuals[: self.n_first_slots, : self.n_classes].sum(axis=0),
        )
        quadratic = (
            self.penalty_diagonal * parameters - self.family_means @ parameters @ self.family_means
        )
        value = loss + parameters @ (quadratic / 2 + self.linear_penalty)
        return Evaluation(parameters, value, gradient + quadratic + self.linear_penalty, proba)

    def estimate_hessian(self, proba: np.ndarray) -> SymmetricMatrix:
        """Estimate the Hessian from a quasi-random sample of (row, class, other class).

        A row contributes the covariance of its terms under `proba`, which is half the expected
        outer product of the difference between two classes' terms. Drawing only unequal classes
        spends the draws on the rows that are in doubt.
        """
        n_parameters = len(self.linear_penalty)
        n_draws = np.clip(_DRAWS_PER_PARAMETER * n_parameters, _MIN_DRAWS, _MAX_DRAWS)
        n_draws = min(n_draws, _MAX_DRAWS_PER_SCORE * len(proba) * self.n_classes)
        draws = np.arange(n_draws)
        disagreement = np.maximum(1 - np.einsum("rc,rc->r", proba, proba), 0)
        cumulative = (disagreement * self.rows.weights).cumsum()
        rows = cumulative.searchsorted((draws + _IRRATIONALS[0]) / n_draws * cumulative[-1])
        row_proba = proba[rows, : self.n_classes]
        first = _draw_classes(row_proba * (1 - row_proba), (draws + 1) * _IRRATIONALS[1] % 1)
        row_proba[draws, first] = 0
        second = _draw_classes(row_proba, (draws + 1) * _IRRATIONALS[2] % 1)
        shape = len(proba), self.n_classes, self.n_classes
        triples = rows, np.minimum(first, second), np.maximum(first, second)
        distinct, repeats = np.unique(np.ravel_multi_index(triples, shape), return_counts=True)
        (rows, first, second), draws = np.unravel_index(distinct, shape), np.arange(len(distinct))

        offsets = self.offsets[rows].take(self.table_features, axis=1)
        offsets = offsets + self.entry_shifts * self.width
        labels = self.rows.labels[rows]
        own_sign = (first == labels).astype(np.float64) - (second == labels)
        differences = np.zeros((len(draws), n_parameters))
        differences[:, : self.n_tables] = (
            self.entries.take(offsets + first[:, None])
            - self.entries.take(offsets + second[:, None])
            + own_sign[:, None] * self.corrections[rows, : self.n_tables]
        )
        differences[draws, self.n_tables + first] += 1
        differences[draws, self.n_tables + second] -= 1
        differences *= np.sqrt(repeats * cumulative[-1] / (2 * n_draws))[:, None]
        hessian = SymmetricMatrix(n_parameters)
        np.fill_diagonal(hessian.values, self.penalty_diagonal)
        hessian.add_outer_products(differences, self.family_means)
        return hessian
