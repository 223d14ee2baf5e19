"""Tables on pairs of columns: log(observed / expected under independence within the class)."""

from collections.abc import Mapping, Sequence
from itertools import batched, combinations
from typing import NamedTuple

import numpy as np

from fastnb.kernels.registry import get_kernel
from fastnb.runtime import threads
from fastnb.runtime.memory import allocate_aligned
from fastnb.runtime.pairs_abi import MAX_PAIR_CELLS
from fastnb.weighting.holdout import TrainingRows
from fastnb.weighting.tables import ColumnCounts, ScoreTable, build_smoother

PAIR_BANDWIDTH = 0.35  # times the sample size to the power -1/6
MIN_GAIN = 2.5  # a score statistic, in standard deviations
_MIN_THREADED_SCORES = 20_000  # shorter kernel calls spend their time waiting for the GIL


class _CoarseColumn(NamedTuple):
    """One column's arguments of the kernel `build_pair_table`."""

    codes: np.ndarray  # of the sample's rows
    size: int
    smoother: np.ndarray
    counts: np.ndarray  # smoothed, by [code, padded class]


def _build_coarse_column(
    column: ColumnCounts, codes: np.ndarray, rows: TrainingRows, width: int
) -> _CoarseColumn:
    codes, size = column.coarse_codes[codes], int(column.coarse_codes[-1]) + 1
    bandwidth = PAIR_BANDWIDTH * len(codes) ** (-1 / 6)
    smoother = np.eye(size) if column.bin_means is None else build_smoother(size, bandwidth)
    counts = np.bincount(codes * width + rows.labels, rows.weights, size * width)
    counts = np.einsum("ij,jc->ic", smoother, counts.reshape(size, width))
    return _CoarseColumn(codes.astype(np.uint8), size, smoother, counts)


def select_pair_tables(
    columns: Mapping[int, ColumnCounts],
    codes: Sequence[np.ndarray],
    rows: TrainingRows,
    proba: np.ndarray,
    max_pairs: int,
    n_jobs: int | None,
) -> list[ScoreTable]:
    """Return the tables of the pairs of `columns` that most improve on the sample's `proba`."""
    (n_rows, width), n_classes = proba.shape, len(rows.class_totals)
    coarse = {j: _build_coarse_column(own, codes[j], rows, width) for j, own in columns.items()}
    totals = np.bincount(rows.labels, rows.weights, width)
    sample = rows.labels, rows.weights, rows.pair_excluded, n_rows, totals, width, proba
    build_pair_table = get_kernel("build_pair_table")

    def allocate_outputs() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scratch = allocate_aligned((3, MAX_PAIR_CELLS, width))
        return scratch, allocate_aligned((MAX_PAIR_CELLS, width)), np.empty(n_rows, np.float32)

    def compute_gains(pairs: Sequence[tuple[int, int]]) -> list[float]:
        outputs = allocate_outputs()
        return [build_pair_table(*coarse[i], *coarse[j], *sample, 0, *outputs) for i, j in pairs]

    def build_table(pair: tuple[int, int]) -> ScoreTable:
        first, second = coarse[pair[0]], coarse[pair[1]]
        _, scores, corrections = outputs = allocate_outputs()
        build_pair_table(*first, *second, *sample, 1, *outputs)
        cells = first.codes * np.int64(second.size) + second.codes
        scores = scores[: first.size * second.size, :n_classes]
        return ScoreTable(pair, "pair", scores, cells, corrections)

    pairs = list(combinations(columns, 2))
    chunks = list(batched(pairs, max(threads.WORK_PER_STEP // proba.size // 4, 1), strict=False))
    work = len(pairs) * (proba.size - _MIN_THREADED_SCORES)
    n_threads = threads.choose_thread_count(n_jobs, work)
    gains = np.concatenate(threads.run_parallel(compute_gains, chunks, n_threads))
    # Rounding makes the choice among equal columns independent of the order of summation.
    best = np.argsort(-gains.round(6), kind="stable")[:max_pairs]
    selected = [pairs[i] for i in best[gains[best] > MIN_GAIN]]
    return threads.run_parallel(build_table, selected, n_threads)
