"""The same values give the same model, in every container and column type."""

import datetime as dt
import pickle
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_allclose

from fastnb import MixedNB, merge
from tests.assertions import assert_scores
from tests.mixed import naive
from tests.mixed.tables import CONTAINERS, NAMED, add_missing_values, assert_matches, draw_table

# Short columns are read in another way than long ones.
parametrize_row_count = pytest.mark.parametrize("n_rows", [40, 300])
EPOCH = dt.datetime(1970, 1, 1)
PARIS = "Europe/Paris"


def map_present(convert):
    return lambda values: [None if value is None else convert(value) for value in values]


def make_pandas_factory(dtype, convert=list):
    return lambda values: pd.Series(convert(values), dtype=dtype)


def make_polars_factory(dtype, convert=list):
    return lambda values: pl.Series(convert(values)).cast(dtype)


def make_arrow_factory(dtype, convert=list):
    def make(values):
        column = pa.array(convert(values), dtype)
        return pa.chunked_array([column[:5], column[5:5], column[5:]])

    return make


def make_arrow_dictionaries(values):
    """Each chunk numbers its levels in its own way."""
    return pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (values[:9], values[9:])]
    )


def make_arrow_factories(types, convert=list):
    """Each type as Arrow holds it, and as pandas wraps it."""
    columns = {}
    for dtype in types:
        columns[f"arrow-{dtype}"] = make = make_arrow_factory(dtype, convert)
        columns[f"pandas-arrow-{dtype}"] = lambda v, make=make: pd.arrays.ArrowExtensionArray(
            make(v)
        )
    return columns


WORDS = ["b", "é", "", "None", "a"]
decimals, moments = (
    map_present(lambda x: Decimal(str(x))),
    map_present(lambda s: EPOCH + dt.timedelta(0, s)),
)
days, spans = (
    map_present(lambda s: (EPOCH + dt.timedelta(0, s)).date()),
    map_present(lambda s: dt.timedelta(0, s)),
)
times = map_present(lambda s: (EPOCH + dt.timedelta(0, s)).time())
UNITS = "s", "ms", "us", "ns"

