"""`merge` gives the model of one fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from fastnb import BernoulliNB, CategoricalNB, GaussianNB, MixedNB, MultinomialNB, merge
from tests.assertions import assert_same_model, assert_scores
from tests.mixed import naive
from tests.mixed.tables import assert_matches, draw_table, take_rows
from tests.parts import each_subject, select_rows, split_randomly

X2, Y2 = np.array([[1, 2], [3, 0], [0, 1], [2, 2]]), [0, 0, 1, 1]


def merge_in_random_order(rng, models):
    """Merge a few at a time, in a random tree."""
    while len(models) > 1:
        models = [models[i] for i in rng.permutation(len(models))]
        count = rng.integers(2, 5)
        models = [merge(models[:count]), *models[count:]]
    return models[0]


@each_subject
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([12, 60, 300]),
    n_classes=st.integers(1, 5),
    n_parts=st.integers(2, 9),
    weighted=st.booleans(),
)
def test_any_split_in_any_order(subject, seed, n_rows, n_classes, n_parts, weighted):
    rng, data = (
        np.random.default_rng(seed),
        subject.draw_data(n_rows, n_classes, seed)[: 2 + weighted],
    )
    # Unlike `fit`, `partial_fit` takes a part that has no weight.
    models = [
        subject.make_estimator().partial_fit(X, y, np.unique(y), *weights)
        for X, y, *weights in split_randomly(rng, data, n_parts)
    ]
    zero_weight_models = [model for model in models if not model.class_count_.any()]
    merged = merge_in_random_order(
        rng, [model for model in models if model not in zero_weight_models]
    )
    subject.assert_equal(
        merge([*zero_weight_models, merged]), subject.make_estimator().fit(*data), data[0]
    )


def test_against_the_reference_implementation(family):
    X, y = family.draw_data()
    model = merge(family.make_fastnb().fit(X[y == c], y[y == c]) for c in (2, 0, 1))
    assert_same_model(family, model, family.make_naive().fit(X, y), X)


def test_tables_with_different_levels_missing_values_and_column_orders():
    X, y = draw_table(120)
    X["height"][:40] = X["colour"][40:80] = [None] * 40
    X["colour"][80:90] = ["only here"] * 10
    columns, rng, models = {"visits": "poisson"}, np.random.default_rng(0), []
    for rows in np.split(np.arange(120), 3):
        frame = pd.DataFrame(take_rows(X, rows))
        frame = frame[rng.permutation(list(X))] if models else frame
        models.append(MixedNB(columns).fit(frame, y[rows]))
    assert_matches(merge(models), naive.MixedNB(columns).fit(X, y), X)


@pytest.mark.parametrize("model", [GaussianNB(), MixedNB(), MixedNB(numeric="binned")], ids=repr)
@pytest.mark.parametrize("offset", [0, 1e4, 1.7e9])
def test_parts_with_different_ranges(model, offset):
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=6000))
    y = (np.sin(2 * x) + rng.normal(0, 0.5, 6000) > 0).astype(int)
    X = np.column_stack([x, rng.normal(y), np.full(6000, 0.1)]) + offset
    parts = np.split(np.arange(6000), [1, 30, 900, 4000])
    merged = merge_in_random_order(rng, [clone(model).fit(X[i], y[i]) for i in parts])
    expected = clone(model).fit(X, y)
    # Beyond 10,000 deviations from zero, accuracy is limited by the means' rounding.
    tolerance = max(1e-9, 4 * np.spacing(offset))
    assert_allclose(merged.predict_proba(X), expected.predict_proba(X), rtol=0, atol=tolerance)


def test_parts_with_different_numbers_of_categories():
    parts = CategoricalNB().fit([[0, 7]], ["b"]), CategoricalNB().fit([[3, 1]], ["longer"])
    assert merge(parts).n_categories_.tolist() == [4, 8]
    assert merge(parts).classes_.tolist() == ["b", "longer"]


@each_subject
def test_inputs_are_unmodified_and_the_result_supports_partial_fit(subject):
    data = subject.draw_data()
    first, second, third = (select_rows(data, slice(i, i + 30)) for i in (0, 30, 60))
    models = [
        subject.make_estimator().fit(*first),
        subject.make_estimator().set_params(n_jobs=1).fit(*second),
    ]
    before = [model.predict_joint_log_proba(data[0]) for model in models]
    merged = merge(models).partial_fit(*third[:2], sample_weight=third[2])
    merge(models[:1]).partial_fit(*third[:2])
    subject.assert_equal(merged, subject.make_estimator().fit(*data), data[0])
    for model, joint in zip(models, before, strict=True):
        assert_array_equal(
            pickle.loads(pickle.dumps(model)).predict_joint_log_proba(data[0]), joint
        )


def test_parameters_are_those_that_the_models_were_fitted_with():
    parameters = {"alpha": np.array([0.5, 2]), "class_prior": [0.1, 0.9]}
    model = MultinomialNB(**parameters, n_jobs=1).fit(X2, Y2).set_params(alpha=9)
    merged = merge([model, MultinomialNB(**parameters).fit(X2, Y2)])
    assert (merged.alpha.tolist(), merged.n_jobs) == ([0.5, 2], 1)
    peer = naive_bayes.MultinomialNB(**parameters).fit(X2, Y2, np.full(4, 2))
    assert_scores(merged, X2, peer.predict_joint_log_proba(X2))


def make_frame(names):
    return pd.DataFrame(X2, columns=list(names))


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ((GaussianNB(), X2), (MixedNB(), X2), "GaussianNB and MixedNB"),
        ((GaussianNB(), X2), (naive_bayes.GaussianNB(), X2), "not sklearn"),
        ((MultinomialNB(), X2), (MultinomialNB(alpha=2), X2), "'alpha' differs: 1.0 and 2.0"),
        ((BernoulliNB(), X2), (BernoulliNB(binarize=1), X2), "'binarize'"),
        ((GaussianNB(), X2), (GaussianNB(priors=[0.5, 0.5]), X2), "'priors'"),
        ((MixedNB(), X2), (MixedNB({0: "poisson"}), X2), "'columns'"),
        ((GaussianNB(), X2), (GaussianNB(), X2[:, :1]), "2 features against 1"),
        ((GaussianNB(), X2), (GaussianNB(), make_frame("ab")), "column names"),
        ((GaussianNB(), make_frame("ab")), (GaussianNB(), make_frame("ba")), "another order"),
        (
            (MixedNB(), make_frame("ab")),
            (MixedNB(), make_frame("ac")),
            "'b', 'c' not in every model",
        ),
        (
            (MixedNB(), make_frame("ab")),
            (MixedNB(), make_frame("ab").astype(str)),
            "'a' holds numbers",
        ),
        (
            (MixedNB({0: "poisson"}), make_frame("ab")),
            (MixedNB({0: "poisson"}), make_frame("ba")),
            "'a'.*'b'",
        ),
    ],
)
def test_models_that_differ_are_refused(one, other, message):
    with pytest.raises(ValueError, match=message):
        merge([model.fit(X, Y2) for model, X in (one, other)])


def test_invalid_inputs_raise():
    with pytest.raises(ValueError, match="no models"):
        merge([])
    with pytest.raises(NotFittedError):
        merge([GaussianNB().fit(X2, Y2), GaussianNB()])
    with pytest.raises(ValueError, match="Mix of label"):
        merge([GaussianNB().fit(X2, y) for y in (Y2, list("aabb"))])
    with pytest.raises(ValueError, match="Number of priors"):
        merge([GaussianNB(priors=[0.5, 0.5]).fit(X2, y) for y in (Y2, [1, 1, 2, 2])])


def test_a_merged_model_shares_no_parameter_with_its_parts():
    part = MixedNB({0: "poisson"}, priors=[0.25, 0.75]).fit(X2, Y2)
    merged = merge([part, part])
    merged.priors[:], merged.columns[0] = 0.5, "ignore"
    assert part.class_prior_.tolist() == [0.25, 0.75]
    assert part.partial_fit(X2, Y2).likelihoods_[0] == "poisson"
