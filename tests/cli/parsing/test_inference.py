"""Inference of each column's format."""

import itertools

import pyarrow as pa
import pytest

from fastnb.cli.parsing.cells import MissingValues
from fastnb.cli.parsing.columns import ColumnFormat
from fastnb.cli.parsing.inference import infer_format
from tests.cli.sample import (
    assert_close,
    fit_table,
    format_csv,
    make_table,
)


@pytest.mark.parametrize(
    ("cells", "kind", "unit"),
    [
        (["1", "NA", "?", "", "-", "2,5"], "numbers", ""),
        (["1", "2", "oops"], "numbers", ""),
        (["unknown"] * 50 + ["1", "2"], "text", ""),
        (["$1,200.50", "0", "-$3"], "numbers", "$"),
        (["12%", "7.5 %"], "numbers", "%"),
        ([f"{i} kg" for i in range(30)] + ["5 lb"], "numbers", "kg"),
        ([f"{i}{'ABCDEF'[i % 6]}" for i in range(60)], "text", ""),
        (["1st", "2nd", "3rd", "Crew"], "text", ""),
        (["10-19", "20-29"], "text", ""),
        (["10.0.0.1", "10.0.0.2"], "text", ""),
        (["1.2.10", "1.3.11"], "text", ""),
        (["yes", "no"], "text", ""),
        (["may", "oct"], "text", ""),
        (["True", "FALSE", "NA"], "booleans", ""),
        (["2024-01-31", "soon"], "dates", ""),
        (["7:05", "23:10:30"], "durations", ""),
        (["", "NA"], None, ""),
    ],
)
def test_kinds(cells, kind, unit):
    assert infer_format(
        MissingValues([], use_defaults=True).mask_cells(pa.array(cells)), "x", print
    ) == ColumnFormat(kind, unit)


@pytest.mark.parametrize("early", ["", "7"])
def test_a_column_may_show_its_kind_or_its_mark_in_a_later_chunk(shell, small_chunks, early):
    table = {"n": [float(early) if early else None] * 3000 + [1.5, 2.5, 9.25, 8.5]}
    table |= {"t": list("ab") * 1502, "label": list("xxyy") * 751}
    formatters = {"n": lambda v: "" if v is None else f"{v:g}".replace(".", ",")}
    path = shell.write_file(format_csv(table, formatters, delimiter=";"))
    shell.fit_file(path)
    assert_close(shell.predict_proba(path), fit_table(table).predict_proba(table))


def test_categorical_codes_keep_their_zeros(shell):
    table = {"zip": ["007", "7", "007", "7"], "label": list("xyxy")}
    path = shell.write_file(format_csv(table))
    shell.fit_file(path, "--column", "zip=categorical")
    assert_close(shell.predict_proba(path), fit_table(table).predict_proba(table))


def infer_cells(cells, name="x"):
    messages = []
    return infer_format(pa.array(map(str, cells)), name, messages.append), " ".join(messages)


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "7"],
        [f"{i:05}" for i in range(9_990, 99_999, 50)],
        ["340123450000000017", "340123450000000018"],
        [f"192.168.100.{i}" for i in range(101, 150)],
        ["+4915112345678", "+4915112345679"],
        [*range(40_000, 40_090), "PC 17599", "A/5 21171", "LINE"],
        [f"{1970 + i // 2}{'PASS' if i % 2 else 'FAIL'}" for i in range(80)],
        [*range(100), *["1-2", "3-4"] * 2],
        [*range(536_000, 536_400), "C536379", "C536383", "C536391"],
        [1, 1.5, 2, 2.5, "4+"],
        [0, 1, 2] * 20 + ["3+"],
        [*range(90), "90+"],
        [*range(1, 17)] * 4 + ["16a", "16b"],
        [*range(7)] * 9 + ["Citywide"] * 7,
        [f"{i}th" for i in range(4, 21)] * 3 + ["21st"],
    ],
    ids=lambda cells: str(cells[-1]),
)
def test_codes_are_text(cells):
    assert infer_cells(cells)[0] == ColumnFormat("text")


