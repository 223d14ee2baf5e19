"""Excel workbooks."""

import datetime as dt

import openpyxl
import pytest

from tests.cli.sample import assert_close, fit_table, format_csv, make_table


def write_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save("t.xlsx")
    return "t.xlsx"


def test_a_sheet_equals_its_table(shell):
    table = make_table()
    table["amount"][3], table["city"][4] = None, 'two, "quoted"\nlines'
    table["wait"] = [dt.timedelta(minutes=visits, seconds=30) for visits in table["visits"]]
    table["wait"][5] = None
    rows = [["Title"], [], list(table), *zip(*table.values(), strict=True), [None]]
    path = write_workbook(notes=[["a", "b"]], data=rows)
    assert "read 'data', and not 'notes'" in shell.fit_file(path).err
    actual = shell.predict_proba(path, "--sheet", "data")
    assert_close(actual, fit_table(table).predict_proba(table))
    assert "no sheet 'other'" in shell.get_fit_error(path, "--sheet", "other")


def test_an_invalid_cell_is_rejected_with_its_row(shell):
    rows = [["n", "t", "label"], [1.5, "a\nb", "x"], [], [2.5, "c", "y"], ["oops", "c", "y"]]
    assert "t.xlsx, row 5, column 'n'" in shell.get_fit_error(write_workbook(data=rows))


@pytest.mark.parametrize("limit", ["MAX_WORKBOOK_BYTES", "MAX_SHEET_CELLS"])
def test_a_workbook_that_expands_past_a_limit_is_rejected(shell, monkeypatch, limit):
    monkeypatch.setattr(f"fastnb.cli.readers.workbook.{limit}", 1000)
    path = write_workbook(data=[["n", "label"], {"XFD": 1}])
    assert "expands past the limit" in shell.get_fit_error(path)


def test_the_decimal_flag_applies_to_text_cells_only(shell):
    table = {"a": [1.5, 2.5, 7.5], "b": [3000, 4250, 9125], "c": [1.125, 2.375, 3.125]}
    table["label"] = list("xyy")
    texts = table | {"a": ["1,5", "2,5", "7,5"], "b": ["3.000", "4.250", "9.125"]}
    path = write_workbook(data=[list(texts), *zip(*texts.values(), strict=True)])
    assert "column 'b'" in shell.get_fit_error(path)
    shell.fit_file(path, "--decimal", ",")
    actual = shell.predict_proba(shell.write_file(format_csv(table)))
    assert_close(actual, fit_table(table).predict_proba(table))
