"""`fit_batches` and `partial_fit` give the model of one fit, in flat memory."""

import gc
import weakref
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastnb import CategoricalNB, GaussianNB, MixedNB, MultinomialNB
from tests.assertions import assert_same_model
from tests.cases import BERNOULLI, COMPLEMENT, MULTINOMIAL, draw_documents, to_pandas_frame
from tests.memory import measure_peak_memory
from tests.parts import DENSE, MIXED, each_subject, select_rows, split_randomly

parametrize_count_models = pytest.mark.parametrize(
    "family", [MULTINOMIAL, COMPLEMENT, BERNOULLI], ids=repr
)


@each_subject
@given(seed=st.integers(0, 10**6), n_batches=st.integers(1, 12), weighted=st.booleans())
def test_any_split_into_batches(subject, seed, n_batches, weighted):
    rng, data = np.random.default_rng(seed), subject.draw_data(80, 4, seed)[: 2 + weighted]
    batches, whole = split_randomly(rng, data, n_batches), subject.make_estimator().fit(*data)
    subject.assert_equal(subject.make_estimator().fit_batches(iter(batches)), whole, data[0])
    model = subject.make_estimator()
    for X, y, *weights in batches:
        model.partial_fit(X, y, whole.classes_, *weights)
        if rng.random() < 0.3:  # using a model must not disturb its learning
            assert np.isfinite(model.predict_proba(X)).all()
    subject.assert_equal(model, whole, data[0])


@each_subject
def test_fit_batches_resets_and_skips_empty_or_zero_weight_batches(subject):
    X, y, weights = data = subject.draw_data()
    empty, zero_weight_batch = (
        select_rows(data, slice(0)),
        (*subject.draw_data(seed=1)[:2], 0 * weights),
    )
    model = subject.make_estimator().fit(subject.draw_data(seed=2)[0], np.arange(90) % 5)
    assert model.fit_batches([empty, zero_weight_batch, [X, y, weights], empty[:2]]) is model
    subject.assert_equal(model, subject.make_estimator().fit(*data), X)


@each_subject
def test_a_stream_that_fails_leaves_the_model_as_it_was(subject):
    X, y, _ = subject.draw_data()
    model = subject.make_estimator().fit(X, y)
    joint = model.predict_joint_log_proba(X)

    def generate_failing_batches():
        yield X, y
        raise OSError("The disk is gone.")

    narrower = getattr(X, "iloc", X)[:, 1:]
    for batches, error, message in [
        (generate_failing_batches(), OSError, "disk"),
        ([], ValueError, "no rows"),
        ([(X, y, np.zeros(90))], ValueError, "non-zero"),
        ([(X, y), (X,)], ValueError, "must be a tuple"),
        ([(X, y), (X, y[:0])], ValueError, "0 sample|inconsistent"),
        ([(X, y), (narrower, y)], ValueError, "4 features|lacks"),
        ([(X, y), (X, np.arange(90) % 2)], ValueError, "Mix of label"),
    ]:
        with pytest.raises(error, match=message):
            model.fit_batches(batches)
    assert_array_equal(model.predict_joint_log_proba(X), joint)


def test_later_frames_must_have_the_same_columns(family):
    X, y = family.draw_data()
    frame = to_pandas_frame(X)
    with pytest.raises(ValueError, match="names should match"):
        family.make_fastnb().fit_batches([(frame, y), (frame.iloc[:, ::-1], y)])


def test_parameter_shape_is_checked_at_the_first_batch():
    batches = [([[1, 2, 0]], [0]), ([[0, 1, 1]], [1])]
    for model in (MultinomialNB(alpha=[1, 2]), CategoricalNB(min_categories=[3, 3])):
        with pytest.raises(ValueError, match=r"alpha|min_categories"):
            model.fit_batches(stream := iter(batches))
        assert list(stream) == batches[1:]
    assert GaussianNB(priors=[0.25, 0.75]).fit_batches(batches).classes_.tolist() == [0, 1]


