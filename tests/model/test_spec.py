"""Specs depend only on their parameters and on the likelihoods that they use."""

import pickle

import numpy as np

from fastnb import MixedNB
from fastnb.likelihoods import LIKELIHOODS


def test_a_pickle_does_not_need_unused_likelihoods(monkeypatch):
    class Unpicklable(LIKELIHOODS["poisson"]):
        name = "unpicklable"

    X = {"x": [0.5, 1.5, 8, 12]}
    with monkeypatch.context() as patch:
        patch.setitem(LIKELIHOODS, "unpicklable", Unpicklable)
        model = MixedNB().fit(X, list("aabb"))
        data = pickle.dumps(model)
    np.testing.assert_array_equal(pickle.loads(data).predict_proba(X), model.predict_proba(X))
