"""The value of each cell."""

import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnb.cli.parsing.cells import MissingValues
from fastnb.cli.parsing.columns import ColumnFormat, parse_column
from fastnb.cli.terminal import CellError
from tests.cli.sample import assert_close, fit_table, format_csv, make_table

DEFAULT_MISSING = MissingValues([], use_defaults=True)


def parse_cells(cells, kind="numbers", unit="", style=None, assume_point=False):
    values = parse_column(
        pa.array(cells), ColumnFormat(kind, unit, style), DEFAULT_MISSING, assume_point
    ).to_pylist()
    return [None if value != value else value for value in values]


@given(
    st.lists(st.decimals(-(10**9), 10**9, places=2), min_size=1),
    st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), ("\xa0", ","), ("'", ".")]),
    st.sampled_from(["{}", " {} ", "€{}", "{} €"]),
)
def test_formatted_numbers_keep_their_value(values, marks, form):
    cells = [form.format(f"{v:,}".translate(dict(zip(b",.", marks, strict=True)))) for v in values]
    assert parse_cells(cells, unit="€" * ("€" in form)) == list(map(float, values))


@pytest.mark.parametrize(
    ("cells", "options", "expected_text"),
    [
        (["1,234", "987"], {"assume_point": True}, "--decimal"),
        (["1.234", "987"], {}, "--decimal"),
        (["1,5", "2.5"], {}, "decimal mark"),
        (["1,5", "2.5"], {"style": ","}, "decimal mark"),
        (["12,34,5"], {}, "not a number"),
        (["0x10"], {}, "not a number"),
        (["5k", "500"], {"unit": "k"}, "not a number in 'k'"),
        (["5 kg", "5 g"], {"unit": "g"}, "'g'"),
        (["5", "$5"], {}, "is in '$'"),
        (["01/02/2024"], {"kind": "dates"}, "--date-order"),
        (["24/01/31"], {"kind": "dates"}, "--date-order"),
        (["13/02/2024", "02/13/2024"], {"kind": "dates"}, "not a date"),
        (["2023-02-29"], {"kind": "dates"}, "not a date"),
        (["45057"], {"kind": "dates"}, "not a date"),
        (["true", "maybe"], {"kind": "booleans"}, "neither"),
    ],
)
def test_ambiguous_cells_are_refused(cells, options, expected_text):
    with pytest.raises(CellError) as caught:
        parse_cells(cells, **options)
    assert expected_text in caught.value.problem


def test_values():
    assert parse_cells(["1,23,456", "\uff11\uff12", "NA", "nan", "1,234"]) == [
        123456,
        12,
        None,
        None,
        1234,
    ]
    assert parse_cells(["1.234"], style=",") == [1234]
    assert parse_cells(["1.234"], assume_point=True) == [1.234]
    assert parse_cells(["7:05:30.5", "12:10 am", "?"], "durations") == [
        dt.timedelta(hours=7, minutes=5, seconds=30.5),
        dt.timedelta(minutes=10),
        None,
    ]
    cells = ["31 Jan 2024 1:05 PM", "2024年1月31日 13:05", "2024-01-31 08:05:00 -05:00", ""]
    assert parse_cells(cells, "dates") == [dt.datetime(2024, 1, 31, 13, 5)] * 3 + [None]


@given(st.lists(st.datetimes(dt.datetime(1000, 1, 1)), min_size=1), st.sampled_from(["dmy", "mdy"]))
def test_formatted_dates_keep_their_value(timestamps, order):
    layout = {"dmy": "%d/%m/%Y %H:%M:%S.%f", "mdy": "%m-%d-%Y %I:%M:%S.%f %p"}[order]
    assert (
        parse_cells([timestamp.strftime(layout) for timestamp in timestamps], "dates", style=order)
        == timestamps
    )


def test_missing_words_are_no_evidence(shell):
    table = make_table()
    table["amount"][:4] = table["city"][2:6] = [None] * 4
    expected_text = iter(["NA", "?", "", "-999.0"]), iter(["NA", "?", "", "-999"])
    formatters = {
        name: lambda v, w=w: next(w) if v is None else v
        for name, w in zip(("amount", "city"), expected_text, strict=True)
    }
    path = shell.write_file(format_csv(table, formatters))
    shell.fit_file(path, "--na", "-999")
    assert_close(shell.predict_proba(path), fit_table(table).predict_proba(table))


def test_na_can_be_a_value(shell):
    table = {"region": ["NA", "NA", "EU", "None"], "label": ["NA", "NA", "?", "?"]}
    path = shell.write_file(format_csv(table))
    assert "--no-default-na" in shell.get_fit_error(path)
    shell.fit_file(path, "--no-default-na")
    assert_close(shell.predict_proba(path), fit_table(table).predict_proba(table))


def test_predict_reads_columns_as_fit_did(shell):
    table = {
        "code": ["007", "7", "A", "B"] * 2,
        "n": [1, 2, 3, 4, 2, 3, 4, 9],
        "label": list("xyxy") * 2,
    }
    shell.fit_file(shell.write_file(format_csv(table)), "--text", "code")
    new = {"code": ["007", "7", "8"], "n": [None] * 3}
    output = shell.run_successfully(
        "predict", "m.fnb", shell.write_file(format_csv(new)), "--proba"
    )
    assert_close(output.probabilities, fit_table(table).predict_proba(new))
    assert "'code': no evidence from 1 cell" in output.err
    pq.write_table(pa.table({"code": [7], "n": ["3"]}), "new.parquet")
    assert_close(
        shell.predict_proba("new.parquet"),
        fit_table(table).predict_proba({"code": ["7"], "n": [3]}),
    )
    assert "line 2, column 'n'" in shell.get_error(
        "predict", "m.fnb", shell.write_file("code,n\nA,B\n")
    )


def test_yes_and_no_can_be_bernoulli(shell):
    path = shell.write_file("a,label\nyes,x\nYes,x\nno,y\nyes,y\n")
    shell.fit_file(path, "--column", "a=bernoulli")
    table = {"a": [1, 1, 0, 1], "label": list("xxyy")}
    assert_close(
        shell.predict_proba(path), fit_table(table, columns={"a": "bernoulli"}).predict_proba(table)
    )
