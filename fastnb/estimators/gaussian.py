"""`GaussianNB`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastnb.estimators.attributes import fitted
from fastnb.estimators.drop_in import DropInNB
from fastnb.model.class_weight import ClassWeight
from fastnb.model.spec import BLOCK


class GaussianNB(DropInNB):
    """Naive Bayes for measurements, each normally distributed within a class.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        The probability of each class. By default, its fraction of the total weight.
    var_smoothing : float, default=1e-9
        The part of the widest column's variance that is added to every variance.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights of each class. "balanced" gives all the same total weight.
    n_jobs : int, optional
        The most threads to use. None is every core that the process may use; -2 is all but one.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
    theta_, var_ : ndarray of shape (n_classes, n_features)
    epsilon_ : float
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> from fastnb import GaussianNB
    >>> GaussianNB().fit([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1]).predict([[2.2]])
    array([1])
    """

    _spec_name = "GaussianNB"
    _spec_params = ("priors", "var_smoothing")

    def __init__(
        self,
        *,
        priors: ArrayLike | None = None,
        var_smoothing: float = 1e-9,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @fitted
    def class_prior_(model: Any) -> np.ndarray:
        """The probability of each class."""
        return model.compute_prior()

    @fitted
    def theta_(model: Any) -> np.ndarray:
        """The mean of each column in each class."""
        return model.overrides.get("theta_", model.statistics.blocks[BLOCK].statistics.mean)

    @fitted
    def var_(model: Any) -> np.ndarray:
        """The variance of each column in each class, plus `epsilon_`."""
        if "var_" in model.overrides:
            return model.overrides["var_"]
        moments = model.weighted_statistics.blocks[BLOCK].statistics
        return moments.compute_variance() + model.spec.likelihood.compute_epsilon(moments)

    @fitted
    def epsilon_(model: Any) -> float:
        """What is added to every variance."""
        return model.spec.likelihood.compute_epsilon(
            model.weighted_statistics.blocks[BLOCK].statistics
        )
