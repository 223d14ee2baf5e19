"""The kernel for regular lines agrees with `float`, `csv` and `json`, or declines the block."""

import csv
import io
import json
import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastnb.cli.readers.file import TextBlock
from fastnb.cli.readers.template import split_block


def split_text(text, literals, numeric=(), **options):
    data = text.encode()
    block = TextBlock(data, 1, len(data.splitlines()), True)
    return split_block(block, literals, numeric, **options)


def test_numbers_are_correctly_rounded():
    random = np.random.default_rng(0)
    values = (random.normal(size=20_000) * 10.0 ** random.integers(-4, 15, 20_000)).tolist()
    cells = [form.format(value) for form in ("{!r}", "{:.3f}", "{:.7E}") for value in values]
    midpoints = ((Decimal(v) + Decimal(math.nextafter(v, 0))) / 2 for v in values)
    cells += [f"{midpoint:.18g}" for midpoint in midpoints]
    cells += ["9007199254740993", "1e23", "0." + "0" * 19 + "12", "1" * 25, "-0", " 7"]
    actual = split_text("\n".join(cells), [b"", b""], [0]).values[0]
    is_parsed = ~np.isnan(actual)
    assert is_parsed.mean() > 0.98
    np.testing.assert_array_equal(actual[is_parsed], np.array(list(map(float, cells)))[is_parsed])


@pytest.mark.parametrize("cell", ["007", "1.", ".5", "1e", "-", " ", "1 2", "NA", '"1"', "1e999"])
def test_a_column_with_another_cell_stays_text(cell):
    block = split_text(f"1,2\n{cell},\n", [b"", b",", b""], [0, 1], separator=",")
    assert block.build_column(0).to_pylist() == ["1", cell.strip('"')]
    np.testing.assert_array_equal(block.build_column(1), [2, np.nan])


CELLS = st.lists(st.sampled_from([*'1-.e0", \\\r\né', "null", "true"]), max_size=4).map("".join)


@settings(max_examples=300)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=2))
def test_cells_equal_those_of_the_csv_module(rows):
    text = "".join(f"{a},{b}\n" for a, b in rows)
    if block := split_text(text, [b"", b",", b""], separator=","):
        actual = zip(*(block.build_column(i).to_pylist() for i in (0, 1)), strict=True)
        assert list(map(list, actual)) == list(csv.reader(io.StringIO(text, newline="")))


@settings(max_examples=300)
@given(CELLS | CELLS.map('"{}"'.format))
def test_values_equal_those_of_the_json_module(cell):
    text = f'{{"a":{cell}}}\n'
    if block := split_text(text, [b'{"a":', b"}"]):
        expected = json.loads(text, parse_int=str, parse_float=str)["a"]
        actual = block.build_column(0)[0].as_py()
        assert actual in ("true" if expected is True else expected, cell)