@each_subject
def test_partial_fit_rejects_undeclared_classes(subject):
    X, y, _ = subject.draw_data()
    model = subject.make_estimator().partial_fit(X, y, [*set(y), "unseen"])
    assert not model.predict_proba(X)[:, -1].any()
    with pytest.raises(ValueError, match="do not exist in the initial classes"):
        model.partial_fit(X, np.full(90, "other"))
    assert model.class_count_.sum() == 90


@pytest.mark.parametrize("subject", DENSE + MIXED, ids=repr)
def test_memory_does_not_grow_with_the_stream(subject):
    batch = subject.draw_data(400, 40)

    def peak(n_batches):
        return measure_peak_memory(
            lambda: subject.make_estimator().fit_batches([batch] * n_batches)
        )

    few = 60  # enough to fill the backlog of unmerged batches
    assert peak(5 * few) < 1.5 * peak(few)


@pytest.mark.parametrize("estimator", [GaussianNB, MixedNB])
def test_batch_is_released_before_the_next_is_requested(estimator):
    held = []

    def new_rows():
        assert not any(reference() is not None for reference in held)
        X = np.random.default_rng(len(held)).normal(size=(50, 3))
        held.append(weakref.ref(X))
        return X

    model = estimator().fit_batches((new_rows(), np.arange(50) % 2) for _ in range(4))
    assert model.class_count_.tolist() == [100, 100]


@parametrize_count_models
def test_small_batches_on_a_wide_vocabulary(family):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(5, size=1200), rng.integers(3, size=1200).astype(float)
    X = draw_documents(rng, y, 5000, 40)

    def batches():
        """Each batch is overwritten once it has been learned, as a reused buffer is."""
        for rows in np.split(np.arange(1200), 200):
            batch = X[rows], y[rows], weights[rows]
            yield batch
            batch[0].data[:] = batch[0].indices[:] = batch[1][:] = batch[2][:] = 1

    whole, model = family.make_sklearn().fit(X, y, weights), family.make_fastnb()
    for rows, labels, some_weights in batches():
        model.partial_fit(rows, labels, range(5), some_weights)
    for learned in (model, family.make_fastnb().fit_batches(batches())):
        assert_same_model(family, learned, whole, X[:50])


@parametrize_count_models
def test_a_small_batch_does_not_copy_a_large_model(family):
    rng, y = np.random.default_rng(0), np.arange(10)
    X = draw_documents(rng, y, 200_000, 40)
    model = family.make_fastnb().fit(X, y)
    assert measure_peak_memory(lambda: model.partial_fit(X, y)) < model.feature_count_.nbytes / 100


@pytest.mark.parametrize("convert", [MappingProxyType, pd.DataFrame, pl.DataFrame, pa.table])
def test_empty_batches_are_skipped_in_any_container(convert):
    x, y = np.array([0.0, 1, 8, 9]), [0, 0, 1, 1]
    batches = [(convert({"x": x[:n]}), y[:n]) for n in (0, 4, 0)]
    assert_array_equal(MixedNB().fit_batches([([], []), *batches]).class_count_, [2, 2])


def test_column_first_seen_in_later_batch_is_rejected():
    first, second = [{"x": 1.0}, {"x": 2.0}], [{"x": 1.0}, {"x": 2.0, "coupon": "red"}]
    with pytest.raises(ValueError, match=r"'coupon'.*earlier batches"):
        MixedNB().fit_batches([(first, [0, 1]), (second, [0, 1])])
    model = MixedNB().fit(first, [0, 1])
    with pytest.raises(ValueError, match=r"'coupon'.*earlier batches"):
        model.partial_fit(second, [0, 1])
    assert_array_equal(model.predict(second), [0, 1])


@pytest.mark.parametrize("estimator_type", [GaussianNB, MixedNB])
def test_scoring_releases_its_input_without_the_garbage_collector(estimator_type):
    column = np.arange(3000.0)
    model, reference = (
        estimator_type().fit(pa.table({"x": column}), column > 9),
        weakref.ref(column),
    )
    gc.disable()
    try:
        model.predict(pa.table({"x": column}))
        del column
        assert reference() is None
    finally:
        gc.enable()