# For each column type: its kind, its values, and containers for them with missing values.
SORTS = {
    "integers": (
        "numbers",
        [0, 1, 5, 9, 100],
        {
            "list": list,
            "numpy-scalars": map_present(np.int16),
            "float32": lambda v: np.array(v, np.float32),
            "float16": lambda v: np.array(v, np.float16),
            "longdouble": lambda v: np.array(v, np.longdouble),
            "big-endian": lambda v: np.array(v, ">f8"),
            "pandas-index": lambda v: pd.Index(v, "Int64"),
            "pandas-NA": lambda v: pd.Series(v, dtype="Int64").astype(object),
            "pandas-sparse": lambda v: pd.arrays.SparseArray(np.array(v, float), fill_value=0),
            **{
                f"pandas-{t}": make_pandas_factory(t)
                for t in ("Int8", "UInt64", "Float32", "float64")
            },
            **{
                f"polars-{t}": make_polars_factory(t)
                for t in (pl.Int8, pl.UInt64, pl.Int128, pl.Float32)
            },
            "polars-NaN": lambda v: pl.Series(np.array(v, float)),
            **make_arrow_factories([pa.int8(), pa.uint64(), pa.float32()]),
            "arrow-runs": lambda v: pc.run_end_encode(pa.array(v)),
        },
    ),
    "decimals": (
        "numbers",
        [-1.1, 0.07, 0.3, 2.35, 4.35],
        {
            "list": decimals,
            "polars": make_polars_factory(pl.Decimal(12, 4), decimals),
            **make_arrow_factories(
                [pa.decimal32(6, 2), pa.decimal128(20, 9), pa.decimal256(50, 3)], decimals
            ),
        },
    ),
    "text": (
        "text",
        WORDS,
        {
            "list": list,
            "NaN": lambda v: [np.nan if word is None else word for word in v],
            "numpy": lambda v: np.array(v, np.dtypes.StringDType(na_object=None)),
            "polars-objects": lambda v: pl.Series(v, dtype=pl.Object),
            **{
                f"pandas-{t}": make_pandas_factory(t)
                for t in ("string[python]", "string[pyarrow]", "category")
            },
            "pandas": pd.Series,
            "pandas-unused": make_pandas_factory(
                pd.CategoricalDtype(["unused", *WORDS], ordered=True)
            ),
            "pandas-reversed": make_pandas_factory(pd.CategoricalDtype(WORDS[::-1])),
            **{f"polars-{t}": make_polars_factory(t) for t in (pl.String, pl.Categorical)},
            "polars-enum": make_polars_factory(pl.Enum([*WORDS[::-1], "unused"])),
            **make_arrow_factories([pa.string(), pa.large_string(), pa.string_view()]),
            "arrow-dictionaries": make_arrow_dictionaries,
            "pandas-dictionaries": lambda v: pd.arrays.ArrowExtensionArray(
                make_arrow_dictionaries(v)
            ),
        },
    ),
    "bytes": (
        "text",
        [word.encode() for word in WORDS],
        {"list": list, "polars": pl.Series, **make_arrow_factories([pa.binary()])},
    ),
    "flags": (
        "booleans",
        [False, True, False, True, True],
        {
            "list": list,
            "numpy-scalars": map_present(np.bool_),
            **{f"pandas-{t}": make_pandas_factory(t) for t in ("boolean", "category")},
            "polars": pl.Series,
            **make_arrow_factories([pa.bool_()]),
        },
    ),
    "moments": (
        "dates",
        [-3, 1_700_000_000, 1_711_846_800, 1_729_990_800, 1_730_000_001],
        {
            "list": moments,
            "aware": map_present(
                lambda s: dt.datetime.fromtimestamp(s, dt.timezone(dt.timedelta(0, 3600)))
            ),
            "timestamps": lambda v: list(pd.to_datetime(moments(v))),
            **{f"numpy-{u}": lambda v, u=u: np.array(moments(v), f"M8[{u}]") for u in UNITS},
            "pandas": make_pandas_factory("M8[ms]", moments),
            "pandas-zone": lambda v: pd.to_datetime(moments(v), utc=True).tz_convert(PARIS),
            **{f"polars-{u}": make_polars_factory(pl.Datetime(u), moments) for u in UNITS[1:]},
            "polars-zone": make_polars_factory(pl.Datetime("us", PARIS), moments),
            **make_arrow_factories([pa.timestamp("s"), pa.timestamp("ns", PARIS)], moments),
        },
    ),
    "days": (
        "dates",
        [86400 * day for day in (-400, 0, 19_000, 19_001, 20_000)],
        {
            "list": days,
            "days-and-midnights": lambda v: days(v[:20]) + moments(v[20:]),
            "numpy": lambda v: np.array(days(v), "M8[D]"),
            "pandas-periods": lambda v: pd.to_datetime(moments(v)).to_period("D"),
            "periods": lambda v: list(pd.to_datetime(moments(v)).to_period("D")),
            "polars": make_polars_factory(pl.Date, days),
            **make_arrow_factories([pa.date32(), pa.date64()], days),
        },
    ),
    "spans": (
        "durations",
        [0, 0.25, 61.5, 3600, 80_000.125],
        {
            "list": spans,
            "times": times,
            **{f"pandas-{u}": make_pandas_factory(f"m8[{u}]", spans) for u in UNITS[1:]},
            "polars": make_polars_factory(pl.Duration("ns"), spans),
            "polars-times": make_polars_factory(pl.Time, times),
            **make_arrow_factories([pa.duration("ms")], spans),
            **make_arrow_factories([pa.time32("ms"), pa.time64("ns")], times),
        },
    ),
}
COLUMN_TYPES = [
    pytest.param(sort, make, id=f"{sort}-{name}")
    for sort, (_, _, ways) in SORTS.items()
    for name, make in ways.items()
]


def draw_column(values, n_rows, missing):
    rng = np.random.default_rng(n_rows)
    y = rng.integers(3, size=n_rows)
    chosen = np.array(values, object)[y + rng.integers(3, size=n_rows)]
    return add_missing_values(rng, chosen, missing), y


@parametrize_row_count
@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_containers(container, n_rows):
    (X, y), (new, _) = draw_table(n_rows), draw_table(n_rows, 4, seed=1)
    columns = {2: "poisson", -3: "categorical"}
    reference = naive.MixedNB({"visits": "poisson", "calls": "categorical"}).fit(X, y)
    assert_matches(MixedNB(columns).fit(container(X), y), reference, new)
    assert_matches(MixedNB(columns).fit(X, y), reference, new, container)


