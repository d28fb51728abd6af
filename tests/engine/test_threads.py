import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from kernelrules._engine import threads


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
