"""`MultinomialNB`, `ComplementNB`, `BernoulliNB` and `CategoricalNB`."""

import warnings
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastnb.estimators.attributes import fitted
from fastnb.estimators.drop_in import DropInNB
from fastnb.model.class_weight import ClassWeight
from fastnb.model.spec import BLOCK, MIN_ALPHA, ModelSpec


class DiscreteNB(DropInNB):
    """The base class of the estimators for counts and categories."""

    _spec_params: ClassVar[tuple[str, ...]] = ("alpha", "force_alpha", "fit_prior", "class_prior")

    def __init__(
        self,
        alpha: ArrayLike,
        force_alpha: bool,
        fit_prior: bool,
        class_prior: ArrayLike | None,
        class_weight: ClassWeight,
        n_jobs: int | None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _build_spec(self) -> ModelSpec:
        spec = super()._build_spec()
        if not self.force_alpha and np.any(spec.params["alpha"] < MIN_ALPHA):
            warnings.warn(
                "alpha too small will result in numeric errors, setting alpha = "
                f"{MIN_ALPHA:.1e}. Use `force_alpha=True` to keep alpha unchanged.",
                stacklevel=3,
            )
        return spec

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = not isinstance(self, BernoulliNB)
        tags.input_tags.categorical = isinstance(self, CategoricalNB)
        tags.classifier_tags.poor_score = True
        return tags

    @fitted
    def class_log_prior_(model: Any) -> np.ndarray:
        """The log of each class's probability."""
        log_prior = model.spec.compute_log_prior(model.weighted_statistics.class_counts)
        return model.overrides.get("class_log_prior_", log_prior)


class LinearNB(DiscreteNB):
    """The base class of the estimators whose statistics are column sums."""

    @fitted
    def feature_count_(model: Any) -> np.ndarray:
        """The weighted sum of each column in each class."""
        return np.ascontiguousarray(model.statistics.blocks[BLOCK].statistics.totals)

    @fitted
    def feature_log_prob_(model: Any) -> np.ndarray:
        """Each column's smoothed log-probability in each class; for `ComplementNB`, its weight."""
        return model.scorer.blocks[0].term.weights


class MultinomialNB(LinearNB):
    """Naive Bayes for counts, such as of the words in a text.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count. 0 is no smoothing.
    force_alpha : bool, default=True
        If False, an alpha below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether the prior is each class's fraction of the total weight, or else uniform.
    class_prior : array-like of shape (n_classes,), optional
        The probability of each class, which overrides `fit_prior`.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights of each class. "balanced" gives all the same total weight.
    n_jobs : int, optional
        The most threads to use. None is every core that the process may use; -2 is all but one.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> from fastnb import MultinomialNB
    >>> MultinomialNB().fit([[3, 0], [1, 4]], ["a", "b"]).predict([[0, 1]]).tolist()
    ['b']
    """

    _spec_name = "MultinomialNB"

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha, force_alpha, fit_prior, class_prior, class_weight, n_jobs)


class ComplementNB(LinearNB):
    """Naive Bayes for counts, learned from all classes but each; it suits unbalanced classes.

    As in scikit-learn, the prior plays no part in the scores.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count. 0 is no smoothing.
    force_alpha : bool, default=True
        If False, an alpha below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether the prior is each class's fraction of the total weight, or else uniform.
    class_prior : array-like of shape (n_classes,), optional
        The probability of each class, which overrides `fit_prior`.
    norm : bool, default=False
        Whether to scale each class's weights to add up to 1.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights of each class. "balanced" gives all the same total weight.
    n_jobs : int, optional
        The most threads to use. None is every core that the process may use; -2 is all but one.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    feature_all_ : ndarray of shape (n_features,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> from fastnb import ComplementNB
    >>> ComplementNB().fit([[3, 0], [1, 4]], ["a", "b"]).predict([[0, 1]]).tolist()
    ['b']
    """

    _spec_name = "ComplementNB"
    _spec_params = (*DiscreteNB._spec_params, "norm")

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        norm: bool = False,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha, force_alpha, fit_prior, class_prior, class_weight, n_jobs)
        self.norm = norm

    @fitted
    def feature_all_(model: Any) -> np.ndarray:
        """The weighted sum of each column."""
        return model.statistics.blocks[BLOCK].statistics.totals.sum(axis=0)


