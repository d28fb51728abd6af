"""How a rule declines, and the limit on the work of one proof."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

_Result = TypeVar("_Result")

#: In operations on fractions, of a few microseconds each. A common kernel takes under 2,000. They
#: are counted, not timed, so that a report never varies.
_MOST_WORK = 6_000
_work_left: ContextVar[int] = ContextVar("work_left", default=_MOST_WORK)


class NoProof(Exception):
    """A rule does not apply. That says nothing against the kernel."""


class Exhausted(Exception):
    """The proof has used up its work."""


def require(condition: object) -> None:
    if not condition:
        raise NoProof


def first(*attempts: Callable[[], _Result]) -> _Result:
    """The result of the first attempt that does not decline."""
    for attempt in attempts:
        try:
            return attempt()
        except NoProof:
            spend(1)
    raise NoProof


def spend(work: int) -> None:
    _work_left.set(left := _work_left.get() - work)
    if left < 0:
        raise Exhausted


def start_work() -> None:
    _work_left.set(_MOST_WORK)
