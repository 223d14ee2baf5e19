"""The `Likelihood` interface, and the validation of parameters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import numpy as np

from fastnb.likelihoods.divergence import compare_distributions, compare_slots
from fastnb.runtime import abi
from fastnb.scoring.term import TermBlock
from fastnb.statistics.base import Batch, Statistics

type Parameters = dict[str, np.ndarray]


class BatchStatistics(NamedTuple):
    """The result of `Likelihood.accumulate_statistics`."""

    statistics: tuple[Statistics, ...]
    class_counts: np.ndarray | None = None  # if the kernel summed them


class ColumnBlock(NamedTuple):
    """The statistics of all columns that share a likelihood."""

    statistics: Sequence[Any]  # one for each of `Likelihood.statistics_types`
    observation_weight: float = 1.0  # the total weight divided by the effective sample size
    n_jobs: int | None = 1


@dataclass_transform(eq_default=False)
class Likelihood:
    """A distribution for a block of columns.

    Every subclass is a dataclass. Its positional fields are named after the estimator's parameters.
    """

    name: ClassVar[str]
    statistics_types: ClassVar[tuple[type[Statistics], ...]]
    input_type: ClassVar[str] = "numbers"  # or "levels" (codes of distinct values), or "text"
    accumulation_params: ClassVar[tuple[str, ...]] = ()  # the fields that change the statistics
    is_probabilistic: ClassVar[bool] = True  # whether its terms are log-likelihoods
    uses_prior: ClassVar[bool] = True  # whether `compute_intercept` keeps the class prior
    keeps_float32: ClassVar[bool] = False  # whether float32 input gives float32 results
    can_defer: ClassVar[bool] = False  # whether values that pass `value_flags` always accumulate
    value_flags = abi.MISSING  # the checks on each training value
    __match_args__: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        dataclass(eq=False)(cls)

    @classmethod
    def from_params(cls, params: Mapping[str, Any], **options: Any) -> Self:
        """Construct the likelihood from those of an estimator's `params` that are its fields."""
        return cls(*[params[name] for name in cls.__match_args__], **options)

    def check_shape(self, n_classes: int, n_columns: int) -> None:
        """Raise a ValueError if the parameters do not match a model of this shape."""

    def check_remainder(self, statistics: Sequence[Any], class_counts: np.ndarray) -> None:
        """Raise `UnlearnedRowsError` if no rows have the statistics that a subtraction left."""

    def accumulate_statistics(self, batch: Batch, levels: Sequence[Any]) -> BatchStatistics:
        """Compute the unsmoothed statistics of `batch`. `levels` has each column's, or None."""
        raise NotImplementedError

    def build_terms(self, block: ColumnBlock, class_counts: np.ndarray) -> list[TermBlock]:
        """Smooth the statistics into terms. Columns that are in no term are ignored."""
        raise NotImplementedError

    def compute_intercept(self, log_prior: np.ndarray, class_counts: np.ndarray) -> np.ndarray:
        """Compute each class's score before any term is added."""
        return log_prior

    def describe_parameters(self, term: Any) -> Parameters:
        """Return a summary's rows, each by [class, column]; none for a lookup table."""
        return {}

    @staticmethod
    def build_distribution(parameters: Parameters) -> Any:
        """Build the frozen `scipy.stats` distribution with these parameters, if there is one."""
        return None

    def compute_strengths(self, term: Any, priors: np.ndarray) -> np.ndarray:
        """Compute the evidence that each column gives for each class, by [class, column]."""
        if parameters := self.describe_parameters(term):
            return compare_distributions(self.build_distribution(parameters), priors)
        return compare_slots(term, priors)


def make_parameter_error(name: str, expected: str, value: Any) -> ValueError:
    """Return the error for a parameter with an invalid `value`."""
    return ValueError(f"The {name!r} parameter must be {expected}. Got {value!r} instead.")


def check_non_negative(name: str, value: Any) -> float:
    """Return `value` as a float, if it is finite and at least 0."""
    if not (isinstance(value, float | int | Real) and 0 <= float(value) < math.inf):
        raise make_parameter_error(name, "a float in the range [0, inf)", value)
    return float(value)


def check_boolean(name: str, value: Any) -> bool:
    """Return `value` as a bool, if it is one."""
    if not isinstance(value, bool | np.bool_):
        raise make_parameter_error(name, "True or False", value)
    return bool(value)


def check_vector(name: str, value: Any) -> np.ndarray:
    """Return a float64 copy of `value`, if it is a sequence of finite numbers."""
    values = np.array(value)
    if values.ndim != 1 or values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise make_parameter_error(name, "a sequence of finite numbers", value)
    return values.astype(np.float64)


def check_priors(name: str, value: Any) -> np.ndarray:
    """Validate class priors. As in scikit-learn, `priors` must sum to 1; `class_prior` need not."""
    values = check_vector(name, value)
    if name == "priors" and not np.isclose(values.sum(), 1.0):
        raise ValueError("The sum of the priors should be 1.")
    if (values < 0).any() or not values.any():
        raise ValueError(f"Priors must be non-negative and not all 0, but {name} is {value!r}.")
    return values


def check_n_jobs(value: Any) -> int | None:
    """Validate a thread count in joblib's convention."""
    if value is not None and not (isinstance(value, int | Integral) and value != 0):
        raise make_parameter_error("n_jobs", "None or an integer other than 0", value)
    return None if value is None else int(value)
