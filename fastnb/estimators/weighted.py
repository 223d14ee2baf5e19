"""`WeightedNB`."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from fastnb.estimators.attributes import fitted
from fastnb.estimators.mixed import MixedNB
from fastnb.likelihoods.weighted import compute_importances
from fastnb.model.class_weight import ClassWeight
from fastnb.model.mixed import IGNORE, TOKENS
from fastnb.model.weighted import TABLES_BLOCK, WeightedSpec
from fastnb.statistics.free_text import TOKENS_BLOCK


def _omit_method(name: str) -> Any:
    """Return a property that makes `hasattr` false for a method, and says why when it is used."""

    def raise_error(self: Any) -> NoReturn:
        raise AttributeError(f"WeightedNB has no {name}: {WeightedSpec.merge_error}.")

    return property(raise_error)


def _get_tables(model: Any) -> Any:
    return model.statistics.blocks[TABLES_BLOCK].statistics


def _get_text_columns(model: Any) -> list[int]:
    block = model.statistics.blocks.get(TOKENS_BLOCK)
    return [] if block is None else block.columns.tolist()


class WeightedNB(MixedNB):
    """Naive Bayes with a fitted weight for each column, whose probabilities are calibrated.

    A class's score is an intercept plus one table lookup for each column and for each of a few
    pairs of columns. The weights keep correlated columns from counting twice. It takes the tables
    that `MixedNB` takes. A missing cell has scores of its own; an unseen level is no evidence.

    Parameters
    ----------
    columns : dict, optional
        From column names or indices to "binned", "categorical", "tokens" or "ignore". By default,
        numbers, dates and durations are binned, free text is tokens, and the rest is categorical.
    max_pairs : int, default=64
        The most pairs of columns that get a table. With 0, the model is additive.
    class_weight : dict or "balanced", optional
        Multiplies the prior of each class. "balanced" gives all the same total weight.
    n_jobs : int, optional
        The most threads to use. None is every core that the process may use; -2 is all but one.

    Attributes
    ----------
    classes_, class_count_, class_prior_, intercept_ : ndarray of shape (n_classes,)
    feature_importances_ : ndarray of shape (n_features,)
    pairs_ : tuple of tuple
    likelihoods_, column_kinds_ : dict
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> from fastnb import WeightedNB
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> WeightedNB().fit(X, y).predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """

    _spec_name = "WeightedNB"
    _spec_params = ("columns", "max_pairs")

    def __init__(
        self,
        columns: Mapping[Any, str] | None = None,
        max_pairs: int = 64,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        self.columns = columns
        self.max_pairs = max_pairs
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    partial_fit = _omit_method("partial_fit")
    forget = _omit_method("forget")
    decay = _omit_method("decay")

    @fitted
    def intercept_(model: Any) -> np.ndarray:
        """Each class's score before any column's is added."""
        return model.scorer.base

    @fitted
    def feature_importances_(model: Any) -> np.ndarray:
        """How far each column moves the scores on an average row, as a fraction of the total."""
        tables, importances = _get_tables(model), np.zeros(model.schema.width)
        importances[tables.used] = compute_importances(tables.term)
        importances[_get_text_columns(model)] = tables.text_importances
        return importances / (importances.sum() or 1)

    @fitted
    def pairs_(model: Any) -> list[tuple[Any, Any]]:
        """The names or indices of the pairs of columns that have a table."""
        tables, get_label = _get_tables(model), model.schema.get_label
        return [tuple(get_label(tables.used[i]) for i in pair[:2]) for pair in tables.term.pairs]

    @fitted
    def likelihoods_(model: Any) -> dict[Any, str]:
        """Each column's use, by name or index: "binned", "categorical", "tokens" or "ignore"."""
        tables, names = _get_tables(model), [IGNORE] * model.schema.width
        for j, levels in zip(tables.used, tables.levels, strict=True):
            names[j] = "binned" if levels is None else "categorical"
        for j in _get_text_columns(model):
            names[j] = TOKENS
        return {model.schema.get_label(j): name for j, name in enumerate(names)}
