"""The names and terms of a model's columns, and the formatting of their values."""

import copy
from collections.abc import Mapping, Sequence, Set
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from fastnb.explanation.formatting import format_value
from fastnb.explanation.report import ReportMixin, format_label
from fastnb.inputs.columns import DATES, DURATIONS
from fastnb.likelihoods.base import Parameters
from fastnb.model.model import Model
from fastnb.scoring.pairs import LookupColumn, PairLookupTerm


class FeatureMetadata:
    """The column metadata that explanations and summaries share.

    Attributes
    ----------
    names : sequence
        Each column's name, or its index.
    blocks : list of TermBlock
        The scorer's blocks, each with explicit column indices.
    used : ndarray
        The indices of the columns that have a likelihood.
    probabilistic : bool
        Whether terms are log-likelihoods and there is a prior; False for `ComplementNB`.
    """

    def __init__(self, model: Model) -> None:
        scorer, schema = model.scorer, model.schema
        self.estimator_name, self.kinds = model.spec.name, schema.kinds
        self.names: Sequence[Any] = schema.names or range(schema.width)
        self.levels: dict[int, np.ndarray] = getattr(scorer.reader, "levels", {})
        self.probabilistic = all(block.likelihood.is_probabilistic for block in scorer.blocks)
        self.blocks: list[Any] = [
            block._replace(columns=np.arange(schema.width)) if block.columns is None else block
            for block in scorer.blocks
        ]
        self._blocks, self._indices = np.full((2, schema.width), -1, np.int32)
        for i, (_, _, columns, _) in enumerate(self.blocks):
            self._blocks[columns], self._indices[columns] = i, np.arange(len(columns))
        self.used = np.flatnonzero(self._blocks >= 0)

    def rename_features(self, names: Sequence[Any]) -> Self:
        """Return a copy whose features have the given `names`."""
        if isinstance(names, Mapping | Set):
            raise ValueError(
                f"names must be in the order of the columns, not a {type(names).__name__}. "
                "A vectorizer has them in get_feature_names_out()."
            )
        if isinstance(names, str) or len(names) != len(self.names):
            raise ValueError(
                f"names must have one name for each of the {len(self.names):,} features."
            )
        result = copy.copy(self)
        result.names = names if isinstance(names, np.ndarray | list | tuple) else list(names)
        result.__dict__.pop("_name_indices", None)
        return result

    @cached_property
    def _name_indices(self) -> dict[Any, int]:
        return {name: j for j, name in enumerate(self.names)}

    def find_column(self, feature: Any) -> int:
        """Return the column index of `feature`, which is a name or else an index."""
        if not isinstance(self.names, range) and feature in self._name_indices:
            return self._name_indices[feature]
        if isinstance(feature, Integral) and -len(self.names) <= int(feature) < len(self.names):
            return int(feature) % len(self.names)
        raise ValueError(f"{feature!r} is not the name or index of a feature.")

    def locate_column(self, column: int) -> tuple[Any, int, Any]:
        """Return a column's term, its index within that term, and its likelihood."""
        if self._blocks[column] < 0:
            raise ValueError(f"The model ignores the feature {self.names[column]!r}.")
        likelihood, term, _, _ = self.blocks[self._blocks[column]]
        return term, int(self._indices[column]), likelihood

    @cached_property
    def _parameters(self) -> list[Parameters]:
        return [block.likelihood.describe_parameters(block.term) for block in self.blocks]

    def get_parameters(self, column: int) -> Parameters:
        """Return a used column's parameters, each by class; none if it has a lookup table."""
        parameters, index = self._parameters[self._blocks[column]], self._indices[column]
        return {name: values[:, index] for name, values in parameters.items()}

    def get_weighted_lookup(self, column: int) -> LookupColumn | None:
        """Return a used column's scores and counts if it is in the term of a `WeightedNB`."""
        term, index, _ = self.locate_column(column)
        return term.columns[index] if isinstance(term, PairLookupTerm) else None

    def list_pairs(self) -> list[str]:
        """Format the names of the pairs of columns that have a table, strongest first."""
        return [
            " and ".join(self.format_column_name(columns[i]) for i in pair[:2])
            for _, term, columns, _ in self.blocks
            if isinstance(term, PairLookupTerm)
            for pair in term.pairs
        ]

    def get_kind(self, column: int) -> str | None:
        """Return the kind of value in a column, or None if the model has no record of it."""
        return self.kinds[column] if self.kinds else None

    def format_column_name(self, column: int) -> str:
        """Format the name of `column`."""
        return format_name(self.names[column])

    def format_level(self, column: int, level: Any) -> Any:
        """Format a date or duration, which is stored in seconds; return other levels as is."""
        kind = self.get_kind(column)
        return format_value(level, kind) if kind in (DATES, DURATIONS) else level

    def describe_slot(self, column: int, slot: int) -> Any:
        """Return the level, code or interval at index `slot` of a column's lookup table."""
        if column in self.levels:
            return self.format_level(column, self.levels[column][slot])
        term, index, _ = self.locate_column(column)
        if term.cuts is None:
            return slot
        cuts = term.cuts[term.starts[index] : term.starts[index + 1] - 1]
        return format_interval(cuts, slot, slot, self.get_kind(column))

    def describe_value(self, column: int, value: float) -> tuple[str, bool]:
        """Return an encoded value as text, and False if it is missing or unseen."""
        lookup = self.get_weighted_lookup(column)
        if value != value or (column in self.levels and value < 0):
            return "missing", lookup is not None and bool(lookup.counts[-1].any())
        if column in self.levels:
            return format_label(self.describe_slot(column, int(value))), True
        term, index, likelihood = self.locate_column(column)
        text = format_value(value, self.get_kind(column))
        if lookup or self._parameters[self._blocks[column]] or likelihood.name == "bernoulli":
            return text, True
        slot = int(term.find_slots(np.array([index]), np.array([value]))[0])
        if slot < 0:
            return format_unseen(text), False
        if term.cuts is None:
            return text, True
        interval = self.describe_slot(column, slot - int(term.starts[index]))
        return f"{text} in {interval}" if interval.startswith("(") else f"{text} ({interval})", True

    def list_notes(self) -> list[str]:
        """Return a note that lists the ignored columns, if there are any."""
        if len(self.used) == len(self.names):
            return []
        ignored = np.flatnonzero(self._blocks < 0)
        suffix = f" and {len(ignored) - 10:,} more" if len(ignored) > 10 else ""
        return [f"Ignored: {', '.join(map(self.format_column_name, ignored[:10]))}{suffix}."]


