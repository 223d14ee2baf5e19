"""Time every estimator and interface on random shapes beside its peers, and list the worst first.

python -m benchmarks.sweep [--suites drop-ins text] [--seed N] [--minutes 10] [--only 3 17]
"""

import argparse
import random
import secrets
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.markdown import format_duration, format_ratio, print_table
from benchmarks.timing import time_calls
from benchmarks.workloads import SUITES

# The share of --shapes that each suite gets. A command's shape takes a dozen processes.
SHAPE_FRACTIONS = {"drop-ins": 1, "tables": 0.3, "text": 0.2, "interfaces": 0.2, "commands": 0.05}
# (title, a timing's ratio or None, whether the highest ratio is the worst)
RANKINGS = [
    ("speedup over scikit-learn", lambda t: t.compute_speedup("scikit-learn"), False),
    ("speedup over the best other peer", lambda t: t.compute_speedup(t.best_other_peer), False),
    ("time over the machine's limit", lambda t: t.roofline_ratio, True),
]


def list_workloads(suites, n_shapes, seed, max_cells):
    """Return (suite, number, workload), interleaved so that a time limit cuts every suite alike."""
    scheduled = []
    for suite in suites:
        # Each suite has its own generator, so that its shapes do not depend on --suites.
        rng = random.Random(seed if suite == "drop-ins" else f"{suite} {seed}")
        count = max(1, round(n_shapes * SHAPE_FRACTIONS[suite]))
        scheduled += [
            (i / count, suite, i + 1, SUITES[suite](rng, max_cells)) for i in range(count)
        ]
    return [entry[1:] for entry in sorted(scheduled, key=lambda entry: entry[0])]


def time_workload(workload, budget):
    with tempfile.TemporaryDirectory() as directory:
        tables = workload.build_calls(Path(directory))
        return time_calls(workload.case, tables, list(tables["fastnb"]), budget)


def print_ranking(title, results, measure, is_descending, n_rows):
    """Print the worst of the (shape, timing) pairs in `results`, and a summary of all."""
    ranked = [(ratio, shape, timing) for shape, timing in results if (ratio := measure(timing))]
    if not ranked:
        return
    ranked.sort(key=lambda entry: entry[0], reverse=is_descending)
    rows = []
    for ratio, shape, timing in ranked[:n_rows]:
        peer = timing.best_other_peer
        rows.append(
            [
                *(format_ratio(ratio), timing.call, shape),
                *(format_duration(timing.seconds.get(name)) for name in ("fastnb", "scikit-learn")),
                f"{peer} {format_duration(timing.seconds[peer])}" if peer else "",
                format_ratio(timing.roofline_ratio),
            ]
        )
    header = ["Ratio", "Call", "Shape", "fastnb", "scikit-learn", "Best other peer", "Over limit"]
    print_table(title, header, rows)
    ratios = [ratio for ratio, _, _ in ranked]
    print(
        f"\n{len(ratios)} calls: worst {format_ratio(ratios[0])}, best {format_ratio(ratios[-1])},"
        f" geometric mean {format_ratio(statistics.geometric_mean(ratios))};"
        f" {sum(ratio < 2 for ratio in ratios)} under 2x, {sum(r < 1 for r in ratios)} under 1x."
    )


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0], formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--suites", nargs="+", choices=SUITES, default=[*SUITES], help="what to time")
    add("--shapes", type=int, default=100, help="shapes of drop-ins; other suites get fewer")
    add("--seed", type=int, default=secrets.randbits(32), help="new in each run")
    add("--minutes", type=float, default=float("inf"), help="start no shape after this long")
    add("--max-cells", type=float, default=8e6, help="limit of a shape's size; 1.25e8 is 1 GB")
    add("--only", type=int, nargs="+", help="time only the shapes with these numbers")
    add("--budget", type=float, default=0.03, help="seconds for each timing")
    add("--top", type=int, default=20, help="rows in each ranking")
    arguments = parser.parse_args()
    if arguments.max_cells < 1e4:
        parser.error("--max-cells must be at least 1e4")
    return arguments


def main():
    arguments = parse_arguments()
    print(f"Seed {arguments.seed}, at most {arguments.max_cells:,.0f} cells", flush=True)
    deadline = time.monotonic() + 60 * arguments.minutes
    results = {suite: [] for suite in arguments.suites}
    workloads = list_workloads(results, arguments.shapes, arguments.seed, arguments.max_cells)
    workloads = [entry for entry in workloads if entry[1] in (arguments.only or [entry[1]])]
    notes = []
    for n_done, (suite, number, workload) in enumerate(workloads):
        if n_done and time.monotonic() > deadline:
            notes.append(
                f"The time limit ended the sweep after {n_done} of {len(workloads)} shapes."
            )
            break
        shape = f"{number}: {workload.description}"
        print(suite, shape, file=sys.stderr, flush=True)
        timings = time_workload(workload, arguments.budget)
        results[suite] += [(shape, timing) for timing in timings]
        if not any("scikit-learn" in timing.seconds for timing in timings):
            notes.append(f"scikit-learn gave other labels, and was not timed, on {suite} {number}.")

    for suite, own in results.items():
        for title, measure, is_descending in RANKINGS:
            print_ranking(f"{suite}: {title}", own, measure, is_descending, arguments.top)
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
