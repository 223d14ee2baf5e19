"""The parameters of one feature, in each class."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastnb.explanation.features import FeatureMetadata
from fastnb.explanation.tokens import tabulate_tokens
from fastnb.explanation.weighted import tabulate_scores
from fastnb.inputs.factorize import sort_levels


class FeatureTable(NamedTuple):
    """The fitted parameters of one feature.

    Attributes
    ----------
    name : object
        The feature's name, or its index.
    likelihood : str
    rows : list
        Levels, codes or bins; "mean" and "sd"; or one of "P(present)", "rate", "share", "weight".
    values : ndarray of shape (n_rows, n_classes)
        Each level's or bin's probability, or the parameters that `rows` names. For
        `WeightedNB`, what each level or bin adds to the scores.
    kind : str or None
        What the column held, in `MixedNB`. The moments of dates and durations are in seconds.
    counts : ndarray of shape (n_rows, n_classes) or None
        The weighted, unsmoothed count behind each probability. None for other parameters.
    """

    name: Any
    likelihood: str
    rows: Sequence[Any]
    values: np.ndarray
    kind: str | None = None
    counts: np.ndarray | None = None


def _select_rows(table: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Return the rows at `slots`, then the sum of the others if there are any."""
    others = np.delete(table, slots, axis=0)
    return np.vstack([table[slots], others.sum(axis=0)]) if len(others) else table[slots]


def build_feature_table(
    features: FeatureMetadata,
    sums: Mapping[str, Any],
    column: int,
    priors: np.ndarray,
    max_levels: int | None,
) -> FeatureTable:
    """Tabulate the `max_levels` most common levels of `column`, and sum the rest in one row.

    `sums` has the statistics of the likelihoods whose terms do not keep their counts, by name.
    """
    term, index, likelihood = features.locate_column(column)
    rows: list[Any]
    counts = None
    if likelihood.input_type == "text":
        token_sums = sums[likelihood.name].columns[index].sort_tokens().sums
        rows, values, counts = tabulate_tokens(term.tables[index], token_sums, priors, max_levels)
    elif parameters := features.get_parameters(column):
        rows, values = list(parameters), np.stack(list(parameters.values()))
        if likelihood.name in sums:
            counts = sums[likelihood.name].totals[None, :, index].copy()
    elif lookup := features.get_weighted_lookup(column):
        rows, values = tabulate_scores(features, column, lookup, max_levels)
    else:
        selection = slice(term.starts[index], term.starts[index + 1])
        values, ranks = np.exp(term.log_proba[selection]), term.ranks[index] if term.ranks else None
        slots = np.sort(np.argsort(-(values @ priors), kind="stable")[:max_levels])
        if ranks is not None and ranks.min() >= 0:
            slots = slots[ranks[slots].argsort()]
        elif column in features.levels:
            slots = slots[sort_levels(features.levels[column][slots])]
        rows = [features.describe_slot(column, slot) for slot in slots.tolist()]
        if n_others := len(values) - len(slots):
            rows.append(f"{n_others:,} more")
        values = _select_rows(values, slots)
        counts = None if term.counts is None else _select_rows(term.counts[selection], slots)
    kind = features.get_kind(column)
    return FeatureTable(features.names[column], likelihood.name, rows, values, kind, counts)
