"""Public data sets go through the commands as they are, and score as they do from pandas."""

import json

import pandas as pd
import pytest

from fastnb import MixedNB
from tests.cli.sample import assert_close

BARE = {"header": None, "na_values": "?", "skipinitialspace": True}
FILES = {
    "adult.data.gz": (14, BARE),
    "agaricus-lepiota.data": (0, BARE),
    "spambase.data": (57, BARE),
    "bank.csv": ("y", {"sep": ";"}),
    "penguins-raw.csv": ("Species", {"parse_dates": ["Date Egg"]}),
}


@pytest.mark.parametrize("name", FILES)
def test_as_from_pandas(shell, test_data, name):
    path, (label, options) = test_data / "data" / name, FILES[name]
    X = pd.read_csv(path, **options)
    y = X.pop(label)
    model = MixedNB().fit(X, y)
    flags, label = (["--no-header"], label + 1) if options is BARE else ([], label)
    shell.run_successfully("fit", path, "--label", label, "-o", "m.fnb", *flags)
    assert_close(shell.predict_proba(path, *flags), model.predict_proba(X))
    result = json.loads(shell.run_successfully("evaluate", "m.fnb", path, "--json", *flags).out)
    assert (result["rows"], result["accuracy"]) == (len(X), model.score(X, y))


def test_adult_test_file_with_its_title_and_full_stops(shell, test_data):
    train, test = (test_data / "data" / f"adult.{part}.gz" for part in ("data", "test"))
    shell.run_successfully("fit", train, "--no-header", "--label", 15, "-o", "m.fnb")
    output = shell.run_successfully("evaluate", "m.fnb", test, "--no-header", "--json")
    result = json.loads(output.out)
    assert result["support"] == [12_435, 3_846]
    assert result["accuracy"] > 0.838
    assert "'<=50K.'" in output.err


def test_text_messages_with_stray_quotes(shell, test_data):
    lines = (test_data / "data" / "SMSSpamCollection").read_bytes().splitlines(keepends=True)
    train = shell.write_file(b"".join(lines[:3716]), "train")
    test = shell.write_file(b"".join(lines[3716:]), "test")
    output = shell.run_successfully("fit", train, "--no-header", "--label", 1, "-o", "m.fnb")
    assert output.out.startswith("3,716 rows")
    assert "'column2' as free text" in output.err
    output = shell.run_successfully("evaluate", "m.fnb", test, "--no-header", "--json")
    result = json.loads(output.out)
    assert result["rows"] == 1858
    assert result["accuracy"] >= 0.97
