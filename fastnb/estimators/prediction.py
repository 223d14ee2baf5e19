"""The estimator methods that use a fitted model without changing it."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import validate_data

from fastnb.estimators.hooks import is_overridden
from fastnb.inputs.matrices import get_column_names, is_sparse
from fastnb.inputs.named_tuples import get_field_names
from fastnb.inputs.schema import get_feature_names
from fastnb.inputs.target import compute_accuracy, read_target
from fastnb.model.model import Model
from fastnb.runtime.abi import JOINT, LABEL, LOG_PROBA, PROBA
from fastnb.scoring import decisions

if TYPE_CHECKING:
    from fastnb.explanation import Explanation, Summary
    from fastnb.predictor import Predictor


class PredictionMixin(ClassifierMixin):
    """Predicts, explains and scores."""

    _has_scoring_hooks: ClassVar[bool] = False
    n_jobs: int | None

    def _get_model(self) -> Model:
        raise NotImplementedError

    def _validate_feature_names(self, X: Any) -> Model:
        """The model, after scikit-learn's errors and warnings for feature names that differ."""
        model = self._get_model()
        names = model.schema.names
        labels = None if type(X) is np.ndarray else get_column_names(X, names)
        if labels != names and get_feature_names(labels) != names and not get_field_names(X):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        return model

    def _check_no_hooks(self, method: str) -> None:
        if self._has_scoring_hooks:
            raise TypeError(
                f"{method} cannot run the methods that {type(self).__name__} overrides."
            )

    def _compute_output(self, X: Any, output: int) -> np.ndarray:
        model = getattr(self, "_model", None)
        is_unnamed = type(X) is np.ndarray or is_sparse(X)
        if not (is_unnamed and isinstance(model, Model) and model.schema.names is None):
            model = self._validate_feature_names(X)
        return model.score_rows(X, output, self.n_jobs)

    def predict(self, X: Any, *, costs: ArrayLike | None = None) -> np.ndarray:
        """The most probable class of each row. An exact tie goes to the first class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        costs : array-like of shape (n_classes, n_classes), optional
            The cost of each prediction (column) for each true class (row). If given, the result
            is the class with the least expected cost.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        if costs is None:
            return self._compute_output(X, LABEL)
        self._check_no_hooks("predict with costs")
        scorer = self._validate_feature_names(X).get_scorer(self.n_jobs)
        table = scorer.reader.encode_table(X, self.n_jobs)
        return decisions.predict_least_cost(scorer, table, costs, self.n_jobs)

    def predict_top_k(self, X: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The `k` most probable classes of each row, without a matrix of rows x classes.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        k : int
            From 1 to the number of classes.

        Returns
        -------
        labels, probabilities : ndarray of shape (n_samples, k)
            In order of falling probability. An exact tie goes to the first class.
        """
        self._check_no_hooks("predict_top_k")
        scorer = self._validate_feature_names(X).get_scorer(self.n_jobs)
        table = scorer.reader.encode_table(X, self.n_jobs)
        return decisions.predict_top_k(scorer, table, k, self.n_jobs)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Finite rows that sum to 1. A row that is impossible in every class gets the prior.
        """
        return self._compute_output(X, PROBA)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log of `predict_proba`, accurate where that would underflow.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._compute_output(X, LOG_PROBA)

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """log P(class) + log P(row | class), for each row and class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._compute_output(X, JOINT)

    def explain(self, X: Any) -> Explanation:
        """Each feature's contribution to each class's log-probability.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        Explanation
            Its base and contributions add up to `predict_joint_log_proba`. Print it for the
            worked table.
        """
        from fastnb.explanation import explain

        self._check_no_hooks("explain")
        return explain(self._validate_feature_names(X), X, self.n_jobs)

    def summary(self) -> Summary:
        """The priors, each feature's table, and the features that most favour each class.

        Returns
        -------
        Summary
            Print it, or show it in a notebook.
        """
        from fastnb.explanation import summarize

        return summarize(self._get_model())

    def compile(self) -> Predictor:
        """An immutable, thread-safe predictor of the model as it is now, fully compiled.

        Returns
        -------
        Predictor
        """
        from fastnb.predictor import Predictor

        self._check_no_hooks("compile")
        return Predictor(self._get_model().get_scorer(self.n_jobs), self.n_jobs)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy of `predict`: the weighted fraction of correct labels.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        model, n_jobs = self._get_model(), self.n_jobs
        if self._has_scoring_hooks or model.overrides or is_overridden(type(self), "predict"):
            return float(super().score(X, y, sample_weight))
        scorer = self._validate_feature_names(X).get_scorer(self.n_jobs)
        predicted = scorer.score(X, LABEL, n_jobs, labelled=False)
        target = read_target(y, sample_weight, len(predicted), type(self).__name__, n_jobs)
        return compute_accuracy(target, scorer.classes, predicted)
