"""The stored format of a pickled model.

A model's state is its parameters and plain fitted arrays, with a format version. Whatever is
laid out for one CPU is left out, and rebuilt on loading.
"""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from sklearn.base import BaseEstimator

FORMAT_VERSION = 1
_VERSION_KEY = "_format_version"

_Class = TypeVar("_Class", bound=type)


def public_in(module: str) -> Callable[[_Class], _Class]:
    """Pickle a class under its public path, so that the file that defines it may move."""

    def rename(cls: _Class) -> _Class:
        cls.__module__ = module
        return cls

    return rename


class SavedModel(BaseEstimator):
    """An estimator that pickles in the versioned format."""

    #: Attributes that are not stored. ``_rebuild`` makes them from the others.
    _rebuilt: ClassVar[tuple[str, ...]] = ()

    def _rebuild(self) -> None:
        """Set the attributes in ``_rebuilt``. Called when a fitted model is loaded."""

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in self._rebuilt}
        return {**state, _VERSION_KEY: FORMAT_VERSION}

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
