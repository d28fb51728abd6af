"""Training rows held in one or more places, and reached only through functions of them.

Code written against `Shards` runs unchanged in one process and on a cluster. The functions must
leave their shard as it was and give the same result each time, so that a lost shard can be made
again.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from .threads import run_blocks


class Shards(ABC):
    """One object for each place that holds rows."""

    @abstractmethod
    def map(self, function: Callable[..., Any], *args: Any) -> "Shards":
        """``function(shard, *args)`` as new shards, which stay where they are."""

    @abstractmethod
    def collect(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """``function(shard, *args)`` of each shard, brought here."""

    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        """The sum of what `collect` brings."""
        return reduce(add, self.collect(function, *args))


class LocalShards(Shards):
    """Shards in this process."""

    def __init__(self, shards: Sequence[Any]) -> None:
        self._shards = shards

    def map(self, function: Callable[..., Any], *args: Any) -> Shards:
        return LocalShards(self.collect(function, *args))

    def collect(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return [function(shard, *args) for shard in self._shards]


def add(left: Any, right: Any) -> Any:
    """The sum of two numbers or arrays, or of two tuples of them, item by item."""
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right


def map_blocks(
    work: Callable[[int], Any], n_blocks: int, n_threads: int, progress: str | None = None
) -> list[Any]:
    """``[work(0), ..., work(n_blocks - 1)]``, on up to ``n_threads`` threads."""
    results: list[Any] = [None] * n_blocks
    run_blocks(lambda block: results.__setitem__(block, work(block)), n_blocks, n_threads, progress)
    return results


def sum_blocks(work: Callable[[int], Any], n_blocks: int, n_threads: int) -> Any:
    """``work(0) + ... + work(n_blocks - 1)``, added in that order whatever the threads do."""
    lock = threading.Lock()
    waiting: dict[int, Any] = {}
    total, n_added = None, 0

    def work_and_add(block: int) -> None:
        nonlocal total, n_added
        result = work(block)
        with lock:
            waiting[block] = result
            while n_added in waiting:
                result = waiting.pop(n_added)
                total = add(total, result) if n_added else result
                n_added += 1

    run_blocks(work_and_add, n_blocks, n_threads)
    return total
