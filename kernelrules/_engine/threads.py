"""One thread pool for the process, over blocks of work with fixed boundaries.

Block boundaries never depend on the thread count, so neither do results. The caller takes
blocks too, which keeps nested and overlapping jobs from waiting on each other. OpenMP is not
used because it hangs after ``fork``.
"""

import itertools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm


class _Cancelled(Exception):
    """Unwinds a block whose job has failed, or been interrupted, in another thread."""


class _Shared:
    """What the process shares. A forked child starts anew: it inherits locks but no threads."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(os.cpu_count() or 1, thread_name_prefix="kernelrules")
        self.local = threading.local()
        self.blas_lock = threading.Lock()
        self.blas_users = 0
        self.blas_limit: Any = None


_shared = _Shared()


def _start_anew() -> None:
    global _shared
    if _shared.blas_users:
        _shared.blas_limit.restore_original_limits()
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_anew)

# Both take milliseconds to look up.
_core_count = cache(joblib.cpu_count)
_controller = cache(ThreadpoolController)


def thread_count(n_jobs: int | None) -> int:
    """Threads for ``n_jobs``: None and -1 are all cores, -2 all but one, and so on."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")
    cores = _core_count()
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), cores)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        cores = min(cores, int(limit))
    return max(1, cores + 1 + int(n_jobs or -1))


def progress_bar(label: str | None, total: float | None = None, **options: Any) -> tqdm:
    """A bar that shows once work has taken half a second, and never when ``label`` is None."""
    return tqdm(desc=label, total=total, disable=label is None, delay=0.5, **options)


def checkpoint() -> None:
    """Leave the current block if its job has ended. A long block calls this now and then."""
    if any(stop.is_set() for stop in getattr(_shared.local, "stops", ())):
        raise _Cancelled


def run_blocks(
    work: Callable[[int], object], n_blocks: int, n_threads: int, progress: str | None = None
) -> None:
    """Call ``work(0)`` ... ``work(n_blocks - 1)`` on up to ``n_threads`` threads.

    The first exception, Ctrl-C included, is raised once no thread is working any more.
    ``progress`` labels a progress bar.
    """
    if progress is not None:
        with progress_bar(progress, n_blocks, unit="block") as bar:
            run_blocks(lambda block: (work(block), bar.update()), n_blocks, n_threads)
        return
    if min(n_threads, n_blocks) <= 1:
        for block in range(n_blocks):
            checkpoint()
            work(block)
        return

    local = _shared.local
    stop = threading.Event()
    stops = (*getattr(local, "stops", ()), stop)
    blocks = itertools.count()
    failures: list[BaseException] = []

    def take_blocks() -> None:
        outer, local.stops = getattr(local, "stops", ()), stops
        try:
            while (block := next(blocks)) < n_blocks:
                checkpoint()
                work(block)
        except BaseException as failure:
            failures.append(failure)
            stop.set()
        finally:
            local.stops = outer

    others = []
    try:
        for _ in range(min(n_threads, n_blocks) - 1):
            others.append(_shared.pool.submit(take_blocks))
        take_blocks()
        wait([other for other in others if not other.cancel()])
    except BaseException:
        stop.set()
        wait([other for other in others if not other.cancel()])
        raise
    if failures:
        raise next((f for f in failures if isinstance(f, KeyboardInterrupt)), failures[0])


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is process-wide, so overlapping users are counted."""
    shared = _shared
    with shared.blas_lock:
        if shared.blas_users == 0:
            shared.blas_limit = _controller().limit(limits=1, user_api="blas")
        shared.blas_users += 1
    try:
        yield
    finally:
        with shared.blas_lock:
            shared.blas_users -= 1
            if shared.blas_users == 0:
                shared.blas_limit.restore_original_limits()
