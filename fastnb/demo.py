"""A demo that needs no download: watermelons, iris, and a benchmark against scikit-learn."""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn import naive_bayes
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from fastnb.datasets import load_watermelon
from fastnb.estimators.gaussian import GaussianNB
from fastnb.estimators.mixed import MixedNB

N_ROWS, N_FEATURES, N_CLASSES = 1_000_000, 50, 10


def run() -> None:
    """Print the demo."""
    _show_watermelon()
    _show_iris()
    _show_speed()


def _show_watermelon() -> None:
    print("The first of 17 watermelons in Zhou Zhihua's Machine Learning (2016), by MixedNB.\n")
    X, y = load_watermelon()
    model = MixedNB(numeric="gaussian", alpha=0, var_smoothing=0, ddof=1).fit(X, y)
    report = f"{model.explain(X)[0]}\n好瓜 is a good melon, and 坏瓜 a bad one."
    encoding = sys.stdout.encoding or "utf-8"  # may be unable to encode Chinese
    print(report.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _show_iris() -> None:
    iris = load_iris()
    X_train, X_test, y_train, y_test = train_test_split(
        iris.data, iris.target_names[iris.target], test_size=0.3, random_state=123
    )
    start = time.perf_counter()
    model = GaussianNB().fit(X_train, y_train)
    labels, probabilities = model.predict(X_test), model.predict_proba(X_test)
    seconds = time.perf_counter() - start

    n_correct, n_rows = int(np.sum(labels == y_test)), len(y_test)
    print(
        f"\nIris, GaussianNB: {n_correct} of {n_rows} test rows correct ({n_correct / n_rows:.1%})"
    )
    print(f"The first fit and predictions took {seconds * 1e3:.0f} ms")
    print(f"\n{'measurements':22}{'actual':12}{'predicted':12}", end="")
    print("".join(f"{name:>12}" for name in model.classes_))
    for row in range(5):
        measurements = "  ".join(f"{value:.1f}" for value in X_test[row])
        print(f"{measurements:22}{y_test[row]:12}{labels[row]:12}", end="")
        print("".join(f"{value:12.4f}" for value in probabilities[row]))


def _show_speed() -> None:
    print(f"\n{N_ROWS:,} rows, {N_FEATURES} features, {N_CLASSES} classes", flush=True)
    rng = np.random.default_rng(0)
    y = rng.integers(N_CLASSES, size=N_ROWS)
    X = rng.standard_normal((N_ROWS, N_FEATURES))
    X += rng.normal(scale=0.3, size=(N_CLASSES, N_FEATURES))[y]

    model = GaussianNB().fit(X, y)
    reference = naive_bayes.GaussianNB().fit(X, y)
    agreement = np.mean(model.predict(X) == reference.predict(X))

    print(f"\n{'call':16}{'scikit-learn':>14}{'fastnb':>12}{'ratio':>9}")
    for name, arguments in [("fit", (X, y)), ("predict", (X,)), ("predict_proba", (X,))]:
        calls = [partial(getattr(estimator, name), *arguments) for estimator in (reference, model)]
        baseline, seconds = map(_measure_min_time, calls)
        times = f"{baseline * 1e3:11.0f} ms{seconds * 1e3:9.1f} ms"
        print(f"{name:16}{times}{baseline / seconds:8.0f}x", flush=True)
    print(f"\nLabels that agree: {agreement:.4%}")


def _measure_min_time(call: Callable[[], object], budget: float = 0.5) -> float:
    """Return the minimum time of the calls that start within `budget` seconds."""
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)
