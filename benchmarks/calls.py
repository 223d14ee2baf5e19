"""Time the calls that scikit-learn's estimators lack: the predictor, the search, and the rest.

python -m benchmarks.calls [predictor] [search] [other]

The search needs 20 Newsgroups under FASTNB_TEST_DATA.
"""

import argparse
import json
import lzma
import os
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import dask.array
import numba
import numpy as np
from sklearn import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV

import fastnb
from benchmarks.markdown import format_duration, format_ratio, print_table
from benchmarks.peers import open_onnx_session
from tests.cases import GAUSSIAN


def measure_call_time(call, rounds=5):
    """Return the minimum seconds per call, after one warm-up call."""
    time.sleep(0.3)  # ONNX Runtime's and BLAS's threads spin after a call, and slow the next one
    call()
    number, _ = timeit.Timer(call).autorange()
    return min(timeit.repeat(call, number=number, repeat=rounds)) / number


def print_comparison(title, seconds, heading="Time"):
    first = next(iter(seconds.values()))
    rows = [
        [name, format_duration(own), format_ratio(own / first)] for name, own in seconds.items()
    ]
    print_table(title, ["Call", heading, "Over the first"], rows)


@numba.njit(nogil=True)
def label_rows(predictor, X, labels):
    for i in range(len(X)):
        labels[i] = predictor.predict_one(X[i])


def time_single_rows():
    X, y = GAUSSIAN.draw_data(200_000, 50, 10)
    ours, theirs = fastnb.GaussianNB(n_jobs=1).fit(X, y), naive_bayes.GaussianNB().fit(X, y)
    predictor, row, rows, listed = ours.compile(), X[0], X[:1], X[0].tolist()
    calls = {
        "`predict_one`, array": lambda: predictor.predict_one(row),
        "`predict_proba_one`, array": lambda: predictor.predict_proba_one(row),
        "`predict_one`, list": lambda: predictor.predict_one(listed),
        "`GaussianNB.predict`": lambda: ours.predict(rows),
        "scikit-learn's `predict`": lambda: theirs.predict(rows),
    }
    if session := open_onnx_session(ours, "float32"):
        feed = {"X": rows.astype("f4")}
        assert session.run(None, feed)[0][0] == predictor.predict_one(row)
        calls["ONNX Runtime"] = partial(session.run, ["label"], feed)
    print_comparison(
        "One row of 50, 10 classes", {n: measure_call_time(c) for n, c in calls.items()}
    )
    labels = np.empty(len(X), int)
    calls = {
        "`predict`, one thread": lambda: ours.predict(X),
        "`predict_one` in an `@njit` loop": lambda: label_rows(predictor, X, labels),
    }
    seconds = {name: measure_call_time(call) / len(X) for name, call in calls.items()}
    print_comparison("200,000 such rows", seconds, "Time a row")


def time_search(directory):
    posts = []
    for part in sorted(directory.glob("data/20news-bydate-train*")):
        with lzma.open(part) as lines:
            posts += map(json.loads, lines)
    X = CountVectorizer().fit_transform(post["text"] for post in posts)
    y, grid = np.array([post["label"] for post in posts]), {"alpha": np.logspace(-3, 1, 20)}
    ours = fastnb.NaiveBayesCV(fastnb.MultinomialNB(), grid)
    theirs = GridSearchCV(naive_bayes.MultinomialNB(), grid)
    seconds = {
        "`NaiveBayesCV`": measure_call_time(lambda: ours.fit(X, y)),
        "`GridSearchCV`, scikit-learn's estimator": timeit.timeit(
            lambda: theirs.fit(X, y), number=1
        ),
    }
    np.testing.assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)))
    print_comparison("20 Newsgroups, 20 values of alpha, 5 folds", seconds)


def time_estimator_calls(estimator, X, y, path):
    model, incremental = estimator().fit(X, y), estimator().fit(X, y)
    chunked = dask.array.from_array(X, (250_000, -1), name=False)
    calls = {
        "`fit`": lambda: estimator().fit(X, y),
        "`fit`, then one row": lambda: estimator().fit(X, y).predict(X[:1]),
        "`predict`": lambda: model.predict(X),
        "`partial_fit`, 100 rows": lambda: incremental.partial_fit(X[:100], y[:100]),
        "`explain`, 10,000 rows": lambda: model.explain(X[:10_000]),
        "`merge` of two": lambda: fastnb.merge([model, model]),
        "`save`": lambda: fastnb.save(model, path),
        "`load`": lambda: fastnb.load(path),
        "`compile`": model.compile,
        "`dask.fit`": lambda: fastnb.dask.fit(estimator(), chunked, y),
        "`dask.predict`": lambda: fastnb.dask.predict(model, chunked).compute(),
    }
    return {name: format_duration(measure_call_time(call, 3)) for name, call in calls.items()}


def time_other_calls(path):
    X, y = GAUSSIAN.draw_data(1_000_000, 50, 10)
    gaussian, mixed = (
        time_estimator_calls(kind, X, y, path) for kind in (fastnb.GaussianNB, fastnb.MixedNB)
    )
    rows = [(name, gaussian[name], mixed[name]) for name in gaussian]
    theirs = format_duration(measure_call_time(lambda: naive_bayes.GaussianNB().fit(X, y), 3))
    rows.append(("scikit-learn's `fit`", theirs, ""))
    print_table("1M x 50, 10 classes", ["Call", "`GaussianNB`", "`MixedNB`"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    names = ["predictor", "search", "other"]
    parser.add_argument("sections", nargs="*", choices=names, help="default: all")
    sections = parser.parse_args().sections or names
    if "predictor" in sections:
        time_single_rows()
    if "search" in sections and os.environ.get("FASTNB_TEST_DATA"):
        time_search(Path(os.environ["FASTNB_TEST_DATA"]))
    if "other" in sections:
        with tempfile.TemporaryDirectory() as directory:
            time_other_calls(Path(directory) / "model.fnb")


if __name__ == "__main__":
    main()
