"""Counts with a rate for each column."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastnb.likelihoods.base import BatchStatistics, ColumnBlock, Likelihood, Parameters
from fastnb.runtime import abi
from fastnb.scoring.linear import LinearTerm
from fastnb.scoring.term import TermBlock
from fastnb.statistics.base import Batch
from fastnb.statistics.sums import Sums, count_present


class PoissonTerm(LinearTerm):
    """x log(rate) - rate - log(x!), of which the last is the same in every class."""

    has_shared_terms = True

    def evaluate_shared_terms(self, values: np.ndarray) -> np.ndarray:
        from scipy.special import gammaln

        return -gammaln(np.nan_to_num(values.astype(np.float64)) + 1)

    def evaluate_values(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        shared = self.evaluate_shared_terms(values)[:, None]
        return super().evaluate_values(columns, values) + shared


class Poisson(Likelihood):
    """The rate is (sum + alpha) / rows. A class with no value gets the whole column's."""

    alpha: float
    name = "poisson"
    statistics_types = (Sums, Sums)
    value_flags = abi.MISSING | abi.NON_NEGATIVE

    def accumulate_statistics(self, batch: Batch, levels: Sequence[Any]) -> BatchStatistics:
        _, sums = Sums.accumulate_batch(batch, self.value_flags | abi.MISSING_IS_ZERO)
        return BatchStatistics((sums, count_present(batch)))

    def build_terms(self, block: ColumnBlock, class_counts: np.ndarray) -> list[TermBlock]:
        columns = block.statistics[1].totals.any(axis=0).nonzero()[0]
        if not len(columns):
            return []
        sums, present = (part.totals[:, columns] for part in block.statistics)
        sums, rows = (np.where(present > 0, part, part.sum(axis=0)) for part in (sums, present))
        rate = (sums + self.alpha) / rows
        with np.errstate(divide="ignore"):
            return [TermBlock(self, PoissonTerm(np.log(rate), -rate, self.value_flags), columns)]

    def describe_parameters(self, term: LinearTerm) -> Parameters:
        return {"rate": np.exp(term.weights)}

    @staticmethod
    def build_distribution(parameters: Parameters) -> Any:
        from scipy.stats import poisson

        return poisson(parameters["rate"])
