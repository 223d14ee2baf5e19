"""Time and peak memory over rows, features, classes, layouts and threads."""

from benchmarks.cases import SUITE_CALLS, SUITE_CASES, SUITE_LIBRARIES
from benchmarks.peers import build_calls
from tests.memory import measure_peak_memory


class Estimators:
    params = (SUITE_CASES, SUITE_CALLS, SUITE_LIBRARIES)
    param_names = ("case", "call", "library")
    timeout = 300
    repeat = (2, 10, 2.0)  # samples at least, at most, and seconds to spend

    def setup(self, case, call, library):
        calls = build_calls(library, case)
        if not calls:
            raise NotImplementedError  # asv's way to skip
        self.call = calls[call]
        self.call()  # may compile

    def time_call(self, *parameters):
        self.call()

    # asv's own peakmem is the whole process's, in which making the data hides the call.
    def track_peak_memory(self, *parameters):
        return measure_peak_memory(self.call)

    track_peak_memory.unit = "bytes"
