"""Titles, headers and separators."""

from tests.cli.sample import CLEAN, TABLE, assert_close, fit_table, format_csv


def test_a_title_may_be_the_name_of_the_label(shell, expected):
    assert "skipped 2 lines" in shell.fit_file(shell.write_file(f"Label\n\n{CLEAN}")).err
    assert_close(shell.predict_proba(shell.write_file(CLEAN)), expected)


def test_a_file_without_a_header_may_lack_the_label(shell, expected):
    first = {"label": TABLE["label"], **TABLE}
    train = shell.write_file(format_csv(first).split("\n", 1)[1])
    assert "--no-header" in shell.get_fit_error(train)
    shell.run_successfully("fit", train, "--no-header", "--label", "1", "-o", "m.fnb")
    del first["label"]
    new = shell.write_file(format_csv(first).split("\n", 1)[1], "new.csv")
    assert_close(shell.predict_proba(new, "--no-header"), expected)
    assert "--no-header" in shell.get_error("predict", "m.fnb", new)
    assert "2 columns" in shell.get_error(
        "predict", "m.fnb", shell.write_file("1,2\n"), "--no-header"
    )


def test_no_header_with_decimal_commas_and_semicolons(shell):
    path = shell.write_file("1,5;x\n2,5;x\n7,5;y\n8,5;y\n")
    shell.run_successfully("fit", path, "--no-header", "--label", "2", "-o", "m.fnb")
    table = {"n": [1.5, 2.5, 7.5, 8.5], "label": list("xxyy")}
    assert_close(shell.predict_proba(path, "--no-header"), fit_table(table).predict_proba(table))


def test_a_short_first_row_is_no_title(shell):
    path = shell.write_file("1,x\n" + "1,2,x\n3,4,y\n" * 3)
    assert "cells" in shell.get_error("fit", path, "--no-header", "--label", "2", "-o", "m.fnb")


def test_unquoted_decimal_commas_are_not_row_names(shell):
    assert "has 3 cells" in shell.get_fit_error(shell.write_file("n,label\n1,5,x\n2,5,y\n"))


def test_single_spaces_may_enclose_an_empty_cell(shell):
    table = {"a": [1, 2, 8, 9], "b": [3, None, 5, 9], "label": list("xxyy")}
    path = shell.write_file(format_csv(table, delimiter=" "))
    shell.fit_file(path, "--sep", "space")
    assert_close(shell.predict_proba(path, "--sep", "space"), fit_table(table).predict_proba(table))
