"""Many threads on one model, and Ctrl-C."""

import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastnb
from tests.storage.examples import NAMES, draw_example_rows, fit_example

N_THREADS = 16


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("name", NAMES)
def test_sixteen_threads_score_one_model_from_its_first_use(name, frequent_switches):
    tables = [
        draw_example_rows(name, [3, 50, 10_000][seed % 3], seed)[0] for seed in range(N_THREADS)
    ]
    expected, shared = list(map(fit_example(name).predict_proba, tables)), fit_example(name)
    barrier = threading.Barrier(N_THREADS)

    def score(X):
        barrier.wait()
        return [shared.predict_proba(X) for _ in range(3)]

    with ThreadPoolExecutor(N_THREADS) as pool:
        for results, probabilities in zip(pool.map(score, tables), expected, strict=True):
            assert_array_equal(results, [probabilities] * 3)


def test_threads_race_on_the_first_call_of_a_cold_process(install):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        barrier = threading.Barrier(16)
        def work(_):
            barrier.wait()
            return check_model()
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(work, range(16)))
        print(check_model())
    """
    assert int(*install.run_script(code)) <= joblib.cpu_count()


@pytest.mark.parametrize("name", NAMES)
def test_a_reader_and_a_saver_see_whole_batches(name, frequent_switches, tmp_path):
    batches, X = (
        [draw_example_rows(name, seed=seed) for seed in range(30)],
        draw_example_rows(name, 3)[0],
    )
    reference, model = fit_example(name), fit_example(name)
    snapshots = [reference.predict_joint_log_proba(X)]
    snapshots += [reference.partial_fit(*batch).predict_joint_log_proba(X) for batch in batches]
    seen = []
    with ThreadPoolExecutor(1) as pool:
        for batch in batches:
            writer = pool.submit(model.partial_fit, *batch)
            seen.append(model.predict_joint_log_proba(X))
            fastnb.save(model, tmp_path / "model")
            seen.append(fastnb.load(tmp_path / "model").predict_joint_log_proba(X))
            writer.result()
    for i, joint in enumerate(seen):
        either = snapshots[i // 2 : i // 2 + 2]
        assert np.isclose(joint, either, rtol=1e-12, atol=0).all(axis=(1, 2)).any()


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("name", NAMES)
def test_ctrl_c_ends_a_long_fit_within_200_ms(name, n_jobs):
    # Both the signal and the limit go by CPU time, which other load on the machine leaves alone.
    delay, n_rows = 0.1, 4_000_000
    X = np.broadcast_to(np.arange(1000.0) % 3, (n_rows, 1000))
    y = np.tile(np.arange(4, dtype=np.int32), n_rows // 4)
    model = getattr(fastnb, name)(n_jobs=n_jobs).fit(X[:8], [0, 0, 0, 0, 0, 1, 2, 3])
    getattr(fastnb, name)(n_jobs=n_jobs).fit(X[:8], y[:8]).partial_fit(X[:9000], y[:9000])
    before = model.predict_joint_log_proba(X[:2])
    handler = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            start = time.process_time()
            signal.setitimer(signal.ITIMER_PROF, delay)
            model.fit(X, y)
        late = time.process_time() - start - delay
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
    assert late < 0.2
    assert model.class_count_.tolist() == [5, 1, 1, 1]
    assert_array_equal(model.predict_joint_log_proba(X[:2]), before)
