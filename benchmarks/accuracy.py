"""The accuracy of `MixedNB` with each choice of `numeric`.

    FASTNB_TEST_DATA=DIRECTORY python -m benchmarks.accuracy

Without the directory of public data, Adult, Spambase and bank are left out.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import StratifiedKFold, cross_val_score

from benchmarks.markdown import print_table
from fastnb import MixedNB
from tests.cases import GAUSSIAN

CHOICES = "gaussian", "binned", "auto"
N_SEEDS = 30


def cross_validate(model, X, y, seeds=(0,)):
    folds = (StratifiedKFold(5, shuffle=True, random_state=seed) for seed in seeds)
    return np.mean([cross_val_score(model, X, y, cv=cv, error_score="raise") for cv in folds])


def score_bundled(load, model):
    return cross_validate(model, *load(return_X_y=True), seeds=range(3))


def score_adult(directory, model):
    options = {"header": None, "na_values": "?", "skipinitialspace": True, "comment": "|"}
    train, test = (
        pd.read_csv(directory / f"adult.{part}.gz", **options) for part in ("data", "test")
    )
    y, y_test = train.pop(14), test.pop(14).str.rstrip(".")
    return model.fit(train, y).score(test, y_test)


def score_spambase(directory, model):
    table = np.loadtxt(directory / "spambase.data", delimiter=",")
    return cross_validate(model, table[:, :-1], table[:, -1])


def score_bank(directory, model):
    table = pd.read_csv(directory / "bank.csv", sep=";")
    return cross_validate(model, table.drop(columns="y"), table["y"])


def score_gaussian(n_rows, model):
    tables = (GAUSSIAN.draw_data(n_rows, 10, 3, seed=seed) for seed in range(N_SEEDS))
    return np.mean([cross_validate(model, X, y) for X, y in tables])


# Each takes an estimator and returns its accuracy; the public ones take their directory first.
BUNDLED = {
    "Iris": partial(score_bundled, datasets.load_iris),
    "Digits": partial(score_bundled, datasets.load_digits),
    "Breast cancer": partial(score_bundled, datasets.load_breast_cancer),
}
PUBLIC = {"Adult": score_adult, "Spambase": score_spambase, "Bank": score_bank}
GENERATED = {f"{n:,} Gaussian rows": partial(score_gaussian, n) for n in (300, 1000)}


def main():
    directory = os.environ.get("FASTNB_TEST_DATA")
    public = (
        {name: partial(f, Path(directory) / "data") for name, f in PUBLIC.items()}
        if directory
        else {}
    )
    rows = [
        [name, *(f"{100 * accuracy(MixedNB(numeric=choice)):.1f}" for choice in CHOICES)]
        for name, accuracy in (BUNDLED | public | GENERATED).items()
    ]
    print_table("Accuracy in %", ["Data", *CHOICES], rows)


if __name__ == "__main__":
    main()
