"""`fastnb.dask` gives the model and the answers of one process."""

import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask.highlevelgraph import HighLevelGraph
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.exceptions import NotFittedError

import fastnb
from fastnb import GaussianNB, MixedNB, MultinomialNB
from fastnb.runtime import threads
from tests.assertions import assert_same_model
from tests.cases import GAUSSIAN, MULTINOMIAL, to_pandas_frame
from tests.parts import DENSE, MIXED, SPARSE, each_subject, select_rows

LENGTHS = (0, 1, 29, 0, 10, 10, 10, 5, 5, 20, 0)  # more than one merge, and three empty partitions


def make_slices(lengths):
    ends = np.cumsum(lengths)
    return list(map(slice, ends - lengths, ends, strict=False))


def make_collection(values, lengths=LENGTHS, known=True):
    """A Dask collection of the kind that suits the values."""
    pieces = [dask.delayed(select_rows([values], span)[0]) for span in make_slices(lengths)]
    if isinstance(values, pd.DataFrame | pd.Series):
        return dd.from_delayed(pieces, meta=values.iloc[:0], verify_meta=False)
    blocks = [
        da.from_delayed(piece, (n if known else np.nan, *values.shape[1:]), meta=values[:0])
        for piece, n in zip(pieces, lengths, strict=True)
    ]
    return da.concatenate(blocks, allow_unknown_chunksizes=True)


def make_unsized_array(values, lengths):
    """An array in partitions that do not tell their lengths, some of which may be 0."""
    array = da.from_array(values, chunks=(tuple(lengths), *values.shape[1:]))
    return array[da.ones(len(values), dtype=bool, chunks=(tuple(lengths),))]


def check_round_trip(subject):
    X, y, weights = subject.draw_data()
    X, y, weights = select_rows((X, y, weights), y.argsort())  # so that partitions lack classes
    weights[30:40] = 0
    lazy = [make_collection(part, known=False) for part in (X, y, weights)]
    model, whole = (
        fastnb.dask.fit(subject.make_estimator(), *lazy),
        subject.make_estimator().fit(X, y, weights),
    )
    subject.assert_equal(model, whole, X)
    labels, proba = dask.compute(
        fastnb.dask.predict(model, lazy[0]), fastnb.dask.predict_proba(model, lazy[0])
    )
    assert_array_equal(labels, model.predict(X))
    assert_allclose(proba, whole.predict_proba(X), rtol=0, atol=1e-9)


@each_subject
def test_the_local_scheduler(subject):
    check_round_trip(subject)


LENGTH_LISTS = st.lists(st.integers(0, 40), max_size=4).map(
    lambda cuts: tuple(np.diff([0, *sorted(cuts), 40]).tolist())
)
COLUMN_FORMS = {
    "array": lambda values, lengths: da.from_array(values, chunks=(lengths,)),
    "unknown": make_unsized_array,
    "series": lambda values, lengths: make_collection(pd.Series(values, -np.arange(40)), lengths),
    "numpy": lambda values, _: values,
    "list": lambda values, _: values.tolist(),
    "pandas": lambda values, _: pd.Series(values, np.arange(40.0)[::-1]),
}


@pytest.mark.parametrize("form", COLUMN_FORMS.values(), ids=COLUMN_FORMS)
@given(
    lengths=st.tuples(*[LENGTH_LISTS] * 3), x_form=st.sampled_from(["array", "unknown", "frame"])
)
def test_labels_and_weights_partitioned_in_any_way(form, lengths, x_form):
    X, y, weights = DENSE[0].draw_data(40)
    if x_form == "frame":
        lazy = make_collection(pd.DataFrame(X), lengths[0])
    else:
        lazy = (
            make_unsized_array(X, lengths[0])
            if x_form == "unknown"
            else da.from_array(X, (lengths[0], 2))
        )
    model = fastnb.dask.fit(GaussianNB(), lazy, form(y, lengths[1]), form(weights, lengths[2]))
    DENSE[0].assert_equal(model, GaussianNB().fit(X, y, weights), X)


@pytest.mark.parametrize("block", [np.asarray, sp.csr_array, sp.csc_matrix])
def test_blocks_of_columns(block):
    X, y = MULTINOMIAL.draw_data()
    lazy = da.from_array(X, chunks=(25, 2)).map_blocks(block)
    model = fastnb.dask.fit(MultinomialNB(alpha=0.5), lazy, y, 2)
    assert_same_model(MULTINOMIAL, model, MULTINOMIAL.make_naive(alpha=0.5).fit(X, y, [2] * 60), X)
    assert_allclose(fastnb.dask.predict_proba(model, lazy).compute(), model.predict_proba(X))


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_each_partition_is_read_once_and_predicting_is_lazy(kind):
    X, y = GAUSSIAN.draw_data(90)
    table, reads = np.column_stack([X, y]), Counter()

    def read(i):
        reads[i] += 1
        rows = table[9 * i : 9 * i + 9]
        return to_pandas_frame(rows) if kind == "frame" else rows

    if kind == "frame":
        source = dd.from_map(read, range(10), meta=to_pandas_frame(table[:0]))
        features, labels, weights = source.drop(columns="x5"), source["x5"], source["x0"] ** 2
    else:
        blocks = [da.from_delayed(dask.delayed(read)(i), (9, 6), float) for i in range(10)]
        source = da.concatenate(blocks)
        features, labels, weights = source[:, :5], source[:, 5].rechunk(20), source[:, 0] ** 2
    model = fastnb.dask.fit(GaussianNB(), features, labels, weights)
    fastnb.dask.predict(model, features), fastnb.dask.predict_proba(model, features)
    assert reads == dict.fromkeys(range(10), 1)
    assert_allclose(model.theta_, GAUSSIAN.make_naive().fit(X, y, X[:, 0] ** 2).theta_)