@pytest.mark.parametrize(
    "cells",
    [
        ["01.5", "12.25"],
        ["-05", "12"],
        ["1.234.567.890", "2.345.678.901"],
        [*range(100), 10**16],
        [*range(100), "4O"],
        [*range(100), "4O", "2l"],
        [*range(100), "5 kg", "6 kg", "7 kg"],
        [i / 8 for i in range(50)] + ["1.2.", "x", "3,,1"],
    ],
    ids=lambda cells: str(cells[-1]),
)
def test_measurements_stay_numbers(cells):
    assert infer_cells(cells) == (ColumnFormat("numbers"), "")


def test_the_name_identifies_postcodes_without_a_leading_zero():
    kinds = [infer_cells([10115, 80331], name)[0].kind for name in ("ZIP code", "zipper")]
    assert kinds == ["text", "numbers"]


def test_a_recurring_word_among_measurements_is_missing_in_that_column_only(shell):
    table = make_table()
    table["amount"][:3], table["city"][5:9] = [None] * 3, ["Unknown"] * 4
    path = shell.write_file(format_csv(table, {"amount": lambda v: v or "Unknown"}))
    assert "'amount' has 'Unknown' among its numbers" in shell.fit_file(path).err
    assert_close(shell.predict_proba(path), fit_table(table).predict_proba(table))


@pytest.mark.parametrize("flags", [(), ("--cv", 2), ("--n-jobs", 1)])
@pytest.mark.parametrize(
    ("early", "late"),
    [
        (["7", "8"], ["007"]),
        (["1", "2", "0"], ["3+"]),
        (range(2000), ["01067", "01069", "04109"]),
        (range(2000), [f"PC {i}" for i in range(20)]),
        (["1.5", "2.25", "7.5"], ["Unknown", *["1.5"] * 900, "Unknown"]),
        (["2024-01-05", "2024-03-09"], ["pending"] * 2),
        (["1.5", "2.25", "7.5"], ["#DIV/0!"] * 2),
        (["unknown"], range(99)),
    ],
)
def test_late_cells_give_the_model_of_one_chunk(shell, monkeypatch, early, late, flags):
    cells = [*itertools.islice(itertools.cycle(early), 2000), *late]
    labels = ["xy"[i % 3 % 2] for i in range(len(cells))]
    path = shell.write_file(format_csv({"key": cells, "label": labels}))
    report = shell.fit_file(path, *flags).out
    expected = shell.predict_proba(path)
    monkeypatch.setattr("fastnb.cli.readers.file.BLOCK_BYTES", 4096)
    result = shell.fit_file(path, *flags)
    assert result.out == report
    assert "column 'key'" in result.err
    assert_close(shell.predict_proba(path), expected)


def test_a_typo_beside_a_late_missing_word_is_an_error(shell, small_chunks):
    rows = [f"{i}.5,x\n" for i in range(2000)] + ["Unknown,y\n"] * 2 + ["forty,y\n"]
    assert "'forty'" in shell.get_fit_error(shell.write_file("n,label\n" + "".join(rows)))


def test_a_late_code_in_json_lines(shell, small_chunks):
    table = {"n": ["1", "2"] * 500 + ["3+"], "label": list("xy") * 500 + ["x"]}
    lines = '{"n":1,"label":"x"}\n{"label":"y","n":2}\n' * 500 + '{"n":"3+","label":"x"}\n'
    shell.fit_file(path := shell.write_file(lines, "t.jsonl"))
    assert_close(shell.predict_proba(path), fit_table(table).predict_proba(table))


@pytest.mark.parametrize("typo", ["forty", "007", "4O"])
@pytest.mark.parametrize("line", [3, 1900])
def test_one_typo_is_an_error_in_any_chunk(shell, small_chunks, typo, line):
    rows = [f"{typo if i == line else i},{'xy'[i % 2]}\n" for i in range(2, 2000)]
    assert f"line {line}, column 'n'" in shell.get_fit_error(
        shell.write_file("n,label\n" + "".join(rows))
    )


@pytest.mark.parametrize(
    ("cells", "is_reported"),
    [
        (["3.1", "3.10", "3.9"], True),
        (["3.10", "3.25", "3.90", "4", "4.00"], False),
        (["DE", "NA", "FR", ""], True),
        (["red", "NA", "blue"], False),
    ],
)
def test_undecidable_values_are_reported(shell, cells, is_reported):
    path = shell.write_file(format_csv({"key": cells * 2, "label": ["x", "y"] * len(cells)}))
    assert ("column 'key'" in shell.fit_file(path).err) == is_reported
