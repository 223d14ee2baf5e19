"""Time calls side by side, and against the machine's roofline."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

import joblib
import numpy as np

from benchmarks.cases import Case
from tests.cases import GAUSSIAN

# BLAS and ONNX Runtime keep their threads spinning after a call, which slows the next library.
COOLDOWN_SECONDS = 0.12
MIN_ROOFLINE_BYTES = 8e6


def measure_best_time(call, budget):
    """The best time of one call, over as many as start within the budget.

    There are at least two, since a full garbage collection may fall into one.
    """
    times, deadline = [], time.perf_counter() + budget
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


@cache
def measure_machine_limits():
    """Bytes read from memory, and float64 multiply-adds, in a second on all cores."""
    cores = joblib.cpu_count()
    parts, square = np.ones((cores, 50_000_000 // cores)), np.ones((1500, 1500))
    time.sleep(COOLDOWN_SECONDS)
    with ThreadPoolExecutor(cores) as pool:
        reading = measure_best_time(lambda: list(pool.map(np.max, parts)), 0.3)
    return parts.nbytes / reading, len(square) ** 3 / measure_best_time(
        lambda: square @ square, 0.3
    )


def estimate_roofline_time(case, call):
    """The time to move the input, labels and result once, or to do the arithmetic if longer.

    None for input so small that it stays in cache and fixed costs dominate, and for lists.
    """
    n_rows = case.n_fitted_rows if call.startswith("fit") else case.n_rows
    n_cells = n_rows * case.row_length
    n_bytes = n_cells * (np.dtype(case.dtype).itemsize + 4 * case.sparse)
    single = case.family is GAUSSIAN and case.dtype == "float32" and "fit" not in call
    n_bytes += n_rows * (case.n_classes * (4 if single else 8) if "proba" in call else 8)
    if n_bytes < MIN_ROOFLINE_BYTES or case.layout == "list":
        return None
    steps = n_cells * (1 if "fit" in call else case.n_classes)
    steps *= 2 if case.family is GAUSSIAN and not single else 1
    bandwidth, rate = measure_machine_limits()
    return max(n_bytes / bandwidth, steps / rate)


@dataclass
class Timing:
    """One call on one case: the best seconds of each library that has it."""

    case: Case | None  # None where the limit is not known
    call: str
    seconds: dict

    def compute_speedup(self, library):
        return self.seconds[library] / self.seconds["fastnb"] if library in self.seconds else None

    @property
    def best_other_peer(self):
        peers = [name for name in self.seconds if not name.startswith(("fastnb", "scikit-learn"))]
        return min(peers, key=self.seconds.get, default=None)

    @property
    def roofline_ratio(self):
        limit = self.case and estimate_roofline_time(self.case, self.call)
        return limit and self.seconds["fastnb"] / limit


def time_calls(case, tables, names, budget):
    """Time the named calls in each library's table, one library after another."""
    timings = [Timing(case, name, {}) for name in names]
    for library, calls in tables.items():
        if library != "plain loops":
            time.sleep(COOLDOWN_SECONDS)
        for timing in timings:
            if call := calls.get(timing.call):
                if library.startswith("fastnb"):
                    call()  # may compile
                timing.seconds[library] = measure_best_time(call, budget)
    return timings
