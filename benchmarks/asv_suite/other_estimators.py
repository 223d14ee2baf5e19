"""Time and peak memory of the estimators that scikit-learn lacks."""

import os

import numpy as np

import fastnb
from benchmarks.mixed import draw_frame
from benchmarks.workloads import generate_documents
from tests.cases import draw_documents
from tests.memory import measure_peak_memory

N_ROWS = 500 if os.environ.get("FASTNB_BENCH_QUICK") else 100_000


def build_problem(name):
    """Return a factory of the estimator, X and y."""
    if name == "TextNB":
        return fastnb.TextNB, *generate_documents(N_ROWS // 5, 100, 10)
    if name == "NaiveBayesCV":
        y, grid = np.arange(N_ROWS // 5) % 10, {"alpha": np.logspace(-3, 1, 20)}
        X = draw_documents(np.random.default_rng(0), y, N_ROWS, 100)
        return lambda: fastnb.NaiveBayesCV(fastnb.MultinomialNB(), grid), X, y
    return getattr(fastnb, name), *draw_frame(N_ROWS, 10, 5)


class OtherEstimators:
    params = (["MixedNB", "WeightedNB", "TextNB", "NaiveBayesCV"], ["fit", "predict_proba"])
    param_names = ("estimator", "call")
    timeout = 300
    repeat = (2, 10, 2.0)

    def setup(self, estimator, call):
        make, X, y = build_problem(estimator)
        model = make().fit(X, y)
        # A model finalizes at its first prediction, which is part of the cost of fitting.
        calls = {"fit": lambda: make().fit(X, y).predict(X[:1])}
        self.call = calls.get(call, lambda: model.predict_proba(X))
        self.call()

    def time_call(self, *parameters):
        self.call()

    def track_peak_memory(self, *parameters):
        return measure_peak_memory(self.call)

    track_peak_memory.unit = "bytes"
