"""Time `MixedNB` against `GaussianNB` on arrays, and against scikit-learn's pipeline on frames.

Run ``python -m benchmarks.mixed``. `MixedNB` cuts its bins at the first prediction, so each fit is
also timed together with a prediction of one row.
"""

import numpy as np
import pandas as pd
from sklearn import naive_bayes
from sklearn.preprocessing import OrdinalEncoder

from benchmarks.timing import measure_best_time
from fastnb import GaussianNB, MixedNB

# (rows, columns, classes)
ARRAY_SHAPES = [(1_000_000, 20, 3), (100_000, 100, 10), (10_000, 20, 3), (2_000, 1_000, 3)]
# (rows, numeric columns, string columns)
FRAME_SHAPES = [
    (100, 4, 4),
    (1_000, 10, 5),
    (200, 200, 0),
    (1_000, 500, 0),
    (200, 100, 100),
    (10_000, 100, 0),
]
BUDGET_SECONDS = 0.25


class SklearnPipeline:
    """`GaussianNB` for the numeric columns, and an encoder and `CategoricalNB` for the others."""

    def fit(self, X, y):
        self.numbers = X.select_dtypes("number").columns
        self.strings = X.columns.difference(self.numbers)
        self.gaussian = naive_bayes.GaussianNB().fit(X[self.numbers], y)
        if len(self.strings):
            self.encoder = OrdinalEncoder(dtype=int)
            codes = self.encoder.fit_transform(X[self.strings])
            self.categorical = naive_bayes.CategoricalNB().fit(codes, y)
        return self

    def predict(self, X):
        joint = self.gaussian.predict_joint_log_proba(X[self.numbers])
        if len(self.strings):
            codes = self.encoder.transform(X[self.strings])
            joint += self.categorical.predict_joint_log_proba(codes)
            joint -= self.categorical.class_log_prior_
        return self.gaussian.classes_[joint.argmax(axis=1)]


def draw_array(n_rows, n_columns, n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    X = rng.normal(size=(n_rows, n_columns))
    X += rng.normal(0, 0.5, (n_classes, n_columns))[y]
    return X, y


def draw_frame(n_rows, n_numbers, n_strings):
    X, y = draw_array(n_rows, n_numbers + n_strings, 3)
    words = np.array(["none", "low", "medium", "high", "extreme"])
    strings = words[np.digitize(X[:, n_numbers:], [-1, -0.3, 0.3, 1])]
    parts = pd.DataFrame(X[:, :n_numbers]).add_prefix("x"), pd.DataFrame(strings).add_prefix("s")
    return pd.concat(parts, axis=1), y


def measure_calls(model, X, y):
    """The seconds for `fit`, for `fit` and a prediction of one row, and for `predict`."""
    row = X[:1]
    calls = lambda: model.fit(X, y), lambda: model.fit(X, y).predict(row), lambda: model.predict(X)
    return np.array([measure_best_time(call, BUDGET_SECONDS) for call in calls])


def print_row(label, ratios):
    print(f"| {label} | {' | '.join(f'{ratio:.2f}x' for ratio in ratios)} |", flush=True)


def main():
    header = "| fit | fit, then one row | predict |\n|---|---|---|---|"
    print(f"Time of MixedNB / time of GaussianNB\n\n| Rows, columns, classes {header}")
    for shape in ARRAY_SHAPES:
        X, y = draw_array(*shape)
        print_row(shape, measure_calls(MixedNB(), X, y) / measure_calls(GaussianNB(), X, y))
    print(f"\nTime of scikit-learn / time of MixedNB\n\n| Rows, numbers, strings {header}")
    for shape in FRAME_SHAPES:
        X, y = draw_frame(*shape)
        print_row(shape, measure_calls(SklearnPipeline(), X, y) / measure_calls(MixedNB(), X, y))


if __name__ == "__main__":
    main()