@pytest.mark.parametrize(("sort", "make"), COLUMN_TYPES)
def test_column_types(sort, make):
    kind, values, ways = SORTS[sort]
    for n_rows, missing in [(40, 0), (40, 0.2), (300, 0), (300, 0.2)]:
        column, y = draw_column(values, n_rows, missing)
        # Categorical numbers match only if both types give the very same float.
        for numeric in ("gaussian", "categorical"):
            named = {"x": "categorical"} if sort == "bytes" else None
            reference = naive.MixedNB(named, numeric).fit({"x": column}, y)
            for trained, scored in [(make, ways["list"]), (ways["list"], make)]:
                model = MixedNB(numeric=numeric).fit({"x": trained(column)}, y)
                assert model.column_kinds_ == {"x": kind}
                assert_matches(
                    model, reference, {"x": column}, lambda X, f=scored: {"x": f(X["x"])}
                )


@parametrize_row_count
@pytest.mark.parametrize(("sort", "make"), COLUMN_TYPES)
def test_a_column_may_be_wholly_missing_in_any_batch(sort, make, n_rows):
    _, values, ways = SORTS[sort]
    column, y = draw_column(values, n_rows, 0.1)
    full, empty = {"x": ways["list"](column)}, {"x": make([None] * n_rows)}
    whole = MixedNB().fit({"x": [None] * n_rows + full["x"] + [None] * n_rows}, np.tile(y, 3))
    model = MixedNB().fit_batches([(empty, y), (full, y), (empty, y)])
    assert_scores(model, full, whole.predict_joint_log_proba(full))
    assert_allclose(model.predict_proba(empty), np.tile(model.class_prior_, (n_rows, 1)))


@pytest.mark.parametrize("empty", [pl.Series([None] * 4), pa.nulls(4), np.full(4, np.nan)])
def test_a_column_that_never_had_a_value_is_ignored(empty):
    model = MixedNB().fit({"x": [1, 2, 5, 6], "empty": empty}, [0, 0, 1, 1])
    assert model.likelihoods_ == {"x": "gaussian", "empty": "ignore"}
    assert model.predict({"x": [1, 6], "empty": ["now", "text"]}).tolist() == [0, 1]


@pytest.mark.parametrize("convert", [list, moments, spans])
@pytest.mark.parametrize(
    "make",
    [
        pd.Categorical,
        make_arrow_dictionaries,
        lambda v: pd.arrays.ArrowExtensionArray(make_arrow_dictionaries(v)),
    ],
)
def test_a_categorical_of_numbers_or_dates_is_categorical(make, convert):
    column, y = draw_column([3, 1, 4, 15, 9], 60, 0.1)
    X = {"x": make(convert(column))}
    reference = naive.MixedNB(numeric="categorical").fit({"x": column}, y)
    for scored in (X, {"x": convert(column)}):
        assert_matches(MixedNB().fit(X, y), reference, {"x": column}, lambda _, X=scored: X)
    reference = naive.MixedNB(numeric="gaussian").fit({"x": column}, y)
    assert_matches(MixedNB({"x": "gaussian"}).fit(X, y), reference, {"x": column}, lambda _: X)


def test_a_named_column_may_change_its_type_between_models():
    columns = [1, 1, 2, 2], pd.Categorical([2, 1, 3, 3]), [1.0, None, 3.0, 3.0]
    model = merge(MixedNB({"x": "categorical"}).fit({"x": x}, [0, 0, 1, 1]) for x in columns)
    assert_allclose(model.predict_proba({"x": [1]})[0, 0], (5 / 8) / (5 / 8 + 1 / 9))


@pytest.mark.parametrize(
    "make",
    [
        list,
        make_pandas_factory("Int64"),
        make_polars_factory(pl.Int64),
        make_polars_factory(pl.Int128),
        make_arrow_factory(pa.int64()),
        lambda v: np.ma.array([x or 0 for x in v], mask=[x is None for x in v]),
    ],
)
def test_categorical_integers_keep_every_digit(make):
    X, y = {"x": make([2**60, 2**60 + 1] * 4 + [None, None])}, [0, 1] * 5
    assert_allclose(MixedNB(numeric="categorical").fit(X, y).predict_proba(X)[0], [5 / 6, 1 / 6])


def test_intervals_are_levels_whatever_the_type_of_their_ends():
    model = MixedNB().fit({"age": pd.cut([5, 6, 50, 60], [0, 18, 99])}, [0, 0, 1, 1])
    new = pd.arrays.IntervalArray([pd.Interval(18.0, 99.0), None])
    assert_allclose(model.predict_proba({"age": new}), [[0.25, 0.75], [0.5, 0.5]])


