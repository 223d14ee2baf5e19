"""Print the comparison with other libraries as Markdown, and draw its chart.

python -m benchmarks.report [--chart docs/images/speed.png] [--shrink 100]
"""

import argparse
import platform
import sys
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path

import joblib
import numpy as np
from cpuinfo import get_cpu_info
from matplotlib.figure import Figure
from sklearn.utils import _safe_indexing
from threadpoolctl import threadpool_info

from benchmarks.cases import SUITE_CALLS, Case, generate_data
from benchmarks.markdown import format_duration, format_ratio, print_table
from benchmarks.peers import FIT_AND_USE, OTHER_PEERS, build_calls, build_verified_calls
from benchmarks.timing import measure_best_time, measure_machine_limits, time_calls
from tests.cases import BERNOULLI, CATEGORICAL, COMPLEMENT, GAUSSIAN, MULTINOMIAL
from tests.memory import measure_peak_memory

CASES = [
    Case(GAUSSIAN, 1_000_000, 50, 10),
    Case(GAUSSIAN, 60_000, 784, 10, "float32"),
    Case(GAUSSIAN, 500_000, 40, 5, layout="pandas", labels="pandas-str"),
    Case(MULTINOMIAL, 200_000, 256, 10),
    Case(BERNOULLI, 200_000, 256, 10),
    Case(CATEGORICAL, 500_000, 30, 8, "int64"),
    Case(MULTINOMIAL, 300_000, 100_000, 20, layout="csr", words_per_row=100),
    Case(COMPLEMENT, 1_000_000, 262_144, 2, layout="csr", words_per_row=30),
    Case(GAUSSIAN, 150, 4, 3),
    Case(GAUSSIAN, 1, 50, 10),
]
PACKAGES = [
    *("fastnb", "numba", "numpy", "scipy", "scikit-learn", "pandas"),
    *("onnxruntime", "onnx", "scikit-learn-intelex"),
]


