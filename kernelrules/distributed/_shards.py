"""Shards on the workers of a Dask cluster.

Every shard is the result of a task, and nothing is scattered. So the scheduler can make a lost
worker's shard again, by repeating on another worker the tasks that led to it.
"""

import pickle
import uuid
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import compress
from typing import Any

import cloudpickle
from distributed import Client, Future, get_worker, worker_client

from .._data.float_errors import tolerant
from .._parallel.shards import Shards
from .._parallel.threads import single_threaded_blas


def waiting() -> AbstractContextManager[Any]:
    """While a task waits for other tasks, it gives up its worker's thread, which they may need."""
    try:
        get_worker()
    except ValueError:
        return nullcontext()
    return worker_client()


class ClusterShards(Shards):
    """One shard on each of ``workers``, or wherever it was made again."""

    def __init__(self, client: Client, shards: Sequence[Any], workers: Sequence[str]) -> None:
        self._client, self._shards, self._workers = client, shards, workers

    def map(self, function: Callable[..., Any], *args: Any) -> Shards:
        return ClusterShards(self._client, self._submit(function, args), self._workers)

    def collect(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        with waiting():
            return list(self._client.gather(self._submit(function, args)))

    def select(self, wanted: Iterable[bool]) -> "ClusterShards":
        """Some of the shards."""
        kept = compress(zip(self._shards, self._workers, strict=True), wanted)
        shards, workers = zip(*kept, strict=True)
        return ClusterShards(self._client, shards, workers)

    def _submit(self, function: Callable[..., Any], args: tuple[Any, ...]) -> list[Future]:
        # As bytes, the arguments are serialised once, and Dask does not search them for tasks.
        call = cloudpickle.dumps((function, args))
        name = f"kernelrules{getattr(function, '__name__', '_get')}"
        with warnings.catch_warnings():
            # Dask would advise scattering, but scattered data dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return [
                self._client.submit(
                    _run,
                    call,
                    shard,
                    key=f"{name}-{uuid.uuid4().hex}",
                    workers=[worker],
                    allow_other_workers=True,
                )
                for shard, worker in zip(self._shards, self._workers, strict=True)
            ]


@tolerant
def _run(call: bytes, shard: Any) -> Any:
    function, args = pickle.loads(call)
    with single_threaded_blas():
        return function(shard, *args)
