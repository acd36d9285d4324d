"""A solve leaves the process as it found it, and works where nothing can be written."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import cvxrelu as cr
from cvxrelu.numerics import Clock
from cvxrelu.numerics.parallel import in_parallel
from cvxrelu.numerics.process import one_blas_thread, silenced
from problems import noisy_sine

x, y = noisy_sine(60)


def state():
    threads = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return list(warnings.filters), threads, signal.getsignal(signal.SIGINT), np.random.get_state()[1].tolist()  # noqa: NPY002


def elsewhere(job):
    """A thread that sets a limit keeps control of it for as long as it lives."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(job).result()


@pytest.fixture
def _unchanged():
    cr.fit(x, y, "cv")  # libraries add filters of their own as they load
    original = elsewhere(lambda: threadpool_limits(2, "blas"))
    before = state()
    yield
    after = state()
    elsewhere(original.restore_original_limits)
    assert after == before


@pytest.mark.usefixtures("_unchanged")
def test_fits_in_threads():
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda alpha: cr.fit(x, y, alpha, loss="huber"), np.geomspace(1e-3, 1e-1, 8))
        assert all(result.status == "optimal" for result in results)
    with joblib.parallel_config(backend="threading"):
        assert cr.fit(x, y, "cv", n_jobs=2).status == "optimal"


@pytest.mark.usefixtures("_unchanged")
def test_the_first_in_may_be_the_first_out_and_other_threads_still_hear_their_warnings():
    entered, leave = threading.Event(), threading.Event()

    def other():
        with silenced(), one_blas_thread():
            entered.set()
            leave.wait()
            warnings.warn("this would be an error here", stacklevel=1)
            return state()[1]

    with ThreadPoolExecutor(1) as pool:
        with silenced(), one_blas_thread():
            future = pool.submit(other)
            entered.wait()
        try:
            with pytest.raises(UserWarning):
                warnings.warn("the suite makes this an error", stacklevel=1)
        finally:
            leave.set()
        assert set(future.result()) == {1}


@pytest.mark.usefixtures("_unchanged")
def test_a_fit_in_a_worker_has_one_blas_thread_inside_the_limit_of_the_main_thread():
    during = []
    with threadpool_limits(3, "blas"):
        before = state()[1]
        elsewhere(lambda: cr.fit(x, y, 1e-3, callback=lambda _: during.extend(state()[1])))
        assert state()[1] == before
    assert set(during) == {1} != set(before)


@pytest.mark.usefixtures("_unchanged")
def test_a_limit_that_the_caller_lifts_during_a_fit_stays_lifted():
    with ExitStack() as fit, threadpool_limits(3, "blas"):
        fit.enter_context(one_blas_thread())


def test_fits_call_nothing_that_swaps_the_warning_filters(monkeypatch):
    """Overlapping uses of `catch_warnings` leave a filter behind. SciPy's `nnls` had one before 1.15."""

    def fits():
        return [cr.fit(x, y, 1e-2, **options) for options in ({}, {"penalty": "log", "proof_budget": 1})]

    fits()
    monkeypatch.setattr(
        warnings.catch_warnings, "__enter__", lambda _: pytest.fail("the filters were swapped")
    )
    try:
        fits()
    finally:
        monkeypatch.undo()


@pytest.mark.slow
def test_fits_in_a_thread_that_outlives_the_main_thread():
    script = """
import threading, numpy as np, cvxrelu as cr
def job():
    threading.main_thread().join()
    x = np.linspace(-1, 1, 40)
    X = np.column_stack([x, np.sin(9 * x)])
    print(cr.fit(x, abs(x), 1e-3).status, cr.fit(x, abs(x), "cv").status)
    print(cr.fit(X, abs(x), 1e-2, interactions=1).status)
threading.Thread(target=job).start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["optimal"] * 3, done.stderr


def test_parallel_tasks_keep_their_order_and_an_error_drops_those_not_begun(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    both, begun = threading.Barrier(2, timeout=20), []

    def meet(task):
        both.wait()
        return in_parallel(lambda inner: (task, inner), range(2))

    def fail(task):
        begun.append(task)
        both.wait()
        raise KeyError(task)

    assert in_parallel(meet, range(4)) == [[(task, 0), (task, 1)] for task in range(4)]
    with pytest.raises(KeyError, match="0"):
        in_parallel(fail, range(100))
    assert sorted(begun) == [0, 1]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
@pytest.mark.parametrize("solver", ["SCS", "OSQP"])
def test_ctrl_c_in_a_solver_that_catches_it(solver):
    """The signal is sent only while the solver's own handler is in place, which Python's C API shows."""
    script = f"""
import ctypes, os, signal, threading, time, numpy as np, cvxrelu as cr
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
get = ctypes.pythonapi.PyOS_getsig
get.restype = ctypes.c_void_p
def interrupt(own=get(signal.SIGINT)):
    while True:
        time.sleep(0.1)
        if get(signal.SIGINT) != own:
            os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt, daemon=True).start()
x = np.linspace(-1, 1, 3000)
try:
    cr.fit(x, np.sin(9 * x), 1e-5, loss="absolute", solver="{solver}", max_rounds=0)
except KeyboardInterrupt:
    print("KeyboardInterrupt")
"""
    assert (
        "KeyboardInterrupt"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    )


@pytest.mark.slow
def test_a_first_fit_with_two_inputs_where_no_cache_can_be_written():
    """A file in the place of each cache folder stops root as well."""
    package = Path(
        shutil.copytree(Path(cr.__file__).parent, "cvxrelu", ignore=shutil.ignore_patterns("__pycache__"))
    )
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    environment = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)
    script = "import cvxrelu as c; print(c.__file__, c.fit(*c.experiments.problems.cone(4), 0.01, time_limit=3).status)"
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == [str(package.resolve() / "__init__.py"), "optimal"], done.stderr
    assert done.stderr.count("compiling") == 1


def test_compiling_does_not_use_up_a_limit_and_a_copy_keeps_the_deadline(simulated_time):
    clock = Clock(10)
    simulated_time.now += 1
    with Clock.compiling(), Clock.compiling():
        simulated_time.now += 20
    sent = pickle.dumps(clock)
    simulated_time.now += 2
    assert (clock.elapsed, clock.remaining, pickle.loads(sent).remaining) == (23, 7, 7)
