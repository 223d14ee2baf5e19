"""Mutable copies of a model's statistics, from which single rows are scored without finalizing."""

from typing import Any

import numpy as np

from fastnb.kernels.registry import get_callback, get_kernel
from fastnb.model.spec import BLOCK, ModelSpec
from fastnb.runtime.abi import JOINT, LABEL, MEAN, WEIGHT
from fastnb.statistics.model import ModelStatistics


class RowTables:
    """The tables of one model at a time: the one whose version is in `owners`.

    A writer pops that version, which is atomic, and adds the next one when it has finished. A
    reader checks for its version before and after it scores, so neither needs a lock.
    """

    def __init__(self, spec: ModelSpec, statistics: ModelStatistics) -> None:
        self.owners: dict[object, bool] = {}
        self.class_counts = statistics.class_counts.copy()
        is_fitted = spec.prior is None and spec.params.get("fit_prior", True)
        uses_counts = is_fitted or not spec.likelihood.is_probabilistic
        prior = self.class_counts if uses_counts else spec.compute_prior(self.class_counts)
        self._prior_arguments = prior, len(prior), int(uses_counts)

    def add_row(self, values: np.ndarray, indices: np.ndarray, index: int, weight: float) -> None:
        """Add a validated row to the class at `index`."""
        raise NotImplementedError

    def _run_kernel(self, values: np.ndarray, indices: np.ndarray, *arguments: Any) -> int:
        raise NotImplementedError

    def score_row(self, values: np.ndarray, indices: np.ndarray, output: int) -> np.ndarray | None:
        """Compute an output for a validated row, or return None if only a scorer can."""
        n_classes, dtype = len(self.class_counts), np.int64 if output == LABEL else np.float64
        out = np.empty(1 if output == LABEL else (1, n_classes), dtype)
        writer = get_callback("write_output", np.float64, dtype, output, True)
        arguments = *self._prior_arguments, int(output == JOINT), np.empty(4 * n_classes), writer
        return None if self._run_kernel(values, indices, *arguments, out) else out


class GaussianTables(RowTables):
    """The moments of each class, followed by those of all classes, which give epsilon."""

    def __init__(self, spec: ModelSpec, statistics: ModelStatistics) -> None:
        super().__init__(spec, statistics)
        moments: Any = statistics.blocks[BLOCK].statistics
        self.cells = np.concatenate([moments.cells, moments.pool_classes().cells])
        self._var_smoothing = spec.params["var_smoothing"]
        self._row_cells = np.zeros((2, *self.cells.shape[1:]))
        self._targets = np.full(2, len(moments.cells), np.int64)

    def add_row(self, values: np.ndarray, indices: np.ndarray, index: int, weight: float) -> None:
        part = self._row_cells
        part[:, WEIGHT], part[:, MEAN, : len(values)], self._targets[0] = weight, values, index
        get_kernel("merge_moments")(self.cells, part, self._targets, 2, part.shape[2])
        self.class_counts[index] += weight

    def _run_kernel(self, values: np.ndarray, indices: np.ndarray, *arguments: Any) -> int:
        cells, run = self.cells, get_kernel("score_gaussian_row")
        return run(cells, cells.shape[2], self._var_smoothing, values, len(values), *arguments)


class CountTables(RowTables):
    """Smoothed counts and their logs. Each class's total is applied when a row is scored."""

    def __init__(self, spec: ModelSpec, statistics: ModelStatistics) -> None:
        super().__init__(spec, statistics)
        likelihood, sums = spec.likelihood, statistics.blocks[BLOCK].statistics
        counts = sums.totals  # type: ignore[attr-defined]
        self._is_complement = int(not likelihood.is_probabilistic)
        if self._is_complement:
            counts = likelihood.sum_other_classes(counts)
        counts = counts + likelihood.alpha
        self.totals, self.counts = counts.sum(axis=1), np.ascontiguousarray(counts.T)
        self.logs = np.log(self.counts)

    def add_row(self, values: np.ndarray, indices: np.ndarray, index: int, weight: float) -> None:
        tables = self.counts, self.logs, self.totals, len(self.totals)
        row = values, indices, len(values), weight
        get_kernel("add_count_row")(*tables, index, self._is_complement, *row)
        self.class_counts[index] += weight

    def _run_kernel(self, values: np.ndarray, indices: np.ndarray, *arguments: Any) -> int:
        tables = self.logs, self.totals, self._is_complement
        return get_kernel("score_count_row")(*tables, values, indices, len(values), *arguments)