class BernoulliNB(LinearNB):
    """Naive Bayes for columns that are on or off, where absence is evidence too.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Added to every count. 0 is no smoothing.
    force_alpha : bool, default=True
        If False, an alpha below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether the prior is each class's fraction of the total weight, or else uniform.
    class_prior : array-like of shape (n_classes,), optional
        The probability of each class, which overrides `fit_prior`.
    binarize : float or None, default=0.0
        Values above this are on. With None, every value must be 0 or 1.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights of each class. "balanced" gives all the same total weight.
    n_jobs : int, optional
        The most threads to use. None is every core that the process may use; -2 is all but one.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> from fastnb import BernoulliNB
    >>> BernoulliNB().fit([[1, 0], [0, 1]], ["a", "b"]).predict([[0, 1]]).tolist()
    ['b']
    """

    _spec_name = "BernoulliNB"
    _spec_params = (*DiscreteNB._spec_params, "binarize")

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        binarize: float | None = 0.0,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha, force_alpha, fit_prior, class_prior, class_weight, n_jobs)
        self.binarize = binarize

    def _check_X(self, X: Any) -> Any:
        X = super()._check_X(X)
        return X if self.binarize is None else (self.binarize < X).astype(np.float64)

    def _joint_log_likelihood(self, X: Any) -> np.ndarray:
        threshold = self._get_model().spec.params["binarize"] or 0
        # X is binary already, so its ones must exceed the threshold again.
        return super()._joint_log_likelihood(X if threshold < 1 else X * (2 * threshold))


class CategoricalNB(DiscreteNB):
    """Naive Bayes for categories that are numbered from 0 in each column.

    A code of `n_categories_` or more is no evidence. Fractions are truncated, with a warning.

    Parameters
    ----------
    alpha : float, default=1.0
        Added to every count. 0 is no smoothing.
    force_alpha : bool, default=True
        If False, an alpha below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether the prior is each class's fraction of the total weight, or else uniform.
    class_prior : array-like of shape (n_classes,), optional
        The probability of each class, which overrides `fit_prior`.
    min_categories : int or array-like of shape (n_features,), optional
        The fewest categories that a column has, whatever codes occur.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights of each class. "balanced" gives all the same total weight.
    n_jobs : int, optional
        The most threads to use. None is every core that the process may use; -2 is all but one.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    category_count_, feature_log_prob_ : tuple of ndarray of shape (n_classes, n_categories)
    n_categories_ : ndarray of shape (n_features,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> from fastnb import CategoricalNB
    >>> CategoricalNB().fit([[1, 0], [0, 1]], ["a", "b"]).predict([[0, 1]]).tolist()
    ['b']
    """

    _spec_name = "CategoricalNB"
    _spec_params = (*DiscreteNB._spec_params, "min_categories")

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        min_categories: ArrayLike | None = None,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(alpha, force_alpha, fit_prior, class_prior, class_weight, n_jobs)
        self.min_categories = min_categories

    @fitted
    def n_categories_(model: Any) -> np.ndarray:
        """The number of categories in each column."""
        return model.scorer.blocks[0].term.sizes

    @fitted
    def category_count_(model: Any) -> list[np.ndarray]:
        """For each column, the weight of each category in each class."""
        counts = model.spec.likelihood.pad_counts(model.statistics.blocks[BLOCK].statistics).counts
        return np.split(counts.T, model.scorer.blocks[0].term.starts[1:-1], axis=1)

    @fitted
    def feature_log_prob_(model: Any) -> list[np.ndarray]:
        """For each column, the smoothed log-probability of each category in each class."""
        term = model.scorer.blocks[0].term
        return np.split(term.log_proba.T, term.starts[1:-1], axis=1)
