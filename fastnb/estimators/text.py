"""`TextNB`."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastnb.estimators.attributes import fitted
from fastnb.estimators.base import BaseNB
from fastnb.model.class_weight import ClassWeight
from fastnb.model.model import Model
from fastnb.model.spec import BLOCK
from fastnb.scoring.tokens import TokenTable


def _get_token_table(model: Any) -> TokenTable:
    return model.scorer.blocks[0].term.tables[0]


class TextNB(BaseNB):
    """Naive Bayes for raw text, with no matrix in between.

    X is an iterable of ``str``, or a pandas, polars or Arrow string column. A document that is
    missing, or has no token of the vocabulary, gets the prior.

    Parameters
    ----------
    likelihood : {"multinomial", "complement", "bernoulli"}, default="multinomial"
        The model of `MultinomialNB`, `ComplementNB` or `BernoulliNB`. The last implies `binary`.
    alpha : float or "auto", default="auto"
        Added to each token's sum in each class. "auto" is a token's typical value divided by the
        number of classes.
    weighting : {"log", "count"}, default="log"
        A token's value: log(1 + count), with each document scaled to unit length; or its count.
    binary : bool, default=False
        Whether each distinct token of a document has the value 1, in place of `weighting`.
    analyzer : {"word", "char", "char_wb"}, default="word"
        Words of two or more characters, with bigrams for scripts that have no spaces; characters;
        or the characters within each space-padded word.
    ngram_range : (int, int), default=(1, 1)
        The least and the most words or characters in a token, up to 16.
    lowercase : bool, default=True
    stop_words : "english" or list of str, optional
        Words to remove before n-grams are formed.
    fit_prior : bool, default=True
        Whether to learn the class priors. If not, they are equal.
    class_prior : array-like of shape (n_classes,), optional
    class_weight : dict or "balanced", optional
        Multiplies the sample weights of each class. "balanced" gives all the same total weight.
    n_jobs : int, optional
        The most threads to use. None is every core that the process may use; -2 is all but one.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    vocabulary_ : dict
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_tokens)
    alpha_ : float

    Examples
    --------
    >>> from fastnb import TextNB
    >>> model = TextNB().fit(["Win a free prize", "See you at lunch"], ["spam", "ham"])
    >>> model.predict(["FREE entry"]).tolist()
    ['spam']
    """

    _spec_name = "TextNB"
    _assignable_attributes = ("classes_",)
    _spec_params = (
        *("likelihood", "alpha", "weighting", "binary", "analyzer", "ngram_range"),
        *("lowercase", "stop_words", "fit_prior", "class_prior"),
    )

    def __init__(
        self,
        *,
        likelihood: str = "multinomial",
        alpha: float | str = "auto",
        weighting: str = "log",
        binary: bool = False,
        analyzer: str = "word",
        ngram_range: tuple[int, int] = (1, 1),
        lowercase: bool = True,
        stop_words: str | Collection[str] | None = None,
        fit_prior: bool = True,
        class_prior: ArrayLike | None = None,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        self.likelihood = likelihood
        self.alpha = alpha
        self.weighting = weighting
        self.binary = binary
        self.analyzer = analyzer
        self.ngram_range = ngram_range
        self.lowercase = lowercase
        self.stop_words = stop_words
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = False
        return tags

    def _validate_feature_names(self, X: Any) -> Model:
        return self._get_model()

    @fitted
    def class_log_prior_(model: Any) -> np.ndarray:
        """The log-probability of each class."""
        return model.spec.compute_log_prior(model.weighted_statistics.class_counts)

    @fitted
    def vocabulary_(model: Any) -> dict[str, int]:
        """The column of each token, in sorted order."""
        tokens = _get_token_table(model).vocabulary.to_list()
        return dict(zip(tokens, range(len(tokens)), strict=True))

    @fitted
    def feature_count_(model: Any) -> np.ndarray:
        """The weighted sum of each token's values in each class."""
        return model.statistics.blocks[BLOCK].statistics.columns[0].sort_tokens().sums.T

    @fitted
    def feature_log_prob_(model: Any) -> np.ndarray:
        """Each token's weight in each class, as in the drop-in estimator of `likelihood`."""
        return _get_token_table(model).linear.weights

    @fitted
    def alpha_(model: Any) -> float:
        """The smoothing in use."""
        return _get_token_table(model).alpha
