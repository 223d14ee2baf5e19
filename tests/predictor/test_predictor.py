"""The predictor gives the estimator's answers, to the bit, however a row arrives."""

import datetime as dt
import pickle
from collections import Counter, defaultdict

import numba
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numba.core import errors
from numba.core.runtime import _nrt_python, rtsys
from numpy.testing import assert_array_equal

import fastnb
from tests.cases import GAUSSIAN


def fit_model(family, width=37, n_classes=5, labels=None):
    rng = np.random.default_rng(width)
    y = np.arange(90) % n_classes
    X = family.draw(rng, y, n_classes, width).astype(float)
    return getattr(fastnb, family.name)().fit(X, y if labels is None else labels[y]), X


@numba.njit(nogil=True)
def score_rows(predictor, X, labels, proba):
    for i in range(len(X)):
        labels[i] = predictor.predict_one(X[i])
        predictor.predict_proba_one(X[i], proba[i])


@pytest.mark.parametrize("width", [1, 17, 300])
def test_one_row_equals_the_batch(family, width):
    model, X = fit_model(family, width, labels=np.array(list("abcde")))
    predictor = model.compile()
    for rows in (
        X,
        np.asfortranarray(X),
        X.astype("f4"),
        X.astype("i2"),
        X.astype(">f8"),
        X.tolist(),
    ):
        assert [predictor.predict_one(row) for row in rows] == model.predict(rows).tolist()
        assert_array_equal(
            [predictor.predict_proba_one(r) for r in rows], model.predict_proba(rows)
        )
    sparse = sp.csr_array(X)
    for row in (sparse[[3]], sp.csr_matrix(X)[3], sp.coo_array(X[3]), sp.dok_array(X[3])):
        assert_array_equal(predictor.predict_proba_one(row), model.predict_proba(sparse)[3])
        assert predictor.predict_one(row) == model.predict(sparse)[3]


def test_rows_of_a_mixed_table():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=400)
    frame = pd.DataFrame(
        {
            "id": [f"row {i}" for i in range(400)],
            "word": pd.Series(np.array(list("abcd"))[y + rng.integers(2, size=400)]).where(
                y + 1 < 9
            ),
            "flag": rng.random(400) < y / 3,
            "normal": np.where(rng.random(400) < 0.1, np.nan, rng.normal(y)),
            "skewed": np.exp(3 * rng.normal(y)),
            "day": [
                dt.datetime(2020, 1, 1) + dt.timedelta(days=int(d)) for d in rng.poisson(5 + y)
            ],
        }
    )
    for table in (frame, frame.drop(columns="day")):
        model = fastnb.MixedNB().fit(table, y)
        table = table[:30].copy()
        table.loc[:5, "word"] = ["new", None] * 3
        predictor, expected = model.compile(), model.predict_proba(table)
        records = table.drop(columns="id").assign(other=1).to_dict("records")
        for rows in (records, table.to_numpy().tolist(), [row for _, row in table.iterrows()]):
            assert_array_equal([predictor.predict_proba_one(row) for row in rows], expected)
    with pytest.raises(ValueError, match="lacks the column 'word'"):
        predictor.predict_one({"flag": True})
    with pytest.raises(ValueError, match="'normal'"):
        predictor.predict_one(records[0] | {"normal": "tall"})


def test_bad_rows_are_refused(family):
    model, X = fit_model(family)
    predictor = model.compile()
    bad = [(X[0, 1:], "36 features"), (X[0] * np.nan, "NaN"), ([np.inf] * 37, "infinity")]
    for row, cause in [*bad, (X[:2], "one row"), ({"a": 1}, "no column names"), (3, "sequence")]:
        for call in (predictor.predict_one, predictor.predict_proba_one):
            with pytest.raises(ValueError, match=cause):
                call(row)


def test_a_frame_in_another_order_is_matched_or_refused():
    frame, y = (
        pd.DataFrame(np.random.default_rng(0).random((20, 2)), columns=["a", "b"]),
        [0, 1] * 10,
    )
    mixed = fastnb.MixedNB().fit(frame, y)
    assert_array_equal(mixed.compile().predict_proba(frame[["b", "a"]]), mixed.predict_proba(frame))
    with pytest.raises(ValueError, match="names should match"):
        fastnb.GaussianNB().fit(frame, y).compile().predict(frame[["b", "a"]])


@pytest.mark.parametrize("name", ["GaussianNB", "BernoulliNB", "MixedNB"])
def test_named_rows_match_by_name(name):
    X = np.random.default_rng(0).integers(4, size=(60, 3)) / 10
    frame = pd.DataFrame(X, columns=list("abc"), dtype="f4")
    model = getattr(fastnb, name)(**{"binarize": 0.1} if name == "BernoulliNB" else {})
    predictor = model.fit(frame, np.arange(60) % 3).compile()
    turned = frame[list("cba")]
    records = turned.to_records(index=False)
    for i, expected in enumerate(model.predict_proba(frame)[:8]):
        one = frame[i : i + 1]
        for row in (turned.iloc[i], records[i], records[i : i + 1], one, pa.table(one)):
            assert_array_equal(predictor.predict_proba_one(row), expected, strict=True)
    with pytest.raises(ValueError, match="same name"):
        predictor.predict_one(pd.Series([1, 2, 3, 4], list("abca")))
    with pytest.raises(ValueError, match="one row"):
        predictor.predict_one(frame[:3])
    for row in (defaultdict(int, b=2), Counter(b=2), pa.array([0, 2, 0])):
        size = len(row)
        assert_array_equal(predictor.predict_proba_one(row), predictor.predict_proba_one([0, 2, 0]))
        assert len(row) == size


