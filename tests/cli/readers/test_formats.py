"""One table in many file formats and notations."""

import csv
import gzip
import json
import lzma
import unicodedata

import pytest

from tests.cli.sample import (
    CLEAN,
    TABLE,
    assert_close,
    encode_parquet,
    fit_table,
    format_csv,
    make_table,
    make_zip,
)

HEADER, BODY = CLEAN.split("\n", 1)


JSON = "".join(
    json.dumps(dict(zip(TABLE, row, strict=True)), default=str) + "\n"
    for row in zip(*TABLE.values(), strict=True)
)


def format_numbers(formatters, **dialect):
    return format_csv(TABLE, {"amount": formatters, "visits": formatters}, **dialect)


def format_dates(layout):
    return format_csv(TABLE, {"joined": lambda day: day.strftime(layout)})


def make_formatter(group, mark):
    return lambda value: f"{value:,}".translate({ord(","): group, ord("."): mark})


EQUIVALENT_FILES = {
    "clean.csv": CLEAN,
    "semicolons.csv": format_csv(TABLE, delimiter=";"),
    "tabs.tsv": format_csv(TABLE, delimiter="\t"),
    "pipes.txt": format_csv(TABLE, delimiter="|"),
    "bom.csv": "\ufeff" + format_csv(TABLE, quoting=csv.QUOTE_ALL),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "no final line end.csv": CLEAN.rstrip(),
    "blank rows.csv": f"\n{HEADER}\n\n   \n{BODY}\n\n , \n",
    "spaces.csv": CLEAN.replace(",", " , "),
    "spaces and quotes.csv": format_csv(TABLE, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "title.csv": f"Members, by city\n\n{CLEAN}",
    "padded title.csv": f'"Members\nof 2023",,,,,\n,,,,,\n{CLEAN}',
    "label in the title.csv": f"label,what we predict\n{CLEAN}",
    "sep line.csv": "sep=;\n" + format_csv(TABLE, delimiter=";"),
    "capitals.CSV": f"{HEADER.upper()}\n{BODY}",
    "reversed.csv": format_csv(dict(reversed(TABLE.items()))),
    "index.csv": format_csv({"": range(60), **TABLE}),
    "separator ends all.csv": CLEAN.replace("\n", ",\n"),
    "separator ends rows.csv": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "separator ends header.csv": f"{HEADER},\n{BODY}",
    "decomposed.csv": CLEAN.replace("Zürich", unicodedata.normalize("NFD", "Zürich"), 3),
    "no-break space.csv": CLEAN.replace("New York", "New\xa0York", 3),
    "decimal comma.csv": format_numbers(make_formatter("", ","), delimiter=";"),
    "quoted decimal comma.csv": format_numbers(make_formatter("", ",")),
    "thousands commas.csv": format_numbers(make_formatter(",", ".")),
    "thousands points.csv": format_numbers(make_formatter(".", ","), delimiter=";"),
    "thousands spaces.csv": format_numbers(make_formatter("\u202f", ","), delimiter=";"),
    "thousands apostrophes.csv": format_numbers(make_formatter("'", ".")),
    "exponents.csv": format_numbers("{:+.8E}".format),
    "minus sign.csv": format_numbers(lambda v: str(v).replace("-", "\u2212")),
    "brackets.csv": format_numbers(lambda v: f"({-v})" if v < 0 else v),
    "trailing minus.csv": format_numbers(lambda v: f"{-v}-" if v < 0 else v),
    "booleans.csv": CLEAN.replace("True", "TRUE").replace("False", "false"),
    "day first.csv": format_dates("%d/%m/%Y"),
    "month first.csv": format_dates("%m/%d/%Y"),
    "dots.csv": format_dates("%d.%m.%y"),
    "month names.csv": format_dates("%B %d, %Y"),
    "year first.csv": format_dates("%Y/%m/%d 12:00 AM"),
    "zone.csv": format_dates("%Y-%m-%dT02:00:00+02:00"),
    "'; DROP [a*] {b}.csv": CLEAN,
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "compressed.csv.xz": lzma.compress(CLEAN.encode()),
    "archive.zip": make_zip({"data/t.jsonl": JSON, "__MACOSX/._t.jsonl": "x"}),
    "aligned.txt": "\n".join(
        "".join(f"{json.dumps(cell, ensure_ascii=False):>16}" for cell in row)
        for row in csv.reader(CLEAN.splitlines())
    ),
    "row names.tsv": "\t".join(TABLE)
    + "\n"
    + "".join(f"{i}\t{line}\n" for i, line in enumerate(BODY.replace(",", "\t").splitlines(), 1)),
    "lines.jsonl": JSON,
    "lines.jsonl.gz": gzip.compress(JSON.encode()),
    "typed.parquet": encode_parquet(TABLE),
    "typed.parquet.gz": gzip.compress(encode_parquet(TABLE)),
}


FILES_NEEDING_FLAGS = {
    "cp1252": (CLEAN.encode("cp1252"), "--encoding", "cp1252"),
    "gb18030": (CLEAN.encode("gb18030"), "--encoding", "gb18030"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding", "utf-16"),
    "separator": (format_csv(TABLE, delimiter="~"), "--sep", "~"),
    "rows above": (f"a,b,c,d,e,f\n{CLEAN}", "--skip", "1"),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_equivalent_files_give_the_clean_result(shell, expected, name):
    clean, path = shell.write_file(CLEAN), shell.write_file(EQUIVALENT_FILES[name], name)
    shell.fit_file(path)
    assert_close(shell.predict_proba(clean), expected)
    shell.fit_file(clean)
    assert_close(shell.predict_proba(path), expected)


@pytest.mark.parametrize("name", FILES_NEEDING_FLAGS)
def test_a_refusal_names_the_flag_that_resolves_it(shell, expected, name):
    content, flag, value = FILES_NEEDING_FLAGS[name]
    path = shell.write_file(content)
    assert flag in shell.get_fit_error(path)
    shell.fit_file(path, flag, value)
    assert_close(shell.predict_proba(path, flag, value), expected)


def test_many_chunks_and_files_give_one_fit(shell, small_chunks):
    one, two = make_table(700, 1), make_table(500, 2)
    whole = {name: one[name] + two[name] for name in one}
    paths = (
        shell.write_file(format_csv(one)),
        shell.write_file(encode_parquet(dict(reversed(two.items()))), "b.parquet"),
    )
    shell.run_successfully("fit", *paths, "--label", "label", "-o", "m.fnb")
    expected = fit_table(whole).predict_proba(whole)
    for n_jobs in (1, 2):
        assert_close(shell.predict_proba(*paths[:1], "--n-jobs", n_jobs), expected[:700])
    assert_close(
        shell.run_successfully("predict", "m.fnb", *paths, "--proba").probabilities, expected
    )


@pytest.mark.parametrize(
    ("name", "content", "expected_text"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "a,label", "no labelled rows"),
        ("t.csv", "label\nx\n", "no column to learn from"),
        ("t.csv", "a,label\nu,x\na,label\n", "repeated header"),
        ("t.csv", "a,label\n" + "x" * (5 << 20), "limit of 4 MiB"),
        ("t.csv", ",".join(map(str, range(20_000))) + ",label\n", "limit is 20,000"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-40], "cannot be read"),
        ("t.xlsx", b"PK\x03\x04\x14\x00\x00\x00\x08\x00\xb7", "cannot be read"),
        ("t.csv.xz", b"\xfd7zXZ\x00", "cannot be read"),
        ("t.feather", b"ARROW1\x00\x00\xff", "cannot be read"),
        ("t.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "save it as .xlsx"),
        ("t.parquet", CLEAN, "cannot be read"),
        ("t.parquet", encode_parquet({"a": [[1]], "label": ["x"]}), "--ignore"),
        ("t.jsonl", '{"a": 1, "label": "x"}\n\n{"a": 1,\n', "line 3"),
        ("t.jsonl", '{"a": [1], "label": "x"}', "--ignore"),
        ("t.json", '[{"a": 1, "label": "x"}]', "one whole object on each line"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_unreadable_files(shell, name, content, expected_text):
    message = shell.get_fit_error(shell.write_file(content, name))
    assert name in message
    assert expected_text in message


def test_absent_files_and_directories(shell):
    assert "nowhere.csv: No such file" in shell.get_fit_error("nowhere.csv")
    assert "no Parquet file" in shell.get_fit_error(".")
