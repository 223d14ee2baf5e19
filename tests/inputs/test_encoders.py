"""A level matches its representation in another type: 10, "10" and b"10"."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastnb import MixedNB, merge

Y = [0, 0, 1, 1]
TEXT = ["7", "7", "10", "10"]
BYTES = [b"7", b"7", b"10", b"10"]
INTEGERS = [7, 7, 10, 10]


def fit_levels(values, y=Y):
    return MixedNB().fit({"store": pd.Categorical(values)}, y)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (INTEGERS, TEXT),
        (INTEGERS, BYTES),
        (INTEGERS, ["07", "7.0", "10", "1e1"]),
        ([0.5, 0.5, 10.0, 10.0], ["0.5", "0.50", "10", "10.0"]),
        (TEXT, BYTES),
        (BYTES, TEXT),
        (["é", "é", "z", "z"], ["é".encode(), "é", b"z", "z"]),
    ],
)
def test_levels_match_across_types(trained, given):
    model = fit_levels(trained)
    expected = [[0.75, 0.25]] * 2 + [[0.25, 0.75]] * 2
    assert_allclose(model.predict_proba({"store": given}), expected)
    predictor = model.compile()
    assert_allclose([predictor.predict_proba_one({"store": level}) for level in given], expected)


def test_numbers_for_string_levels_are_rejected():
    with pytest.raises(ValueError, match="'store' holds numbers"):
        fit_levels(TEXT).predict({"store": INTEGERS})


def test_distinct_strings_of_one_number_stay_distinct():
    model = fit_levels(["07", "07", "7", "7"])
    assert model.predict({"store": ["07", b"7", b"07"]}).tolist() == [0, 1, 0]


@pytest.mark.parametrize("other", [BYTES, INTEGERS])
def test_levels_join_across_types(other):
    expected = fit_levels(TEXT * 2, Y * 2).predict_proba({"store": TEXT})
    model = MixedNB().fit({"store": np.array(TEXT + other, object)}, Y * 2)
    assert_allclose(model.predict_proba({"store": TEXT}), expected)
    merged = merge([fit_levels(TEXT), fit_levels(other)])
    assert_allclose(merged.predict_proba({"store": TEXT}), expected)


@pytest.mark.parametrize("step", [1, -1])
def test_booleans_match_the_strings_that_dask_makes_of_them(step):
    trained, given = [[False, False, True, True, None], ["False", "False", "True", "True", None]][
        ::step
    ]
    model = MixedNB().fit({"flag": trained[:4]}, Y)
    expected = [[0.75, 0.25]] * 2 + [[0.25, 0.75]] * 2 + [[0.5, 0.5]]
    assert_allclose(model.predict_proba({"flag": given}), expected)
    assert_allclose([model.compile().predict_proba_one([flag]) for flag in given], expected)


def test_other_strings_do_not_match_booleans():
    with pytest.raises(ValueError, match="'flag' holds text, but held booleans"):
        MixedNB().fit({"flag": [False, False, True, True]}, Y).predict({"flag": ["yes"]})
