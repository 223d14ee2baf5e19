"""Models with rows to score, which every export backend must reproduce."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastnb import ComplementNB, GaussianNB, MixedNB, MultinomialNB, WeightedNB
from tests.cases import BERNOULLI, CATEGORICAL, DISCRETE, FAMILIES, GAUSSIAN, LABELS
from tests.mixed.tables import draw_table

SPECIAL_STRINGS = ["it's", 'a "b"', "back\\slash\\", "'); DROP TABLE t; --", "50%s ?", "青\n绿"]


def make_drop_in(family, n_features=5, **parameters):
    X, y = family.draw_data(80, n_features)
    return family.make_fastnb(**parameters).fit(X, y), family.draw_data(40, n_features, seed=1)[0]


def make_unsmoothed(family):
    X, y = np.array([[1.0, 0, 0], [1, 0, 1], [0, 1, 0], [0, 1, 1], [0, 1, 0]]), [0, 0, 1, 1, 1]
    rows = np.array([[a, b, c] for a in (0, 1.0) for b in (0, 1) for c in (0, 1)])
    return family.make_fastnb(alpha=0).fit(X, y), rows


def make_empty_class(family):
    X, y = family.draw_data()
    return family.make_fastnb().partial_fit(X, y + 1, classes=range(5)), X


def make_ill_conditioned():
    X, y = GAUSSIAN.draw_data(n_features=4)
    X[:, 0] += 1.7e9
    X[y == 2, 1] += 1e6
    X[:, 2] = 7
    X[y == 0, 3] = 0
    model = GaussianNB(var_smoothing=1e-20).fit(X, y)
    X[:, 2] = 1e9
    X[:9, 3] = 1e-200
    return model, X


def make_labelled(label_type):
    X, y = GAUSSIAN.draw_data()
    return GaussianNB().fit(X, LABELS[label_type](y)), X


def make_mixed(estimator, **parameters):
    X, y = draw_table(400)
    rows, _ = draw_table(60, seed=1)
    X["colour"], rows["colour"] = ([v or None for v in table["colour"]] for table in (X, rows))
    rows["colour"][:2], rows["visits"][:2] = ("unseen", "None"), (99, 1000)
    return estimator(**parameters).fit(X, y), rows


def make_dates(estimator, **parameters):
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    days = (rng.integers(30, size=200) + 10 * y).tolist()
    X = {
        "day": [dt.date(1969, 12, 20) + dt.timedelta(n) for n in days],
        "time": [dt.datetime(2024, 1, 1) + dt.timedelta(seconds=n / 4) for n in days[::-1]],
        "wait": [dt.timedelta(hours=n % 17 + 3 * int(c)) for n, c in zip(days, y, strict=True)],
    }
    for values in X.values():
        values[rng.integers(200)] = None
    return estimator(**parameters).fit(X, y), X


def make_pairs():
    """The label depends on pairs of columns, and on which cells are missing."""
    rng = np.random.default_rng(0)
    a, b, level = *rng.normal(size=(2, 1500)), rng.integers(3, size=1500)
    y = ((a > 0) ^ (b > 0)) + 2 * ((level == 1) ^ (a > 0))
    is_missing = rng.random(1500) < 0.05 * y
    X = {
        "a": a.tolist(),
        "b": np.where(is_missing, None, b).tolist(),
        "level": np.where(is_missing, None, np.array(["p", "q", "r"])[level]).tolist(),
    }
    model = WeightedNB().fit(X, y)
    assert len(model.pairs_) >= 2
    rows = {name: values[:100] for name, values in X.items()}
    rows["level"][:5], rows["a"][3:7] = ["unseen"] * 5, [None, 99.0, -99.0, None]
    return model, rows


def make_special_strings():
    y = [SPECIAL_STRINGS[i % 6] for i in range(40)]
    X = {
        name: [SPECIAL_STRINGS[(i // n) % 6] for i in range(40)] for n, name in enumerate(y[:6], 1)
    }
    X |= {"label": [i // 3 for i in range(40)], "_0": [1.5] * 39 + [2.5], "x0": [True, False] * 20}
    return MixedNB().fit(X, y), X


def make_numeric_levels():
    X = {"key": [2**60 + i % 3 for i in range(12)], "rate": [0.1, 0.0, 2.5, None] * 3}
    rows = {"key": [2**60, 2**60 + 1, 2**60 + 7, 2**60 + 2], "rate": [0.1, -0.0, None, 0.3]}
    return MixedNB(numeric="categorical").fit(X, [0, 1, 1, 0, 1, 0] * 2), rows


def make_wide():
    X, y = BERNOULLI.draw_data(20, 1100, 2, "int64")
    return MultinomialNB(alpha=100).fit(X, y), X[:3]


def make_many_classes():
    X, y = GAUSSIAN.draw_data(400, 1, 101)
    return GaussianNB().fit(X, y), X[:20]


EVERY_LIKELIHOOD = {"height": "gaussian", "income": "binned", "visits": "poisson"}
EVERY_LIKELIHOOD |= {"calls": "categorical", "member": "bernoulli"}
COUNTS = {"visits": "multinomial", "calls": "multinomial", "height": "ignore"}
CASES = {
    **{family.name: (make_drop_in, family) for family in FAMILIES},
    **{f"{family.name}-unsmoothed": (make_unsmoothed, family) for family in DISCRETE},
    **{f"{family.name}-empty-class": (make_empty_class, family) for family in FAMILIES},
    **{f"{name}-labels": (make_labelled, name) for name in ("str", "float", "bool", "negative")},
    "binarize": (lambda: make_drop_in(BERNOULLI, binarize=1.0),),
    "class-weight": (lambda: make_drop_in(GAUSSIAN, class_weight={0: 5, 2: 0}),),
    "weighted-class-weight": (lambda: make_mixed(WeightedNB, class_weight={1: 4}),),
    "one-class": (lambda: (ComplementNB().fit([[1, 2]], ["only"]), np.eye(2)),),
    "tie": (lambda: (MultinomialNB().fit([[1, 2], [1, 2]], ["a", "b"]), np.eye(2)),),
    "ill-conditioned": (make_ill_conditioned,),
    "wide": (make_wide,),
    "wide-lookup": (lambda: make_drop_in(CATEGORICAL, n_features=70),),
    "many-classes": (make_many_classes,),
    "mixed": (make_mixed, MixedNB),
    "mixed-likelihoods": (lambda: make_mixed(MixedNB, columns=EVERY_LIKELIHOOD),),
    "mixed-unsmoothed": (lambda: make_mixed(MixedNB, columns=EVERY_LIKELIHOOD, alpha=0),),
    "mixed-counts": (lambda: make_mixed(MixedNB, columns=COUNTS),),
    **{
        f"dates-{numeric}": (lambda numeric=numeric: make_dates(MixedNB, numeric=numeric),)
        for numeric in ("gaussian", "binned", "categorical")
    },
    "weighted": (make_mixed, WeightedNB),
    "weighted-dates": (make_dates, WeightedNB),
    "weighted-pairs": (make_pairs,),
    "special-strings": (make_special_strings,),
    "numeric-levels": (make_numeric_levels,),
}
each_case = pytest.mark.parametrize("case", CASES)
each_public_table = pytest.mark.parametrize("name", ["adult", "penguins"])
each_table_estimator = pytest.mark.parametrize("estimator", [MixedNB, WeightedNB])


def build_case(case):
    """Return a fitted model, and its rows as an array or a dict of lists."""
    function, *arguments = CASES[case]
    return function(*arguments)


def read_public_table(test_data, name):
    """Return the columns as lists with None for missing cells, and the labels."""
    if name == "adult":
        options = {"header": None, "na_values": "?", "skipinitialspace": True, "nrows": 3000}
        frame = pd.read_csv(test_data / "data/adult.data.gz", **options).add_prefix("column ")
        y = frame.pop("column 14")
    else:
        frame = pd.read_csv(test_data / "data/penguins-raw.csv", parse_dates=["Date Egg"])
        y, frame["Date Egg"] = frame.pop("Species"), frame["Date Egg"].dt.date
        del frame["Comments"]
    assert frame.isna().any(axis=None)
    return frame.astype(object).where(frame.notna(), None).to_dict("list"), y


def assert_matches_model(model, X, labels, probabilities, tolerance):
    assert_allclose(probabilities, model.predict_proba(X), rtol=0, atol=tolerance)
    assert list(labels) == model.predict(X).tolist()
