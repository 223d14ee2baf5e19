"""Time the calls that per-call overhead dominates, against scikit-learn.

python -m benchmarks.overhead [--top 25] [--layouts list coo]

Times are CPU time with one thread, and the lowest speedups come first.
"""

import argparse
import time
import timeit
from functools import partial
from itertools import product

from threadpoolctl import threadpool_limits

from benchmarks.cases import Case
from benchmarks.markdown import format_duration, format_ratio, print_table
from benchmarks.peers import FIT_AND_USE, build_calls
from tests.cases import CATEGORICAL, FAMILIES, SPARSE

LAYOUTS = "C", "list", "coo", "csc", "csr", "pandas", "pandas-columns", "polars"
SHAPES = (1, 5), (100, 20), (8, 2000)
CALLS = "fit", FIT_AND_USE, "partial_fit", "predict", "score"


def measure_cpu_time(call):
    call()
    timer = timeit.Timer(call, timer=time.process_time)
    number = max(1, int(1e-3 / max(timer.timeit(1), 1e-6)))
    return min(timer.repeat(3, number)) / number


def list_cases(layouts):
    for family, layout, (n_rows, n_features) in product(FAMILIES, layouts, SHAPES):
        is_supported = family.sklearn_takes_sparse or layout not in SPARSE
        if is_supported and not (
            family is CATEGORICAL and n_features > 100
        ):  # scikit-learn is slow
            yield Case(family, n_rows, n_features, 2, family.usual_dtype, layout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--top", type=int, default=25, help="rows to print")
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    arguments = parser.parse_args()
    timings = []
    with threadpool_limits(1):
        for case in list_cases(arguments.layouts):
            libraries = list(map(partial(build_calls, case=case), ["fastnb", "scikit-learn"]))
            for name in CALLS:
                actual, reference = (measure_cpu_time(calls[name]) for calls in libraries)
                timings.append((reference / actual, name, str(case), actual, reference))
    rows = [
        [format_ratio(speedup), name, case, *map(format_duration, seconds)]
        for speedup, name, case, *seconds in sorted(timings)[: arguments.top]
    ]
    header = ["Speedup", "Call", "Input", "fastnb", "scikit-learn"]
    print_table("Small inputs", header, rows)
    print(f"\n{sum(timing[0] < 2 for timing in timings)} of {len(timings)} calls are under 2x.")


if __name__ == "__main__":
    main()
