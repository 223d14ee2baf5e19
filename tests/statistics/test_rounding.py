"""`forget` gives the model of the remaining rows or raises, whatever was forgotten before."""

import io
import pickle

import numpy as np
import pytest

import fastnb
from fastnb import BernoulliNB, CategoricalNB, GaussianNB, MixedNB, MultinomialNB

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=200)
X = np.abs(RNG.normal(Y[:, None], size=(200, 2)))


def reload_model(model):
    fastnb.save(model, file := io.BytesIO())
    return fastnb.load(io.BytesIO(file.getvalue()))


STEPS = {
    "none": lambda model: model,
    "file": reload_model,
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "merge": lambda model: fastnb.merge([model, model]).decay(0.5),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("ratio", [10, 1e3])
@pytest.mark.parametrize("model", [GaussianNB(), MixedNB(numeric="gaussian"), MultinomialNB()])
def test_extreme_values_in_turn(model, ratio, step):
    values = 1e15 / ratio ** np.arange(round(15 / np.log10(ratio))) / 3
    rows = np.column_stack([values, np.ones(len(values))])
    model.fit(np.vstack([X, rows]), np.append(Y, [0] * len(rows)))
    with pytest.raises(ValueError, match="Column 0 has a value so"):
        for row in rows:
            model = STEPS[step](model.forget([row], [0]))


def test_outlier_in_another_class_does_not_hide_a_lost_variance():
    model = GaussianNB().fit(X, Y).partial_fit([[1e8, 1], [1e13, 1]], [0, 1])
    model.forget([[1e8, 1]], [0])
    model.partial_fit([[1e8, 1]], [1]).partial_fit(X, Y)
    with pytest.raises(ValueError, match="so extreme"):
        model.forget([[1e13, 1]], [1])


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("weights", [[1e13], [1e13, 1e10, 1e7, 1e4]])
@pytest.mark.parametrize("estimator", [BernoulliNB, CategoricalNB, MultinomialNB])
def test_extreme_weights(estimator, weights, step):
    codes, weights = X.astype(int), np.array(weights) / 3
    model = estimator().fit(codes, Y, np.full(len(Y), 0.1))
    model.partial_fit([[1, 1]] * len(weights), [0] * len(weights), sample_weight=weights)
    with pytest.raises(ValueError, match="so large"):
        for weight in weights:
            model = STEPS[step](model.forget([[1, 1]], [0], [weight]))


@pytest.mark.parametrize("estimator", [GaussianNB, MultinomialNB, MixedNB])
def test_sliding_window_is_not_refused(estimator):
    weights = np.random.default_rng(1).random(len(Y))
    model = estimator().fit(X[:20], Y[:20], weights[:20])
    for start in range(0, 180, 4):
        new, old = slice(start + 20, start + 24), slice(start, start + 4)
        model.partial_fit(X[new], Y[new], sample_weight=weights[new])
        model.forget(X[old], Y[old], weights[old])
    expected = estimator().fit(X[180:], Y[180:], weights[180:])
    assert np.allclose(reload_model(model).class_count_, expected.class_count_)
    if estimator is not MixedNB:
        assert np.allclose(model.predict_proba(X), expected.predict_proba(X))
