"""The base class of all estimators: it owns the model, and updates it under a lock."""

import os
import threading
import weakref
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils.metadata_routing import AutoRequestMixin

from fastnb.estimators.assignment import Assignments
from fastnb.estimators.attributes import fitted
from fastnb.estimators.batches import BatchMixin
from fastnb.estimators.pickling import PicklingMixin
from fastnb.estimators.prediction import PredictionMixin
from fastnb.estimators.sklearn_export import ATTRIBUTES
from fastnb.likelihoods.base import check_n_jobs, make_parameter_error
from fastnb.model.class_weight import ClassWeight
from fastnb.model.model import Model
from fastnb.model.online import add_single_row
from fastnb.model.registry import SPECS
from fastnb.model.spec import ModelSpec


class _LockRegistry:
    """One lock for each estimator that is being updated.

    The locks are not attributes, so estimators pickle and copy, and a forked child inherits none.
    """

    def __init__(self) -> None:
        self.reset_locks()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.reset_locks)

    def reset_locks(self) -> None:
        self._mutex = threading.RLock()
        self._locks: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def get_lock(self, estimator: object) -> Any:
        with self._mutex:
            return self._locks.setdefault(id(estimator), threading.RLock())


_UPDATE_LOCKS = _LockRegistry()


class BaseNB(BatchMixin, AutoRequestMixin, PredictionMixin, PicklingMixin):
    """A scikit-learn classifier around an immutable `Model`, which learning replaces at once."""

    _spec_name: ClassVar[str]
    _spec_params: ClassVar[tuple[str, ...]]
    _assignable_attributes: ClassVar[tuple[str, ...]] = (
        "classes_",
        "feature_names_in_",
        "class_prior_",
    )
    _model: Model | Assignments
    # For a subclass whose `__init__` does not set them.
    n_jobs: int | None = None
    class_weight: ClassWeight = None

    def _build_spec(self) -> ModelSpec:
        check_n_jobs(self.n_jobs)
        params = {name: getattr(self, name) for name in (*self._spec_params, "class_weight")}
        return SPECS[self._spec_name](self._spec_name, params)

    def __sklearn_is_fitted__(self) -> bool:
        state = getattr(self, "_model", None)
        return state is not None and (not isinstance(state, Assignments) or state.is_fitted)

    def _get_model(self) -> Model:
        state = getattr(self, "_model", None)
        if isinstance(state, Model):
            return state
        if state is not None and state.is_fitted:
            return state.get_model(self._build_spec)
        raise NotFittedError(
            f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
            "appropriate arguments before using this estimator."
        )

    def _assign_attribute(self, name: str, value: Any) -> None:
        with _UPDATE_LOCKS.get_lock(self):
            state = getattr(self, "_model", None)
            if not isinstance(state, Assignments):
                if state is None and self._spec_name not in ATTRIBUTES:
                    raise NotFittedError(f"{name} can be assigned only after fit.")
                state = Assignments(state, {})
            self._model = Assignments(state.base, {**state.values, name: value})

    def _replace_model(self, model: Model) -> Self:
        with _UPDATE_LOCKS.get_lock(self):  # a running `partial_fit` would overwrite `model`
            self._model = model
        return self

    @fitted
    def classes_(model: Any) -> np.ndarray:
        """The class labels, sorted."""
        return model.classes

    @fitted
    def class_count_(model: Any) -> np.ndarray:
        """The total weight of each class's rows."""
        return model.statistics.class_counts

    @fitted
    def n_features_in_(model: Any) -> int:
        """The number of columns seen in fitting."""
        return model.schema.width

    @fitted
    def feature_names_in_(model: Any) -> np.ndarray:
        """The names of the columns seen in fitting, if they were all strings."""
        names = model.schema.names
        if names is None or not all(isinstance(name, str) for name in names):
            raise AttributeError("feature_names_in_ needs columns that are named by strings.")
        return np.array(names, object)

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from labelled rows, forgetting any earlier ones.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weights. A weight of w counts as w copies of the row.

        Returns
        -------
        self
        """
        return self._replace_model(
            Model.fit_rows(self._build_spec(), X, y, sample_weight, self.n_jobs)
        )

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from one more batch. Any split into batches gives the model of one `fit`.

        Concurrent calls on one estimator run one at a time.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like of shape (n_classes,), optional
            Every label that may occur, now or later; any other is then an error. By default,
            classes are added as they appear.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weights.

        Returns
        -------
        self
        """
        with _UPDATE_LOCKS.get_lock(self):
            model, n_jobs = getattr(self, "_model", None), check_n_jobs(self.n_jobs)
            if isinstance(model, Model) and self.class_weight is None:
                params = {name: getattr(self, name) for name in self._spec_params}
                if updated := add_single_row(model, params, X, y, sample_weight, classes):
                    self._model = updated
                    return self
            is_fitted = self.__sklearn_is_fitted__()
            add = self._validate_feature_names(X).add_batch if is_fitted else Model.fit_first_batch
            self._model = add(self._build_spec(), classes, X, y, sample_weight, n_jobs)
        return self

    def forget(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Remove rows that were learned. The result is the model fitted without them.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            The labels that the rows were learned with.
        sample_weight : array-like of shape (n_samples,), optional
            The weights that they were learned with, times any later `decay` factors.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the statistics show that the rows were not learned, if no row would remain, or if
            cancellation would lose the other rows' statistics. The model is then unchanged.
        """
        with _UPDATE_LOCKS.get_lock(self):
            model = self._validate_feature_names(X)
            self._model = model.remove_batch(X, y, sample_weight, check_n_jobs(self.n_jobs))
        return self

    def decay(self, factor: float) -> Self:
        """Multiply the weight of every row learned so far, so that later rows count for more.

        Parameters
        ----------
        factor : float
            In the range (0, 1].

        Returns
        -------
        self
        """
        if isinstance(factor, bool) or not (isinstance(factor, Real) and 0 < float(factor) <= 1):
            raise make_parameter_error("factor", "a float in the range (0, 1]", factor)
        with _UPDATE_LOCKS.get_lock(self):
            self._model = self._get_model().scale_weights(float(factor))
        return self
