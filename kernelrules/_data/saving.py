"""The stored format of a pickled model.

A model's state is its parameters and plain fitted arrays, with a format version. Whatever is
laid out for one CPU is left out, and rebuilt on loading.
"""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from sklearn.base import BaseEstimator

from .float_errors import make_tolerant, tolerant

FORMAT_VERSION = 1
_VERSION_KEY = "_format_version"

_Class = TypeVar("_Class", bound=type)


class _PublicPath(str):
    """A class's ``__module__``, which reads as the public path but looks up the defining module.

    `pickle` writes the text of ``__module__``, and `inspect` takes it as a key of ``sys.modules``.
    A metaclass could also serve both, but it would clash with the metaclass of a user's subclass.
    """

    defining: str

    def __hash__(self) -> int:
        return hash(self.defining)

    def __eq__(self, other: object) -> bool:
        return other in (str(self), self.defining)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def public_in(module: str) -> Callable[[_Class], _Class]:
    """Make a class public.

    It pickles under its public path, so that the file that defines it may move, and its methods
    work under any ``np.errstate``.
    """

    def publish(cls: _Class) -> _Class:
        for base in cls.__mro__:
            if base.__module__.split(".")[0] == "kernelrules":
                make_tolerant(base)
        path = _PublicPath(module)
        path.defining = cls.__module__
        # From Python 3.13 `inspect` needs this line number, which setting ``__module__`` deletes.
        first_line = vars(cls).get("__firstlineno__")
        cls.__module__ = path
        cls.__firstlineno__ = first_line  # type: ignore[attr-defined]
        return cls

    return publish


class SavedModel(BaseEstimator):
    """An estimator that pickles in the versioned format."""

    #: Attributes that are not stored. ``_rebuild`` makes them from the others.
    _rebuilt: ClassVar[tuple[str, ...]] = ()

    def _rebuild(self) -> None:
        """Set the attributes in ``_rebuilt``. Called when a fitted model is loaded."""

    def __getstate__(self) -> dict[str, Any]:
        held = vars(self).copy()  # A prediction on another thread may add to it.
        state = {name: value for name, value in held.items() if name not in self._rebuilt}
        return {**state, _VERSION_KEY: FORMAT_VERSION}

    @tolerant
    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_VERSION_KEY)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this kernelrules "
                f"reads formats up to {FORMAT_VERSION}. Upgrade kernelrules to load it."
            )
        self.__dict__.update(state)
        if "kernel_" in state:
            self._rebuild()
