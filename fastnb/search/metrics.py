"""Resolve `scoring`, and route a search's arguments to its estimator, splitter and scorers."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastnb.estimators.hooks import is_overridden

type Scores = dict[str, float]


class Metrics:
    """The scorers by name. A single one is named "score"."""

    def __init__(self, estimator: Any, scoring: Any) -> None:
        self.is_multimetric = isinstance(scoring, list | tuple | set | dict)
        scorer = check_scoring(estimator, scoring)  # raises scikit-learn's errors
        if not self.is_multimetric:
            self._specs = {"score": scoring}
        else:
            self._specs = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
        self.scorers = {name: check_scoring(estimator, spec) for name, spec in self._specs.items()}
        self.public_scorer = self.scorers if self.is_multimetric else scorer
        # Built-in scorers use only the estimator's predictions for the rows passed to them.
        self.only_predict = not any(map(callable, self._specs.values()))
        self.is_accuracy = not self.is_multimetric and scoring in (None, "accuracy")
        if estimator._has_scoring_hooks or any(
            is_overridden(type(estimator), name) for name in ("predict", "predict_proba", "score")
        ):
            self.only_predict = self.is_accuracy = False  # only the subclass's methods can score

    def takes_weights(self, name: str) -> bool:
        """Whether the scorer `name` has a `sample_weight` parameter."""
        function = getattr(self.scorers[name], "_score_func", self.scorers[name])
        return not self._specs[name] or "sample_weight" in inspect.signature(function).parameters

    def compute_scores(self, name: str, estimator: Any, X: Any, y: Any, kwargs: Any) -> Scores:
        """Call the scorer `name`, and return its scores by metric name."""
        result = self.scorers[name](estimator, X, y, **kwargs)
        scores = result if isinstance(result, dict) else {name: result}
        return {metric: float(score) for metric, score in scores.items()}


class RoutedParams(NamedTuple):
    """The keyword arguments of the estimator's `fit`, of the splitter, and of each scorer."""

    fit: Mapping[str, Any]
    split: Mapping[str, Any]
    scorers: Mapping[str, Mapping[str, Any]]


def build_router(search: Any) -> MetadataRouter:
    """Build the metadata router for the search's estimator, splitter and scorers."""
    scorers = Metrics(search.estimator, search.scoring).scorers
    router = MetadataRouter(owner=search)
    router.add(estimator=search.estimator, method_mapping=_map_fit("fit"))
    router.add(splitter=search.cv, method_mapping=_map_fit("split"))
    return router.add(
        **{f"scorer {name}": scorer for name, scorer in scorers.items()},
        method_mapping=_map_fit("score").add(caller="score", callee="score"),
    )


def _map_fit(callee: str) -> MethodMapping:
    return MethodMapping().add(caller="fit", callee=callee)


def route_params(
    search: Any, method: str, metrics: Metrics, params: Mapping[str, Any]
) -> RoutedParams:
    """Route the arguments of `fit` or `score`, as `GridSearchCV` does."""
    kwargs = {name: value for name, value in params.items() if value is not None}
    if kwargs and get_config()["enable_metadata_routing"]:
        routed = process_routing(search, method, **kwargs)
        by_scorer = {name: routed[f"scorer {name}"]["score"] for name in metrics.scorers}
        fit, split = routed["estimator"].get("fit", {}), routed["splitter"].get("split", {})
        return RoutedParams(fit, split, by_scorer)
    split = {"groups": kwargs.pop("groups", None)}
    if unknown := kwargs.keys() - {"sample_weight"}:
        raise TypeError(f"{method}() got an unexpected keyword argument {min(unknown)!r}.")
    by_scorer = {name: kwargs if metrics.takes_weights(name) else {} for name in metrics.scorers}
    for name, options in by_scorer.items():
        if kwargs and not options:
            message = f"The scorer {metrics.scorers[name]} takes no sample_weight, and ignores it."
            warnings.warn(message, UserWarning, stacklevel=3)
    return RoutedParams(kwargs, split, by_scorer)
