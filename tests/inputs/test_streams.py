"""`fit_batches` and `predict_batches` on lazy sources equal `fit` and `predict` in memory."""

import datetime as dt
import itertools
import threading

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastnb import GaussianNB, MixedNB, TextNB, WeightedNB
from fastnb.inputs import streams

ROW_COUNT = 300
# Names that a SQL dialect, a polars selector or a dataset field path would interpret.
NUMERIC_NAMES = ['a "b", 1); --', "^x.*$", "c.d", "*"]


class CapsuleSource:
    def __init__(self, table):
        self.table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.to_reader(max_chunksize=41).__arrow_c_stream__(requested_schema)


SOURCES = {
    "polars": pl.scan_parquet,
    "narwhals": lambda path: nw.from_native(pl.scan_parquet(path)),
    "duckdb": lambda path: duckdb.connect().read_parquet(str(path)),
    "dataset": ds.dataset,
    "filtered dataset": lambda path: ds.dataset(path).filter(ds.field("id") >= 0),
    "memory dataset": lambda path: ds.dataset(pq.read_table(path)),
    "scanner": lambda path: ds.dataset(path).scanner(),
    "reader": lambda path: pq.read_table(path).to_reader(max_chunksize=7),
    "capsule": lambda path: CapsuleSource(pq.read_table(path)),
    "pandas": lambda path: pd.read_parquet(path).rename(index=str).rename_axis("key"),
    "polars frame": pl.read_parquet,
}
parametrize_sources = pytest.mark.parametrize("open_source", SOURCES.values(), ids=SOURCES)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(streams, "_MAX_BATCH_ROWS", 64)


def make_table():
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(3, size=ROW_COUNT))  # early batches lack classes
    columns = {name: rng.normal(y) for name in NUMERIC_NAMES}
    columns["city"] = pa.array(rng.choice(list("pqr"), ROW_COUNT), mask=rng.random(ROW_COUNT) < 0.1)
    columns |= {"label": np.array(list("abc"))[y], "weight": rng.uniform(0.5, 2, ROW_COUNT)}
    return pa.table(columns | {"id": np.arange(ROW_COUNT)})


def write_parquet(table, directory):
    pq.write_table(table, directory / "rows.parquet", row_group_size=45)
    return directory / "rows.parquet"


