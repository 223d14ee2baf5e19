"""Each likelihood against plain loops, and the rules that pick one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import naive_bayes

from fastnb import MixedNB
from fastnb.likelihoods import LIKELIHOODS
from fastnb.model.mixed import NUMERIC
from tests.assertions import assert_distribution, assert_scores
from tests.mixed import naive
from tests.mixed.tables import COUNTS_ONLY, assert_matches, draw_table, take_rows

pytestmark = pytest.mark.kernels
each_likelihood = pytest.mark.parametrize(
    "likelihood", [name for name in LIKELIHOODS if name != "tokens"]
)


def assign_columns(likelihood):
    names = ["visits", "calls", "member"] + ["height", "income"] * (likelihood not in COUNTS_ONLY)
    return dict.fromkeys(names, likelihood)


def fit_and_compare(X, y, weights=None, new=None, **parameters):
    model = MixedNB(**parameters).fit(X, y, weights)
    reference = naive.MixedNB(**parameters).fit(X, y, weights)
    for rows in (X, new or take_rows(X, [0])):
        assert_matches(model, reference, rows)
    return model


@each_likelihood
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([3, 8, 40, 200]),
    n_classes=st.sampled_from([1, 2, 3, 9]),
    missing=st.sampled_from([0, 0.2, 0.8]),
    weighted=st.booleans(),
    alpha=st.sampled_from([0.01, 1, 3]),
    var_smoothing=st.sampled_from([1e-9, 0.1]),
    ddof=st.sampled_from([0, 1]),
)
def test_matches_reference(likelihood, seed, n_rows, n_classes, missing, weighted, **parameters):
    X, y = draw_table(n_rows, n_classes, seed, missing)
    weights = np.random.default_rng(seed).choice([0, 0.3, 1, 2.5], n_rows) + (np.arange(n_rows) < 1)
    new, _ = draw_table(20, 4, seed + 1)
    fit_and_compare(
        X, y, weights if weighted else None, new, columns=assign_columns(likelihood), **parameters
    )


@pytest.mark.parametrize("numeric", NUMERIC)
def test_numeric_applies_to_numbers_alone(numeric):
    likelihoods = fit_and_compare(
        *draw_table(300), numeric=numeric, priors=[0.2, 0.3, 0.5]
    ).likelihoods_
    assert likelihoods["colour"] == likelihoods["member"] == "categorical"
    expected = {"gaussian", "binned"} if numeric == "auto" else {numeric}
    assert {likelihoods[name] for name in ("height", "income", "visits", "calls")} == expected


@pytest.mark.parametrize("numeric", ["binned", "auto"])
@pytest.mark.parametrize(
    "reshape",
    [
        pytest.param(lambda x: x, id="both-signs"),
        pytest.param(lambda x: 1.7e9 + 1e6 * x, id="offset"),
        pytest.param(lambda x: np.exp(4 * x), id="heavy-tail"),
        pytest.param(lambda x: np.append(x[:-1], 1e30), id="outlier"),
    ],
)
def test_more_values_than_keys(numeric, reshape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2500)
    y = (np.sin(3 * x) + rng.normal(0, 0.5, len(x)) > 0).astype(int)
    new = {"x": reshape(np.linspace(-5, 5, 500)).tolist()}
    model = fit_and_compare({"x": reshape(x).tolist()}, y, new=new, numeric=numeric)
    assert model.score({"x": reshape(x)}, y) > 0.8


def test_a_cut_falls_midway_and_belongs_to_the_lower_bin():
    model = MixedNB(numeric="binned").fit({"x": [1] * 10 + [4] * 10}, [0] * 10 + [1] * 10)
    proba = model.predict_proba({"x": [-1e300, 2.5, np.nextafter(2.5, 3), 1e300]})
    assert_allclose(proba[:, 0], [11 / 12, 11 / 12, 1 / 12, 1 / 12])


def test_neighbouring_floats_are_cut_apart():
    x = [0.1, np.nextafter(0.1, 1), np.nextafter(np.nextafter(0.1, 1), 1)] * 10
    assert (
        MixedNB(numeric="binned").fit({"x": x}, [0, 1, 2] * 10).score({"x": x}, [0, 1, 2] * 10) == 1
    )


def test_noise_gets_one_bin():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 3)), rng.integers(2, size=500)
    model = MixedNB(numeric="binned").fit(X, y)
    assert_allclose(model.predict_proba(X), np.tile(model.class_prior_, (500, 1)))


@pytest.mark.parametrize(
    ("likelihood", "peer"),
    [
        ("gaussian", naive_bayes.GaussianNB(var_smoothing=0)),
        ("multinomial", naive_bayes.MultinomialNB()),
        ("bernoulli", naive_bayes.BernoulliNB()),
        ("categorical", naive_bayes.CategoricalNB()),
    ],
)
def test_one_block_is_sklearns_model(likelihood, peer):
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(300, 20)), rng.integers(3, size=300)
    model = MixedNB(dict.fromkeys(range(20), likelihood), var_smoothing=0).fit(X, y)
    assert_scores(model, X, peer.fit(X, y).predict_joint_log_proba(X))


@each_likelihood
def test_a_weight_is_that_many_copies(likelihood):
    X, y = draw_table(120)
    weights = np.random.default_rng(0).integers(4, size=120)
    rows, model = np.arange(120).repeat(weights), MixedNB(assign_columns(likelihood), ddof=1)
    joint = model.fit(take_rows(X, rows), y[rows]).predict_joint_log_proba(X)
    assert_scores(model.fit(X, y, weights), X, joint)


@each_likelihood
def test_a_row_with_no_values_gets_the_prior(likelihood):
    X, y = draw_table()
    model = MixedNB(assign_columns(likelihood)).fit(X, y)
    assert_scores(model, {name: [None] for name in X}, np.log([np.bincount(y) / len(y)]))


@each_likelihood
def test_no_smoothing_still_gives_probabilities(likelihood):
    X, y = draw_table(12, 4, missing=0.5)
    model = MixedNB(assign_columns(likelihood), alpha=0, var_smoothing=0).fit(X, y)
    assert_distribution(model.predict_proba(draw_table(200, 4, seed=1)[0]))


def test_an_unseen_level_is_no_evidence():
    X, y = draw_table()
    model = MixedNB({"visits": "categorical"}).fit(X, y)
    unseen = X | {"colour": ["mauve"] * len(y), "visits": [-1] * len(y)}
    absent = X | {"colour": [None] * len(y), "visits": [None] * len(y)}
    assert_scores(model, unseen, model.predict_joint_log_proba(absent))


@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_gaussian_posterior_is_scale_invariant(factor):
    X, y = draw_table(missing=0)
    scaled, model = X | {"income": factor * np.array(X["income"])}, MixedNB(numeric="gaussian")
    proba = model.set_params(var_smoothing=0.01).fit(X, y).predict_proba(X)
    assert_allclose(model.fit(scaled, y).predict_proba(scaled), proba, atol=1e-9)


@pytest.mark.parametrize("numeric", ["gaussian", "auto"])
def test_constant_column_is_no_evidence(numeric):
    X, y = draw_table()
    weights, model = np.linspace(0.1, 3, len(y)), MixedNB(numeric=numeric)
    proba = model.fit(X, y, weights).predict_proba(X)
    model.fit(X | {"same": [0.1] * len(y)}, y, weights)
    assert_allclose(model.predict_proba(X | {"same": [1e6] * len(y)}), proba, atol=1e-9)


@pytest.mark.parametrize("ddof", [0, 1])
def test_single_row_class_uses_pooled_variance(ddof):
    model = MixedNB(ddof=ddof).fit({"x": [0.0, 1, 2, 1, 10]}, list("aaaab"))
    assert model.predict({"x": [-1, 3, 8.5, 12]}).tolist() == list("aabb")


def test_class_without_values_uses_column_moments():
    X = {"x": [0.0, 1, 2, 7, 8, 9, None, None, None], "kind": list("ppppppqqq")}
    model = MixedNB().fit(X, list("aaabbbccc"))
    assert model.predict({"x": [1, 8, 4.5], "kind": list("ppq")}).tolist() == list("abc")


def test_threads_change_nothing():
    X, y = draw_table(2000, missing=0.1)
    X, y = {name: np.array(values * 30, object) for name, values in X.items()}, np.tile(y, 30)
    joint = MixedNB(n_jobs=1).fit(X, y).predict_joint_log_proba(X)
    assert_scores(MixedNB(n_jobs=2).fit(X, y), X, joint)
