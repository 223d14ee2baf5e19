"""Data sets for each estimator, for tests that split them and merge the results."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastnb
from tests.assertions import assert_same_attributes, assert_scores
from tests.cases import FAMILIES, Family, make_string_labels
from tests.mixed.tables import draw_table

EVERY_LIKELIHOOD = {
    "height": "gaussian",
    "income": "binned",
    "visits": "multinomial",
    "calls": "multinomial",
    "member": "bernoulli",
    "claims": "poisson",
}


@dataclass(frozen=True)
class Subject:
    """An estimator, and a container for its rows. Without a family it is `MixedNB`."""

    label: str
    family: Family | None = None
    sparse: bool = False
    parameters: dict = field(default_factory=dict)

    def __repr__(self):
        return self.label

    def make_estimator(self):
        return self.family.make_fastnb() if self.family else fastnb.MixedNB(**self.parameters)

    def draw_data(self, n_rows=90, n_classes=3, seed=0):
        """X, labels that are strings, and weights of which some are 0."""
        if self.family:
            X, y = self.family.draw_data(n_rows, 5, n_classes, seed=seed)
            X = sp.csr_array(X) if self.sparse else X
        else:
            columns, y = draw_table(n_rows, n_classes, seed)
            X = pd.DataFrame(columns | {"claims": columns["visits"][::-1]})
            X["member"] = X["member"].astype("boolean")
        weights = np.random.default_rng(seed).choice([0, 0.3, 1, 2.5], n_rows)
        weights[0] = 1
        return X, make_string_labels(y), weights

    def assert_equal(self, model, expected, X):
        assert type(model) is type(expected)
        assert_array_equal(model.classes_, expected.classes_)
        if self.family:
            assert_same_attributes(self.family, model, expected)
        else:
            assert model.likelihoods_ == expected.likelihoods_
        assert_scores(model, X, expected.predict_joint_log_proba(X))
        assert_allclose(model.predict_proba(X), expected.predict_proba(X), rtol=0, atol=1e-9)


DENSE = [Subject(family.name, family) for family in FAMILIES]
SPARSE = [Subject(f"{family.name}-sparse", family, sparse=True) for family in FAMILIES]
MIXED = [Subject("MixedNB"), Subject("MixedNB-named", parameters={"columns": EVERY_LIKELIHOOD})]
each_subject = pytest.mark.parametrize("subject", DENSE + SPARSE + MIXED, ids=repr)


def select_rows(data, rows):
    """Select `rows` from each of X, y and the weights."""
    return tuple(getattr(part, "iloc", part)[rows] for part in data)


def split_randomly(rng, data, n_parts):
    """Split into parts of random sizes; if sorted by class, some parts lack classes."""
    y = data[1]
    order = y.argsort() if rng.random() < 0.5 else rng.permutation(len(y))
    boundaries = np.sort(rng.choice(np.arange(1, len(y)), min(n_parts, len(y)) - 1, replace=False))
    return [select_rows(data, rows) for rows in np.split(order, boundaries)]