def make_reader(n_batches, on_read=lambda index: None):
    batch = pa.record_batch({"x": np.arange(64.0), "label": np.arange(64) // 32})

    def generate_batches():
        for index in range(n_batches):
            on_read(index)
            yield batch

    return pa.RecordBatchReader.from_batches(batch.schema, generate_batches())


@parametrize_sources
def test_fit_batches_equals_fit(open_source, tmp_path):
    table = make_table()
    X, estimator = table.drop_columns(["label", "weight"]), MixedNB(columns={"id": "ignore"})
    expected = estimator.fit(X, table["label"], table["weight"]).predict_proba(X)
    source = open_source(write_parquet(table, tmp_path))
    model = estimator.fit_batches(source, label="label", weight="weight")
    assert model.feature_names_in_.tolist() == X.column_names
    assert_allclose(model.predict_proba(X), expected, atol=1e-9)


@parametrize_sources
@pytest.mark.parametrize("estimator_type", [GaussianNB, MixedNB])
def test_predict_batches_equals_predict(open_source, estimator_type, tmp_path):
    table = make_table()
    X = table.select(NUMERIC_NAMES[::-1] + ["city"] * (estimator_type is MixedNB))
    model, path = estimator_type().fit(X, table["label"]), write_parquet(table, tmp_path)
    result = model.predict_batches(open_source(path), keep=["id", "city"], proba=True).read_all()
    assert result.column_names == ["id", "city", "prediction", "proba_a", "proba_b", "proba_c"]
    assert result.select([0, 1]).to_pydict() == table.select(["id", "city"]).to_pydict()
    assert_allclose(np.column_stack(result.columns[3:]), model.predict_proba(X), atol=1e-12)
    labels = model.predict(X).tolist()
    assert result["prediction"].to_pylist() == labels
    assert model.predict_batches(open_source(path)).read_all().to_pydict() == {"prediction": labels}


def test_partition_columns_are_features(tmp_path):
    table = make_table().drop_null().select(["*", "city", "label"])
    pq.write_to_dataset(table, tmp_path, partition_cols=["city"])
    expected = MixedNB().fit(table.drop_columns("label"), table["label"]).predict_proba(table)
    for source in (
        ds.dataset(tmp_path, partitioning="hive"),
        pl.scan_parquet(tmp_path),
        duckdb.connect().read_parquet(f"{tmp_path}/*/*.parquet", hive_partitioning=True),
    ):
        model = MixedNB().fit_batches(source, label="label")
        assert_allclose(model.predict_proba(table), expected, atol=1e-9)


def test_predictions_can_be_written_by_each_library(tmp_path):
    table = make_table()
    model = GaussianNB().fit(table.select(NUMERIC_NAMES), table["label"])
    source, output = pl.scan_parquet(write_parquet(table, tmp_path)), str(tmp_path / "out.parquet")
    for write in (
        lambda reader: duckdb.connect().from_arrow(reader).write_parquet(output),
        lambda reader: pl.DataFrame(reader).write_parquet(output),
        lambda reader: pq.write_table(reader.read_all(), output),
    ):
        write(model.predict_batches(source, keep="city"))
        expected = model.predict(table.select(NUMERIC_NAMES))
        assert_array_equal(pq.read_table(output)["prediction"], expected)


@pytest.mark.parametrize("estimator_type", [MixedNB, WeightedNB])
def test_unused_columns_are_not_computed(estimator_type):
    X, y = {"x": [0.0, 1, 8, 9], "text": list("pqrs")}, [0, 0, 1, 1]
    query = pl.LazyFrame(X | {"label": y}).with_columns(pl.col("text").cast(pl.Int64))
    relation = duckdb.connect().from_arrow(pa.table(X | {"label": y}))
    for source in (query, relation.project("x, text::INT AS text, label")):  # the casts would fail
        model = estimator_type(columns={"text": "ignore"}).fit_batches(source, label="label")
        assert_array_equal(model.predict_batches(source).read_all()["prediction"], model.predict(X))


def test_model_without_names_matches_by_position():
    model = GaussianNB().fit([[0.0], [1], [8], [9]], [0, 0, 1, 1])
    table = pa.table({"id": [5, 6], "x": [9.0, 0]})
    expected = {"id": [5, 6], "prediction": [1, 0]}
    assert model.predict_batches(table, keep=["id"]).read_all().to_pydict() == expected
    with pytest.raises(ValueError, match="2 features"):
        model.predict_batches(table)


def test_saved_index_is_not_a_feature():
    frame = pd.DataFrame({"x": [0.0, 1, 8, 9], "label": [0, 0, 1, 1]}, index=[3, 1, 7, 9])
    model = GaussianNB().fit_batches(pa.Table.from_pandas(frame), label="label")
    assert model.feature_names_in_.tolist() == ["x"]


def test_empty_source():
    model = GaussianNB().fit_batches(make_reader(1), label="label")
    result = model.predict_batches(make_reader(0), proba=True).read_all()
    assert (len(result), result.column_names) == (0, ["prediction", "proba_0", "proba_1"])
    with pytest.raises(ValueError, match="no rows"):
        model.fit_batches(make_reader(0), label="label")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "label="),
        ({"label": "absent"}, "no column named 'absent', for label"),
        ({"label": "label", "weight": "absent"}, "no column named 'absent', for weight"),
        ({"label": "label", "weight": "x"}, "no feature columns"),
    ],
)
def test_fit_batches_rejects_invalid_columns(options, message):
    with pytest.raises(ValueError, match=message):
        GaussianNB().fit_batches(make_reader(1), **options)


