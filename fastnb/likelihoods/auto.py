"""Gaussian or bins for each column, whichever better predicts the training labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastnb.kernels.registry import get_kernel
from fastnb.likelihoods.base import BatchStatistics, ColumnBlock, Likelihood
from fastnb.likelihoods.binned import Binned, Bins, build_binned_terms, make_bins
from fastnb.likelihoods.categorical import compute_smoothed_log_proba
from fastnb.likelihoods.gaussian import ColumnGaussian
from fastnb.runtime.cpu import LANES
from fastnb.scoring.term import TermBlock
from fastnb.statistics.base import Batch
from fastnb.statistics.codes import compute_offsets
from fastnb.statistics.histograms import HistogramGroup, Histograms
from fastnb.statistics.moments import Moments

_TIE_TOLERANCE = 1e-9  # nats a row, so that the order of merging cannot decide


def _compute_gaussian_fits(
    group: HistogramGroup, mean: np.ndarray, variance: np.ndarray, class_counts: np.ndarray
) -> np.ndarray:
    """Sum log P(class | value) over each column's rows. The parameters are by [column, class]."""
    log_peaks = np.log(class_counts) - 0.5 * np.log(variance)
    parameters = np.ascontiguousarray(np.stack([mean, 0.5 / variance, log_peaks], axis=-1))
    values = np.append(group.lower / 2 + group.upper / 2, np.zeros(LANES))
    starts, (n_columns, n_classes) = compute_offsets(group.sizes).astype(np.int64), mean.shape
    fits, workspace = np.empty(n_columns), np.empty(n_classes * LANES)
    get_kernel("sum_gaussian_fits")(
        group.counts, values, starts, n_columns, n_classes, parameters, workspace, fits
    )
    return fits


def _compute_binned_fits(bins: Bins, alpha: float, class_counts: np.ndarray) -> np.ndarray:
    """Sum log P(class | bin) over each column's rows."""
    joint = compute_smoothed_log_proba(bins.counts, bins.sizes, alpha)
    joint += np.log(class_counts).repeat(bins.sizes, axis=0)
    joint -= joint.max(axis=1, keepdims=True)
    joint -= np.log(np.exp(joint).sum(axis=1, keepdims=True))
    fits = np.einsum("bc,bc->b", bins.counts, np.where(bins.counts > 0, joint, 0))
    return np.add.reduceat(fits, compute_offsets(bins.sizes)[:-1])


class Auto(Likelihood):
    """Keeps the statistics of both likelihoods, so that the choice is deferred and models merge."""

    alpha: float
    var_smoothing: float
    ddof: float
    name = "auto"
    statistics_types = (Moments, Histograms)

    def accumulate_statistics(self, batch: Batch, levels: Sequence[Any]) -> BatchStatistics:
        _, moments = Moments.accumulate_batch(batch, self.value_flags)
        return BatchStatistics((moments, Histograms.accumulate_batch(batch)))

    def _select_bins(
        self, group: HistogramGroup, mean: np.ndarray, variance: np.ndarray, scale: float
    ) -> Bins:
        """Return the bins that beat the Gaussians. `scale` is the weight of one observation."""
        bins = make_bins(group, scale)
        class_counts = np.add.reduceat(bins.counts, compute_offsets(bins.sizes)[:-1])
        # Only bins are penalized: their cuts are fitted to these labels, and on few rows they
        # would otherwise replace a Gaussian that is weak but correct.
        penalty = (bins.sizes - 1) * np.count_nonzero(class_counts, axis=1) * scale
        with np.errstate(all="ignore"):
            parameters = mean.T[group.columns], variance.T[group.columns]
            gaussian_fits = _compute_gaussian_fits(group, *parameters, class_counts)
            binned_fits = _compute_binned_fits(bins, self.alpha * max(scale, 1), class_counts)
            tolerance = _TIE_TOLERANCE * class_counts.sum(axis=1)
            is_gaussian = gaussian_fits >= binned_fits - penalty - tolerance
        return bins.select_columns(~is_gaussian & (group.sizes > 1))

    def build_terms(self, block: ColumnBlock, class_counts: np.ndarray) -> list[TermBlock]:
        (moments, histograms), scale = block.statistics, block.observation_weight
        gaussian = ColumnGaussian(self.var_smoothing, self.ddof)
        mean, variance = gaussian.estimate_parameters(moments, scale)
        binned = histograms.map_groups(
            lambda group: self._select_bins(group, mean, variance, scale), block.n_jobs
        )
        is_gaussian = moments.weight.any(axis=0)
        for bins in binned:
            is_gaussian[bins.columns] = False
        terms = build_binned_terms(Binned(self.alpha), binned, self.alpha)
        return terms + gaussian.select_terms(mean, variance, is_gaussian)
