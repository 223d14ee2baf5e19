"""`MixedNB`."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastnb.estimators.attributes import fitted
from fastnb.estimators.base import BaseNB
from fastnb.model.class_weight import ClassWeight
from fastnb.model.mixed import IGNORE
from fastnb.model.model import Model


class MixedNB(BaseNB):
    """Naive Bayes for tables of numbers, strings, booleans, dates and missing values.

    X may be a pandas, polars or PyArrow table, a dict of columns, an array or a list of rows.
    Named columns are matched by name. A missing cell and an unseen level are no evidence.

    Parameters
    ----------
    columns : dict, optional
        From column names or positions to "gaussian", "binned", "auto", "categorical",
        "bernoulli", "poisson", "multinomial" (those columns form one block), "tokens" or
        "ignore". Of the other columns, free text is "tokens", and other strings, categoricals and
        booleans are categorical.
    numeric : {"auto", "gaussian", "binned", "categorical"}, default="auto"
        The likelihood of the other numbers, dates and durations. "auto" takes Gaussian or bins
        for each column, whichever better predicts the training labels.
    alpha : float, default=1.0
        Added to every count.
    var_smoothing : float, default=1e-9
        The part of each Gaussian column's own variance that is added to its classes' variances.
    ddof : float, default=0
        Subtracted from a class's weight in its variances; R uses 1.
    priors : array-like, dict or Series, optional
        The probability of each class, in the order of `classes_` or by label. By default, its
        fraction of the total weight.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights of each class. "balanced" gives all the same total weight.
    n_jobs : int, optional
        The most threads to use. None is every core that the process may use; -2 is all but one.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
    likelihoods_, column_kinds_ : dict
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> from fastnb import MixedNB
    >>> X = {"sky": ["sun", "sun", "rain", None], "heat": [30.0, 28.0, 12.0, 15.0]}
    >>> model = MixedNB().fit(X, ["out", "out", "in", "in"])
    >>> model.predict({"sky": ["snow"], "heat": [13.0]}).tolist()
    ['in']
    """

    _spec_name = "MixedNB"
    _spec_params: ClassVar[tuple[str, ...]] = (
        "columns",
        "numeric",
        "alpha",
        "var_smoothing",
        "ddof",
        "priors",
    )

    def __init__(
        self,
        columns: Mapping[Any, str] | None = None,
        numeric: str = "auto",
        alpha: float = 1.0,
        var_smoothing: float = 1e-9,
        ddof: float = 0,
        priors: ArrayLike | Mapping[Any, float] | None = None,
        n_jobs: int | None = None,
        *,
        class_weight: ClassWeight = None,
    ) -> None:
        self.columns = columns
        self.numeric = numeric
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.ddof = ddof
        self.priors = priors
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validate_feature_names(self, X: Any) -> Model:
        return self._get_model()

    @fitted
    def class_prior_(model: Any) -> np.ndarray:
        """The probability of each class."""
        return model.compute_prior()

    @fitted
    def likelihoods_(model: Any) -> dict[Any, str]:
        """The likelihood that each column got, by name or position.

        It is "ignore" also for identifiers, row numbers and columns that had no value.
        """
        names = {j: block.likelihood.name for block in model.scorer.blocks for j in block.columns}
        return {model.schema.get_label(j): names.get(j, IGNORE) for j in range(model.schema.width)}

    @fitted
    def column_kinds_(model: Any) -> dict[Any, str | None]:
        """What each column held: "numbers", "text", "booleans", "dates", "durations" or None."""
        return {model.schema.get_label(j): kind for j, kind in enumerate(model.schema.kinds)}
