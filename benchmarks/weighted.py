"""`WeightedNB` beside `MixedNB`, logistic regression and gradient boosting, all untuned.

    python -m benchmarks.weighted accuracy     accuracy and log-loss on 11 tables
    python -m benchmarks.weighted plot         writes docs/images/reliability.png
    python -m benchmarks.weighted speed        1,000,000 x 20 with two classes, Adult, and one row
    python -m benchmarks.weighted speed 5      1,000,000 x 20 with five classes
    python -m benchmarks.weighted small        `fit` on small and wide tables
    python -m benchmarks.weighted memory       peak memory at 100 columns x 100 classes

FASTNB_TEST_DATA names the directory of public data; without it, only four tables are available.
"""

import os
import resource
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import compose, impute, pipeline, preprocessing
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from benchmarks.markdown import format_duration, format_ratio, print_table
from benchmarks.timing import measure_best_time
from fastnb import MixedNB, WeightedNB
from tests.weighted.tables import compute_test_scores, load_tables, make_normal


def build_models():
    scaler = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    encoder = compose.make_column_transformer(
        (scaler, compose.make_column_selector(dtype_include="number")),
        remainder=preprocessing.OneHotEncoder(handle_unknown="ignore"),
    )
    return {
        "`WeightedNB`": WeightedNB(),
        "`max_pairs=0`": WeightedNB(max_pairs=0),
        "`MixedNB`": MixedNB(),
        "Logistic regression": pipeline.make_pipeline(encoder, LogisticRegression(max_iter=1000)),
        "Boosting": HistGradientBoostingClassifier(random_state=0),
    }


def load_available_tables():
    directory = os.environ.get("FASTNB_TEST_DATA")
    return load_tables(directory and Path(directory))


def print_accuracy():
    models = build_models()
    scores = {
        name: [compute_test_scores(model, table) for model in models.values()]
        for name, table in load_available_tables().items()
    }
    scores["Mean"] = np.mean(list(scores.values()), axis=0)
    rows = [
        [name, *(f"{100 * accuracy:.1f} / {loss:.3f}" for accuracy, loss in row)]
        for name, row in scores.items()
    ]
    print_table("Accuracy in % / log-loss", ["Table", *models], rows)


def plot_reliability():
    import matplotlib.pyplot as plt
    from sklearn.calibration import CalibrationDisplay

    X, y, X_test, y_test = load_available_tables()["Adult"]
    figure, ax = plt.subplots(figsize=(5.2, 4.6), layout="constrained")
    for name, model in build_models().items():
        if "max_pairs" not in name:
            model.fit(X, y)
            CalibrationDisplay.from_estimator(
                model,
                X_test,
                y_test,
                n_bins=10,
                strategy="uniform",
                name=name.strip("`"),
                ax=ax,
                curve_kwargs={"marker": "o", "markersize": 4},
            )
    ax.set(xlabel="predicted probability", ylabel="observed frequency", title="Adult, test rows")
    ax.legend(loc="upper left", frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[1] / "docs/images/reliability.png", dpi=100)


def measure_once(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def format_row(case, ours, theirs):
    return [case, format_duration(ours), format_duration(theirs), format_ratio(theirs / ours)]


def measure_row_time(model, X, y, row):
    predict = model.fit(X, y).compile().predict_proba_one
    return measure_best_time(lambda: [predict(row) for _ in range(1000)], 0.3) / 1000


def print_speed(n_classes="2"):
    X, y = make_normal(1_000_000, 20, int(n_classes))
    ours, boosting, rows = WeightedNB(), HistGradientBoostingClassifier(random_state=0), []
    for method, arguments in (("fit", (X, y)), ("predict_proba", (X,))):
        our_time = measure_best_time(partial(getattr(ours, method), *arguments), 1)
        their_time = measure_once(partial(getattr(boosting, method), *arguments))
        rows.append(format_row(f"1M x 20, {n_classes} classes, `{method}`", our_time, their_time))
    cases = {"20 numbers": (X[:50_000], y[:50_000], X[0])}
    if adult := load_available_tables().get("Adult"):
        times = [measure_best_time(partial(m.fit, *adult[:2]), 1) for m in (ours, boosting)]
        rows.append(format_row("Adult, `fit`", *times))
        cases["Adult"] = *adult[:2], adult[0].iloc[0].to_dict()
    print_table("Against boosting", ["Case", "`WeightedNB`", "Boosting", "Speed-up"], rows)
    rows = []
    for name, case in cases.items():
        weighted, mixed = (measure_row_time(model, *case) for model in (ours, MixedNB()))
        rows.append(
            [name, *map(format_duration, (weighted, mixed)), format_ratio(weighted / mixed)]
        )
    print_table("One row through `Predictor`", ["Row", "`WeightedNB`", "`MixedNB`", "Ratio"], rows)


def print_small_speed():
    rows = []
    for shape in ((85, 59, 3), (100, 60, 2), (60, 250, 3), (500, 200, 2), (1000, 20, 3)):
        X, y = make_normal(*shape)
        models = WeightedNB(), HistGradientBoostingClassifier(random_state=0)
        times = [measure_best_time(partial(model.fit, X, y), 0.5) for model in models]
        rows.append(format_row("{:,} x {}, {} classes, `fit`".format(*shape), *times))
    print_table("Against boosting", ["Case", "`WeightedNB`", "Boosting", "Speed-up"], rows)


def print_memory():
    def iter_batches():
        rng = np.random.default_rng(0)
        means, slopes = rng.normal(size=(2, 100, 100))
        for _ in range(10):
            y = rng.integers(100, size=20_000)
            shared = rng.normal(size=(len(y), 1))  # correlates the columns, so that pairs matter
            yield rng.normal(size=(len(y), 100)) + 0.2 * means[y] + shared * slopes[y], y

    model = WeightedNB()
    seconds = measure_once(lambda: model.fit_batches(iter_batches()))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (
        20 if sys.platform == "darwin" else 10
    )
    row = [f"{len(model.pairs_)}", format_duration(seconds), f"{peak:,.0f} MiB"]
    print_table("200,000 x 100, 100 classes", ["Pairs", "Time", "Peak of the process"], [row])


COMMANDS = {
    "accuracy": print_accuracy,
    "plot": plot_reliability,
    "speed": print_speed,
    "small": print_small_speed,
    "memory": print_memory,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    COMMANDS[sys.argv[1]](*sys.argv[2:])