def get_feature_metadata(model: Model) -> FeatureMetadata:
    """Return the metadata of `model`, which is computed once and cached on it."""
    if "explanation.features" not in model.derived:
        model.derived["explanation.features"] = FeatureMetadata(model)
    return model.derived["explanation.features"]


class FeatureReportMixin(ReportMixin):
    """Adds `features` and `with_names` to a report on a model's features."""

    _features: FeatureMetadata

    @property
    def features(self) -> Sequence[Any]:
        return self._features.names

    def with_names(self, names: Sequence[Any]) -> Self:
        """Return a copy with other feature names, such as a vectorizer's vocabulary.

        Parameters
        ----------
        names : sequence of length n_features
            In the order of the columns.

        Returns
        -------
        Explanation or Summary
        """
        result = copy.copy(self)
        result._features = self._features.rename_features(names)
        return result


def format_name(name: Any) -> str:
    """Format a feature name. An index becomes x0, x1, ... as in scikit-learn."""
    return f"x{name}" if isinstance(name, Integral) else format_label(name)


def format_interval(cuts: np.ndarray, first: int, last: int, kind: str | None) -> str:
    """Format the range of the bins from `first` to `last`, given the `cuts` between all bins."""
    kind = kind if kind in (DATES, DURATIONS) else None
    lower = format_value(float(cuts[first - 1]), kind) if first else None
    upper = format_value(float(cuts[last]), kind) if last < len(cuts) else None
    if lower is None:
        return "any value" if upper is None else f"<= {upper}"
    return f"> {lower}" if upper is None else f"({lower}, {upper}]"


def format_unseen(value: Any) -> str:
    """Format a level that is not in the training data."""
    return f"{format_label(value)} (unseen)"
