"""Scoring every candidate on every split."""

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from fastnb.estimators.base import BaseNB
from fastnb.inputs.target import Target, compute_accuracy, read_target
from fastnb.model.model import Model
from fastnb.model.spec import ModelSpec
from fastnb.runtime import threads
from fastnb.runtime.abi import LABEL
from fastnb.search.alpha_path import AlphaPath, build_alpha_path
from fastnb.search.folds import FoldStatistics, take_rows
from fastnb.search.metrics import Metrics, Scores
from fastnb.search.reduction import ReducedFold, can_reduce_columns
from fastnb.statistics.model import ModelStatistics, merge_statistics

_FOLDS_PER_THREAD = 3  # limits how many folds' statistics are in memory at once


class Candidate(NamedTuple):
    """An unfitted estimator with one parameter set of the grid, and its validated spec."""

    estimator: BaseNB
    spec: ModelSpec


class Trial(NamedTuple):
    """The result of one candidate on one split: scores by metric, times, and any error."""

    scores: Scores
    fit_time: float = 0.0
    score_time: float = 0.0
    error: Exception | None = None


class ScorerInputs(NamedTuple):
    """The scorers' arguments besides X: the labels, and each scorer's keyword arguments."""

    y: Any
    options: Mapping[str, Mapping[str, Any]]

    def take_rows(self, indices: np.ndarray) -> ScorerInputs:
        """Select the rows at `indices`. Arguments that are not per-row pass unchanged."""

        def select_rows(value: Any) -> Any:
            is_sequence = hasattr(value, "__len__") and not isinstance(value, str | Mapping)
            by_row = is_sequence and np.shape(value)[:1] == (len(self.y),)
            return take_rows(value, indices) if by_row else value

        options = {
            name: {key: select_rows(value) for key, value in kwargs.items()}
            for name, kwargs in self.options.items()
        }
        return ScorerInputs(take_rows(self.y, indices), options)


class _Fold(NamedTuple):
    statistics: ModelStatistics | None  # None if every candidate can use `reduced`
    reduced: ReducedFold | None
    X: Any
    inputs: ScorerInputs
    target: Target | None  # the encoded labels, if the metric is accuracy
    seconds: float  # merge time per candidate
    path: AlphaPath | None  # if set, it replaces `statistics` and `reduced`


def _prepare_fold(
    get_parts: Callable[[], list[ModelStatistics]],
    X: Any,
    inputs: ScorerInputs,
    candidates: Sequence[Candidate],
    metrics: Metrics,
) -> _Fold | Exception:
    start = time.perf_counter()
    reducible = [metrics.only_predict and can_reduce_columns(c.spec, X) for c in candidates]
    try:
        parts = get_parts()
        target = path = None
        if metrics.is_accuracy:
            weights = inputs.options["score"].get("sample_weight")
            target = read_target(inputs.y, weights, len(inputs.y), "NaiveBayesCV", 1)
            path = build_alpha_path([candidate.spec for candidate in candidates], parts, X)
        statistics = None if all(reducible) else merge_statistics(parts)
        reduced = ReducedFold(parts, X) if any(reducible) and path is None else None
    except ValueError as error:
        return error
    seconds = (time.perf_counter() - start) / len(candidates)
    return _Fold(statistics, reduced, X, inputs, target, seconds, path)


def _run_scorers(
    metrics: Metrics, estimator: BaseNB, X: Any, inputs: ScorerInputs
) -> tuple[Scores, Exception | None]:
    """Return the scores of the scorers that succeed, and the last error of those that fail."""
    scores: Scores = {}
    failure = None
    for name, options in inputs.options.items():
        try:
            scores |= metrics.compute_scores(name, estimator, X, inputs.y, options)
        except Exception as error:
            failure = error.with_traceback(None)
    return scores, failure


def _run_trial(
    fold: _Fold | Exception, candidate: Candidate, metrics: Metrics, n_jobs: int | None
) -> Trial:
    if isinstance(fold, Exception):
        return Trial({}, error=fold)
    start, X, failure = time.perf_counter(), fold.X, None
    try:
        if fold.reduced is not None and can_reduce_columns(candidate.spec, X):
            model = Model.from_statistics(
                fold.reduced.adapt_spec(candidate.spec), fold.reduced.statistics
            )
            X = fold.reduced.X
        else:
            assert fold.statistics is not None
            model = Model.from_statistics(candidate.spec, fold.statistics)
        scorer, fit_end = model.scorer, time.perf_counter()
        if fold.target is not None:
            table = scorer.reader.encode_table(X, n_jobs)
            predicted = scorer.score_table(table, LABEL, n_jobs, labelled=False)
            scores = {"score": compute_accuracy(fold.target, scorer.classes, predicted)}
        else:
            estimator = copy.copy(candidate.estimator)
            estimator._model, estimator.n_jobs = model, n_jobs
            scores, failure = _run_scorers(metrics, estimator, X, fold.inputs)
    except Exception as error:  # as in GridSearchCV, one failure does not end the search
        return Trial({}, error=error.with_traceback(None))
    return Trial(scores, fold.seconds + fit_end - start, time.perf_counter() - fit_end, failure)


def _run_path(fold: _Fold, path: AlphaPath, n_threads: int) -> list[Trial]:
    assert fold.target is not None
    start, predictions = time.perf_counter(), path.predict_indices(n_threads)
    seconds = (time.perf_counter() - start) / len(predictions)
    try:
        scores = [compute_accuracy(fold.target, path.classes, row) for row in predictions]
    except ValueError as error:  # every test row has weight 0
        return [Trial({}, error=error)] * len(predictions)
    return [Trial({"score": score}, fold.seconds, seconds) for score in scores]


def run_trials(
    folds: FoldStatistics, inputs: ScorerInputs, candidates: Sequence[Candidate], metrics: Metrics
) -> list[list[Trial]]:
    """Run candidates that share their statistics; return trials by [candidate][split]."""
    n_threads = threads.choose_thread_count(folds.n_jobs, 100 * len(folds.rows.y))
    trials: list[Trial] = []
    pending = ((train, X, inputs.take_rows(test)) for train, X, test in folds)
    while batch := list(islice(pending, _FOLDS_PER_THREAD * n_threads)):
        prepared = threads.run_parallel(
            lambda fold: _prepare_fold(*fold, candidates, metrics), batch, n_threads
        )
        remaining = [fold for fold in prepared if isinstance(fold, Exception) or not fold.path]
        results = iter(
            threads.run_parallel(
                lambda pair: _run_trial(pair[0], pair[1], metrics, folds.n_jobs),
                list(product(remaining, candidates)),
                n_threads if metrics.is_accuracy else 1,  # other scorers need not be thread-safe
            )
        )
        for fold in prepared:
            if isinstance(fold, _Fold) and fold.path is not None:
                trials += _run_path(fold, fold.path, n_threads)
            else:
                trials += islice(results, len(candidates))
    return [trials[i :: len(candidates)] for i in range(len(candidates))]
