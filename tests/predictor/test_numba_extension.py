"""Compiled code owns a reference to each predictor that it holds."""

import gc
import weakref

import numba
import numpy as np
import pytest
from numba.experimental import jitclass

import fastnb

X, LABELS = np.array([[0.0], [1.0], [2.0], [3.0]]), [0, 0, 1, 1]


def hold_in_list(predictor):
    predictors = numba.typed.List([predictor])
    assert predictors[0] is predictor
    predict_first = numba.njit(lambda predictors, row: predictors[0].predict_index(row))
    return (predict_first(predictors, row) for row in X)


def hold_in_jitclass(predictor):
    @jitclass([("predictor", numba.typeof(predictor))])
    class Service:
        def __init__(self, predictor):
            self.predictor = predictor

        def predict_row(self, row):
            return self.predictor.predict_index(row)

    service = Service(predictor)
    return (service.predict_row(row) for row in X)


@numba.njit
def generate_indices(predictor, rows):
    for index in range(len(rows)):
        yield predictor.predict_index(rows[index])


def hold_in_generator(predictor):
    return generate_indices(predictor, X)


@pytest.mark.parametrize("hold", [hold_in_list, hold_in_jitclass, hold_in_generator])
def test_container_keeps_the_predictor_alive_and_then_releases_it(hold):
    predictor = fastnb.GaussianNB().fit(X, LABELS).compile()
    indices, reference = hold(predictor), weakref.ref(predictor)
    del predictor
    gc.collect()
    assert reference() is not None
    assert list(indices) == LABELS
    del indices
    gc.collect()
    assert reference() is None
