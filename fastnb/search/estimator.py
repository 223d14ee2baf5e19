"""The `NaiveBayesCV` class."""

import time
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastnb.estimators.base import BaseNB
from fastnb.inputs.matrices import is_instance
from fastnb.inputs.target import read_target, read_weights
from fastnb.likelihoods.base import check_n_jobs, make_parameter_error
from fastnb.model.model import Model
from fastnb.search.folds import FoldStatistics, LabelledRows, make_indexable
from fastnb.search.metrics import Metrics, RoutedParams, build_router, route_params
from fastnb.search.results import report_failures, tabulate_results
from fastnb.search.trials import Candidate, ScorerInputs, Trial, run_trials
from fastnb.statistics.model import merge_statistics


def _check_refit(search: NaiveBayesCV) -> bool:
    if not search.refit:
        raise AttributeError("refit=False leaves no best_estimator_; fit one with best_params_.")
    return True


def _delegate_method(name: str) -> Callable[..., Any]:
    def call_method(self: NaiveBayesCV, *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(*args, **kwargs)

    call_method.__name__, call_method.__doc__ = name, f"`{name}` of `best_estimator_`."
    decorate = available_if(lambda search: _check_refit(search) and hasattr(search.estimator, name))
    return decorate(call_method)


def _build_scorer_inputs(
    y: Any, labels: np.ndarray, metrics: Metrics, routed: RoutedParams
) -> ScorerInputs:
    """Validate the weights once, and keep the index of a pandas y for custom scorers."""
    checked = {name: dict(kwargs) for name, kwargs in routed.scorers.items()}
    for kwargs in checked.values():
        if "sample_weight" in kwargs:
            kwargs["sample_weight"] = read_weights(kwargs["sample_weight"], len(labels))
    keeps_index = is_instance(y, "pandas", "Series") and not metrics.only_predict
    return ScorerInputs(y if keeps_index else labels, checked)


class NaiveBayesCV(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """`GridSearchCV` for fastnb's estimators, with the same results and no refitting.

    Each fold's statistics are accumulated once, merged into training sets, and then smoothed.

    Parameters
    ----------
    estimator : fastnb estimator
    param_grid : dict or list of dicts
        The values to try for each parameter.
    cv : int, splitter or iterable of (train, test), default=5
        A number means stratified folds.
    scoring : str, callable, list or dict, optional
        As in scikit-learn. By default, accuracy.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all rows. With several metrics, the name of the one
        that decides; or a function from `cv_results_` to the best index.
    n_jobs : int, optional
        The maximum number of threads. By default, the estimator's `n_jobs`.

    Attributes
    ----------
    cv_results_ : dict
    best_estimator_ : estimator
    best_params_ : dict
    best_score_, refit_time_ : float
    best_index_, n_splits_ : int
    scorer_ : callable or dict
    multimetric_ : bool

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastnb import GaussianNB, NaiveBayesCV
    >>> search = NaiveBayesCV(GaussianNB(), {"var_smoothing": [1e-9, 10.0]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'var_smoothing': 1e-09}
    """

    # The search consumes no metadata: it only routes to its estimator, splitter and scorers.
    __metadata_request__fit: ClassVar = {"groups": UNUSED, "sample_weight": UNUSED}
    __metadata_request__score: ClassVar = {"sample_weight": UNUSED}

    def __init__(
        self,
        estimator: BaseNB,
        param_grid: Any,
        *,
        cv: Any = 5,
        scoring: Any = None,
        refit: Any = True,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags, estimator_tags = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags, tags.classifier_tags = (
            estimator_tags.input_tags,
            estimator_tags.classifier_tags,
        )
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the metadata routing of `fit` and `score`.

        Returns
        -------
        MetadataRouter
        """
        return build_router(self)

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Score every candidate on every split.

        Parameters
        ----------
        X : any input that the estimator accepts
        y : array-like of shape (n_samples,)
        groups : array-like of shape (n_samples,), optional
            For splitters that keep groups together.
        sample_weight : array-like of shape (n_samples,), optional
            Used in fitting, and by every scorer that takes weights.
        **params
            With metadata routing, every argument goes only to the objects that request it.

        Returns
        -------
        self
        """
        if not isinstance(self.estimator, BaseNB):
            raise make_parameter_error("estimator", "one of fastnb's estimators", self.estimator)
        n_jobs = check_n_jobs(self.estimator.n_jobs if self.n_jobs is None else self.n_jobs)
        metrics = Metrics(self.estimator, self.scoring)
        param_sets = list(ParameterGrid(self.param_grid))
        params |= {"groups": groups, "sample_weight": sample_weight}
        routed = route_params(self, "fit", metrics, params)
        X, n_rows = make_indexable(X)
        weights = routed.fit.get("sample_weight")
        target = read_target(y, weights, n_rows, type(self).__name__, n_jobs)
        rows = LabelledRows(X, target.classes[target.codes], target.weights)
        inputs = _build_scorer_inputs(y, rows.y, metrics, routed)
        splitter = check_cv(self.cv, rows.y, classifier=True)
        pairs = splitter.split(rows.y if isinstance(X, Mapping) else X, rows.y, **routed.split)
        indices = np.arange(n_rows)
        splits = [(indices[train], indices[test]) for train, test in pairs]
        if not param_sets or not splits:
            raise ValueError("No fits were performed: the grid or the splitter is empty.")

        estimators = [clone(self.estimator).set_params(**param_set) for param_set in param_sets]
        trials: dict[int, list[Trial]] = {}
        grouped: dict[str, dict[int, Candidate]] = {}
        for i, estimator in enumerate(estimators):
            try:
                spec = estimator._build_spec()
            except ValueError as error:
                trials[i] = [Trial({}, error=error)] * len(splits)
            else:
                key = repr([spec.params[name] for name in spec.accumulation_params])
                grouped.setdefault(key, {})[i] = Candidate(estimator, spec)
        for group in grouped.values():
            candidates = list(group.values())
            folds = FoldStatistics(candidates[0].spec, rows, splits, n_jobs)
            trials.update(zip(group, run_trials(folds, inputs, candidates, metrics), strict=True))
        ordered = [trials[i] for i in range(len(param_sets))]
        report_failures(ordered)

        metric_names = list(metrics.scorers) if metrics.is_multimetric else []
        results = tabulate_results(param_sets, ordered, metric_names)
        fitted = self._select_best(results, metrics)
        fitted.update(cv_results_=results, n_splits_=len(splits), scorer_=metrics.public_scorer)
        if self.refit:
            start, best = time.perf_counter(), estimators[fitted["best_index_"]]
            if folds.total is not None and fitted["best_index_"] in group:
                best._model = Model.from_statistics(
                    best._build_spec(), merge_statistics(folds.total)
                )
            else:
                best._model = Model.fit_rows(best._build_spec(), *rows, n_jobs)
            fitted |= {"best_estimator_": best, "refit_time_": time.perf_counter() - start}
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(fitted)
        return self

    def _select_best(self, results: dict[str, Any], metrics: Metrics) -> dict[str, Any]:
        ranks = [key for key in results if key.startswith("rank_test_")]
        is_multimetric = metrics.is_multimetric or ranks != ["rank_test_score"]
        attributes: dict[str, Any] = {"multimetric_": is_multimetric}
        if callable(self.refit):
            best = self.refit(results)
            if not (isinstance(best, int | np.integer) and 0 <= best < len(results["params"])):
                raise ValueError(f"refit must return the index of a candidate, not {best!r}.")
        elif is_multimetric and not self.refit:
            return attributes
        else:
            metric = self.refit if is_multimetric else "score"
            if f"rank_test_{metric}" not in results:
                raise make_parameter_error(
                    "refit", "False, a callable or the name of a metric", self.refit
                )
            best = results[f"rank_test_{metric}"].argmin()
            attributes["best_score_"] = results[f"mean_test_{metric}"][best]
        return attributes | {"best_index_": int(best), "best_params_": results["params"][best]}

    predict = _delegate_method("predict")
    predict_proba = _delegate_method("predict_proba")
    predict_log_proba = _delegate_method("predict_log_proba")
    predict_joint_log_proba = _delegate_method("predict_joint_log_proba")
    predict_top_k = _delegate_method("predict_top_k")
    explain = _delegate_method("explain")
    summary = _delegate_method("summary")
    compile = _delegate_method("compile")
    to_sklearn = _delegate_method("to_sklearn")

    best_estimator_: BaseNB

    @property
    def classes_(self) -> np.ndarray:
        """The best estimator's classes."""
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        """The best estimator's number of columns."""
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The best estimator's column names."""
        return self.best_estimator_.feature_names_in_

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Any:
        """Score the best estimator by the metric that chose it.

        Parameters
        ----------
        X : any input that the estimator accepts
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
        **params
            As in `fit`.

        Returns
        -------
        float
        """
        _check_refit(self)
        check_is_fitted(self)
        metrics = Metrics(self.estimator, self.scoring)
        params["sample_weight"] = sample_weight
        options = route_params(self, "score", metrics, params).scorers
        scores: dict[str, float] = {}
        for name in [self.refit] if self.refit in options else options:
            scores |= metrics.compute_scores(name, self.best_estimator_, X, y, options[name])
        return scores.get(self.refit if self.multimetric_ else "score", scores)
