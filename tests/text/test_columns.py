"""Free text as a column of `MixedNB`."""

import pickle
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnb
from fastnb import MixedNB, NaiveBayesCV
from fastnb.statistics.free_text import MAX_TEXT_LEVELS
from tests.text import reference
from tests.text.corpora import TOPICS, draw_messages


def draw_table(seed, n_rows=120):
    rng, (bodies, labels) = np.random.default_rng(seed), draw_messages(seed, n_rows)
    bodies[3] = None
    table = {
        "size": (rng.normal(size=n_rows) + (labels == "spam")).tolist(),
        "first": bodies,
        "folder": rng.choice(["inbox", "junk"], n_rows).tolist(),
        "second": draw_messages(seed + 100, n_rows)[0],
    }
    return table, labels


def select_rows(table, rows):
    return {name: column[rows] for name, column in table.items()}


TABLE, LABELS = draw_table(0)
TEST_TABLE = draw_table(1, 40)[0]


def assert_same_model(actual, expected):
    assert actual.likelihoods_ == expected.likelihoods_
    assert_allclose(actual.predict_proba(TEST_TABLE), expected.predict_proba(TEST_TABLE), 1e-9)


@pytest.mark.parametrize("columns", [None, {"first": "tokens"}])
@pytest.mark.parametrize("convert", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_each_text_column_adds_its_own_model(convert, columns):
    model = MixedNB(columns).fit(convert(TABLE), LABELS)
    assert [model.likelihoods_[name] for name in ("first", "second")] == ["tokens"] * 2
    others = MixedNB({"first": "ignore", "second": "ignore"}).fit(TABLE, LABELS)
    expected = others.predict_joint_log_proba(TEST_TABLE)
    for name in ("first", "second"):
        expected += reference.compute_log_likelihood(TABLE[name], LABELS, TEST_TABLE[name])
    assert_allclose(model.predict_joint_log_proba(convert(TEST_TABLE)), expected, 1e-9)


def choose_likelihood(name, values):
    table = {name: values, "flag": np.arange(len(values)) % 3 == 0}
    return MixedNB().fit(table, np.arange(len(values)) % 2).likelihoods_[name]


NAMES = [
    (first, last)
    for first in ("Ada", "Owen", "María", "Chen", "Zoë", "Ivan", "Amir", "Noor")
    for last in ("Smith", "Braund", "García", "O'Neil", "van Dijk", "Sato", "Khan", "Berg")
]


@pytest.mark.parametrize(
    ("name", "template", "expected"),
    [
        ("x", "{first} {last}", "ignore"),
        ("x", "{last}, Mrs. {first} ({first} {last})", "ignore"),
        ("full_name", "{lower} de la cruz", "ignore"),
        ("x", "{lower}", "ignore"),
        ("x", "{first}.{row}@example.com", "ignore"),
        ("x", "{first} {last} <{first}.{row}@example.com>", "ignore"),
        ("x", "{uuid}", "ignore"),
        ("x", "https://example.com/users/{row}/view?tab=all", "ignore"),
        ("x", "{row} {last} Street, Apt. 4, Springfield", "ignore"),
        ("x", "2024-01-01 10:{row}", "ignore"),
        ("x", "王{han}明", "ignore"),
        ("x", "Please call {first} about order {row}", "tokens"),
        ("x", "{first} {last} Wins The Final In Extra Time", "tokens"),
        ("subject", "Re: invoice {row} overdue", "tokens"),
        ("x", "заказ {row} ещё не доставлен", "tokens"),
        ("x", "这家店的{han}菜非常好吃，下次再来", "tokens"),  # noqa: RUF001
        ("x", "I agree with statement number {level}", "categorical"),
    ],
)
def test_inference(name, template, expected):
    values = [
        template.format(
            first=first,
            last=last,
            lower=f"{first} {last}".lower(),
            row=row,
            level=row % 5,
            uuid=uuid.UUID(int=row << 70),
            han=chr(0x4E00 + row),
        )
        for row, (first, last) in enumerate(NAMES)
    ]
    assert choose_likelihood(name, values) == expected


@pytest.mark.parametrize("n_rows", [120, MAX_TEXT_LEVELS + 200])
def test_any_split_gives_the_model_of_one_fit(n_rows):
    table, labels = draw_table(2, n_rows)
    expected, model = MixedNB().fit(table, labels), MixedNB()
    splits = [slice(2), slice(2, 3), slice(3, 4), slice(4, -9), slice(-9, None)]
    parts = [(select_rows(table, rows), labels[rows]) for rows in splits]
    for part in parts:
        model.partial_fit(*part, classes=list(TOPICS))
    assert_same_model(model, expected)
    first, rest = (MixedNB().fit_batches(group) for group in (parts[:3], parts[3:]))
    assert_same_model(fastnb.merge([first, pickle.loads(pickle.dumps(rest))]), expected)
    kept = MixedNB().fit(select_rows(table, slice(-9)), labels[:-9])
    assert_same_model(expected.forget(*parts[-1]), kept)


def test_a_stream_of_small_batches_does_not_keep_the_documents():
    table, labels = draw_table(3, 3 * MAX_TEXT_LEVELS)
    rows = [slice(start, start + 100) for start in range(0, len(labels), 100)]
    model = MixedNB().fit_batches((select_rows(table, r), labels[r]) for r in rows)
    assert model._get_model().statistics.schema.free_text == {1, 3}
    assert_same_model(model, MixedNB().fit(table, labels))


def test_a_stored_model_holds_tokens_and_no_document(tmp_path):
    model = MixedNB().fit(TABLE, LABELS)
    fastnb.save(model, path := tmp_path / "model.fnb")
    assert TABLE["first"][0].encode() not in pickle.dumps(model)
    for copy in (fastnb.load(path), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict_proba(TEST_TABLE), model.predict_proba(TEST_TABLE))
        copy.partial_fit(TABLE, LABELS)
        assert_same_model(copy, MixedNB().fit_batches([(TABLE, LABELS)] * 2))


def test_numbers_in_a_text_column_are_text():
    model = MixedNB({"code": "tokens"}).fit({"code": ["call 112", "dial 911"]}, [0, 1])
    assert model.predict({"code": [911, 112]}).tolist() == [1, 0]
    assert_allclose(model.predict_proba({"code": np.array([np.nan])}), [[0.5, 0.5]])
    with pytest.raises(TypeError, match=r"'code'.*Decode"):
        model.predict({"code": [b"call"]})


def test_predictor_and_search():
    search = NaiveBayesCV(MixedNB(), {"alpha": [1.0]}, cv=3).fit(TABLE, LABELS)
    assert search.best_score_ > 0.9
    predictor, rows = search.compile(), pd.DataFrame(TEST_TABLE).to_dict("records")
    assert_allclose(list(map(predictor.predict_proba_one, rows)), search.predict_proba(TEST_TABLE))
    assert list(map(predictor.predict_one, rows)) == search.predict(TEST_TABLE).tolist()


def test_reports_show_the_words():
    model = MixedNB().fit(TABLE, LABELS)
    table = TEST_TABLE | {"first": ["", "Claim the cash", *TEST_TABLE["first"][2:]]}
    explanation = model.explain(table)
    assert_allclose(explanation.joint_log_proba, model.predict_joint_log_proba(table), 1e-9)
    values = {step.name: step.value for step in explanation[1:].evidence(0).steps}
    assert set(values["first"].split(", ")[:2]) == {"claim", "cash"}
    assert "no known word" in str(explanation)
    summary = model.summary()
    (top,) = summary.top_features(1)["sailing"]
    assert top.name == "first"
    assert set(top.value.split(", ")) <= set(TOPICS["sailing"].split())
    feature_table = summary.table("first", 5)
    assert set(feature_table.rows[:5]) <= set(" ".join(TOPICS.values()).split())
    assert_allclose(feature_table.values.sum(axis=0), 1)
    assert "first (tokens)" in str(summary)


@pytest.mark.parametrize("convert", [pl.DataFrame, pa.table])
def test_many_float32_columns_of_text_keep_their_tokens(convert):
    X = convert({f"c{j}": np.array([1.1, 2.2] * 10, np.float32) for j in range(6)})
    model = MixedNB(columns=dict.fromkeys(range(6), "tokens")).fit(X, [0, 1] * 10)
    assert (model.predict_proba(X).max(axis=1) > 0.9).all()
