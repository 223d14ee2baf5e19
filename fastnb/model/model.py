"""`Model`: a spec, and the statistics of the training rows."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from types import MappingProxyType
from typing import Any

import numpy as np

from fastnb.inputs.schema import KindConflictError, merge_schemas
from fastnb.inputs.target import are_same_classes, encode_labels, find_class_indices
from fastnb.model.class_weight import check_class_weight
from fastnb.model.pending import DeferredBatch, PendingBatches, defer_batch, should_defer
from fastnb.model.spec import ModelSpec
from fastnb.scoring.scorer import Scorer
from fastnb.statistics.base import UnlearnedRowsError
from fastnb.statistics.model import (
    ModelStatistics,
    join_classes,
    merge_statistics,
    subtract_statistics,
)

MIN_PENDING_SIZE = 1 << 15


class Model:
    """Immutable, so a failed call changes nothing and a reader never sees a partial update.

    Small batches stay pending until their total size reaches the model's, or the model is used.
    The amortized cost of a batch is therefore proportional to its size.
    """

    overrides: Mapping[str, np.ndarray] = MappingProxyType({})  # see `EditedModel`

    def __init__(
        self, spec: ModelSpec, statistics: ModelStatistics, has_declared_classes: bool = False
    ) -> None:
        self.has_declared_classes = has_declared_classes  # if so, a batch cannot add a class
        self.spec, self.schema, self.classes = spec, statistics.schema, statistics.classes
        self._state: tuple[ModelStatistics, PendingBatches | None] = statistics, None
        self._scorer: Scorer | None = None
        self.derived: dict[str, Any] = {}  # a cache for values that callers compute from the model

    def _get_type(self) -> type[Model]:
        """Return the class of a copy."""
        return type(self)

    def _list_arguments(self, statistics: ModelStatistics) -> tuple[Any, ...]:
        return self.spec, statistics, self.has_declared_classes

    def __reduce__(self) -> tuple[Any, ...]:
        return self._get_type(), self._list_arguments(self.spec.prepare_export(self.statistics))

    def __deepcopy__(self, memo: dict[int, Any]) -> Model:
        # Unlike a pickle, a copy keeps the ignored columns, which later batches can restore.
        return self._get_type()(*deepcopy(self._list_arguments(self.statistics), memo))

    @property
    def statistics(self) -> ModelStatistics:
        """The statistics of all rows, including the pending batches."""
        statistics, pending = self._state
        if pending is not None:
            statistics = merge_statistics([statistics, *pending.list_statistics()])
            self._state = statistics, None
        return statistics

    @property
    def stored_statistics(self) -> ModelStatistics:
        """The statistics without the pending batches."""
        return self._state[0]

    @property
    def weighted_statistics(self) -> ModelStatistics:
        """`statistics` after `class_weight`, from which the scorer and the prior follow."""
        if not self.spec.params["class_weight"]:
            return self.statistics
        if "weighted_statistics" not in self.derived:
            self.derived["weighted_statistics"] = self.spec.apply_class_weight(self.statistics)
        return self.derived["weighted_statistics"]

    @property
    def scorer(self) -> Scorer:
        """The finalized model."""
        return self.get_scorer(1)

    def get_scorer(self, n_jobs: int | None) -> Scorer:
        """Return `scorer`, which is built on up to `n_jobs` threads at the first call."""
        if self._scorer is None:
            self._scorer = self._build_scorer(n_jobs)
        return self._scorer

    def _build_scorer(self, n_jobs: int | None) -> Scorer:
        return self.spec.build_scorer(self.weighted_statistics, n_jobs)

    def score_rows(self, X: Any, output: int, n_jobs: int | None) -> np.ndarray:
        """Compute one of the outputs in `runtime.abi` for the rows of X."""
        return (self._scorer or self.get_scorer(n_jobs)).score(X, output, n_jobs)

    def compute_prior(self) -> np.ndarray:
        """Compute the prior probability of each class."""
        return self.spec.compute_prior(self.weighted_statistics.class_counts)

    def check_updatable(self) -> None:
        """Raise a ValueError if the statistics cannot be added to or subtracted from."""

    @classmethod
    def from_statistics(
        cls, spec: ModelSpec, statistics: ModelStatistics, n_jobs: int | None = None
    ) -> Model:
        """Construct a model, after checking that `spec` matches `statistics`."""
        if not np.count_nonzero(statistics.class_counts):  # faster than `any` on a few classes
            raise ValueError("Sample weights must contain at least one non-zero number.")
        spec.check_shape(len(statistics.classes), statistics.schema)
        spec.check_classes(statistics.classes)
        if spec.params["class_weight"]:
            check_class_weight(spec.params["class_weight"], statistics)
        spec.emit_warnings(statistics, is_complete=True)
        return cls(spec, spec.complete_statistics(statistics, n_jobs))

    @classmethod
    def fit_rows(cls, spec: ModelSpec, X: Any, y: Any, weights: Any, n_jobs: int | None) -> Model:
        """Fit a model to labelled rows."""
        return cls.from_statistics(
            spec, spec.accumulate_statistics(X, y, weights, None, n_jobs), n_jobs
        )

    @classmethod
    def fit_batches(
        cls, spec: ModelSpec, batches: Iterable[tuple[Any, Any, Any]], n_jobs: int | None
    ) -> Model:
        """Fit a model to batches of (X, y, weights), which may differ in their classes."""
        model = None
        for X, y, weights in batches:
            if model is None:
                model = cls(spec, spec.accumulate_statistics(X, y, weights, None, n_jobs))
                # More classes may follow, but a column mismatch can fail before the stream is read.
                n_classes = len(model.classes if spec.prior is None else spec.prior)
                spec.check_shape(n_classes, model.schema)
            else:
                model, batch = model._read_batch(spec, X, y, weights, n_jobs)
                model = model._append_batch(spec, batch)
            del X, y, weights  # free this batch before the next one is produced
        if model is None:
            raise ValueError("There are no rows to fit: the batches are empty.")
        return cls.from_statistics(spec, model.statistics, n_jobs)

    @classmethod
    def fit_first_batch(
        cls, spec: ModelSpec, classes: Any, X: Any, y: Any, weights: Any, n_jobs: int | None
    ) -> Model:
        """Fit a model to one batch. If `classes` is given, later batches may have only those."""
        batch = spec.accumulate_statistics(X, y, weights, None, n_jobs)
        is_declared = classes is not None
        classes = encode_labels(classes, spec.name, 1)[0] if is_declared else batch.classes
        spec.check_shape(len(classes), batch.schema)
        spec.check_classes(classes)
        spec.emit_warnings(batch, is_complete=False)
        empty = ModelStatistics(batch.schema, classes, np.zeros(len(classes)), {})
        if is_declared:  # otherwise a later batch may bring the classes that it names
            check_class_weight(spec.params["class_weight"], empty)
        return cls(spec, merge_statistics([empty, align_classes(classes, batch)]), is_declared)

    def add_batch(
        self, spec: ModelSpec, classes: Any, X: Any, y: Any, weights: Any, n_jobs: int | None
    ) -> Model:
        """Return the model with one more batch, and with `spec` as its parameters."""
        self.check_updatable()
        if classes is not None and not (
            type(classes) is np.ndarray
            and classes.ndim == 1
            and are_same_classes(self.classes, classes)
        ):
            given, _ = encode_labels(classes, spec.name, 1)
            if (
                len(given) != len(self.classes)
                or (find_class_indices(self.classes, given) < 0).any()
            ):
                raise ValueError(
                    f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                    f"was: {self.classes!r}"
                )
        spec.check_compatibility(self.spec)
        spec.check_shape(len(self.classes), self.schema)
        model, batch = self._read_batch(spec, X, y, weights, n_jobs)
        is_declared = self.has_declared_classes or classes is not None
        has_new_classes = False
        if not are_same_classes(self.classes, batch.classes):
            indices = find_class_indices(self.classes, batch.classes)
            has_new_classes = not is_declared and indices.min() < 0
            batch = batch if has_new_classes else align_classes(self.classes, batch, indices)
        model = model._append_batch(spec, batch, has_new_classes)
        if len(model.classes) > len(self.classes):
            spec.check_shape(len(model.classes), model.schema)
        spec.check_classes(model.classes)
        model.has_declared_classes = is_declared
        return model

    def remove_batch(self, X: Any, y: Any, weights: Any, n_jobs: int | None) -> Model:
        """Return the model without some of its training rows."""
        self.check_updatable()
        spec, total = self.spec, self.statistics
        if "epsilon" in (spec.options or ()):  # it belongs to the rows before the subtraction
            spec = type(spec)(spec.name, spec.params)
        removed = spec.accumulate_statistics(X, y, weights, self.schema, n_jobs)
        if find_class_indices(self.classes, removed.classes).min() < 0:
            raise UnlearnedRowsError
        statistics = subtract_statistics(total, removed)
        class_counts, blocks = statistics.class_counts, statistics.blocks
        if not class_counts.any():
            raise ValueError("Cannot forget all rows: no model would remain. Call fit instead.")
        for likelihood, _, names in spec.list_blocks(self.schema):
            if all(name in blocks for name in names):
                parts = [blocks[name].statistics for name in names]
                likelihood.check_remainder(parts, class_counts)
        is_kept = (class_counts > 0) | (total.class_counts == 0)
        if not (is_kept.all() or self.has_declared_classes or spec.prior is not None):
            statistics = statistics.select_classes(is_kept)
        return Model(spec, statistics, self.has_declared_classes)

    def scale_weights(self, factor: float) -> Model:
        """Return the model of the same rows with each weight multiplied by `factor`."""
        self.check_updatable()
        statistics = self.statistics.scale_weights(factor)
        if self.statistics.class_counts.any() and not statistics.class_counts.any():
            raise ValueError(f"factor={factor!r} would make the weight of all rows underflow to 0.")
        return Model(self.spec, statistics, self.has_declared_classes)

    def _read_batch(
        self, spec: ModelSpec, X: Any, y: Any, weights: Any, n_jobs: int | None
    ) -> tuple[Model, ModelStatistics | DeferredBatch]:
        """Return the model to append the batch to, and the batch."""
        deferred = None
        if should_defer(spec, X, self.stored_statistics.size):
            deferred = defer_batch(spec, spec.read_rows(X, y, weights, self.schema, n_jobs))
        with suppress(KindConflictError):
            return self, deferred or spec.accumulate_statistics(X, y, weights, self.schema, n_jobs)
        # An identifier may change its kind, as "A17" after 1601. Any other column raises again.
        model = Model(spec, spec.prepare_export(self.statistics))
        return model, spec.accumulate_statistics(X, y, weights, model.schema, n_jobs)

    def _append_batch(
        self, spec: ModelSpec, batch: ModelStatistics | DeferredBatch, has_new_classes: bool = True
    ) -> Model:
        statistics, previous = self._state
        model = Model(spec, statistics)
        model.schema = merge_schemas(self.schema, batch.schema)[0]
        model.classes = (
            join_classes([self.classes, batch.classes]) if has_new_classes else self.classes
        )
        size, fraction = batch.size, batch.compute_limit_fraction(len(model.classes))
        if previous is not None:
            size, fraction = size + previous.size, fraction + previous.limit_fraction
        model._state = statistics, PendingBatches(batch, previous, size, fraction)
        fraction += statistics.compute_limit_fraction(len(model.classes))
        if size >= max(statistics.size, MIN_PENDING_SIZE) or fraction > 1:
            return Model(spec, model.statistics)
        return model

    @classmethod
    def merge_models(cls, spec: ModelSpec, models: Sequence[Model]) -> Model:
        """Return the model of all the rows of `models`."""
        if spec.merge_error:
            raise ValueError(f"{spec.name} cannot be merged: {spec.merge_error}.")
        if names := [name for model in models for name in model.overrides]:
            raise ValueError(f"Cannot merge a model with assigned attributes ({names[0]}).")
        parts = [model.statistics for model in models]
        with suppress(KindConflictError):
            return cls.from_statistics(spec, merge_statistics(parts))
        return cls.from_statistics(spec, merge_statistics(list(map(spec.prepare_export, parts))))


def align_classes(classes: np.ndarray, batch: Any, indices: np.ndarray | None = None) -> Any:
    """Replace the labels of `batch` by the equal ones in `classes`, which must include them.

    `indices` are theirs in `classes`, if they have been found already.
    """
    indices = find_class_indices(classes, batch.classes) if indices is None else indices
    if indices.min() < 0:
        raise ValueError(
            f"The target label(s) {batch.classes[indices < 0]} in y do not exist in the initial "
            f"classes {classes}"
        )
    return batch._replace(classes=classes if len(indices) == len(classes) else classes[indices])
