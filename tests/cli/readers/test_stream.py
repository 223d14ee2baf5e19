"""Decimal marks and date orders."""

import datetime as dt

import pytest

from tests.cli.sample import assert_close, fit_table, format_csv, make_table


def test_one_ambiguous_row_is_read_as_in_fit(shell):
    table = make_table()
    formatters = {"amount": lambda v: str(v).replace(".", ","), "joined": "{:%d/%m/%Y}".format}
    shell.fit_file(shell.write_file(format_csv(table, formatters, delimiter=";")))
    new = {name: cells[:1] for name, cells in table.items()}
    new |= {"amount": [1.234], "joined": [dt.date(2024, 2, 1)]}
    path = shell.write_file(format_csv(new, formatters, delimiter=";"))
    assert_close(shell.predict_proba(path), fit_table(table).predict_proba(new))
    path = shell.write_file(format_csv(new, formatters, delimiter="\t"))
    assert "--decimal" in shell.get_error("predict", "m.fnb", path)
    flags = "--decimal", ",", "--date-order", "dmy"
    assert_close(shell.predict_proba(path, *flags), fit_table(table).predict_proba(new))


@pytest.mark.parametrize("separator", ",;\t")
def test_a_decimal_comma_does_not_change_another_column(shell, separator):
    table = {"choices": ["1,5", "2,5"], "mass": ["1.250", "8.125"], "label": ["x", "y"]}
    message = shell.get_fit_error(shell.write_file(format_csv(table, delimiter=separator)))
    assert "line 2, column 'mass'" in message
    assert "--decimal" in message
