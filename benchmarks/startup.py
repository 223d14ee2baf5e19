"""Whole processes beside their peers: time and peak memory, with an empty home directory.

python -m benchmarks.startup

The processes run outside the checkout, so they measure the installed package.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.markdown import format_duration, format_ratio, print_table

DROP_INS = "GaussianNB", "MultinomialNB", "ComplementNB", "BernoulliNB", "CategoricalNB"
PREPARE = """
import fastnb, numpy as np, pandas as pd
from sklearn.datasets import load_iris
X, y = load_iris(return_X_y=True)
np.savez("iris.npz", X=X.round(), y=y)
fastnb.save(fastnb.GaussianNB().fit(X, y), "iris.fnb")
rng = np.random.default_rng(0)
y = rng.integers(10, size={n_rows})
X = rng.normal(size=(len(y), 50)) + y[:, None] / 10
np.save("X.npy", X), np.save("y.npy", y)
pd.DataFrame(X[:1000, :10]).add_prefix("x").assign(label=y[:1000]).to_csv("rows.csv", index=False)
"""
IRIS = """
from {module} import {name}
import numpy as np
data = np.load("iris.npz")
{name}().fit(data["X"], data["y"]).predict(data["X"])
"""
LARGE = """
from {module} import GaussianNB
import numpy as np
X, y = np.load("X.npy"), np.load("y.npy")
GaussianNB().fit(X, y).predict(X)
"""
ONE_ROW = "import fastnb; fastnb.Predictor.load('iris.fnb').predict_one([5.0, 3.0, 1.5, 0.2])"
PEER_FIT = """
import pickle, pandas as pd
from sklearn.naive_bayes import GaussianNB
frame = pd.read_csv("rows.csv")
pickle.dump(GaussianNB().fit(frame, frame.pop("label")), open("rows.pickle", "wb"))
"""
PEER_PREDICT = """
import pickle, pandas as pd
labels = pickle.load(open("rows.pickle", "rb")).predict(pd.read_csv("rows.csv").iloc[:, :-1])
pd.DataFrame({"prediction": labels}).to_csv("scored.csv", index=False)
"""
FIRST_CALL = """
import time, numpy as np, scipy.sparse as sp
from fastnb import {name}
X, y = {layout}((np.arange(20_000).reshape(1000, 20) % 7).astype("{dtype}")), np.arange(1000) % 3
start = time.perf_counter()
{name}().fit(X, y).predict(X)
print(time.perf_counter() - start)
"""
# A child's peak memory starts at its parent's size, so a small process starts it.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def run_python(directory, *arguments):
    """Return the numbers that a Python process prints."""
    environment = os.environ | {"HOME": str(Path(directory, "home"))}
    output = subprocess.check_output([sys.executable, *arguments], cwd=directory, env=environment)
    return list(map(float, output.split()))


def list_jobs():
    """Yield each job's title, and the arguments of our process and of the peer's."""
    for name in (*DROP_INS, "MixedNB"):
        ours = IRIS.format(module="fastnb", name=name)
        peer = IRIS.format(module="sklearn.naive_bayes", name=name.replace("Mixed", "Gaussian"))
        yield f"`{name}` on iris", ["-c", ours], ["-c", peer]
    yield "`Predictor.load` and one row; `import numpy`", ["-c", ONE_ROW], ["-c", "import numpy"]
    ours, peer = (LARGE.format(module=module) for module in ("fastnb", "sklearn.naive_bayes"))
    yield "`GaussianNB` on 1M x 50 from `.npy`", ["-c", ours], ["-c", peer]
    fit = ["-m", "fastnb", "fit", "rows.csv", "--label", "label", "-o", "rows.fnb"]
    yield "`fastnb fit`, 1,000 rows", fit, ["-c", PEER_FIT]
    predict = ["-m", "fastnb", "predict", "rows.fnb", "rows.csv", "-o", "scored.csv"]
    yield "`fastnb predict`, 1,000 rows", predict, ["-c", PEER_PREDICT]


def measure_pair(directory, commands, repeat_count):
    """Alternate two processes, and return the least seconds and megabytes of each."""
    runs = [
        [run_python(directory, "-c", LAUNCHER, sys.executable, *command) for command in commands]
        for _ in range(repeat_count)
    ]
    return [tuple(map(min, zip(*own, strict=True))) for own in zip(*runs, strict=True)]


def measure_first_calls(directory):
    """Return the seconds of the first fit and predict after the imports, for varied inputs."""
    layouts = "np.asarray", "np.asfortranarray", "sp.csr_array", "sp.csc_array", "sp.coo_array"
    dtypes = "float64", "float32", "int64", "int16", "uint8", "bool", "uint32"
    seconds = []
    for index, name in enumerate((*DROP_INS, "MixedNB") * 3):
        layout = layouts[index % (2 if name == "MixedNB" else len(layouts))]
        code = FIRST_CALL.format(name=name, layout=layout, dtype=dtypes[index % len(dtypes)])
        seconds += run_python(directory, "-c", code)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=5, help="runs of each process")
    repeat_count, rows = parser.parse_args().repeat, []
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "home").mkdir(0o555)
        run_python(directory, "-c", PREPARE.format(n_rows=1_000_000))
        for title, *commands in list_jobs():
            (ours, megabytes), (peer, peer_megabytes) = measure_pair(
                directory, commands, repeat_count
            )
            times = format_duration(ours), format_duration(peer), format_ratio(ours / peer)
            rows.append([title, *times, f"{megabytes:.0f}", f"{peer_megabytes:.0f}"])
        first_calls = measure_first_calls(directory)
    header = ["Process", "fastnb", "Peer", "Ratio", "Peak MB", "Peer's MB"]
    print_table("Whole processes", header, rows)
    extremes = " to ".join(format_duration(extreme(first_calls)) for extreme in (min, max))
    print(
        f"\nThe first `fit` and `predict` on 1,000 rows, over {len(first_calls)} inputs: {extremes}"
    )


if __name__ == "__main__":
    main()