@pytest.mark.parametrize("make", [list, lambda v: pa.array([u.bytes for u in v], pa.uuid())])
def test_uuids_are_identifiers(make):
    X = {"id": make([uuid.UUID(int=i) for i in range(20)])}
    assert MixedNB().fit(X, [0] * 18 + [1] * 2).likelihoods_ == {"id": "ignore"}


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", ">i4", "O"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_of_numbers(dtype, order):
    X, y = draw_table(missing=0)
    X = {j: X[name] for j, name in enumerate(["visits", "calls", "visits", "calls"])}
    for columns in ({0: "poisson", 1: "ignore"}, {2: "categorical"}):

        def as_array(X):
            return np.array(np.transpose(list(X.values())), dtype, order=order)

        model = MixedNB(columns).fit(as_array(X), y)
        assert_matches(model, naive.MixedNB(columns).fit(X, y), X, as_array)


@pytest.mark.parametrize("numeric", ["auto", "categorical"])
def test_many_pandas_columns_of_one_type(numeric):
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    draws = [
        lambda: rng.normal(y).round(1),
        lambda: 2**60 + rng.integers(3, size=80) * 1025 + y,
        lambda: rng.random(80) < 0.3 + 0.4 * y,
        lambda: rng.choice(["a", "b"], 80),
    ]
    columns = {f"x{j}": draws[j % 4]() for j in range(32)}
    frame, expected = pd.DataFrame(columns), MixedNB(numeric=numeric).fit(columns, y)
    model = MixedNB(numeric=numeric).fit(frame, y)
    assert model.column_kinds_ == expected.column_kinds_
    assert_allclose(model.predict_proba(frame.iloc[:, ::-1]), expected.predict_proba(columns), 1e-9)


def test_a_structured_array_has_named_columns():
    X, y = draw_table(missing=0)
    records = np.rec.fromarrays(list(map(np.array, X.values())), names=list(X))
    model = MixedNB().fit(records, y)
    assert model.feature_names_in_.tolist() == list(X)
    assert_matches(model, naive.MixedNB().fit(X, y), X)


@pytest.mark.parametrize("container", NAMED.values(), ids=NAMED)
def test_columns_are_matched_by_name(container):
    X, y = draw_table()
    reference = naive.MixedNB({"calls": "ignore"}).fit(X, y)
    model = MixedNB({"calls": "ignore"}).fit(X, y)
    others = {"extra": ["?"] * len(y)} | {name: X[name] for name in reversed(X) if name != "calls"}
    assert_matches(model, reference, others, container)
    del others["income"]
    with pytest.raises(ValueError, match=r"lacks 1 .*'income'"):
        model.predict(container(others))


def test_rows_that_are_series_are_matched_by_name():
    X, y = draw_table()
    frame = pd.DataFrame(X)
    model, rows = MixedNB().fit(frame, y), [row[::-1] for _, row in frame.iterrows()]
    assert_allclose(model.predict_proba(rows), model.predict_proba(frame))


@pytest.mark.parametrize("levels", [[1.0, 2.0], ["a", "b"], pd.date_range("2020", periods=2)])
def test_a_missing_column_label_matches_itself(levels):
    X, y = pd.get_dummies(pd.Series([*levels, None] * 2), dummy_na=True), [0, 0, 1] * 2
    model = pickle.loads(pickle.dumps(merge([MixedNB().fit(X, y), MixedNB().fit(X, y)])))
    assert model.likelihoods_[None] == "categorical"
    assert model.predict(X.iloc[:, ::-1]).tolist() == y


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_input_is_not_written_to(container):
    X, y = draw_table(300)
    frame = container(X)
    MixedNB(numeric="categorical").fit(frame, y).predict(frame)
    assert frame.equals(container(X))


@pytest.mark.parametrize("is_single_block", [True, False])
def test_long_numeric_frame_equals_its_columns(is_single_block):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=10_000)
    frame = pd.DataFrame(rng.normal(y[:, None], size=(10_000, 7))).add_prefix("x")
    if not is_single_block:
        frame["last"] = rng.normal(y)
    columns = {name: frame[name].to_numpy() for name in frame}
    expected = MixedNB().fit(columns, y).predict_proba(columns)
    model = MixedNB().fit(frame, y)
    assert np.allclose(model.predict_proba(frame), expected)
    assert np.allclose(model.predict_proba(frame.iloc[:, ::-1]), expected)
