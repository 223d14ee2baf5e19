"""Containers and value types that the drop-in estimators read or reject."""

import datetime as dt

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from fastnb import GaussianNB, MixedNB, MultinomialNB
from fastnb.inputs.matrices import read_matrix

Y = [0, 0, 1, 1]
VALUES = np.array([0.0, 1, 8, 9])
DURATIONS = np.array([1, 2, 8, "NaT"], "m8[ms]")


@pytest.mark.parametrize("estimator_type", [GaussianNB, MixedNB])
@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_narwhals_input_equals_native_input(estimator_type, make_frame):
    native = make_frame({"x": VALUES, "z": VALUES**2, "label": list("aabb")})
    frame = nw.from_native(native)
    X = frame.drop("label")
    model = estimator_type().fit(X, frame["label"], frame["x"] + 1)
    expected = estimator_type().fit(X.to_native(), list("aabb"), VALUES + 1)
    assert model.feature_names_in_.tolist() == ["x", "z"]
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X.to_native()))
    assert model.compile().predict_one(X[3:]) == "b"


@pytest.mark.parametrize("shape", [(4, 2, 2), (4, 1, 1, 2)])
def test_sparse_array_with_over_two_dimensions_is_rejected(shape):
    X, model = sp.coo_array(np.ones(shape)), MultinomialNB().fit(np.ones((4, 2)), Y)
    for call in (lambda X: model.fit(X, Y), model.predict, model.compile().predict):
        with pytest.raises(ValueError, match=f"2 dimensions.* {len(shape)}"):
            call(X)


@pytest.mark.parametrize(
    "X",
    [
        DURATIONS[:, None],
        DURATIONS[:3].astype("m8[s]")[[0, 1, 2, 2], None],
        DURATIONS.view("M8[ms]")[:, None],
        [[1.0, duration] for duration in DURATIONS],
        [[dt.timedelta(seconds=1)]] * 4,
        np.array([[1.0], [2.0], [3.0], [pd.NaT]], object),
        pd.DataFrame({"x": VALUES, "wait": DURATIONS}),
        pd.DataFrame({"wait": pd.Categorical(DURATIONS)}),
        pd.DataFrame({"day": pd.date_range("2020", periods=4, tz="UTC")}),
        pl.DataFrame({"x": VALUES, "wait": DURATIONS}),
        pl.DataFrame({"wait": DURATIONS}),
        pa.table({"x": VALUES, "wait": DURATIONS}),
    ],
)
def test_drop_in_rejects_dates_and_durations(X):
    with pytest.raises(ValueError, match="dates or durations"):
        GaussianNB().fit(X, Y)
    model = GaussianNB().fit(np.tile(VALUES[:, None], np.shape(X)[1]), Y).compile()
    with pytest.raises(ValueError, match="dates or durations"):
        model.predict(X)


@pytest.mark.parametrize(
    "dtypes", ["f8 f8", "f4 f4", "f2 f2", "i8 u8", "f4 i4", "f2 i2", "f8 i8", "u1 u1", "? f8"]
)
@pytest.mark.parametrize("row_count", [4, 2400])
def test_arrow_table_equals_its_columns(dtypes, row_count):
    """Short tables are converted by Arrow, which must not round or wrap the largest values."""
    columns = []
    for dtype in map(np.dtype, dtypes.split()):
        maximum = np.iinfo(dtype).max if dtype.kind in "iu" else 9
        columns.append(np.array([0, 1, maximum, maximum] * (row_count // 4), dtype))
    table, y = pa.table(columns, ["x", "z"]), Y * (row_count // 4)
    expected = MultinomialNB().fit(np.array(columns, np.float64).T, y).feature_count_
    for X in (table, table.to_batches()[0], pa.concat_tables([table[:1], table[1:]])):
        assert_allclose(MultinomialNB().fit(X, y).feature_count_, expected, rtol=1e-12)


def test_null_in_short_arrow_table_is_rejected():
    with pytest.raises(ValueError, match="NaN"):
        GaussianNB().fit(pa.table({"x": [1.0, 2, 3, None], "z": [1, 2, 3, 4]}), Y)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_single_polars_row_equals_the_batch(dtype):
    frame = pl.DataFrame({"x": VALUES, "z": VALUES**2}).cast(dtype)
    model = GaussianNB().fit(frame, Y)
    actual, expected = model.predict_log_proba(frame[3]), model.predict_log_proba(frame)[3:]
    assert_array_equal(actual, expected, strict=True)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(frame[3].with_columns(z=pl.lit(None, dtype)))


@pytest.mark.parametrize("container", [list, tuple])
@pytest.mark.parametrize(
    "cell", [0.5, -3, True, 2**53, -(2**53), 2**53 + 1, 2**63, 10**30, np.float32(2), np.int8(3)]
)
def test_rows_of_python_numbers_equal_numpy_conversion(container, cell):
    rows = container(container([1.5, 2, False, cell]) for _ in range(3))
    table = read_matrix(rows, "Estimator")
    assert_array_equal(table.values.astype(float), np.array(rows, float))


@pytest.mark.parametrize("last_row", [[1.0], [1.0, 2.0, 3.0], 1.0, None, "ab"])
def test_a_row_of_another_length_or_type_is_refused(last_row):
    with pytest.raises(ValueError):
        read_matrix([[1.0, 2.0], [3.0, 4.0], last_row], "Estimator")


@pytest.mark.parametrize("n_rows", [4, 12_000])
@pytest.mark.parametrize("dtype", ["int64", "uint8"])
def test_a_missing_category_beside_integers_is_refused(n_rows, dtype):
    codes = pd.Categorical(np.resize(np.array([None, 1, 2, 1], object), n_rows))
    X = pd.DataFrame({"a": codes, "b": np.ones(n_rows, dtype)})
    with pytest.raises(ValueError, match="NaN"):
        GaussianNB().fit(X, np.arange(n_rows) % 2)
