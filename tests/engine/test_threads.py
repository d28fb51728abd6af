import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from kernelrules._parallel import threads


def test_each_block_runs_once_even_in_nested_jobs():
    done = []
    threads.run_blocks(lambda i: threads.run_blocks(lambda j: done.append(9 * i + j), 9, 2), 9, 2)
    assert sorted(done) == list(range(81))


def test_a_failure_ends_the_other_threads_first():
    working, started = [], threading.Event()

    def work(block):
        if block == 0:
            started.wait(5)
            raise KeyError("the cause")
        working.append(block)
        started.set()
        try:
            for _ in range(5000):
                time.sleep(0.001)
                threads.checkpoint()
        finally:
            working.remove(block)

    with pytest.raises(KeyError, match="the cause"):
        threads.run_blocks(work, 50, 2)
    assert not working


def test_thread_count(monkeypatch):
    monkeypatch.setattr(threads, "_core_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [threads.thread_count(n) for n in (None, -1, -2, 3, 99, -99)] == [8, 8, 7, 3, 8, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert [threads.thread_count(n) for n in (None, -1, 3)] == [2, 2, 3]


def test_overlapping_users_restore_the_blas_limit():
    def limits():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, user_api="blas"):
        before = limits()
        first, second = threads.single_threaded_blas(), threads.single_threaded_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert limits() == {1}
        second.__exit__(None, None, None)
        assert limits() == before


def blas_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


needs_two_threads = pytest.mark.skipif(
    threads.thread_count(None) < 2 or min(blas_counts(), default=1) < 2,
    reason="nothing here can be limited",
)


@needs_two_threads
@pytest.mark.parametrize("user_api", [None, "blas", "openmp"])
def test_a_callers_limit_is_heeded_and_our_own_is_not(user_api):
    cores = threads.thread_count(None)
    with threadpool_limits(1, user_api=user_api):
        assert [threads.thread_count(n) for n in (None, -1, 2)] == [1, 1, 2]
        with threads.single_threaded_blas():
            assert threads.thread_count(None) == 1
    with threads.single_threaded_blas(), ThreadPoolExecutor(1) as other:
        assert threads.thread_count(None) == cores
        assert other.submit(threads.thread_count, None).result() == cores


@needs_two_threads
def test_the_last_thread_to_leave_restores_blas():
    before = blas_counts()
    first, second = threads.single_threaded_blas(), threads.single_threaded_blas()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert other.submit(blas_counts).result() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert blas_counts() == before


def test_a_blas_with_a_count_for_each_thread_is_restored_in_each(monkeypatch):
    class Blas(threading.local):
        num_threads = 4

        def set_num_threads(self, count):
            self.num_threads = count

    blas = Blas()
    for name in "_BLAS", "_PER_THREAD_BLAS":
        monkeypatch.setattr(threads, name, [blas])
    second = threads.single_threaded_blas()
    with ThreadPoolExecutor(1) as other:
        with threads.single_threaded_blas():
            other.submit(second.__enter__).result()
        counts = blas.num_threads, other.submit(lambda: blas.num_threads).result()
        other.submit(second.__exit__, None, None, None).result()
    assert counts == (4, 1)


def test_work_that_a_failed_submit_has_queued_is_waited_for(monkeypatch):
    started, done = threading.Event(), []

    def submit(function, *args):
        threading.Thread(target=function, args=args).start()
        started.wait(5)
        raise RuntimeError("can't start new thread")

    def work(block):
        started.set()
        time.sleep(0.1 if block == 0 else 0)
        done.append(block)

    monkeypatch.setattr(threads._shared.pool, "submit", submit)
    threads.run_blocks(work, 3, 2)
    assert sorted(done) == [0, 1, 2]


def test_blocks_run_in_their_callers_context():
    """It holds ``np.errstate`` and, where Python has no GIL, the filters of warnings."""
    setting, seen, both = ContextVar("setting"), [], threading.Barrier(2)
    for value in "first", "second":
        setting.set(value)
        threads.run_blocks(lambda _: (both.wait(5), seen.append(setting.get(None))), 2, 2)
    assert seen == ["first", "first", "second", "second"]


def test_a_bar_loses_no_step_of_any_thread():
    class Step(int):
        def __radd__(self, count):
            time.sleep(0.001)  # between the bar's reading of its count and its writing
            return count + int(self)

    with threads.progress_bar("steps", 40) as bar:
        threads.run_blocks(lambda _: bar.update(Step(1)), 40, 2)
    assert bar.n == 40