def test_invalid_row_types_are_rejected():
    predictor = fastnb.MixedNB().fit([[0, 1], [2, 3]], [0, 1]).compile()
    for row in ({1, 2}, b"ab", {"a": 1, "b": 2}.keys()):
        with pytest.raises(ValueError, match="must be a sequence"):
            predictor.predict_one(row)
    with pytest.raises(ValueError, match="too large"):
        predictor.predict_one([10**400, 1])


def test_out_keeps_labels_exact_and_may_be_adjacent_to_the_input():
    model, X = fit_model(GAUSSIAN, labels=np.arange(5) + 2**60)
    predictor = model.compile()
    assert_array_equal(predictor.predict(X, np.empty(90, object)), model.predict(X))
    for dtype in ("f8", "U30", "m8[s]"):
        with pytest.raises(ValueError, match="dtype int64"):
            predictor.predict(X, np.empty(90, dtype))
    both = np.hstack([X, np.empty((90, 5))])
    assert_array_equal(predictor.predict_proba(both[:, :-5], both[:, -5:]), model.predict_proba(X))


def test_save_rejects_a_predictor(tmp_path):
    with pytest.raises(ValueError, match="save the estimator"):
        fastnb.save(fit_model(GAUSSIAN)[0].compile(), tmp_path / "m.fnb")


def test_out():
    model, X = fit_model(GAUSSIAN, labels=np.arange(5) * 3)
    predictor = model.compile()
    for out in (np.empty((90, 5)), np.empty((5, 90)).T):
        assert predictor.predict_proba(X, out) is out
        assert_array_equal(out, model.predict_proba(X))
    assert_array_equal(predictor.predict(X, np.empty(90, int)), model.predict(X))
    for out in (
        np.empty((89, 5)),
        np.empty((90, 5), "f4"),
        X[:, :5],
        np.broadcast_to(0.0, (90, 5)),
    ):
        with pytest.raises(ValueError, match="out must"):
            predictor.predict_proba(X, out)


def test_predictor_is_an_immutable_picklable_copy(family):
    model, X = fit_model(family)
    predictor, before = model.compile(), model.predict_proba(X)
    model.partial_fit(X, np.zeros(90, int))
    assert_array_equal(pickle.loads(pickle.dumps(predictor)).predict_proba(X), before)
    with pytest.raises(AttributeError):
        predictor.classes_ = None


def test_predictor_scores_every_input_type(family):
    model, X = fit_model(family, n_classes=13)
    predictor = model.compile()
    inputs = [abs(X).astype(dtype) for dtype in ("f8", "f4", "f2", "i1", "u8", "?")]
    inputs += [sp.csr_array(abs(X).astype("u2")), sp.csc_array(X), pd.DataFrame(X)]
    for rows in inputs:
        assert len(predictor.predict(rows)) == len(predictor.predict_proba(rows)) == 90
        assert len(predictor.predict(rows[:1])) == len(predictor.predict_proba(rows[:1])) == 1


@pytest.mark.kernels
def test_compiled_code_scores_rows_without_allocating():
    model, X = fit_model(GAUSSIAN, labels=np.arange(5) * 3)
    predictor, labels, proba = model.compile(), np.empty(90, int), np.empty((90, 5))
    _nrt_python.memsys_enable_stats()
    try:
        allocations = []
        for n_rows in (1, 1, 90):
            before = rtsys.get_allocation_stats().alloc
            score_rows(predictor, X[:n_rows], labels, proba)
            allocations.append(rtsys.get_allocation_stats().alloc - before)
    finally:
        _nrt_python.memsys_disable_stats()
    assert allocations[1] == allocations[2]
    assert_array_equal(labels, model.predict(X))
    assert_array_equal(proba, model.predict_proba(X))
    for rows, cause in ((X * np.nan, "NaN"), (X[:, 1:].copy(), "length")):
        with pytest.raises(ValueError, match=cause):
            score_rows(predictor, rows, labels, proba)
    with pytest.raises(ValueError, match="one element for each class"):
        score_rows(predictor, X, labels, proba[:, 1:].copy())


def test_compiled_code_with_text_classes_and_a_closure(family):
    model, X = fit_model(family, labels=np.array(list("abcde")))
    predictor, row = model.compile(), abs(np.asfortranarray(X)).astype("i4")[7]
    index = numba.njit(lambda x: predictor.predict_index(x))(row)
    assert model.classes_[index] == model.predict(row[None])[0]
    with pytest.raises(errors.TypingError, match="predict_index"):
        numba.njit(lambda x: predictor.predict_one(x))(row)
