"""Forks, workers, the exit, and a host with threads of its own."""

import os

import joblib
import pytest

from tests.installs import Install
from tests.storage.examples import STORED

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
CORES = joblib.cpu_count()


@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_fork), "spawn"])
def test_a_pool_of_processes_after_use(install, method):
    code = f"""
        import multiprocessing, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of any fork with threads
        def run_task(_):
            return check_model() and get_origin(), check_model()
        if __name__ == "__main__":
            check_model()
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                origins, threads = zip(*pool.map(run_task, range(4)))
            print(*set(origins), min(threads), max(*threads, check_model()))
    """
    origin, fewest, most = install.run_script(code)
    assert origin == "loaded"
    assert min(2, CORES) <= int(fewest) <= int(most) <= CORES


@needs_fork
def test_fork_while_another_thread_compiles(tmp_path):
    code = """
        import faulthandler, time, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of any fork with threads
        import fastnb.estimators.discrete
        thread = threading.Thread(target=check_kernel)
        thread.start()
        while get_origin() != "compiled":
            time.sleep(0.01)
        if not (child := os.fork()):
            faulthandler.dump_traceback_later(100, exit=True)
            os._exit(not check_model())
        print(os.waitpid(child, 0)[1])
        thread.join()
    """
    install = Install(tmp_path, omitted=["remap_codes", "score_source"])
    assert install.run_script(code) == ["0"]


def test_joblib_workers_share_the_cores(install):
    code = """
        from joblib import Parallel, delayed
        check_model()
        for backend in ("loky", "threading"):
            print(max(Parallel(2, backend=backend)(map(delayed(check_model), range(4)))))
    """
    in_a_worker, in_this_process = map(int, install.run_script(code))
    assert in_a_worker <= max(1, CORES // 2)
    assert in_this_process <= CORES


@pytest.mark.parametrize("before", ["check_model()", "import fastnb; fastnb.MultinomialNB"])
def test_a_call_from_an_exit_handler(install, before):
    code = f"import atexit; atexit.register(lambda: print(check_model() > 0)); {before}"
    assert install.run_script(code) == ["True"]


def test_a_first_call_from_an_exit_handler_with_only_a_model_file(install):
    code = f"""
        import atexit, fastnb
        def score():
            predictor = fastnb.Predictor.load({str(STORED / "v1" / "MultinomialNB.fnb")!r})
            print(len(predictor.predict(np.ones((500_000, 4)))))
        atexit.register(score)
    """
    assert install.run_script(code) == ["500000"]


def test_a_host_with_its_own_parallel_code(install):
    # Numba's work queue aborts the process if two threads use it at once.
    code = """
        import numba
        from concurrent.futures import ThreadPoolExecutor
        from numba.np.ufunc import parallel

        check_model()
        print(parallel._is_initialized)

        @numba.njit(parallel=True, nogil=True)
        def total(values):
            result = 0.0
            for i in numba.prange(len(values)):
                result += values[i]
            return result

        numba.set_num_threads(1)
        total(X.ravel())
        with ThreadPoolExecutor(2) as pool:
            futures = [pool.submit(check_model) for _ in range(10)]
            while not all(future.done() for future in futures):
                assert total(X.ravel()) == X.sum()
        print(all(future.result() for future in futures), numba.get_num_threads())
    """
    assert install.run_script(code, NUMBA_THREADING_LAYER="workqueue") == ["False", "True", "1"]
