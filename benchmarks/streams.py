"""The time and memory of `fit_batches` on a long stream, beside one large `fit`.

    python -m benchmarks.streams [--rows 100_000_000] [--batch 250_000] [ESTIMATOR ...]

Each estimator runs in a fresh process, and the time that it takes to make a batch is left out.
"""

import argparse
import pickle
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import fastnb
from benchmarks.markdown import format_duration, print_table
from tests.cases import FAMILIES, GAUSSIAN

N_FEATURES, N_CLASSES = 50, 10
LARGE_FIT, N_LARGE_FITS = 2_000_000, 5
DATA = {family.name: family for family in FAMILIES} | {"MixedNB": GAUSSIAN}


class Stream:
    """Batches that are drawn, with replacement, from a pool of random rows."""

    def __init__(self, family, n_rows, batch_rows):
        self.X, self.y = family.draw_data(50_000, N_FEATURES, N_CLASSES, family.usual_dtype)
        self.n_rows, self.batch_rows, self.seconds = n_rows, batch_rows, 0.0
        self.rng = np.random.default_rng(0)

    def draw_batch(self, n_rows):
        start = time.perf_counter()
        self.batch = None  # freed here, as part of making batches and not of fitting them
        rows = self.rng.integers(len(self.y), size=n_rows)
        self.batch = self.X.take(rows, axis=0), self.y[rows]
        self.seconds += time.perf_counter() - start
        return self.batch

    def __iter__(self):
        for start in range(0, self.n_rows, self.batch_rows):
            yield self.draw_batch(min(self.batch_rows, self.n_rows - start))


def get_peak_rss_megabytes():
    """Return this process's peak resident set size, including Python and its libraries."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def measure_fit_time_per_row(model, stream, n_rows):
    """The mean time of `fit`, on rows that are as newly made as those of a stream."""
    seconds = 0.0
    for _ in range(N_LARGE_FITS):
        X, y = stream.draw_batch(n_rows)
        start = time.perf_counter()
        model.fit(X, y)
        seconds += time.perf_counter() - start
        del X, y
    return seconds / (N_LARGE_FITS * n_rows)


def measure_stream(name, n_rows, batch_rows, n_jobs):
    model, stream = getattr(fastnb, name)(n_jobs=n_jobs), Stream(DATA[name], n_rows, batch_rows)
    model.fit_batches([stream.draw_batch(batch_rows)] * 2)  # loads the kernels
    start, stream.seconds = time.perf_counter(), 0.0
    model.fit_batches(stream)
    seconds, megabytes = time.perf_counter() - start - stream.seconds, get_peak_rss_megabytes()
    assert model.class_count_.sum() == n_rows
    size = len(pickle.dumps(model))
    streamed, single_fit = (
        seconds / n_rows,
        measure_fit_time_per_row(model, stream, min(LARGE_FIT, n_rows)),
    )
    return [
        name,
        format_duration(seconds),
        *(f"{1e9 * each:.1f} ns" for each in (streamed, single_fit)),
        f"{streamed / single_fit:.2f}x",
        f"{megabytes:.0f} MB",
        f"{size / 1e3:,.0f} kB",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("estimators", nargs="*", default=list(DATA), metavar="ESTIMATOR")
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--batch", type=int, default=250_000)
    parser.add_argument("--jobs", type=int, help="the most threads to use")
    options = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [
            pool.submit(measure_stream, name, options.rows, options.batch, options.jobs).result()
            for name in options.estimators
        ]
    print_table(
        f"{options.rows:,} rows of {N_FEATURES} columns, in batches of {options.batch:,}",
        ["Estimator", "Time", "A row", "A row in one fit", "Ratio", "Peak memory", "Statistics"],
        rows,
    )


if __name__ == "__main__":
    main()
