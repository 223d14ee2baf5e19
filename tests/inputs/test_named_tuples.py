"""Named tuples are matched with a model's columns by name."""

from collections import namedtuple

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastnb import GaussianNB, MixedNB

pytestmark = pytest.mark.parametrize("estimator_type", [GaussianNB, MixedNB])
FRAME = pd.DataFrame({"low": [0.0, 1, 8, 9], "high": [9.0, 8, 1, 0]})
Y = [0, 0, 1, 1]
REVERSED_ROWS = list(FRAME[["high", "low"]].itertuples(index=False))


def test_fields_match_in_any_order(estimator_type):
    model = estimator_type().fit(FRAME, Y)
    expected, predictor = model.predict_proba(FRAME), model.compile()
    ordered_rows = list(FRAME.itertuples(index=False))
    for rows in (REVERSED_ROWS, ordered_rows[:1] + REVERSED_ROWS[1:], list(FRAME.itertuples())):
        assert_array_equal(model.predict_proba(rows), expected)
        assert_array_equal(predictor.predict_proba(rows), expected)
        assert [predictor.predict_one(row) for row in rows] == Y


def test_fields_name_the_training_columns(estimator_type):
    model = estimator_type().fit(REVERSED_ROWS, Y)
    assert model.feature_names_in_.tolist() == ["high", "low"]
    model.partial_fit(list(FRAME.itertuples(index=False)), Y)
    expected = estimator_type().fit(pd.concat([FRAME, FRAME]), Y + Y)
    assert_allclose(model.predict_log_proba(REVERSED_ROWS), expected.predict_log_proba(FRAME))


def test_absent_field_is_named(estimator_type):
    model, row = estimator_type().fit(FRAME, Y), namedtuple("Row", "high other")(9.0, 0.0)
    with pytest.raises(ValueError, match="'low'"):
        model.predict([row])
    with pytest.raises(ValueError, match="'low'"):
        model.compile().predict_one(row)


def test_renamed_fields_match_by_position(estimator_type):
    frame = FRAME.rename(columns={"low": "not an identifier"})
    model, rows = estimator_type().fit(frame, Y), list(frame.itertuples(index=False))
    assert_array_equal(model.predict_proba(rows), model.predict_proba(frame))
    assert model.compile().predict_one(rows[3]) == 1