def test_a_filtered_frame_from_parquet_files(tmp_path):
    X, y, _ = MIXED[0].draw_data(200)
    table = X.assign(label=y, when=pd.date_range("2020", periods=200, tz="UTC"))
    table = table.astype({"colour": "category"})
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path)
    lazy, kept = dd.read_parquet(tmp_path), table[table["when"] > "2020-02-15"]
    lazy = lazy[lazy["when"] > pd.Timestamp("2020-02-15", tz="UTC")]
    model = fastnb.dask.fit(MixedNB(), lazy.drop(columns="label"), lazy["label"])
    MIXED[0].assert_equal(model, MixedNB().fit(kept.drop(columns="label"), kept["label"]), table)
    labels, proba = fastnb.dask.predict(model, lazy), fastnb.dask.predict_proba(model, lazy)
    pd.testing.assert_series_equal(labels.compute(), pd.Series(model.predict(kept), kept.index))
    expected = pd.DataFrame(model.predict_proba(kept), kept.index, model.classes_)
    pd.testing.assert_frame_equal(proba.compute(), expected)
    assert_allclose(proba[y[0]].compute(), expected[y[0]])
    assert lazy.assign(guess=labels)["guess"].compute().tolist() == model.predict(kept).tolist()


@pytest.mark.parametrize("estimator", [GaussianNB, MixedNB])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
def test_lazy_results_declare_their_shape_and_type(estimator, dtype):
    X, y = GAUSSIAN.draw_data(dtype=dtype)
    model, lazy = estimator().fit(X, y.astype(str)), da.from_array(X, chunks=(25, 3))
    for method in ("predict", "predict_proba"):
        result, expected = getattr(fastnb.dask, method)(model, lazy), getattr(model, method)(X)
        assert (result.shape, result.chunks[0]) == (expected.shape, (25, 25, 10))
        assert result.dtype == result.compute().dtype == expected.dtype


def test_estimators_are_not_modified_and_results_are_snapshots():
    X, y = GAUSSIAN.draw_data()
    estimator, lazy = GaussianNB(n_jobs=2), da.from_array(X, chunks=20)
    model = fastnb.dask.fit(estimator, lazy, y)
    result, expected = fastnb.dask.predict(model, lazy), model.predict(X)
    later = fastnb.dask.predict(model.fit(X, y + 10), lazy)
    assert_array_equal(dask.compute(result, later), [expected, expected + 10])
    assert not hasattr(estimator, "classes_")
    assert model.n_jobs == 2


def test_a_task_uses_one_thread(monkeypatch):
    asked, thread_count = set(), threads.choose_thread_count
    monkeypatch.setattr(
        threads, "choose_thread_count", lambda n, w: asked.add(n) or thread_count(n, w)
    )
    X, y = GAUSSIAN.draw_data()
    lazy = da.from_array(X, chunks=20).map_blocks(sp.csr_array)
    fastnb.dask.predict(fastnb.dask.fit(GaussianNB(n_jobs=2), lazy, y), lazy).compute()
    assert asked == {1}


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
def test_the_model_is_in_the_graph_once(convert):
    X, y = GAUSSIAN.draw_data(90)
    lazy, sent = make_collection(convert(X)), []

    class Noted(GaussianNB):
        def __reduce__(self):
            sent.append(self)
            return GaussianNB, (), self.__dict__

        def __copy__(self):
            return self

    graph = dict(fastnb.dask.predict(Noted().fit(X, y), lazy).__dask_graph__())
    sent.clear()
    for task in graph.values():
        cloudpickle.dumps(task)
    assert len(sent) == 1


