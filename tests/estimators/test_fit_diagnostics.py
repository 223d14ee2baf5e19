"""Overflow across batches, and parameters that have no effect."""

import warnings

import numpy as np
import pandas as pd
import pytest

from fastnb import ComplementNB, GaussianNB, MixedNB, MultinomialNB, merge


@pytest.mark.parametrize(
    ("estimator", "first", "second"),
    [
        (GaussianNB, 1e160, -1e160),
        (GaussianNB, 1.0, 1e160),
        (MixedNB, 1e160, 1.0),
    ],
)
def test_overflow_across_batches_is_rejected(estimator, first, second):
    batches, y = [np.full((1, 1), value) for value in (first, second)], [0]
    model = estimator().partial_fit(batches[0], y, classes=[0, 1])
    for call in (
        lambda: estimator().fit(np.concatenate(batches), y * 2),
        lambda: model.partial_fit(batches[1], y),
        lambda: merge([estimator().fit(X, y) for X in batches]),
        lambda: estimator().fit_batches((X, y) for X in batches),
    ):
        with pytest.raises(ValueError, match=r"overflow|too large"):
            call()
    assert model.class_count_.tolist() == [1, 0]


def test_complement_class_prior_warns():
    with pytest.warns(UserWarning, match="class_prior has no effect in ComplementNB"):
        ComplementNB(class_prior=[0.9, 0.1]).fit(np.eye(2), [0, 1])
    with warnings.catch_warnings(action="error"):
        ComplementNB().fit(np.eye(2), [0, 1])
        MultinomialNB(class_prior=[0.9, 0.1]).fit(np.eye(2), [0, 1])


def test_unsorted_prior_series_warns_in_drop_in():
    with pytest.warns(UserWarning, match="priors is matched .* by position"):
        GaussianNB(priors=pd.Series({"b": 0.9, "a": 0.1})).fit(np.eye(2), ["a", "b"])
