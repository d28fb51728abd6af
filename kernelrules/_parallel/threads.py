"""One thread pool for the process, over blocks of work with fixed boundaries.

Block boundaries never depend on the thread count, so neither do results. The caller takes
blocks too, which keeps nested and overlapping jobs from waiting on each other. OpenMP is not
used because it hangs after ``fork``.
"""

import itertools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import copy_context
from functools import cache
from numbers import Integral
from typing import Any

import joblib
import scipy.linalg  # noqa: F401  (threadpoolctl finds only the libraries that are loaded)
import sklearn  # noqa: F401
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
        #: Each BLAS's thread count before the first of those threads held it.
        self.blas_counts: dict[Any, int] = {}


_shared = _Shared()


def _start_anew() -> None:
    global _shared
    if _shared.blas_users:
        _set_counts(_shared.blas_counts)
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_anew)

_PANEL = 32  # WIDTH in stages.pxd
# It takes milliseconds to look up.
_core_count = cache(joblib.cpu_count)

_controller = ThreadpoolController()
_no_libraries = _controller.select(user_api=[])
_BLAS = _controller.select(user_api="blas").lib_controllers
#: These can keep a count for each thread, which only that thread can set.
_PER_THREAD_BLAS = [
    blas
    for blas in _BLAS
    if blas.internal_api == "mkl" or getattr(blas, "threading_layer", None) == "openmp"
]
#: Each library's thread count when no caller limits it. That of a BLAS says nothing of the cores:
#: it may be built for one thread, or have its own environment variable.
_USUAL_COUNTS = {
    library: library.num_threads
    if library in _BLAS or "OMP_NUM_THREADS" in os.environ
    else _core_count()
    for library in _controller.lib_controllers
}


def thread_count(n_jobs: int | None) -> int:
    """Threads for ``n_jobs``: None and -1 are all cores, -2 all but one, and so on.

    ``OMP_NUM_THREADS`` and a caller's ``threadpool_limits`` lower what "all" means.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")
    cores = _core_count()
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), cores)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        cores = min(cores, int(limit))
    return max(1, min([cores, *_callers_limits()]) + 1 + int(n_jobs or -1))


def threads_for(n_queries: float, n_jobs: int | None) -> int:
    """`thread_count`, but one for a lone panel of queries, which may take less than asking does."""
    return 1 if n_queries <= _PANEL and n_jobs is None else thread_count(n_jobs)


def _callers_limits() -> list[int]:
    """The thread counts that ``threadpool_limits`` has lowered, but not `single_threaded_blas`."""
    shared = _shared
    # A BLAS built on OpenMP shares its count, so a thread that holds BLAS cannot read any.
    if getattr(shared.local, "holds", 0):
        return list(shared.local.limits)
    with shared.blas_lock:
        saved = shared.blas_counts if shared.blas_users else {}
        counts = {library: saved.get(library) or library.num_threads for library in _USUAL_COUNTS}
    return [n for library, n in counts.items() if n and n < _USUAL_COUNTS[library]]


class _NoBar(AbstractContextManager["_NoBar"]):
    """Stands in for a hidden bar. Even a disabled tqdm starts a thread."""

    def __exit__(self, *failure: object) -> None:
        pass

    def update(self, n: float = 1) -> None:
        pass

    def set_postfix_str(self, text: str, refresh: bool = True) -> None:
        pass


def progress_bar(label: str | None, total: float | None = None, **options: Any) -> tqdm | _NoBar:
    """A bar that shows once work has taken half a second, and never when ``label`` is None."""
    if label is None:
        return _NoBar()
    bar = tqdm(desc=label, total=total, delay=0.5, **options)
    lock, update = threading.Lock(), bar.update

    def update_in_turn(n: float = 1) -> None:
        with lock:  # tqdm adds to its count without one.
            update(n)

    bar.update = update_in_turn
    return bar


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

    def assist(offer: Future[None]) -> None:
        if offer.set_running_or_notify_cancel():
            take_blocks()
            offer.set_result(None)

    # Not the pool's own futures: a ``submit`` that fails may have queued its work all the same.
    others: list[Future[None]] = [Future() for _ in range(min(n_threads, n_blocks) - 1)]
    try:
        # The pool refuses work once the main thread has ended, or if no thread can be started.
        with suppress(RuntimeError):
            for other in others:
                # Without a GIL a thread would keep the context of the job that started it.
                _shared.pool.submit(copy_context().run, assist, other)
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
    """Hold BLAS to one thread. Most limits are process-wide, so the users are counted."""
    shared, local = _shared, _shared.local
    if not (holds := getattr(local, "holds", 0)):
        local.limits = _callers_limits()
        with shared.blas_lock:
            if shared.blas_users == 0:
                shared.blas_counts = {blas: blas.num_threads for blas in _BLAS}
            _set_counts(dict.fromkeys(_BLAS, 1))
            shared.blas_users += 1
    local.holds = holds + 1
    try:
        yield
    finally:
        local.holds -= 1
        if not local.holds:
            with shared.blas_lock:
                shared.blas_users -= 1
                freed = _PER_THREAD_BLAS if shared.blas_users else _BLAS
                _set_counts({blas: shared.blas_counts[blas] for blas in freed})


def _set_counts(counts: dict[Any, int]) -> None:
    # threadpoolctl 3.8 ignores all threads but the first to set OpenBLAS's count, until that one
    # leaves a ``with`` block. Leaving this block lets any thread restore the count.
    with _no_libraries.limit():
        for library, count in counts.items():
            library.set_num_threads(count)
