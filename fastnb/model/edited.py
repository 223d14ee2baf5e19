"""`EditedModel`: a model that scores with assigned attributes instead of the derived ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastnb.likelihoods.gaussian import clip_variance
from fastnb.model.model import Model
from fastnb.model.spec import BLOCK, ModelSpec
from fastnb.scoring.scorer import Scorer
from fastnb.statistics.model import ModelStatistics

CLASS_ORDER = "class_order"  # of each output column, the index of its label in the sorted labels
TABLES = "theta_", "var_", "feature_log_prob_"


def list_override_shapes(spec: ModelSpec, statistics: ModelStatistics) -> dict[str, Any]:
    """Return the shape of each override that this model can have."""
    n_classes, width = len(statistics.classes), statistics.schema.width
    prior = "class_log_prior_" if "class_prior" in spec.params else "class_prior_"
    shapes: dict[str, Any] = {CLASS_ORDER: (n_classes,), prior: (n_classes,)}
    if spec.name == "GaussianNB":
        return shapes | dict.fromkeys(("theta_", "var_"), (n_classes, width))
    if spec.name == "CategoricalNB":  # the tables of all columns, concatenated
        width = len(spec.likelihood.pad_counts(statistics.blocks[BLOCK].statistics).counts)
    if BLOCK in statistics.blocks and spec.name != "TextNB" and statistics.schema.kinds is None:
        shapes["feature_log_prob_"] = n_classes, width
    return shapes


def _check_override(name: str, values: np.ndarray, estimator_name: str) -> None:
    if name == CLASS_ORDER:
        expected, is_valid = "a permutation", (np.sort(values) == np.arange(len(values))).all()
    elif name == "class_prior_":
        expected = "finite, non-negative and not all 0"
        is_valid = values.min() >= 0 and 0 < values.max() < np.inf
    elif name == "class_log_prior_":
        expected, is_valid = "the logs of priors that are not all 0", abs(values.max()) < 700
    elif name == "var_":
        expected, is_valid = "finite and non-negative", 0 <= values.min() <= values.max() < np.inf
    elif name == "theta_":
        expected, is_valid = "finite", np.isfinite(values).all()
    elif estimator_name == "BernoulliNB":
        expected, is_valid = "at most 0", values.max() <= 0
    else:
        expected = "free of NaN and positive infinity"
        is_valid = values.max() < np.inf or (estimator_name == "ComplementNB" and values.max() > 0)
    if not is_valid:
        raise ValueError(f"{name} must be {expected}.")


def _override_term(term: Any, overrides: Mapping[str, np.ndarray]) -> Any:
    if "theta_" in overrides:
        term = replace(term, mean=overrides["theta_"])
    if (variance := overrides.get("var_")) is not None:
        term = replace(term, variance=clip_variance(variance, variance.max(axis=0)))
    if (table := overrides.get("feature_log_prob_")) is None:
        return term
    if hasattr(term, "log_proba"):
        return replace(term, log_proba=np.ascontiguousarray(table.T), counts=None)
    with np.errstate(divide="ignore"):
        offsets = np.log(-np.expm1(table)) if term.binary else None
    return replace(term, weights=table, offsets=offsets)


class EditedModel(Model):
    """As in scikit-learn, further learning derives everything from the statistics again."""

    def __init__(
        self,
        spec: ModelSpec,
        statistics: ModelStatistics,
        has_declared_classes: bool,
        overrides: Mapping[str, np.ndarray],
    ) -> None:
        super().__init__(spec, statistics, has_declared_classes)
        shapes = list_override_shapes(spec, statistics)
        for name, values in overrides.items():
            if values.shape != shapes[name]:
                raise ValueError(f"{name} has shape {values.shape}, not {shapes[name]}.")
            _check_override(name, values, spec.name)
        self.overrides = overrides
        if CLASS_ORDER in overrides:
            self.classes = self.classes[overrides[CLASS_ORDER].astype(np.intp)]

    def _list_arguments(self, statistics: ModelStatistics) -> tuple[Any, ...]:
        return *super()._list_arguments(statistics), self.overrides

    def check_updatable(self) -> None:
        if CLASS_ORDER in self.overrides:
            raise ValueError("This model cannot be updated: the assigned classes_ are not sorted.")
        if self.overrides.keys() & TABLES and not self.statistics.class_counts.any():
            raise ValueError(
                "This model cannot be updated: its tables were assigned without class_count_ and "
                "the counts behind them."
            )

    def compute_prior(self) -> np.ndarray:
        if "class_log_prior_" in self.overrides:
            return np.exp(self.overrides["class_log_prior_"])
        return self.overrides.get("class_prior_", super().compute_prior())

    def _build_scorer(self, n_jobs: int | None) -> Scorer:
        scorer, overrides = super()._build_scorer(n_jobs), self.overrides
        log_prior, intercept = scorer.log_prior, scorer.base
        if overrides.keys() & {"class_prior_", "class_log_prior_"}:
            with np.errstate(divide="ignore"):
                log_prior = overrides.get("class_log_prior_", np.log(self.compute_prior()))
        if self.spec.name == "ComplementNB" and len(intercept) > 1:  # it omits the prior
            intercept = np.zeros(len(intercept)) if "feature_log_prob_" in overrides else intercept
        elif intercept is scorer.log_prior:
            intercept = log_prior
        elif log_prior is not scorer.log_prior:  # a learned intercept gets the change of the prior
            intercept = intercept + log_prior - np.nan_to_num(scorer.log_prior, neginf=0)
        blocks = [b._replace(term=_override_term(b.term, overrides)) for b in scorer.blocks]
        return Scorer(
            self.classes, log_prior, intercept, blocks, scorer.reader, scorer.keeps_float32
        )
