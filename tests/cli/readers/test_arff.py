"""ARFF files."""

import datetime as dt

import pytest

from tests.cli.sample import assert_close, fit_table

HEADER = """% A comment
@RELATION parcels

@ATTRIBUTE\t'route length'\tINTEGER
@attribute stops {0, 1, 'two, or more'}
@attribute label {x,y}
@data
"""
TABLE = {
    "route length": [0, 1.5, None, 9],
    "stops": ["0", "1", "two, or more", "0"],
    "label": list("xxyy"),
}


@pytest.mark.parametrize(
    "rows",
    [
        "0,0,x\n1.5, 1, x\n% rows\n?,'two, or more',y\n9,0,y\n",
        "{}\n{0 1.5, 1 1}\n{0 ?, 1 'two, or more', 2 y}\n{0 9, 2 y}\n",
    ],
    ids=["dense", "sparse"],
)
def test_arff_equals_its_table(shell, rows):
    path = shell.write_file(HEADER + rows, "t.arff")
    assert not shell.run_successfully("fit", path, "-o", "m.fnb").err
    assert_close(shell.predict_proba(path), fit_table(TABLE).predict_proba(TABLE))


def test_date_attributes(shell):
    table = {"day": [dt.date(2024, 1, day) for day in (1, 3, 8, 20)], "label": list("xxyy")}
    header = '@relation r\n@attribute day date "yyyy-MM-dd"\n@attribute label {x,y}\n@data\n'
    rows = "".join(f"{day},{label}\n" for day, label in zip(*table.values(), strict=True))
    shell.fit_file(path := shell.write_file(header + rows, "t.arff"))
    assert_close(shell.predict_proba(path), fit_table(table).predict_proba(table))


@pytest.mark.parametrize("row", ["oops,0,x", "1,5%,x", "1,0", "1,0,?", "{7 1}", "1,'0,x"])
def test_an_invalid_row_is_rejected_with_its_line(shell, row):
    path = shell.write_file(f"{HEADER}1,0,x\n{row}\n2,1,y\n", "t.arff")
    assert "t.arff, line 9" in shell.get_fit_error(path)
