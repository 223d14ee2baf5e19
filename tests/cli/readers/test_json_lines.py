"""JSON Lines."""

import json

import pytest

from tests.cli.sample import assert_close, fit_table, format_csv, make_table


def test_the_decimal_flag_applies_to_strings_in_json_but_not_to_its_numbers(shell):
    table = {
        "s": [1.25, 2.125, 7.5, 9.75],
        "n": [1.125, 3.375, 2.625, 8.875],
        "label": list("xxyy"),
    }
    rows = zip(*table.values(), strict=True)
    records = [{"s": f"{s:.3f}".replace(".", ","), "n": n, "label": y} for s, n, y in rows]
    shell.fit_file(
        shell.write_file("\n".join(map(json.dumps, records)), "t.jsonl"), "--decimal", ","
    )
    assert_close(
        shell.predict_proba(shell.write_file(format_csv(table))),
        fit_table(table).predict_proba(table),
    )


def test_a_json_key_that_comes_late_is_not_lost(shell, monkeypatch):
    monkeypatch.setattr("fastnb.cli.readers.file.BLOCK_BYTES", 200)
    path = shell.write_file('{"a":1,"label":"x"}\n' * 50 + '{"a":2,"b":3,"label":"y"}\n', "t.jsonl")
    assert "line 51: 'b' is new" in shell.get_fit_error(path)
    assert "b numbers gaussian" in " ".join(
        shell.fit_file(path, "--column", "b=gaussian").out.split()
    )


def format_json_lines(table):
    rows = zip(*table.values(), strict=True)
    return "".join(json.dumps(dict(zip(table, r, strict=True)), default=str) + "\n" for r in rows)


def test_json_strings_of_digits_are_text(shell):
    table = {"release": ["3.1", "3.10"], "label": ["x", "y"]}
    path = shell.write_file(format_json_lines(table), "t.jsonl")
    assert "stores 'release' as text" in shell.fit_file(path).err
    assert_close(shell.predict_proba(path), [[2 / 3, 1 / 3], [1 / 3, 2 / 3]])


def test_json_blocks_parsed_by_arrow_and_by_python_agree(shell, small_chunks):
    table = make_table(400) | {"key": [10**17 + i % 3 for i in range(400)]}
    table["visits"][200], table["amount"][300] = 2.5, None
    text = format_json_lines(table).replace("null", '"NA"')
    shell.fit_file(path := shell.write_file(text, "t.jsonl"))
    table["key"] = list(map(str, table["key"]))
    assert_close(shell.predict_proba(path), fit_table(table).predict_proba(table))


def test_json_codes_keep_their_spelling_in_later_blocks(shell, small_chunks):
    path = shell.write_file('{"v":1.1,"label":7}\n{"v":1.10,"label":8}\n' * 300, "t.jsonl")
    shell.fit_file(path, "--text", "v")
    rows = shell.run_successfully("predict", "m.fnb", path, "--keep", "v").rows
    assert rows == [{"v": "1.1", "prediction": "7"}, {"v": "1.10", "prediction": "8"}] * 300


@pytest.mark.parametrize("line", ["null", '{"n":"oops","label":"x"}', '{"n":1}', '{"n":1} {"n":2}'])
def test_a_bad_json_line_is_rejected_with_its_number(shell, small_chunks, line):
    rows = '{"n":1.5,"label":"x"}\n' * 500
    assert "line 501" in shell.get_fit_error(shell.write_file(f"{rows}{line}\n{rows}", "t.jsonl"))


def test_a_json_key_whose_first_values_are_null_may_hold_numbers(shell, small_chunks):
    table = make_table(300)
    table["visits"][:150] = [None] * 150
    shell.fit_file(path := shell.write_file(format_json_lines(table), "t.jsonl"))
    assert_close(shell.predict_proba(path), fit_table(table).predict_proba(table))


def test_lone_surrogates_are_distinct_values(shell):
    table = {"t": ["a\ud83d", "a\ud83e"], "label": ["x", "y"]}
    shell.fit_file(path := shell.write_file(format_json_lines(table), "t.jsonl"))
    assert_close(shell.predict_proba(path), [[2 / 3, 1 / 3], [1 / 3, 2 / 3]])


@pytest.mark.parametrize("name", ["part-00000", "export.txt"])
def test_json_lines_need_no_suffix(shell, name):
    path = shell.write_file('{"n": 1, "label": "x"}\n{"n": 5, "label": "y"}\n', name)
    assert shell.fit_file(path).out.startswith("2 rows, 2 classes")
