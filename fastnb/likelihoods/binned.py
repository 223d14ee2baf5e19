"""Numbers cut into the bins that best separate the classes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastnb.kernels.registry import get_kernel
from fastnb.likelihoods.base import BatchStatistics, ColumnBlock, Likelihood
from fastnb.likelihoods.categorical import compute_smoothed_log_proba
from fastnb.runtime import abi
from fastnb.runtime.cpu import LANES
from fastnb.runtime.histogram_abi import BinningWorkspace
from fastnb.scoring.lookup import LookupTerm
from fastnb.scoring.term import TermBlock
from fastnb.statistics.base import Batch
from fastnb.statistics.codes import compute_offsets
from fastnb.statistics.histograms import HistogramGroup, Histograms


class Bins(NamedTuple):
    """The concatenated bins of some columns."""

    columns: np.ndarray
    sizes: np.ndarray  # of each column
    cuts: np.ndarray  # the upper bound of each bin, inclusive
    counts: np.ndarray  # [bin, class]

    def select_columns(self, mask: np.ndarray) -> Bins:
        """Return the bins of the columns that `mask` selects."""
        bins = mask.repeat(self.sizes)
        return Bins(self.columns[mask], self.sizes[mask], self.cuts[bins], self.counts[bins])


def _allocate_workspace(n_keys: int, n_classes: int) -> BinningWorkspace:
    n_entries = n_keys * n_classes + LANES
    return BinningWorkspace(
        first_entries=np.empty(n_keys + 1, np.int64),
        keys=np.empty(n_entries, np.int64),
        classes=np.empty(n_entries, np.int64),
        weights=np.empty(n_entries),
        terms=np.empty(2 * n_entries),
        class_totals=np.empty(n_classes),
        left=np.empty(3 * n_keys),
        right=np.empty(3 * n_keys),
        stops=np.empty(n_keys, np.int64),
    )


def make_bins(group: HistogramGroup, observation_weight: float = 1.0) -> Bins:
    """Join neighbouring keys into bins, cut midway between keys."""
    (n_keys, n_classes), starts = group.counts.shape, compute_offsets(group.sizes).astype(np.int64)
    is_first, workspace = np.zeros(n_keys, bool), _allocate_workspace(group.sizes.max(), n_classes)
    counts = group.counts if observation_weight == 1 else group.counts / observation_weight
    get_kernel("find_bins")(counts, starts, len(group.sizes), n_classes, workspace, is_first)
    firsts = is_first.nonzero()[0]
    following, bin_starts = np.append(firsts[1:], 0), firsts.searchsorted(starts)
    below, above = group.upper[following - 1], group.lower[following]
    middle = below / 2 + above / 2
    cuts = np.where((below <= middle) & (middle < above), middle, below)
    cuts[bin_starts[1:] - 1] = np.inf
    return Bins(group.columns, np.diff(bin_starts), cuts, np.add.reduceat(group.counts, firsts))


def build_binned_terms(
    likelihood: Likelihood, groups: Sequence[Bins], alpha: float
) -> list[TermBlock]:
    """Build the lookup term of the smoothed bin frequencies, if there are any bins."""
    if not any(len(bins.columns) for bins in groups):
        return []
    columns, sizes, cuts, counts = map(np.concatenate, zip(*groups, strict=True))
    log_proba = compute_smoothed_log_proba(counts, sizes, alpha)
    term = LookupTerm(log_proba, sizes, abi.MISSING, cuts, counts)
    return [TermBlock(likelihood, term, columns)]


class Binned(Likelihood):
    """A column that is independent of the class gets a single bin."""

    alpha: float
    name = "binned"
    statistics_types = (Histograms,)

    def accumulate_statistics(self, batch: Batch, levels: Sequence[Any]) -> BatchStatistics:
        return BatchStatistics((Histograms.accumulate_batch(batch),))

    def build_terms(self, block: ColumnBlock, class_counts: np.ndarray) -> list[TermBlock]:
        bins = block.statistics[0].map_groups(
            lambda g: make_bins(g, block.observation_weight), block.n_jobs
        )
        return build_binned_terms(self, bins, self.alpha)
