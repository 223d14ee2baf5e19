"""The numerical results of `explain`."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastnb import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MixedNB, MultinomialNB
from fastnb.datasets import load_watermelon
from fastnb.explanation import contributions
from tests.cases import DISCRETE
from tests.memory import measure_peak_memory


def assert_contributions_sum_to_joint(model, X, joint=None):
    explanation = model.explain(X)
    joint = model.predict_joint_log_proba(X) if joint is None else joint
    total = explanation.base + explanation.contributions.sum(axis=1)
    assert_allclose(total, joint, rtol=1e-9, atol=1e-9, equal_nan=False)
    assert_array_equal(explanation.joint_log_proba, total)
    assert_allclose(explanation.proba, model.predict_proba(X), atol=1e-9)
    assert_array_equal(explanation.predictions, model.predict(X))
    for row in range(min(len(explanation), 5)):
        steps = explanation.evidence(row, max_features=2)
        assert_allclose(steps.joint_log_proba, joint[row], rtol=1e-9, atol=1e-9)
    return explanation


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sp.csr_array, sp.coo_matrix])
def test_contributions_sum_to_sklearns_joint(family, layout, monkeypatch):
    monkeypatch.setattr(contributions, "_BLOCK_SIZE", 50)
    X, y = family.draw_data()
    X[::2, 1] = X[3] = 0
    joint = family.make_sklearn().fit(X, y).predict_joint_log_proba(X)
    assert_contributions_sum_to_joint(family.make_fastnb().fit(X, y), layout(X), joint)


@pytest.mark.parametrize("n_classes", [3, 7])
def test_a_contribution_is_the_score_of_its_feature_alone(family, n_classes):
    X, y = family.draw_data(n_classes=n_classes)
    explanation, theirs = family.make_fastnb().fit(X, y).explain(X), family.make_sklearn().fit(X, y)
    for j, x in enumerate(X.T[:, :, None]):
        if family.name == "GaussianNB":
            expected = stats.norm.logpdf(x, theirs.theta_[:, j], theirs.var_[:, j] ** 0.5)
        elif family.name == "CategoricalNB":
            expected = theirs.feature_log_prob_[j].T[x[:, 0].astype(int)]
        elif family.name == "BernoulliNB":
            expected = stats.bernoulli.logpmf(x > 0, np.exp(theirs.feature_log_prob_[:, j]))
        else:
            expected = x * theirs.feature_log_prob_[:, j]
        assert_allclose(explanation.contributions[:, j], expected, rtol=1e-9)
    prior = np.log(np.bincount(y) / len(y)) * (family.name != "ComplementNB")
    assert_allclose(explanation.base, np.tile(prior, (len(y), 1)))


def test_sparse_contributions_are_the_dense_ones_of_the_stored_values(family):
    X, y = family.draw_data()
    X[::2, 1] = X[3] = 0
    model = family.make_fastnb().fit(X, y)
    expected, sparse = model.explain(X).contributions * (X != 0)[..., None], sp.csr_array(X)
    explanation = model.explain(sparse)
    assert_array_equal(explanation.contributions.toarray(), expected)
    assert_allclose(np.sum(explanation.contributions, axis=0), expected.sum(axis=0))
    assert_allclose(explanation.contributions.sum(axis=-1).toarray(), expected.sum(axis=2))
    assert_array_equal(explanation.for_class(2).toarray(), expected[:, :, 2])
    assert_array_equal(explanation[[7, 3, 2]].contributions.toarray(), expected[[7, 3, 2]])


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("family", DISCRETE, ids=repr)
def test_infinite_contributions_sum_to_the_joint(family, layout):
    X, y = np.array([[1.0, 0, 0], [1, 0, 1], [0, 1, 0], [0, 1, 1]]), [0, 0, 1, 1]
    rows = np.array([[a, b, c] for a in (0, 1.0) for b in (0, 1) for c in (0, 1)])
    explanation = assert_contributions_sum_to_joint(
        family.make_fastnb(alpha=0).fit(X, y), layout(rows)
    )
    assert np.isinf(explanation.joint_log_proba).any()
    assert "nan" not in str(explanation.report(max_rows=None))


def test_large_terms_of_implicit_zeros_cause_no_cancellation_error():
    rng = np.random.default_rng(0)
    X, y = rng.normal([1e15, 1.7e9, 0, 0], size=(40, 4)), np.arange(40) % 2
    X[::3, 2] = X[1::2, 3] = 0
    model = GaussianNB().fit(X, y)
    explanation = model.explain(sp.csr_array(X))
    zeros = stats.norm.logpdf(0, model.theta_, model.var_**0.5)
    assert_allclose(explanation.base, np.log(0.5) + (X == 0) @ zeros.T, rtol=1e-12)
    assert_allclose(explanation.joint_log_proba, model.predict_joint_log_proba(X), rtol=1e-9)


def test_duplicate_entries_are_summed_without_modifying_the_input(family):
    model = family.make_fastnb().fit(*family.draw_data(n_features=3))
    X = sp.csr_array(([1.0, 2, 1, -1, 1, 0], [2, 0, 2, 1, 1, 0], [0, 5, 6]), shape=(2, 3))
    before = X.data.copy(), X.indices.copy()
    assert_contributions_sum_to_joint(
        model, X, model.predict_joint_log_proba([[2.0, 0, 2], [0, 0, 0]])
    )
    assert_array_equal((X.data, X.indices), before)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("threshold", [0.1, 0.7])  # float32 rounds one up and the other down
def test_float32_is_binarized_as_in_predict(layout, threshold):
    boundary = np.float32(threshold)
    X = np.array([[boundary, 1], [np.nextafter(boundary, 1), 0], [0, boundary], [1, 1]], np.float32)
    model = BernoulliNB(binarize=threshold).fit(X, [0, 1, 0, 1])
    assert_contributions_sum_to_joint(
        model, layout(X), model.predict_joint_log_proba((boundary < X) * 1.0)
    )


@pytest.mark.parametrize(
    ("model", "row"),
    [
        (GaussianNB(), [[np.nan, 1]]),
        (MultinomialNB(), sp.csr_array([[np.inf, 1]])),
        (ComplementNB(), [[1.0, 1, 1]]),
        (CategoricalNB(), [[-1.0, 0]]),
        (BernoulliNB(binarize=None), [[2.0, 0]]),
        (MultinomialNB(), sp.csr_array(([1.0], [5], [0, 1]), shape=(1, 2))),
        (MixedNB({0: "poisson"}), [[-1.0, 0]]),
        (MixedNB(), [["text", 0]]),
    ],
)
def test_bad_rows_raise_as_in_predict(model, row):
    model.fit([[0.0, 1], [1, 0]], [0, 1])
    with pytest.raises(ValueError) as expected:
        model.predict(row)
    with pytest.raises(ValueError) as raised:
        model.explain(row)
    assert str(raised.value) == str(expected.value)


@pytest.mark.parametrize("library", [dict, pd.DataFrame, pl.DataFrame])
def test_every_likelihood_of_a_mixed_table(library):
    rng, y = np.random.default_rng(1), np.arange(90) % 3
    columns = {"a": "multinomial", "b": "gaussian", "c": "poisson", "d": "binned", "e": "ignore"}
    columns |= {"f": "bernoulli", "g": "multinomial", "h": "categorical"}
    X = {name: rng.poisson(1 + 2 * y).astype(float) for name in columns}
    for values in X.values():
        values[rng.random(90) < 0.1] = np.nan
    X["text"] = [str(number) for number in rng.poisson(y)]
    model = MixedNB(columns).fit(library(X), y)
    X["text"][:2] = "new", None
    explanation = assert_contributions_sum_to_joint(model, library(dict(reversed(X.items()))))
    assert list(explanation.features) == list(X)
    assert not explanation.contributions[:2, -1].any()
    assert not explanation.contributions[:, 4].any()
    rates = [(np.nansum(X["c"][y == c]) + 1) / np.isfinite(X["c"][y == c]).sum() for c in range(3)]
    expected = np.nan_to_num(stats.poisson.logpmf(X["c"][:, None], rates))
    assert_allclose(explanation.contributions[:, 2], expected)


@pytest.mark.parametrize(
    ("alpha", "ddof", "good", "bad"),
    [(0, 1, 0.0523787189, 6.85842403e-5), (1, 0, 0.0216587546, 4.94475069e-5)],
)
def test_the_watermelons_product(alpha, ddof, good, bad):
    X, y = load_watermelon()
    model = MixedNB(numeric="gaussian", alpha=alpha, ddof=ddof, var_smoothing=0).fit(X, y)
    assert_allclose(np.exp(model.explain(X).joint_log_proba[0]), [bad, good], rtol=1e-8)


def test_the_watermelons_are_those_of_the_published_table(test_data):
    X, y = load_watermelon()
    assert pl.read_csv(test_data / "data/watermelon.csv").equals(pl.DataFrame(X | {"label": y}))


def test_evidence_between_any_two_classes():
    X, y = DISCRETE[0].draw_data(n_features=40)
    model = MultinomialNB().fit(X, y)
    joint, explanation = model.predict_joint_log_proba(X)[4], model.explain(X)
    evidence = explanation.evidence(4, max_features=3, favoured=2, rival=0)
    log_ratios = X[4] * (model.feature_log_prob_[2] - model.feature_log_prob_[0])
    strongest = [f"x{j}" for j in np.argsort(-np.abs(log_ratios))[:3]]
    assert [step.name for step in evidence.steps] == ["prior", *strongest, "37 other features"]
    assert evidence.total == pytest.approx(joint[2] - joint[0])
    default = explanation.evidence(4)
    assert [default.favoured, default.rival] == np.argsort(-joint)[:2].tolist()
    with pytest.raises(ValueError, match="not one of the classes"):
        explanation.evidence(rival=7)
    with pytest.raises(IndexError, match="row 60 is out of range"):
        explanation.evidence(60)


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_an_explanation_is_independent_of_later_changes_to_input_and_model(layout):
    X, y = DISCRETE[0].draw_data()
    model, rows = BernoulliNB().fit(X, y), layout(X)
    explanation = model.explain(rows)
    text = str(explanation)
    rows *= 3
    model.partial_fit(X[::-1], y)
    for copied in (
        explanation,
        copy.deepcopy(explanation),
        pickle.loads(pickle.dumps(explanation)),
    ):
        assert str(copied) == text
    assert [one.predictions[0] for one in explanation] == explanation.predictions.tolist()
    assert_array_equal(explanation[y == 1].base, explanation.base[y == 1])


def test_sparse_row_memory_is_independent_of_the_column_count(family):
    width = 100_000
    X = sp.csr_array(([1.0, 2, 1], [5, 70_000, 99_999], [0, 2, 3]), shape=(2, width))
    model = family.make_fastnb().fit(X, [0, 1])
    assert measure_peak_memory(lambda: str(model.explain(X))) < width


@pytest.mark.parametrize("dtype", ["M8[ns]", "M8[D]", "m8[ns]", "U1", "f4"])
def test_for_class_accepts_every_label_dtype(dtype):
    X = [[1, 2], [3, 1]]
    model = MultinomialNB().fit(X, np.arange(2).astype(dtype))
    explanation = model.explain(X)
    assert_array_equal(explanation.for_class(model.classes_[1]), explanation.contributions[..., 1])