def test_bad_input():
    X, y = GAUSSIAN.draw_data(90)
    lazy, fit = make_collection(X), fastnb.dask.fit
    for arguments, error, message in [
        ((naive_bayes.GaussianNB(), lazy, y), TypeError, "fastnb estimator"),
        ((GaussianNB(), X, y), TypeError, "Dask array or DataFrame"),
        ((GaussianNB(), lazy[:, 0], y), ValueError, "2 dimensions"),
        ((GaussianNB(), lazy, None), ValueError, "label for each row"),
        ((GaussianNB(), lazy, y[1:]), ValueError, r"inconsistent .*\[90, 89\]"),
        (
            (GaussianNB(), make_unsized_array(X, [45, 45]), make_unsized_array(y[1:], [45, 44])),
            ValueError,
            "90, 89",
        ),
        ((GaussianNB(), lazy[:0], y[:0]), ValueError, "no rows"),
        ((GaussianNB(), lazy, y, 0 * y), ValueError, "non-zero"),
        ((GaussianNB(priors=[1.0]), lazy, y), ValueError, "Number of priors"),
        ((MultinomialNB(), lazy, y), ValueError, "Negative values"),
    ]:
        with pytest.raises(error, match=message):
            fit(*arguments)
    with pytest.raises(NotFittedError):
        fastnb.dask.predict(GaussianNB(), lazy)
    with pytest.raises(ValueError, match="X has 2 features"):
        fastnb.dask.predict(GaussianNB().fit(X, y), lazy[:, :2])
    with pytest.raises(TypeError, match=r"fastnb\.dask\.fit"):
        MixedNB().fit(lazy, y)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",  # the scheduler always serves its health routes
        scheduler_kwargs={"dashboard": False},
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        yield connected


@pytest.mark.parametrize("subject", [DENSE[0], SPARSE[1], MIXED[0]], ids=repr)
def test_a_cluster(client, subject):
    check_round_trip(subject)


def test_cluster_with_misaligned_partitions(client):
    X, y = GAUSSIAN.draw_data()
    model = fastnb.dask.fit(
        GaussianNB(), make_unsized_array(X, [20, 40]), make_unsized_array(y, [40, 20])
    )
    assert_same_model(GAUSSIAN, model, GAUSSIAN.make_naive().fit(X, y), X)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_worker_that_dies_mid_fit(cluster, tmp_path):
    X, y = GAUSSIAN.draw_data(2400)
    expected = fastnb.dask.fit(GaussianNB(), da.from_array(X, chunks=(100, 5)), y)

    def read(block, block_id=None):
        """A worker stalls in its sixth read, with counted partitions in memory, until released."""
        (tmp_path / f"{os.getpid()}-{block_id[0]}").touch()
        if len(list(tmp_path.glob(f"{os.getpid()}-*"))) == 6:
            (tmp_path / f"stalled-{os.getpid()}").touch()
            while not (tmp_path / "released").exists():
                time.sleep(0.01)
        return block

    lazy = da.from_array(X, chunks=(100, 5)).map_blocks(read, meta=X[:0])
    with Client(cluster) as client, ThreadPoolExecutor(1) as pool:
        workers = set(client.run(os.getpid).values())
        fitting = pool.submit(fastnb.dask.fit, GaussianNB(), lazy, y)
        try:
            wait_until(lambda: fitting.done() or any(tmp_path.glob("stalled-*")))
            victim = int(next(tmp_path.glob("stalled-*")).name.split("-")[1])
            assert victim in workers
            os.kill(victim, signal.SIGTERM)
        finally:
            (tmp_path / "released").touch()
        model = fitting.result(120)
    assert len(list(tmp_path.glob("[0-9]*"))) > 24, "no partition was read again"
    assert_array_equal(model.predict_joint_log_proba(X), expected.predict_joint_log_proba(X))
    assert_same_model(GAUSSIAN, model, GAUSSIAN.make_sklearn().fit(X, y), X)


REORDERINGS = {
    "shuffle": lambda table: table.shuffle("key", shuffle_method="disk"),
    "sort": lambda table: table.sort_values("key", shuffle_method="disk"),
    "set_index": lambda table: table.set_index("key", shuffle_method="disk"),
    "merge": lambda table: table.merge(
        dd.from_pandas(pd.DataFrame({"key": range(20)}), npartitions=4),
        shuffle_method="disk",
        broadcast=False,
    ),
}


@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_rows_keep_their_labels_after_a_shuffle(reorder):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    frame = pd.DataFrame({"key": rng.integers(20, size=400), "x": 10.0 * y, "label": y})
    table = reorder(dd.from_pandas(frame, npartitions=4))
    persisted = table.persist()
    for X, labels in (
        (table[["x"]], table["label"]),
        (persisted[["x"]], persisted["label"].to_dask_array(lengths=True)),
    ):
        assert_array_equal(fastnb.dask.fit(GaussianNB(), X, labels).theta_, [[0], [10]])
    for labels in (table["label"].to_dask_array(lengths=True), table["label"].compute()):
        with pytest.raises(ValueError, match="same shuffle"):
            fastnb.dask.fit(GaussianNB(), table[["x"]], labels)


def test_graph_of_input_is_copied_once(monkeypatch):
    """A copy for each partition made `fit` quadratic in the number of partitions."""
    X = make_collection(np.arange(80.0)[:, None], (2,) * 40)
    merge_graphs, calls = HighLevelGraph.from_collections, []
    monkeypatch.setattr(
        HighLevelGraph,
        "from_collections",
        lambda *arguments, **options: calls.append(1) or merge_graphs(*arguments, **options),
    )
    model = fastnb.dask.fit(GaussianNB(), X, np.arange(80) % 2)
    assert_array_equal(model.theta_, [[39], [40]])
    assert len(calls) < 5
