"""The sampled rows, and the weight that each removes from the counts to score itself fairly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Equal rows that independent columns would give this rarely are copies, not chance repeats.
CHANCE_THRESHOLD = 0.01
_MIN_ROWS_FOR_DIVISOR = 16  # fewer weights share a divisor by chance
_MAX_MIXED_LABELS = 0.05  # the fraction of copied rows that may occur with another label too
_MAX_WHOLE_CELLS = 0.9  # the fraction that may be all the rows of their level and class
_CELL_TOLERANCE = 1 + 1e-9
_HASH_MULTIPLIER = 1_000_003**3


class TrainingRows(NamedTuple):
    """The sample's labels and weights, in units of one independent observation."""

    unit: float  # the sample weight of one observation
    class_totals: np.ndarray  # of all rows, sampled or not
    labels: np.ndarray
    weights: np.ndarray  # scaled so that each class has its share of all rows
    numeric_excluded: np.ndarray  # the weight that each row subtracts from the counts of bins
    level_excluded: np.ndarray
    pair_excluded: np.ndarray  # from counts of `weights`


def _choose_default_unit(weights: np.ndarray, kish_weight: float) -> float:
    """Integer weights are frequencies; any others give only the rows' relative importance."""
    if weights.max() > 2**53 or (weights % 1).any():
        return kish_weight
    if len(weights) < _MIN_ROWS_FOR_DIVISOR:
        return 1.0
    return float(np.gcd.reduce(weights.astype(np.int64)))


def _estimate_unsampled_copies(
    weights: np.ndarray, part_weights: np.ndarray, fractions: np.ndarray, is_copied: np.ndarray
) -> np.ndarray:
    """Estimate the weight of each row's copies that are in the counts, but not in the sample.

    Copies that differ in an identifier are sampled separately, each with its class's fraction.
    """
    n_other_copies = ((weights - part_weights) / part_weights / fractions)[is_copied]
    return np.average(n_other_copies, weights=weights[is_copied]) * (1 - fractions) * part_weights


def _confirm_copies(
    counts: Sequence[np.ndarray],
    codes: Sequence[np.ndarray],
    labels: np.ndarray,
    weights: np.ndarray,
    is_repeated: np.ndarray,
) -> bool:
    """Whether the repeated rows each have one label, and are not just the levels of one column."""
    hashes, repeated_labels = np.zeros(len(labels), np.int64), labels[is_repeated]
    for column_counts, column_codes in zip(counts, codes, strict=True):
        cells = column_counts[column_codes[is_repeated], repeated_labels]
        if np.mean(cells <= weights[is_repeated] * _CELL_TOLERANCE) > _MAX_WHOLE_CELLS:
            return False
        hashes = hashes * _HASH_MULTIPLIER + column_codes
    _, groups = np.unique(hashes, return_inverse=True)
    label_of_group = np.empty(len(labels), labels.dtype)
    label_of_group[groups] = labels
    is_mixed = np.bincount(groups, label_of_group[groups] != labels) > 0
    return bool(is_mixed[groups[is_repeated]].mean() <= _MAX_MIXED_LABELS)


def build_training_rows(
    counts: Sequence[np.ndarray],
    class_totals: np.ndarray,
    codes: Sequence[np.ndarray],
    labels: np.ndarray,
    weights: np.ndarray,
    part_weights: np.ndarray,
    kish_weight: float,
    has_text: np.ndarray,
) -> TrainingRows:
    """Decide which repeated rows are copies, so that duplicating the data changes nothing.

    `counts` has each column's [code, class] counts over all rows. The other arrays describe the
    sample, in which equal rows are one row with their total weight; `part_weights` has that of
    one of them, if they were sampled separately. `kish_weight` is the total weight over the
    effective sample size. Equal rows that `has_text` marks are always copies.
    """
    n_classes, unit = len(class_totals), _choose_default_unit(weights, kish_weight)
    expected = class_totals[labels] / unit
    for column_counts, column_codes in zip(counts, codes, strict=True):
        expected *= (column_counts / class_totals).take(column_codes * n_classes + labels)
    is_copied = has_text | (expected < CHANCE_THRESHOLD)
    sampled_totals, copied = np.bincount(labels, weights, n_classes), weights
    if is_copied.any():
        fractions = np.minimum(sampled_totals / class_totals, 1)[labels]
        copied = weights + _estimate_unsampled_copies(weights, part_weights, fractions, is_copied)
        unit = float(np.median(copied[is_copied]))
    weights, copied, class_totals = weights / unit, copied / unit, class_totals / unit
    sampled_totals /= unit
    excluded = np.where(is_copied, weights, np.minimum(weights, 1))
    numeric_excluded = np.where(is_copied, copied, excluded)
    # Redundant levels (postcode, city, region) make chance repeats look like copies.
    level_excluded = np.minimum(copied, copied[is_copied].min(initial=1))
    is_repeated = is_copied & (copied > level_excluded)
    if is_repeated.any() and _confirm_copies(counts, codes, labels, copied * unit, is_repeated):
        level_excluded = numeric_excluded
    scales = (class_totals / class_totals.sum() / sampled_totals * sampled_totals.sum())[labels]
    return TrainingRows(
        unit,
        class_totals,
        labels,
        weights * scales,
        numeric_excluded,
        level_excluded,
        excluded * scales,
    )
