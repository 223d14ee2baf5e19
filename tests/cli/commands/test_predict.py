"""`fastnb predict`."""

import json
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastnb
from tests.cli.sample import NEW, TABLE, assert_close, fit_table, format_csv


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("estimator", ["MixedNB", "GaussianNB"])
def test_models_saved_from_python(shell, estimator, named):
    frame = pd.DataFrame({name: TABLE[name] for name in ("amount", "visits")})
    X, y = frame if named else frame.to_numpy(), np.arange(60) % 2
    model = getattr(fastnb, estimator)().fit(X, y)
    fastnb.save(model, "m.fnb")
    frame.assign(y=y).to_csv("t.csv", index=False, header=named)
    flags = [] if named else ["--no-header"]
    assert_close(shell.predict_proba("t.csv", *flags), model.predict_proba(X))
    assert "--label" in shell.get_error("evaluate", "m.fnb", "t.csv", *flags)
    out = shell.run_successfully(
        "evaluate", "m.fnb", "t.csv", "--label", "y" if named else 3, "--json", *flags
    ).out
    assert json.loads(out)["accuracy"] == model.score(X, y)


def test_levels_from_python_keep_their_spaces_and_types(shell):
    frame = pd.DataFrame({"a": [" p", " q", "NA", " q"], "b": pd.Categorical([1, 1, 2, 2])})
    frame["c"] = ["u", 1, 2.5, 2.5]
    model = fastnb.MixedNB().fit(frame, list("xxyy"))
    fastnb.save(model, "m.fnb")
    assert_close(
        shell.predict_proba(shell.write_file("a,b,c\np,1,u\n q,1,1\nNA,2,2.5\nq,2,2.5\n")),
        model.predict_proba(frame),
    )


@pytest.mark.parametrize(
    ("levels", "cells"),
    [
        (pd.Categorical([1.0, 2.0]), ["1", "2"]),
        (pd.Categorical([2**60, 2**60 + 1]), [f"+{2**60}", f"+{2**60 + 1}"]),
        (pd.Categorical([1, 2]), ["1.0", "2.0"]),
        (
            pd.Categorical(pd.to_datetime(["2024-01-01", "2024-01-02"])),
            ["2024-01-01", "2024-01-02"],
        ),
        ([b"p", b"q"], ["p", "q"]),
    ],
)
def test_levels_from_python_match_by_value(shell, levels, cells):
    frame = pd.DataFrame({"a": levels})
    model = fastnb.MixedNB({"a": "categorical"} if isinstance(levels, list) else None)
    fastnb.save(model.fit(frame, ["x", "y"]), "m.fnb")
    frame.to_parquet("t.parquet")
    for path in (shell.write_file(format_csv({"a": cells})), "t.parquet"):
        assert_close(shell.predict_proba(path), [[2 / 3, 1 / 3], [1 / 3, 2 / 3]])


def test_a_drop_in_reads_one_hot_columns(shell):
    frame = pd.get_dummies(pd.DataFrame({name: TABLE[name] for name in ("city", "amount")}))
    model = fastnb.BernoulliNB().fit(frame, TABLE["label"])
    fastnb.save(model, "m.fnb")
    assert_close(shell.predict_proba(shell.write_file(frame.to_csv())), model.predict_proba(frame))


@pytest.mark.parametrize("labels", [np.array([1, 2**63], np.uint64), [1, 10**30]])
def test_labels_beyond_int64(shell, labels):
    table = {"a": [0.0, 9.0], "label": labels}
    fastnb.save(fit_table(table), "m.fnb")
    path = shell.write_file(format_csv(table))
    assert shell.run_successfully("predict", "m.fnb", path).rows == [
        {"prediction": str(v)} for v in labels
    ]
    out = shell.run_successfully("evaluate", "m.fnb", path, "--label", "label", "--json").out
    assert json.loads(out)["accuracy"] == 1


def test_kept_columns_that_are_not_text(shell):
    shell.fit_file(shell.write_file("n,label\n1,x\n2,y\n"))
    key = uuid.UUID(int=255)
    columns = {
        "id": pa.array([key.bytes, None], pa.uuid()),
        "raw": [b"\xff"] * 2,
        "list": [[1]] * 2,
    }
    pq.write_table(pa.table({"n": [1, 2], **columns}), "t.parquet")
    for others in ([], [shell.write_file("n,id\n")]):
        rows = shell.run_successfully("predict", "m.fnb", "t.parquet", *others, "--keep", "id").rows
        assert [row["id"] for row in rows] == [str(key), ""]
    assert (
        shell.run_successfully("predict", "m.fnb", "t.parquet", "--keep", "raw").rows[0]["raw"]
        == "\\xff"
    )
    message = shell.get_error("predict", "m.fnb", "t.parquet", "--keep", "list")
    assert "CSV cannot hold column 'list'" in message


def test_labels_and_kept_columns_stay_as_typed(shell):
    ids, labels = ["007", "1.50", "NA", ""] * 2, ["007", "7", "yes", "1.0"] * 2
    path = shell.write_file(format_csv({"id": ids, "t": list("abcd") * 2, "label": labels}))
    shell.fit_file(path, "--ignore", "id")
    rows = shell.run_successfully("predict", "m.fnb", path, "--keep", "id").rows
    assert rows == [{"id": i, "prediction": p} for i, p in zip(ids, labels, strict=True)]


def test_costs_and_top_k(trained):
    flags = "--costs", "0,1/5,0", "--top-k", 2
    rows = trained.run_successfully("predict", "m.fnb", "new.csv", *flags).rows
    for row, (p_no, p_yes) in zip(rows, fit_table(TABLE).predict_proba(NEW), strict=True):
        assert row["prediction"] == ("no" if 5 * p_yes <= p_no else "yes")
        ranking = [row["top1_class"], row["top2_class"]]
        assert ranking == (["no", "yes"] if p_no >= p_yes else ["yes", "no"])
        assert_close(float(row["top1_proba"]), max(p_no, p_yes))
    assert "shape (2, 2)" in trained.get_error("predict", "m.fnb", "new.csv", "--costs", "0,1")
    assert "from 1 to 2" in trained.get_error("predict", "m.fnb", "new.csv", "--top-k", 3)
