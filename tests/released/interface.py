"""The public names and their signatures, as text."""

import inspect
from importlib import import_module

from kernelrules import KernelRuleClassifier

MODULES = [
    "kernelrules",
    "kernelrules.kernels",
    "kernelrules.checks",
    "kernelrules.plot",
    "kernelrules.testing",
    "kernelrules.distributed",
    "kernelrules.export",
]


def public_names():
    return [(module, name) for module in MODULES for name in import_module(module).__all__]


def signature(function):
    """Without annotations, and without ``self``."""
    found = inspect.signature(function)
    kept = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return found.replace(parameters=kept, return_annotation=found.empty)


def members(cls):
    """A class's public members, but for those that it only inherits from other libraries."""
    own = [base for base in cls.__mro__ if base.__module__.startswith("kernelrules")]
    names = {name for base in own for name in vars(base) if not name.startswith("_")}
    return sorted(name for name in names if not name.endswith("_request"))


def _parameters(thing):
    if not callable(thing) or isinstance(thing, type) and issubclass(thing, Warning):
        return []
    return [
        f"{p.kind.description} {p}" if p.kind is p.KEYWORD_ONLY else f"{place}: {p}"
        for place, p in enumerate(signature(thing).parameters.values())
    ]


def facts():
    """One line for each name, member and parameter. A later release may only add lines."""
    for module, name in public_names():
        thing = getattr(import_module(module), name)
        parts = {f"{module}.{name}": thing}
        if isinstance(thing, type):
            parts |= {f"{module}.{name}.{key}": getattr(thing, key) for key in members(thing)}
        for path, part in parts.items():
            # A report's constructor is not for users, who only read its fields.
            fields = getattr(part, "__dataclass_fields__", None)
            details = [f".{f}" for f in fields if f[0] != "_"] if fields else _parameters(part)
            yield from [path, *(f"{path}  {detail}" for detail in details)]
    rows = [[0.0], [1.0]]
    report = KernelRuleClassifier(bandwidth=1).fit(rows, [0, 1]).diagnose(rows)
    yield from (f"diagnose()  .{field}" for field in dir(report) if field[0] != "_")