def test_invalid_arguments_are_rejected_before_reading():
    model = GaussianNB().fit_batches(make_reader(1), label="label")
    with pytest.raises(TypeError, match="source must be"):
        model.fit_batches([([[0.0]], [0])], label="label")
    with pytest.raises(TypeError, match="label must be a column name"):
        model.fit_batches(make_reader(1), np.zeros(64))
    with pytest.raises(ValueError, match="weight requires label"):
        model.fit_batches([([[0.0]], [0])], weight="weight")
    for table, keep, message in [
        (pa.table({"z": [1.0]}), (), "no column named 'x', for the model"),
        (pa.table([[1.0], [2.0]], ["x", "x"]), (), "more than one column named 'x'"),
        (pa.table({"x": [1.0]}), ["id"], "no column named 'id', for keep"),
        (pa.table({"x": [1.0], "prediction": [0]}), ["prediction"], "output column"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict_batches(table, keep)


def test_source_error_propagates_and_keeps_the_model():
    def fail_at_third_batch(index):
        if index == 2:
            raise OSError("disk failure")

    model = GaussianNB().fit_batches(make_reader(1), label="label")
    with pytest.raises(OSError, match="disk failure"):
        model.fit_batches(make_reader(5, fail_at_third_batch), label="label")
    assert_array_equal(model.class_count_, [32, 32])
    with pytest.raises(OSError, match="disk failure"):
        model.predict_batches(make_reader(5, fail_at_third_batch)).read_all()


def test_dataset_page_checksums_are_verified(tmp_path):
    path, table = tmp_path / "rows.parquet", pa.table({"x": [1.0, 2.5], "label": [0, 1]})
    pq.write_table(table, path, compression="none", use_dictionary=False, write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(np.float64(2.5).data, np.float64(7e9).data))
    with pytest.raises(OSError, match="checksum"):
        GaussianNB().fit_batches(ds.dataset(path), label="label")


def test_predict_batches_prefetches_exactly_one_batch():
    model = GaussianNB().fit_batches(make_reader(1), label="label")
    read_indices, second_read = [], threading.Event()

    def record_read(index):
        read_indices.append(index)
        if index == 1:
            second_read.set()

    reader = model.predict_batches(make_reader(100, record_read))
    assert not read_indices
    model.fit([[0.0], [1.0]], ["other", "labels"])  # the reader keeps the earlier model
    assert reader.read_next_batch()["prediction"].to_pylist() == [0] * 32 + [1] * 32
    assert second_read.wait(30)
    del reader
    assert read_indices == [0, 1]
    assert not any(thread.name.startswith("fastnb-prefetch") for thread in threading.enumerate())


@given(lengths=st.lists(st.integers(0, 200), max_size=20), batch_rows=st.integers(1, 80))
def test_resized_batches_keep_every_row_in_order(lengths, batch_rows):
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    batches = [pa.record_batch({"id": np.arange(start, stop)}) for start, stop in bounds]
    tables = list(streams._resize_batches(batches, batch_rows))
    assert [i for table in tables for i in table["id"].to_pylist()] == list(range(sum(lengths)))
    assert all(0 < len(table) <= 1.5 * batch_rows for table in tables)
    assert all(2 * len(table) >= batch_rows for table in tables[:-1])


def test_duckdb_names_that_differ_in_case_stay_distinct():
    relation = duckdb.connect().sql("SELECT 1 AS a, 3 AS A, 0 AS label")
    model = GaussianNB().fit_batches(relation, label="label")
    assert_array_equal(model.theta_, [[1, 3]])
    assert model.predict_batches(relation, keep="A").read_all()["A"].to_pylist() == [3]


def test_duckdb_intervals_are_durations():
    query = """SELECT wait::INTERVAL AS wait, label FROM (VALUES
        ('1.5 seconds', 0), ('1 day', 0), (NULL, 0), ('1 month', 1), ('2 months 1 hour', 1)
    ) AS rows(wait, label)"""
    model = MixedNB().fit_batches(duckdb.connect().sql(query), label="label")
    X = {"wait": pd.to_timedelta(["1.5s", "1D", None, "30D", "60D 1h"])}
    expected = MixedNB().fit(X, [0, 0, 0, 1, 1]).predict_joint_log_proba(X)
    assert_allclose(model.predict_joint_log_proba(X), expected)
    sliced = duckdb.connect().sql(query).to_arrow_table()[2:]
    assert_allclose(model.predict_joint_log_proba(sliced), expected[2:])


def test_polars_128_bit_integers_are_numbers():
    query = pl.LazyFrame({"x": pl.Series([1, 2**100], dtype=pl.Int128), "label": [0, 1]})
    assert_array_equal(GaussianNB().fit_batches(query, label="label").theta_, [[1], [2.0**100]])


@pytest.mark.parametrize("n_jobs", [None, 1])
def test_error_releases_the_duckdb_connection(n_jobs):
    connection = duckdb.connect()
    relation = connection.sql("SELECT 'nan'::DOUBLE AS x, 1 AS label FROM range(10000000)")
    model = GaussianNB(n_jobs=n_jobs).fit_batches(make_reader(1), label="label")
    for call in (
        lambda: model.fit_batches(relation, label="label"),
        lambda: model.predict_batches(relation).read_all(),
    ):
        with pytest.raises(ValueError, match="NaN") as error:
            call()
        assert error.tb is not None  # still references the frames
        assert connection.sql("SELECT 1").fetchall() == [(1,)]


@pytest.mark.parametrize("estimator", [TextNB(), MixedNB(columns={"body": "tokens"})], ids=repr)
def test_text_column_is_streamed(estimator):
    texts, y = (
        ["cheap pills now", "lunch at noon", "pills offer", "see you at lunch"] * 40,
        [1, 0] * 80,
    )
    X = texts if isinstance(estimator, TextNB) else {"body": texts}
    expected = estimator.fit(X, y).predict_proba(X)
    query = pl.LazyFrame({"label": y, "body": texts})
    model = estimator.fit_batches(query, label="label")
    result = model.predict_batches(query, keep="label", proba=True).read_all()
    assert_allclose(np.column_stack(result.columns[2:]), expected, atol=1e-9)


def test_text_model_rejects_several_feature_columns():
    with pytest.raises(ValueError, match=r"one column of documents.*'title', 'body'"):
        TextNB().fit_batches(pa.table({"title": ["a"], "body": ["b"], "label": [0]}), label="label")


@pytest.mark.parametrize(
    "transform",
    [
        lambda query: query,
        lambda query: query.slice(1, 250),
        lambda query: query.filter(pl.col("id") % 3 > 0),
        lambda query: query.with_columns(pl.col("id").cum_sum()),
        lambda query: query.with_columns(pl.col("id") - pl.col("id").max()),
        lambda query: query.drop("id").with_row_index("id"),
        lambda query: query.with_columns(id=pl.concat_list("id", "id")).explode("id"),
        lambda query: query.sort("weight"),
        lambda query: pl.concat([query, query]),
    ],
)
def test_a_polars_query_gives_each_row_once(tmp_path, monkeypatch, transform):
    monkeypatch.setattr(streams, "_BATCHES_PER_SLICE", 1)
    pq.write_to_dataset(make_table(), tmp_path, ["label"], row_group_size=45)
    query = transform(pl.scan_parquet(tmp_path))
    model = GaussianNB().fit_batches(query.select("weight", "label"), "label")
    actual = model.predict_batches(query, keep="id").read_all()
    assert actual["id"].to_pylist() == query.collect()["id"].to_list()


@pytest.mark.parametrize("row_filter", [None, (ds.field("id") > 0) & (ds.field("part") == 1)])
def test_int96_timestamps_do_not_wrap(tmp_path, row_filter):
    times = [dt.datetime(year, 1, 1) for year in (2020, 1500, 9999, 2021)]
    table = pa.table({"time": times, "id": range(4), "label": [0, 0, 1, 1], "part": [1, 1, 1, 2]})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    for part in (1, 2):
        (tmp_path / f"part={part}").mkdir()
        rows = table.filter(ds.field("part") == part).drop_columns("part")
        pq.write_table(rows, tmp_path / f"part={part}" / "rows.parquet", **options)
    dataset = ds.dataset(tmp_path, partitioning="hive")
    if row_filter is not None:
        dataset, table = dataset.filter(row_filter), table.filter(row_filter)
    model = MixedNB().fit_batches(dataset, "label")
    actual = model.predict_batches(dataset, keep="time").read_all()
    assert actual["time"].to_pylist() == table["time"].to_pylist()