def print_environment():
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = [f"{name} {installed[name]}" for name in PACKAGES if name in installed]
    blas = {
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture', 'default kernels')})"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    cpu, (bandwidth, rate) = get_cpu_info(), measure_machine_limits()
    vectors = [flag for flag in ("avx512f", "avx2", "asimd") if flag in cpu.get("flags", [])]
    print(
        "## Hardware and versions\n\n"
        f"- {cpu.get('brand_raw', platform.machine())}, {joblib.cpu_count()} cores,"
        f" {', '.join(vectors)}; {platform.system()}.\n"
        f"- Measured limits: {bandwidth / 1e9:.0f} GB/s read,"
        f" {rate / 1e9:.0f} billion float64 multiply-adds a second.\n"
        f"- Python {platform.python_version()}, {', '.join(versions)}.\n"
        f"- BLAS: {', '.join(sorted(blas))}."
    )


def print_speed(timings):
    rows = []
    for timing in timings:
        peer = timing.best_other_peer
        rows.append(
            [
                str(timing.case),
                f"`{timing.call}`",
                format_duration(timing.seconds["fastnb"]),
                format_duration(timing.seconds.get("scikit-learn")),
                format_ratio(timing.compute_speedup("scikit-learn")),
                f"{peer}, {format_duration(timing.seconds[peer])}" if peer else "",
                format_ratio(timing.compute_speedup(peer)),
                format_ratio(timing.roofline_ratio),
            ]
        )
    header = ["Case", "Call", "fastnb", "scikit-learn", "Gain", "Best other peer", "Gain"]
    print_table("Speed", [*header, "Time over the limit"], rows)

    peers = [peer for peer in OTHER_PEERS if any(peer in timing.seconds for timing in timings)]
    rows = [
        [
            str(timing.case),
            f"`{timing.call}`",
            *(format_duration(timing.seconds.get(p)) for p in peers),
        ]
        for timing in timings
        if timing.best_other_peer
    ]
    print_table("The other peers", ["Case", "Call", *peers], rows)


def measure_thread_scaling(case, budget):
    tables = {name: build_calls(name, case) for name in ("fastnb, 1 thread", "fastnb, 2 threads")}
    cells = [
        f"{format_duration(one)} to {format_duration(two)} ({format_ratio(one / two)})"
        for one, two in (t.seconds.values() for t in time_calls(case, tables, SUITE_CALLS, budget))
    ]
    return [str(case), *cells]


def measure_memory(case, tables):
    return [
        str(case),
        *(
            f"{measure_peak_memory(tables[library][call]) / 1e6:,.1f}" if library in tables else ""
            for call in ("fit", "predict")
            for library in ("fastnb", "scikit-learn")
        ),
    ]


def measure_row_scaling(case, budget):
    """How time and peak memory grow from half of a case's rows to five times all of them."""
    data, costs = generate_data(case), []
    for n_rows in (case.n_rows // 2, 5 * case.n_rows):
        rows = np.arange(n_rows) % case.n_rows
        X, y = (_safe_indexing(part, rows) for part in (data.X, data.y))
        model = case.family.make_fastnb().fit(X, y)
        calls = partial(case.family.make_fastnb().fit, X, y), partial(model.predict, X)
        costs.append(
            [(measure_best_time(call, 3 * budget), measure_peak_memory(call)) for call in calls]
        )
    cells = [
        (format_ratio(large[0] / small[0]), f"{(large[1] - small[1]) / (4.5 * case.n_rows):z.0f}")
        for small, large in zip(*costs, strict=True)
    ]
    return [str(case), *cells[0], *cells[1]]


def draw_chart(timings, path):
    cases = list(dict.fromkeys(timing.case for timing in timings))
    figure = Figure(figsize=(9, 1.2 + 0.62 * len(cases)), layout="constrained")
    axes = figure.subplots()
    colours = ["#0072b2", "#e69f00", "#009e73"]
    for offset, call, colour in zip((-0.27, 0, 0.27), SUITE_CALLS, colours, strict=True):
        timed = [t for t in timings if t.call == call and "scikit-learn" in t.seconds]
        speedups = np.array([timing.compute_speedup("scikit-learn") for timing in timed])
        positions = [cases.index(timing.case) + offset for timing in timed]
        bars = axes.barh(positions, speedups, height=0.25, color=colour, label=call)
        axes.bar_label(bars, [format_ratio(speedup) for speedup in speedups], padding=3, fontsize=8)
    axes.set_yticks(range(len(cases)), [str(case).replace(", ", "\n", 1) for case in cases])
    axes.tick_params(axis="y", labelsize=9, length=0)
    axes.margins(x=0.08, y=0.02)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(f"Times faster than scikit-learn, on {joblib.cpu_count()} cores")
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0], formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--chart", type=Path, default="docs/images/speed.png", help="file to write")
    parser.add_argument("--budget", type=float, default=0.2, help="seconds for each timing")
    parser.add_argument(
        "--shrink", type=int, default=1, help="for a trial: divide the rows by this"
    )
    arguments = parser.parse_args()

    timings, threads, memory, growth = [], [], [], []
    for full_size in CASES:
        case = replace(full_size, n_rows=max(1, full_size.n_rows // arguments.shrink))
        print(case, file=sys.stderr, flush=True)
        tables = build_verified_calls(case)
        calls = ["fit", FIT_AND_USE] if case.n_rows == case.n_fitted_rows else []
        calls += ["predict", "predict_proba"]
        timings += time_calls(case, tables, calls, arguments.budget)
        if full_size.n_rows > 10_000:
            memory.append(measure_memory(case, tables))
            threads.append(measure_thread_scaling(case, arguments.budget))
            growth.append(measure_row_scaling(case, arguments.budget))

    print_environment()
    print_speed(timings)
    print_table("One thread against two", ["Case", *(f"`{c}`" for c in SUITE_CALLS)], threads)
    header = ["Case", "`fit`", "scikit-learn's", "`predict`", "scikit-learn's"]
    print_table("Peak memory beyond the input, in MB", header, memory)
    header = ["Case", "Time of `fit`", "Bytes an added row", "Time of `predict`", "Bytes"]
    print_table("Ten times the rows", header, growth)
    draw_chart(timings, arguments.chart)


if __name__ == "__main__":
    main()
