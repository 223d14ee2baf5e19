"""The private methods of scikit-learn's naive Bayes that subclasses call or override."""

from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.utils.validation import validate_data

from fastnb.runtime.abi import JOINT, LABEL, LOG_PROBA, PROBA

# Fitting runs in compiled kernels, which cannot call these.
_FITTING_HOOKS = (
    *("_check_X_y", "_check_alpha", "_count", "_init_counters", "_partial_fit"),
    *("_update_class_log_prior", "_update_feature_log_prob", "_update_mean_variance"),
    "_validate_n_categories",
)
_SCORING_HOOKS = "_check_X", "_joint_log_likelihood", "predict_log_proba"


def is_overridden(cls: type, name: str) -> bool:
    """Whether `cls` gets the attribute `name` from a class outside fastnb."""
    for base in cls.__mro__:
        if name in base.__dict__:
            return not base.__module__.startswith("fastnb.")
    return False


def _compute_output_with_hooks(estimator: Any, X: Any, output: int) -> np.ndarray:
    """Compute an output as scikit-learn does, through the methods that a subclass overrides."""
    if output == PROBA:
        return np.exp(estimator.predict_log_proba(X))
    classes = estimator._get_model().classes
    joint = np.asarray(estimator._joint_log_likelihood(estimator._check_X(X)))
    if output == LABEL:
        return classes[joint.argmax(axis=1)]
    return log_softmax(joint, axis=1) if output == LOG_PROBA else joint


class SklearnHooksMixin:
    """Honours overrides of the scoring hooks, and rejects those of the fitting hooks."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in _FITTING_HOOKS:
            if is_overridden(cls, name):
                raise TypeError(
                    f"{cls.__name__} overrides {name}, which fastnb never calls. Override fit "
                    "instead: transform X before super().fit, or assign attributes after it."
                )
        if any(is_overridden(cls, name) for name in _SCORING_HOOKS):
            cls._compute_output = _compute_output_with_hooks  # type: ignore[attr-defined]
            cls._has_scoring_hooks = True  # type: ignore[attr-defined]

    def _check_X(self, X: Any) -> Any:
        """Validate X, and convert it to the input of `_joint_log_likelihood`."""
        return validate_data(self, X, accept_sparse="csr", reset=False)

    def _joint_log_likelihood(self: Any, X: Any) -> np.ndarray:
        """`predict_joint_log_proba` for the result of `_check_X`."""
        return self._get_model().score_rows(X, JOINT, self.n_jobs)
