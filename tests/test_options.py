"""An editor offers the strings that a parameter takes: all of them, and no others."""

import inspect
import re
from importlib import import_module
from typing import Literal, get_args, get_origin, get_type_hints

import numpy as np
import pytest
from released.interface import public_names
from sklearn.base import BaseEstimator, is_regressor
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS

import kernelrules
from kernelrules import registry
from kernelrules.density import _estimator, _normalising

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

#: Binary, so that every metric and kernel takes them, and square, to pass for a Gram matrix.
X = np.kron(np.eye(2), np.ones((5, 5)))
Y = np.arange(10) // 5
QUICK = {"Cs": [1], "gammas": 2, "epsilons": [0.1], "cv": 2, "landmarks": 4, "n_jobs": 1}
#: Accepted, though a refusal does not list them: scikit-learn's spellings.
UNLISTED = {"deprecated", "minkowski", "p", *_estimator._SYNONYMS}


def offered(annotation):
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return set().union(*map(offered, get_args(annotation)))


def parameters():
    """Each public callable's parameters, with their defaults and types. Dask's are inherited."""
    things = {name: getattr(import_module(module), name) for module, name in public_names()[::-1]}
    things["from_coefficients"] = kernelrules.LandmarkSVC.from_coefficients
    for owner, thing in things.items():
        if inspect.isroutine(thing) or issubclass(thing, BaseEstimator):
            function = thing if inspect.isroutine(thing) else thing.__init__
            for name, parameter in inspect.signature(function).parameters.items():
                if parameter.annotation is not parameter.empty:
                    yield owner, name, parameter.default, hint(function, parameter)


def hint(function, parameter):
    """Of one parameter, since another's type may be imported only for the type checker."""

    def alone(): ...

    alone.__annotations__ = {"it": parameter.annotation}
    try:
        return get_type_hints(alone, inspect.unwrap(function).__globals__)["it"]
    except NameError:
        return None


PARAMETERS = {(owner, name): rest for owner, name, *rest in parameters()}
OPTIONS = {key: words for key, (_, kind) in PARAMETERS.items() if (words := offered(kind))}
KERNELS = [key for key in PARAMETERS if key[1] == "kernel"] + [("get_kernel", "name")]


def use(owner, name, value):
    thing = getattr(kernelrules, owner)
    if not isinstance(thing, type):
        return thing(X, Y, **{name: value})
    model = thing()
    quick = {key: setting for key, setting in QUICK.items() if key in model.get_params()}
    rows = X[:, 4:6] if name == "metric" else X  # Places have two columns.
    model.set_params(**quick | {name: value}).fit(rows, 1.0 * Y if is_regressor(model) else Y)


def test_every_default_string_is_offered():
    assert len(OPTIONS) > 70
    for key, (default, _) in PARAMETERS.items():
        assert not isinstance(default, str) or default in OPTIONS.get(key, ()), key


@pytest.mark.parametrize(("owner", "name"), [key for key in OPTIONS if key not in KERNELS])
def test_an_option_offers_what_validation_accepts(owner, name):
    for value in OPTIONS[owner, name]:
        use(owner, name, value)
    with pytest.raises(ValueError, match=f"{name} must be") as refusal:
        use(owner, name, "unheard-of")
    listed = re.findall(r"'([\w-]+)'", str(refusal.value).partition("got")[0])
    assert set(listed) == OPTIONS[owner, name] - UNLISTED


@pytest.mark.parametrize(("owner", "name"), KERNELS)
def test_a_kernel_offers_the_built_ins_that_it_takes_and_is_open_to_plugins(owner, name):
    built_in = registry.BUILT_IN | registry.YIELDING
    radial = {key for key, cls in built_in.items() if issubclass(cls, kernelrules.RadialKernel)}
    if owner == "KernelDensity":
        expected = {*radial, *_normalising.NAMES}
    elif owner.startswith(("KernelRule", "check_regularity", "plot_kernel")):
        expected = radial
    elif owner.startswith("KernelRidge"):
        expected = {*built_in, *PAIRWISE_KERNEL_FUNCTIONS, "precomputed"}
    elif hasattr(getattr(kernelrules, owner, None), "_is_precomputed"):
        expected = {*built_in, "precomputed"}
    else:
        expected = set(built_in)
    assert OPTIONS[owner, name] == expected
    assert str in get_args(PARAMETERS[owner, name][1])
    if isinstance(getattr(kernelrules, owner, None), type):
        for value in expected - set(built_in):
            use(owner, name, value)
