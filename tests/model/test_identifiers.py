"""The columns that `MixedNB` ignores by itself, and the warnings about them."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastnb
from fastnb import MixedNB, merge
from fastnb.statistics import levels
from tests.assertions import assert_scores
from tests.mixed.tables import draw_table, take_rows

pytestmark = pytest.mark.filterwarnings("ignore:(Column|Every column) :UserWarning")


def make_identifiers(n_rows, n_distinct=None):
    return [f"id{i % (n_distinct or n_rows)}@example.org" for i in range(n_rows)]


def make_table(column, name="x"):
    y = np.arange(len(column)) >= len(column) // 2
    return {name: column, "amount": y + np.arange(len(column)) % 3 / 2}, y


@pytest.mark.parametrize(
    ("column", "weight", "parameters", "expected"),
    [
        (make_identifiers(100, 90), 1, {}, "ignore"),
        (make_identifiers(100, 89), 1, {}, "categorical"),
        (make_identifiers(9), 1, {}, "categorical"),
        (make_identifiers(20) + [None] * 80, 1, {}, "ignore"),
        (make_identifiers(100), 50, {}, "ignore"),
        (make_identifiers(100, 20), 0.01, {}, "categorical"),
        (make_identifiers(100, 20), [1] * 20 + [0] * 80, {}, "ignore"),
        (make_identifiers(100), 1, {"columns": {"x": "categorical"}}, "categorical"),
        (make_identifiers(80) + [""] * 20, 1, {}, "ignore"),
        (make_identifiers(20) + ["none"] * 80, 7, {}, "ignore"),
        (make_identifiers(70) + ["", "n/a", "-"] * 10, 1, {}, "ignore"),
        (make_identifiers(15) + ["red", "green", "blue"] * 30, 1, {}, "categorical"),
        (make_identifiers(15) + ["US"] * 500, 1, {}, "categorical"),
        (range(100), 1, {"numeric": "categorical"}, "categorical"),
        (pd.Categorical(range(100)), 1, {}, "categorical"),
        (pd.Categorical(make_identifiers(100)), 1, {}, "ignore"),
        (pd.Categorical(make_identifiers(100, 3), make_identifiers(200)), 1, {}, "categorical"),
    ],
)
def test_text_identifier_rule(column, weight, parameters, expected):
    assert MixedNB(**parameters).fit(*make_table(column), weight).likelihoods_["x"] == expected


@pytest.mark.parametrize(
    ("name", "column", "is_ignored"),
    [
        ("parcel_id", np.arange(12), True),
        ("PassengerId", 10**8 + 977 * np.arange(50), True),
        ("Unnamed: 0", np.arange(50.0), True),
        ("X", np.arange(1, 51), True),
        ("record", np.random.default_rng(0).permutation(400)[:300], True),
        ("record", np.arange(5000, 5300), True),
        ("user_id", np.where(np.arange(90) % 30 < 8, np.nan, 977 * np.arange(90)), True),
        ("day_no", np.arange(1, 366), True),
        ("day", np.arange(1, 366), False),
        ("DoseMg", np.arange(100), False),
        ("age", np.arange(1, 91), False),
        ("jahr", np.arange(1800, 2021), False),
        ("offset", np.arange(-150, 150), False),
        ("girth", np.sort(np.random.default_rng(0).permutation(400)[:300]) + 5000, False),
        ("year", np.arange(1950, 2020), False),
        ("c", np.arange(20), False),
        ("paid", 7 * np.arange(300), False),
        ("store_id", 977 * (np.arange(300) % 150), False),
        ("c", np.arange(300) + 0.5, False),
        ("c", np.arange(10_000) % 5000, False),
    ],
)
@pytest.mark.parametrize("batch_size", [7, 10_000])
def test_row_number_rule(name, column, is_ignored, batch_size):
    X, y = make_table(column, name)
    parts = np.array_split(np.arange(len(y)), min(40, -(-len(y) // batch_size)))
    model = MixedNB().fit_batches((take_rows(X, rows), y[rows]) for rows in parts)
    assert (model.likelihoods_[name] == "ignore") == is_ignored
    assert MixedNB({name: "gaussian"}).fit(X, y).likelihoods_[name] == "gaussian"


@pytest.mark.parametrize("numeric", ["auto", "gaussian", "binned"])
def test_ignored_values_are_never_stored(numeric, tmp_path):
    X, y = draw_table()
    expected = MixedNB(numeric=numeric).fit(X, y)
    numbers = 987_654_321 + 13 * np.arange(90)
    X = {"email": make_identifiers(70) + [""] * 20, "customer_id": numbers} | X
    model = MixedNB(numeric=numeric).fit(X, y)
    fastnb.save(model, path := tmp_path / "model.fnb")
    secrets = [b"@example.org", numbers[0].tobytes()[:4], np.float64(numbers[0]).tobytes()]
    secrets.append(np.float64(numbers[y == 0].mean()).tobytes()[3:])
    for data in path.read_bytes(), pickle.dumps(model), pickle.dumps(model.compile()):
        assert not [secret for secret in secrets if secret in data]
    reordered = MixedNB(numeric=numeric).fit(dict(reversed(X.items())), y)
    doubled = merge([expected, expected]).predict_joint_log_proba(X)
    for loaded in fastnb.load(path), pickle.loads(pickle.dumps(model)):
        assert loaded.column_kinds_ == model.column_kinds_
        assert_scores(loaded, X, expected.predict_joint_log_proba(X))
        for merged in merge([loaded, loaded]), merge([reordered, loaded]), loaded.partial_fit(X, y):
            assert_scores(merged, X, doubled)
            fastnb.save(merged, path)
            assert b"@example.org" not in path.read_bytes()


def test_later_rows_restore_a_column():
    part = MixedNB().fit({"town": make_identifiers(20)}, [0] * 10 + [1] * 10)
    assert part.likelihoods_ == {"town": "ignore"}
    merged = merge([part, copy.deepcopy(part)])
    assert_allclose(merged.predict_proba({"town": make_identifiers(1)}), [[0.75, 0.25]])


@pytest.mark.parametrize("limit", ["MAX_LEVELS", "MAX_CELLS"])
@pytest.mark.parametrize("n_batches", [1, 2, 10])
def test_identifiers_do_not_count_towards_limits(limit, n_batches, monkeypatch):
    monkeypatch.setattr(levels, limit, 100)
    X, y = make_table(make_identifiers(300))
    X["colour"] = np.where(y, "red", "blue")
    batches = [(take_rows(X, rows), y[rows]) for rows in np.array_split(np.arange(300), n_batches)]
    expected = MixedNB({"x": "ignore"}).fit(X, y).predict_joint_log_proba(X)
    assert_scores(MixedNB().fit_batches(batches), X, expected)
    with pytest.raises(ValueError, match=r"Column 'x' has .* levels"):
        MixedNB({"x": "categorical"}).fit_batches(batches)


DECIMALS = [f"{i}.5" for i in range(40)]


@pytest.mark.parametrize(
    ("column", "weight", "message"),
    [
        ([*DECIMALS, "?"], 1, r"'x' holds numbers apart from '\?', so it is ignored"),
        ([1, 2, 3, 4, 5.5, "n/a"] * 9, 1, "'x' holds numbers apart from 'n/a', so it is categor"),
        (DECIMALS, 1, "'x' holds numbers as strings"),
        (make_identifiers(12), 50, "'x' has a different value in nearly every row"),
    ],
)
def test_warning_names_the_column(column, weight, message):
    X, y = make_table(column)
    with pytest.warns(UserWarning, match=message) as caught:
        MixedNB().fit(X, y, weight)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(UserWarning, match=message):
        MixedNB().partial_fit(X, y, [False, True], weight)
    with warnings.catch_warnings(action="error"):
        MixedNB({"x": "categorical"}).fit(X, y, weight)


@pytest.mark.parametrize("column", [make_identifiers(40), ["0", "1", "2", "3+"] * 10])
def test_ordinary_text_does_not_warn(column):
    with warnings.catch_warnings(action="error"):
        MixedNB().fit(*make_table(column))


def test_constant_model_warns():
    X = {"email": make_identifiers(20), "empty": [None] * 20, "x": range(20)}
    with pytest.warns(UserWarning, match="the model is constant"):
        model = MixedNB({"x": "ignore"}).fit(X, [0] * 15 + [1] * 5)
    assert_allclose(model.predict_proba(X), [[0.75, 0.25]] * 20)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_forget_and_decay_keep_identifiers_ignored(is_loaded):
    X, y = draw_table(120)
    X |= {"email": make_identifiers(120), "row_id": np.arange(120)}
    first, second = range(70), range(70, 120)
    model = MixedNB().fit(X, y)
    model = pickle.loads(pickle.dumps(model)) if is_loaded else model
    expected = MixedNB().fit(take_rows(X, first), y[first]).predict_joint_log_proba(X)
    assert_scores(model.forget(take_rows(X, second), y[second]), X, expected)
    expected = MixedNB().fit(X, y, np.where(np.arange(120) < 70, 0.1, 1)).predict_joint_log_proba(X)
    assert_scores(model.decay(0.1).partial_fit(take_rows(X, second), y[second]), X, expected)
    assert model.likelihoods_["email"] == model.likelihoods_["row_id"] == "ignore"


def test_row_number_warning_names_the_column():
    with pytest.warns(UserWarning, match="'record' numbers the rows"):
        MixedNB().fit(*make_table(np.arange(40), "record"))


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("method", ["partial_fit", "fit_batches", "merge"])
def test_identifier_may_change_its_kind(method, step):
    columns = [1000 + 7 * np.arange(40), make_identifiers(40)][::step]
    batches = [make_table(column, "ticket_id") for column in columns]
    model = {
        "partial_fit": lambda: MixedNB().fit(*batches[0]).partial_fit(*batches[1]),
        "fit_batches": lambda: MixedNB().fit_batches(batches),
        "merge": lambda: merge(MixedNB().fit(*batch) for batch in batches),
    }[method]()
    expected = MixedNB({"ticket_id": "ignore"}).fit_batches(batches)
    assert_allclose(model.predict_proba(batches[0][0]), expected.predict_proba(batches[0][0]))
    assert b"@example.org" not in pickle.dumps(model)
