"""The rows that a summary shows for a column of `WeightedNB`."""

from typing import Any

import numpy as np

from fastnb.explanation.features import FeatureMetadata, format_interval
from fastnb.explanation.report import format_label
from fastnb.likelihoods.weighted import compute_slot_strengths
from fastnb.scoring.pairs import LookupColumn

_MISSING = "missing"


def _describe_slots(
    features: FeatureMetadata, column: int, lookup: LookupColumn, first: int, last: int
) -> Any:
    """Return the level or the interval of the slots from `first` to `last`."""
    if first == len(lookup.scores) - 1:
        return _MISSING
    if lookup.cuts is None:
        return features.format_level(column, features.levels[column][first])
    return format_interval(lookup.cuts, first, last, features.get_kind(column))


def find_top_value(
    features: FeatureMetadata, column: int, lookup: LookupColumn, c: int, priors: np.ndarray
) -> str:
    """Format the level, or the run of bins, that most favours the class at index `c`."""
    strengths = compute_slot_strengths(lookup, priors)[:, c]
    first = last = int(strengths.argmax())
    if lookup.cuts is not None and first <= len(lookup.cuts):
        while first > 0 and strengths[first - 1] > 0:
            first -= 1
        while last < len(lookup.cuts) and strengths[last + 1] > 0:
            last += 1
    return format_label(_describe_slots(features, column, lookup, first, last))


def tabulate_scores(
    features: FeatureMetadata, column: int, lookup: LookupColumn, max_levels: int | None
) -> tuple[list[Any], np.ndarray]:
    """Return row labels and scores. Adjacent bins, or the rarest levels, share their mean."""
    frequencies, n_slots = lookup.counts.sum(axis=1), len(lookup.scores) - 1
    count = min(max_levels or n_slots, n_slots)
    if lookup.cuts is not None:
        groups = np.array_split(np.arange(n_slots), count)
    else:
        by_frequency = np.argsort(-frequencies[:-1], kind="stable")
        groups = list(np.sort(by_frequency[:count])[:, None])
    rows = [_describe_slots(features, column, lookup, group[0], group[-1]) for group in groups]
    if lookup.cuts is None and count < n_slots:
        rows.append(f"{n_slots - count:,} more")
        groups.append(by_frequency[count:])
    if frequencies[-1]:
        rows.append(_MISSING)
        groups.append(np.array([n_slots]))
    return rows, np.array([np.average(lookup.scores[g], 0, frequencies[g]) for g in groups])
