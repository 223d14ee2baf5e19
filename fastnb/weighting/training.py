"""From counts and a row sample to the score tables of a weighted naive Bayes model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastnb.likelihoods.weighted import WeightedTables, compute_spread
from fastnb.runtime.pairs_abi import MAX_PAIR_COLUMNS
from fastnb.scoring.pairs import LookupColumn, LookupPair, PairLookupTerm
from fastnb.statistics.free_text import TOKENS_BLOCK
from fastnb.statistics.model import ModelStatistics
from fastnb.weighting.columns import ColumnSource, list_sources
from fastnb.weighting.holdout import TrainingRows, build_training_rows
from fastnb.weighting.objective import Objective
from fastnb.weighting.optimizer import minimize_objective
from fastnb.weighting.pairs import select_pair_tables
from fastnb.weighting.tables import ColumnCounts, ScoreTable, build_column_tables
from fastnb.weighting.text import build_text_table, read_documents

WEIGHT_COST = 0.5  # nats for each non-zero weight, in choosing among the nested models
MAX_COLUMNS = 500  # bounds the Hessian; of more columns, the most informative are used
_PARAMETRIC_FAMILIES = "level", "gaussian", "tokens"


class WeightedFit(NamedTuple):
    """The best weights of one set of tables."""

    criterion: float
    tables: Sequence[ScoreTable]
    weights: np.ndarray
    offsets: np.ndarray  # of the intercepts from the log prior
    proba: np.ndarray  # of the sample's rows, by [row, padded class]

    def sum_tables(self) -> dict[tuple[int, ...], np.ndarray]:
        """Return the weighted sum of the tables of each column and each pair."""
        sums: dict[tuple[int, ...], np.ndarray] = {}
        for table, weight in zip(self.tables, self.weights, strict=True):
            sums[table.columns] = sums.get(table.columns, 0) + weight * table.scores
        return sums


def fit_weights(
    tables: Sequence[ScoreTable], rows: TrainingRows, start: WeightedFit | None, n_jobs: int | None
) -> WeightedFit:
    """Fit the weights of `tables`, from those of `start`, whose tables must be a prefix."""
    objective = Objective(tables, rows, n_jobs)
    initial = np.zeros(len(tables) + objective.n_classes)
    if start is not None:
        initial[: len(start.weights)] = start.weights
        initial[len(tables) :] = start.offsets
    best = minimize_objective(objective, initial)
    weights, offsets = np.split(best.parameters, [len(tables)])
    criterion = best.value + WEIGHT_COST * np.count_nonzero(weights)
    return WeightedFit(criterion, tables, weights, offsets, best.proba)


def _select_pair_columns(columns: Sequence[ColumnCounts], fit: WeightedFit) -> list[int]:
    if len(columns) <= MAX_PAIR_COLUMNS:
        return list(range(len(columns)))
    scores = fit.sum_tables()
    spreads = np.concatenate([scores[j,] for j in range(len(columns))]).std(axis=1)
    spreads *= np.concatenate([column.counts for column in columns]).sum(axis=1)
    starts = np.cumsum([0, *(len(column.counts) for column in columns[:-1])])
    spreads = np.add.reduceat(spreads, starts)
    return sorted(np.argsort(-spreads, kind="stable")[:MAX_PAIR_COLUMNS].tolist())


def fit_nested_models(
    columns: Sequence[ColumnCounts],
    codes: Sequence[np.ndarray],
    text_tables: Sequence[ScoreTable],
    rows: TrainingRows,
    max_pairs: int,
    n_jobs: int | None,
) -> WeightedFit:
    """Fit three nested models and return the best: parametric tables, all columns' tables, pairs.

    The smaller models win on few rows, where the full one fits noise.
    `codes` has the sample's codes for each of `columns`.
    """
    tables = [*text_tables]
    for j, (column, column_codes) in enumerate(zip(columns, codes, strict=True)):
        tables += build_column_tables(j, column, column_codes, rows)
    parametric = [table for table in tables if table.family in _PARAMETRIC_FAMILIES]
    tables = parametric + [table for table in tables if table.family not in _PARAMETRIC_FAMILIES]
    fits = [fit_weights(parametric, rows, None, n_jobs)]
    if len(tables) > len(parametric):
        fits.append(fit_weights(tables, rows, fits[-1], n_jobs))
    if max_pairs and len(columns) > 1:
        selected = {j: columns[j] for j in _select_pair_columns(columns, fits[-1])}
        if pair_tables := select_pair_tables(
            selected, codes, rows, fits[-1].proba, max_pairs, n_jobs
        ):
            fits.append(fit_weights(tables + pair_tables, rows, fits[-1], n_jobs))
    return min(fits, key=lambda fit: fit.criterion)


def _compute_information(counts: np.ndarray, unit: float) -> float:
    """Return the G statistic of code against class, in standard deviations above chance."""
    counts = counts[counts.any(axis=1)] / unit
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum())
    degrees = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    statistic = 2 * np.vdot(counts, np.log(np.where(counts > 0, counts, expected) / expected))
    return (statistic - degrees) / np.sqrt(2 * degrees or 1)


def _center_scores(scores: np.ndarray, is_live: np.ndarray) -> np.ndarray:
    """Subtract the mean over classes, and insert zeros for the classes that have no rows."""
    centered = np.zeros((len(scores), len(is_live)))
    centered[:, is_live] = scores - scores.mean(axis=1, keepdims=True)
    return centered


def _build_term(
    fit: WeightedFit, sources: Sequence[ColumnSource], rows: TrainingRows, is_live: np.ndarray
) -> PairLookupTerm:
    scores, columns, pairs = fit.sum_tables(), [], []
    for i, ((counts, _, coarse_codes), cuts, _, _) in enumerate(sources):
        columns.append(
            LookupColumn(_center_scores(scores[i,], is_live), cuts, coarse_codes, counts)
        )
    for table, weight in zip(fit.tables, fit.weights, strict=True):
        if table.family == "pair" and weight > 0:
            first, second = table.columns
            shape = [columns[i].coarse_codes[-1] + 1 for i in table.columns]
            pair_scores = _center_scores(scores[table.columns], is_live).reshape(*shape, -1)
            frequencies = np.bincount(table.codes, rows.weights, len(table.scores)).reshape(shape)
            pairs.append(LookupPair(first, second, pair_scores, frequencies / frequencies.sum()))
    return PairLookupTerm(columns, pairs)


def fit_tables(
    statistics: ModelStatistics,
    sample_block: Any,
    kish_weight: float,
    max_pairs: int,
    n_jobs: int | None,
) -> WeightedTables:
    """Fit the tables of all columns of `statistics`, given the block of their `RowSample`."""
    sample, sampled_columns = sample_block
    sample_indices = {j: i for i, j in enumerate(sampled_columns.tolist())}
    sources, class_totals = list_sources(statistics), statistics.class_counts
    is_live, offsets = class_totals > 0, np.zeros(len(class_totals))
    tokens: Any = statistics.blocks.get(TOKENS_BLOCK)
    texts = (
        dict(zip(tokens.columns.tolist(), tokens.statistics.columns, strict=True)) if tokens else {}
    )
    if not (sources or texts):
        term, empty = PairLookupTerm((), ()), np.empty(0)
        return WeightedTables(term, np.empty(0, np.int64), (), offsets, empty, empty, 1.0)

    # Copies of a row can differ in an identifier, which was still in use when they were sampled.
    sample, part_weights = sample.group_rows([sample_indices[j] for j in (*sources, *texts)])
    matrices = {j: read_documents(texts[j], sample.levels[sample_indices[j]]) for j in texts}
    has_text = np.any([np.diff(matrix.indptr) for matrix in matrices.values()], axis=0)
    used = list(sources)
    codes = [sources[j].encode_sample(sample.values[sample_indices[j]]) for j in used]
    columns = [s.column._replace(counts=s.column.counts[:, is_live]) for s in sources.values()]
    labels = (is_live.cumsum() - 1)[sample.labels]
    counts = [column.counts for column in columns]
    rows = build_training_rows(
        counts,
        class_totals[is_live],
        codes,
        labels,
        sample.weights,
        part_weights,
        kish_weight,
        has_text,
    )
    if len(used) > MAX_COLUMNS:
        information = np.array([_compute_information(own, rows.unit) for own in counts])
        kept = np.sort(np.argsort(-information.round(6), kind="stable")[:MAX_COLUMNS])
        used, columns, codes = ([items[i] for i in kept] for items in (used, columns, codes))
    # The keys of the text tables are negative, unlike those of the other columns.
    text_tables = [build_text_table((~j,), matrices[j], texts[j], is_live, rows) for j in texts]
    fit = fit_nested_models(columns, codes, text_tables, rows, max_pairs, n_jobs)

    offsets[is_live], text_weights = fit.offsets, fit.weights[: len(text_tables)]
    text_spreads = [compute_spread(table.scores, rows.weights) for table in text_tables]
    return WeightedTables(
        _build_term(fit, [sources[j] for j in used], rows, is_live),
        np.array(used, np.int64),
        [sources[j].levels for j in used],
        offsets,
        text_weights,
        text_weights * text_spreads,
        rows.unit,
    )
