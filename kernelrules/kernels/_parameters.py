"""A kernel as scikit-learn's tools handle it: its parameters, its name, its copies and pickles."""

import copy
import inspect
import pkgutil
from collections.abc import Callable
from functools import lru_cache
from typing import Any, SupportsIndex, TypeVar

_Self = TypeVar("_Self", bound="Parameters")


@lru_cache(maxsize=256)
def _parameter_names(constructor: Callable[..., None]) -> tuple[str, ...]:
    parameters = list(inspect.signature(constructor).parameters.values())[1:]
    return tuple(p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))


def _new_plugin(name: str, package: str, target: str) -> Any:
    """An empty kernel of a plugin's class, for unpickling."""
    try:
        cls = pkgutil.resolve_name(target)
    except (ImportError, AttributeError) as error:
        raise ModuleNotFoundError(
            f"This pickle uses the kernel {name!r} ({target}) of the package {package!r}, which "
            f"cannot be imported: {error}. Install {package} to load it.",
            name=target.partition(":")[0],
        ) from error
    return cls.__new__(cls)


_new_plugin.__module__ = "kernelrules.kernels"


class Parameters:
    """The arguments of ``__init__``, each stored under its own name."""

    #: For a kernel from an entry point: its name, its package, and "module:Class".
    _origin: tuple[str, str, str] | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments; with ``deep``, those of the kernels among them too."""
        params = {}
        for name in _parameter_names(type(self).__init__):
            if not hasattr(self, name):
                raise AttributeError(
                    f"{type(self).__name__}.__init__ takes {name!r}, and must store it as "
                    f"self.{name}."
                )
            value = params[name] = getattr(self, name)
            if deep and isinstance(value, Parameters):
                params.update({f"{name}__{key}": v for key, v in value.get_params().items()})
        return params

    def set_params(self: _Self, **params: Any) -> _Self:
        """Change parameters in place, and return the kernel.

        The constructor runs again, so whatever it derives from the parameters stays true.
        """
        if not params:
            return self
        own = self.get_params(deep=False)
        nested: dict[str, dict[str, Any]] = {}
        for key, value in params.items():
            name, _, rest = key.partition("__")
            if name not in own or (
                rest and not isinstance(params.get(name, own[name]), Parameters)
            ):
                raise ValueError(
                    f"Invalid parameter {key!r} for the kernel {self!r}. "
                    f"Valid parameters are: {sorted(self.get_params())}."
                )
            if rest:
                nested.setdefault(name, {})[rest] = value
            else:
                own[name] = value
        for name, inner in nested.items():
            # A copy, since one object may be a part twice, or a part of another kernel.
            own[name] = copy.deepcopy(own[name]).set_params(**inner)
        state = vars(type(self)(**own))
        if self._origin:
            state["_origin"] = self._origin
        vars(self).clear()
        vars(self).update(state)
        return self

    def __repr__(self) -> str:
        names = [name for name in _parameter_names(type(self).__init__) if hasattr(self, name)]
        arguments = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__name__}({arguments})"

    def __sklearn_clone__(self: _Self) -> _Self:
        return copy.deepcopy(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self._origin is None:
            return super().__reduce_ex__(protocol)
        return (_new_plugin, self._origin, *super().__reduce_ex__(2)[2:])

    def _label(self) -> str:
        """The kernel's name in a message."""
        return f"{self._origin[0]!r} ({self!r})" if self._origin else repr(self)
