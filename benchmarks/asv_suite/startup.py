"""The cold start: a new process that imports an estimator, fits it and predicts."""

import sys
import tempfile

from benchmarks.startup import DROP_INS, LAUNCHER, run_python

SCRIPT = """
from fastnb import {name}
X = {X}
{name}().fit(X, [0, 1] * 10).predict(X)
"""


class ColdStart:
    params = ((*DROP_INS, "MixedNB", "WeightedNB", "TextNB"),)
    param_names = ("estimator",)
    timeout = 300

    def measure_process(self, name):
        """Return the seconds and peak megabytes of a process with an empty home directory."""
        X = ["free prize", "at lunch"] * 10 if name == "TextNB" else [[0, 1], [2, 0]] * 10
        command = sys.executable, "-c", SCRIPT.format(name=name, X=X)
        with tempfile.TemporaryDirectory() as directory:
            return run_python(directory, "-c", LAUNCHER, *command)

    def track_time(self, name):
        return self.measure_process(name)[0]

    track_time.unit = "seconds"

    def track_peak_memory(self, name):
        return self.measure_process(name)[1] * 2**20

    track_peak_memory.unit = "bytes"
