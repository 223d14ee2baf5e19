"""Threads, interrupts, and a process's life: import, the compile cache, forks and the exit."""

import itertools
import os
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastnb
from tests.assertions import snapshot_state
from tests.cases import LAYOUTS

LARGE_PROBLEM = """
import atexit, os, threading
import numpy as np
from fastnb import GaussianNB

X, y = np.random.default_rng(0).normal(size=(100_000, 20)), np.arange(100_000) % 3

def count_scored_rows(n_jobs=None):
    return len(GaussianNB(n_jobs=n_jobs).fit(X, y).predict(X))
"""


def run_python(code, **environment):
    result = subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_import_compiles_nothing():
    code = """
        from numba.core import event
        with event.install_recorder("numba:run_pass") as recorder:
            from fastnb import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
        print(len(recorder.buffer))
    """
    assert run_python(textwrap.dedent(code)) == ["0"]


def test_a_later_process_loads_the_kernels_from_the_cache():
    code = """
        from numba.core import event
        with event.install_recorder("numba:run_pass") as recorder:
            count_scored_rows()
        print(len(recorder.buffer))
    """
    run_python(LARGE_PROBLEM + "count_scored_rows()")
    assert run_python(LARGE_PROBLEM + textwrap.dedent(code)) == ["0"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_start_on_demand_and_survive_a_fork_and_the_exit():
    code = """
        count_scored_rows(n_jobs=1)
        print(threading.active_count())
        count_scored_rows(n_jobs=2)
        if os.fork() == 0:
            os._exit(0 if count_scored_rows(n_jobs=2) == len(X) else 1)
        print(os.wait()[1])
        atexit.register(lambda: print(count_scored_rows(n_jobs=2)))
    """
    assert run_python(LARGE_PROBLEM + textwrap.dedent(code)) == ["1", "0", "100000"]


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
def test_the_environment_caps_the_threads(variable):
    code = LARGE_PROBLEM + "count_scored_rows(); print(threading.active_count())"
    assert run_python(code, **{variable: "1"}) == ["1"]


def test_many_threads_fit_and_score_at_once(family):
    X, y = family.draw_data(15_000, 20)
    shared = family.make_fastnb().partial_fit(X, y, classes=[0, 1, 2])

    def fit_and_score(_):
        return shared.predict_proba(X), family.make_fastnb().fit(X, y).predict_proba(X)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fit_and_score, range(8)))
    for result in results:
        assert_array_equal(result, fit_and_score(None))


@pytest.mark.parametrize("layout", ["C", "csr"])
def test_a_reader_sees_the_model_before_a_batch_or_after_it(family, layout):
    X, y = family.draw_data(3000, 30)
    batches = [(LAYOUTS[layout](X[i : i + 30]), y[i : i + 30]) for i in range(0, len(y), 30)]
    reference = family.make_fastnb()
    snapshots = [
        reference.partial_fit(*batch, [0, 1, 2]).predict_joint_log_proba(X[:2]) for batch in batches
    ]
    model = family.make_fastnb().partial_fit(*batches[0], [0, 1, 2])
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(1) as pool:
            writer = pool.submit(lambda: [model.partial_fit(*batch) for batch in batches[1:]])
            seen = []
            while not writer.done():
                seen.append(model.predict_joint_log_proba(X[:2]))
            writer.result()
    finally:
        sys.setswitchinterval(interval)
    for joint in seen:
        assert np.isclose(joint, snapshots, rtol=1e-12, atol=0).all(axis=(1, 2)).any()
    np.testing.assert_allclose(model.predict_joint_log_proba(X[:2]), snapshots[-1], rtol=1e-12)


def call_with_interrupt(call, step):
    """Make the call, with a Ctrl-C on entering its `step`th function in fastnb, if it has one."""
    package, entries = str(Path(fastnb.__file__).parent), itertools.count()

    def trace(frame, event, argument):
        if frame.f_code.co_filename.startswith(package) and next(entries) == step:
            raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("layout", ["C", "csr"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_an_interrupt_never_leaves_half_a_batch(family, method, layout):
    X, y = family.draw_data()
    batch = LAYOUTS[layout](X[:40] + 3), y[:40]
    before = snapshot_state(family, family.make_fastnb().fit(X, y), X)
    after = snapshot_state(family, getattr(family.make_fastnb().fit(X, y), method)(*batch), X)
    for step in itertools.count():
        model = family.make_fastnb().fit(X, y)
        was_interrupted = call_with_interrupt(
            lambda model=model: getattr(model, method)(*batch), step
        )
        assert snapshot_state(family, model, X) in (before, after), step
        if not was_interrupted:
            break
    assert step > 0


@pytest.mark.parametrize("estimator_type", [fastnb.MultinomialNB, fastnb.MixedNB])
def test_concurrent_partial_fit_keeps_every_row(estimator_type):
    X, y, model = np.ones((2000, 3)), np.arange(2000) % 2, estimator_type(n_jobs=1)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:  # the first calls race too
            list(pool.map(lambda _: model.partial_fit(X, y, [0, 1]), range(60)))
    finally:
        sys.setswitchinterval(interval)
    assert_array_equal(pickle.loads(pickle.dumps(model)).class_count_, [60_000, 60_000])
