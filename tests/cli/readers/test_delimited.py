"""Rows and quotation marks in delimited text."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnb.cli.readers.dialect import Dialect
from tests.cli.sample import CLEAN, assert_close, fit_table, format_csv


def test_what_is_skipped_is_reported(shell):
    output = shell.fit_file(shell.write_file(f"Title\n\n{CLEAN}\n \n"))
    assert "skipped 2 lines above" in output.err
    assert "skipped 2 blank rows" in output.err
    assert output.out.startswith("60 rows, 2 classes")


@pytest.mark.parametrize("above", [3, 3000])
@pytest.mark.parametrize(
    ("line", "expected_text"),
    [
        ("1,a\n", "has 2 cells where the table has 3"),
        ("1,a,x,extra\n", "has 4 cells where the table has 3"),
        ("oops,a,x\n", "column 'n': 'oops' is not a number"),
        ("inf,a,x\n", "column 'n': 'inf' is infinite"),
        ('"1,5",a,x\n', "--decimal"),
        ("1,a,\n", "missing label"),
        ('1,a,"x\n', "--no-quotes"),
        ("1,\udce9,x\n", "--encoding"),
        ("\udce9\n", "--encoding"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(shell, small_chunks, above, line, expected_text):
    rows = "1.5,a,x\n2.5,b,y\n"
    text = f'Title\nn,t,label\n\n  \n1.5,"two\nlines",x\n{rows * above}{line}{rows}'
    message = shell.get_fit_error(shell.write_file(text.encode(errors="surrogateescape")))
    assert f"t.csv, line {7 + 2 * above}" in message
    assert expected_text in message


def test_lines_are_counted_past_blank_ones(shell, small_chunks):
    text = "n,label\n" + "1,x\n\n \n2,y\n" * 1000 + "oops,x\n"
    assert "line 4002," in shell.get_fit_error(shell.write_file(text))


def test_quoted_line_breaks_stay_in_their_cell(shell):
    notes = ["a, b\nc, d, e\nf", 'say "hi"\r\nthere']
    path = shell.write_file(format_csv({"note": notes, "label": ["x", "y"]}))
    shell.fit_file(path)
    assert [
        r["note"] for r in shell.run_successfully("predict", "m.fnb", path, "--keep", "note").rows
    ] == notes


def test_stray_quotes_never_merge_rows(shell):
    path = shell.write_file('label\ttext\nx\t"so\ny\tb\nx\tc "d" e\ny\tb\n')
    assert "line 2: a quotation mark" in shell.get_fit_error(path)
    assert shell.fit_file(path, "--no-quotes").out.startswith("4 rows")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("marks", [('"', '"'), ('"big', '12"')])
def test_stray_quotes_that_pair_up_are_rejected(shell, small_chunks, marks, end):
    rows = ['1,"two\nlines",x'] + ["1,a,x", "2,b,y"] * 1000
    rows += [f"3,{marks[0]},x", "4,a,y", f"5,{marks[1]},x"]
    path = shell.write_file(end.join(["n,item,label", *rows]))
    assert "line 2004: a quotation mark" in shell.get_fit_error(path)


def test_line_breaks_in_names_and_levels_match_across_line_ends(shell):
    table = {"two\nlines": ["a\nb", "c\nd"] * 3, "label": ["x", "y"] * 3}
    shell.fit_file(shell.write_file(format_csv(table)))
    windows = shell.write_file(format_csv(table).replace("\n", "\r\n"))
    assert_close(shell.predict_proba(windows), fit_table(table).predict_proba(table))


@pytest.mark.parametrize("text", ["n,t\n9,b\n,\n\n9,b\n", 'n\n9\n""\n9\n', "n\n9\n\n9\n"])
def test_a_row_of_empty_cells_gets_the_prior(shell, text):
    shell.fit_file(shell.write_file("n,label\n1,x\n2,x\n,\n9,y\n"))
    rows = shell.run_successfully("predict", "m.fnb", shell.write_file(text)).rows
    assert [row["prediction"] for row in rows] == ["y", "x", "y"]


def test_a_multi_line_cell_with_the_separators_of_rows_is_one_cell(shell):
    rows = [f"{i % 7},bolt,{'xy'[i % 2]}" for i in range(40)]
    rows[5] = '5,"bolt, long\nsee note, page 2\nor 3, or 4, or 5\nsee also, page 9",y'
    output = shell.fit_file(shell.write_file("\n".join(["n,part,label", *rows])))
    assert output.out.startswith("40 rows")


@given(st.text('a,"\n\r ', max_size=30))
def test_blocks_end_where_the_csv_module_ends_a_record(text):
    dialect = Dialect(",", has_quotes=True)
    lines = list(io.StringIO(text + "a", newline=""))
    last_record = list(dialect.iter_records(lines))[-1]
    expected_end = len("".join(lines[: last_record.start]))
    assert dialect.find_record_end((text + "a").encode()) == expected_end


def test_multi_line_cells_cross_block_boundaries(shell, small_chunks):
    notes = [f'{i}"\r\n,\n' * (i % 9) + "end" for i in range(900)]
    shell.fit_file(shell.write_file("n,label\n1,x\n2,y\n"))
    path = shell.write_file(format_csv({"n": [1] * 900, "note": notes}, lineterminator="\r\n"))
    rows = shell.run_successfully("predict", "m.fnb", path, "--keep", "note").rows
    assert [row["note"] for row in rows] == notes


def test_rare_unbalanced_quotes_in_tab_separated_text_are_characters(shell):
    rows = ["x\ta", "y\tb"] * 30
    rows[10], rows[21] = 'x\t"so', 'y\tsaid "hi" twice'
    output = shell.fit_file(shell.write_file("\n".join(["label\ttext", *rows])))
    assert output.out.startswith("60 rows")
    assert "read as characters" in output.err


def test_backslash_escapes(shell, small_chunks):
    notes = ['say "a", then b', "C:\\, D:\\", '"\n"', "plain"] * 400
    table = {"note": notes, "label": list("xxyy") * 400}
    escaped = (note.replace("\\", "\\\\").replace('"', '\\"') for note in notes)
    rows = map('"{}",{}\n'.format, escaped, table["label"], strict=True)
    path = shell.write_file("note,label\n" + "".join(rows))
    assert "--backslash-escapes" in shell.get_fit_error(path)
    shell.fit_file(path, "--backslash-escapes")
    result = shell.run_successfully(
        "predict", "m.fnb", path, "--keep", "note", "--backslash-escapes"
    )
    assert [row["note"] for row in result.rows] == notes
