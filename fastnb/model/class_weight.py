"""`class_weight`, which scales each class's statistics before they are smoothed."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from fastnb.inputs.target import MAX_WEIGHT
from fastnb.likelihoods.base import make_parameter_error
from fastnb.statistics.model import ModelStatistics, StatisticsBlock
from fastnb.statistics.rows import RowStatistics

type ClassWeight = Mapping[Any, float] | str | None


def read_class_weight(params: Mapping[str, Any]) -> ClassWeight:
    """Return a validated copy of the parameter, which version 1 files do not have."""
    value = params.get("class_weight")
    if value is None or (isinstance(value, str) and value == "balanced"):
        return value
    if not isinstance(value, Mapping):
        expected = 'None, "balanced" or a dict from classes to weights'
        raise make_parameter_error("class_weight", expected, value)
    for label, weight in value.items():
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            name = f"class_weight[{label!r}]"
            raise make_parameter_error(name, "a finite, non-negative number", weight)
    return {label: float(weight) for label, weight in value.items()}


def compute_class_factors(class_weight: ClassWeight, statistics: ModelStatistics) -> np.ndarray:
    """Return the factor of each class's sample weights."""
    counts = statistics.class_counts
    if isinstance(class_weight, Mapping):
        return np.array([class_weight.get(label, 1.0) for label in statistics.classes])
    factors = np.ones(len(counts))
    if class_weight and counts.any():
        factors[counts > 0] = counts[counts > 0].mean() / counts[counts > 0]
    return factors


def check_class_weight(class_weight: ClassWeight, statistics: ModelStatistics) -> None:
    """Raise a ValueError unless `class_weight` suits the complete list of classes."""
    if not isinstance(class_weight, Mapping):
        return
    classes, counts = statistics.classes, statistics.class_counts
    known = set(classes)
    for label in class_weight:
        if label not in known:
            raise ValueError(
                f"class_weight names {label!r}, which is not a class of y. The classes are "
                f"{classes[:10].tolist()}{' and more' * (len(classes) > 10)}."
            )
    with np.errstate(over="ignore"):
        total = compute_class_factors(class_weight, statistics) @ counts
    if counts.any() and not 0 < total <= max(MAX_WEIGHT, counts.sum()):
        raise ValueError(f"class_weight makes the total weight of the rows {total:g}.")


def scale_classes(statistics: ModelStatistics, factors: np.ndarray) -> ModelStatistics:
    """Return the statistics of the same rows, with the weights of each class times its factor."""
    counts, blocks = statistics.class_counts, {}
    for name, (block, columns) in statistics.blocks.items():
        factor: Any = factors
        if isinstance(block, RowStatistics):  # its norm is not kept by class
            factor = math.hypot(*factors * np.sqrt(counts / (counts.sum() or 1)))
        blocks[name] = StatisticsBlock(block.scale_weights(factor), columns)
    return statistics._replace(class_counts=counts * factors, blocks=blocks)
