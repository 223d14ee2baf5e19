"""``fastnb fit --cv``: one pass counts each fold, and a second scores it with the others' sum."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastnb.cli.commands.metadata import compute_priors
from fastnb.cli.commands.metrics import Metrics
from fastnb.cli.commands.scoring import MAX_BATCH_PROBABILITIES
from fastnb.cli.commands.training import TrainingBatch, TrainingData, take_rows
from fastnb.cli.terminal import InputError
from fastnb.inputs.schema import merge_schemas
from fastnb.inputs.target import find_class_indices
from fastnb.model.model import Model
from fastnb.model.spec import ModelSpec
from fastnb.runtime.abi import PROBA
from fastnb.statistics.model import ModelStatistics, merge_statistics


def _split_folds(
    batches: Iterable[TrainingBatch], fold_count: int
) -> Iterator[tuple[int, TrainingBatch]]:
    """The rows of each batch by fold. The i-th row of a class is in fold i mod `fold_count`."""
    class_counts: Counter[Any] = Counter()
    for X, y, weights in batches:
        encoded = y.dictionary_encode()
        labels, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        order, folds = codes.argsort(kind="stable"), np.empty(len(codes), np.int64)
        groups = np.split(order, np.bincount(codes, minlength=len(labels)).cumsum()[:-1])
        for label, rows in zip(labels, groups, strict=True):
            folds[rows] = (class_counts[label] + np.arange(len(rows))) % fold_count
            class_counts[label] += len(rows)
        for fold in np.unique(folds).tolist():
            yield fold, take_rows((X, y, weights), np.flatnonzero(folds == fold))


def _accumulate_folds(data: TrainingData, spec: ModelSpec) -> dict[int, ModelStatistics]:
    parts: dict[int, list[ModelStatistics]] = {}
    schema, n_jobs = None, data.args.n_jobs
    with data.open_batches() as batches:
        for fold, (X, y, weights) in _split_folds(batches, data.args.cv):
            pending = parts.setdefault(fold, [])
            pending.append(spec.accumulate_statistics(X, y, weights, schema, n_jobs))
            schema = merge_schemas(schema or pending[-1].schema, pending[-1].schema)[0]
            # Merging only parts of similar size keeps the total time linear.
            while len(pending) > 1 and 2 * pending[-1].size >= pending[-2].size:
                pending[-2:] = [merge_statistics(pending[-2:])]
    return {fold: merge_statistics(pending) for fold, pending in parts.items()}


def _score_fold(model: Model, classes: np.ndarray, batch: TrainingBatch, metrics: Metrics) -> None:
    X, y, _ = batch
    encoded, indices = y.dictionary_encode(), find_class_indices(classes, model.classes)
    actual = find_class_indices(classes, np.array(encoded.dictionary.to_pylist()))
    actual = actual[encoded.indices.to_numpy()].astype(np.int64)
    priors = np.zeros(len(classes))  # the other folds may lack a class
    priors[indices] = compute_priors(model)
    size = max(1, MAX_BATCH_PROBABILITIES // len(classes))
    for start in range(0, len(y), size):
        rows = X[start : start + size]
        probabilities = np.zeros((rows.shape[0], len(classes)))
        probabilities[:, indices] = model.scorer.score(rows, PROBA, 1)
        metrics.add_batch(actual[start : start + size], probabilities, priors)


def cross_validate(data: TrainingData, spec: ModelSpec) -> tuple[Model, Metrics]:
    """The model of all rows, and the metrics of the pooled out-of-fold predictions."""
    folds = _accumulate_folds(data, spec)
    if len(folds) < 2:
        raise InputError("--cv needs a class with at least 2 rows.")
    model = Model.from_statistics(spec, merge_statistics(list(folds.values())), data.args.n_jobs)
    fold_models = {}
    with warnings.catch_warnings(action="ignore"):  # `model` has given the same ones
        for fold in folds:
            others = merge_statistics([folds[other] for other in folds if other != fold])
            fold_models[fold] = Model.from_statistics(spec, others, data.args.n_jobs)
    metrics = Metrics(model.classes.tolist())
    with data.open_batches() as batches:
        for fold, batch in _split_folds(batches, data.args.cv):
            _score_fold(fold_models[fold], model.classes, batch, metrics)
    return model, metrics
