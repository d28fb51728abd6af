import pickle
import sys

import numpy as np
import pytest
from sklearn.base import clone

from kernelrules import KernelRuleClassifier, get_kernel, gram, list_kernels, register_kernel
from kernelrules.kernels import Gaussian, Matern32, RadialKernel


def test_a_plugin_is_imported_only_when_asked_for(install):
    install("first", stable="Stable")
    install("second", other="Stable")
    assert {"stable", "other", "gaussian", "rbf"} <= set(list_kernels())
    assert list_kernels() == sorted(list_kernels())
    get_kernel("gaussian")
    assert not {"first", "second"} & set(sys.modules)
    assert get_kernel("stable", power=1).profile(np.array([2.0])) == np.exp(-2)
    assert "second" not in sys.modules


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import a_missing_library", "ModuleNotFoundError.*a_missing_library"),
        ("1 / 0", "ZeroDivisionError"),
        ("def", "SyntaxError"),
        ("raise SystemExit('no licence')", "no licence"),
        ("", "AttributeError.*Stable"),
    ],
)
def test_a_broken_plugin_is_named_and_harms_no_other(install, source, cause):
    install("faulty", source, broken="Stable")
    install("sound", stable="Stable")
    with pytest.raises(ValueError, match=f"'broken' of the package 'faulty'.*{cause}"):
        get_kernel("broken")
    assert get_kernel("stable").power == 2


@pytest.mark.parametrize(
    ("target", "message"),
    [("function", "not a kernel class"), ("np", "not a kernel"), ("Unfinished", "define profile")],
)
def test_an_entry_point_that_is_not_a_kernel(install, target, message):
    install("odd", strange=target)
    with pytest.raises(ValueError, match=f"'strange'.*{message}"):
        get_kernel("strange")


def test_a_name_claimed_twice(install):
    install("first", stable="Stable", own="Stable")
    install("second", stable="Stable")
    with pytest.raises(ValueError, match="'stable' is claimed.*'first'.*'second'"):
        get_kernel("stable")
    assert list_kernels().count("stable") == 1
    assert get_kernel("own").power == 2


def test_built_in_names_are_reserved(install):
    install("usurper", "1 / 0", gaussian="Stable", precomputed="Stable")
    assert type(get_kernel("gaussian")) is type(get_kernel("rbf")) is Gaussian
    assert "precomputed" not in list_kernels()
    for name in ["gaussian", "rbf", "precomputed"]:
        with pytest.raises(ValueError, match="reserved"):
            register_kernel(name, Matern32)


def test_an_unknown_name_suggests_the_nearest(install):
    with pytest.raises(ValueError, match="Did you mean 'gaussian'.*worker processes"):
        get_kernel("Gausian")
    with pytest.raises(ValueError, match="Unknown kernel 'stable'"):
        get_kernel("stable")
    install("late", stable="Stable")
    assert get_kernel("stable").power == 2


def test_registering(install):
    register_kernel("mine", Matern32)
    assert "mine" in list_kernels()
    assert gram([[0.0]], [[1.0]], kernel="mine") == gram([[0.0]], [[1.0]], kernel="matern32")
    for wrong in [Matern32(), RadialKernel, dict]:
        with pytest.raises(ValueError, match="is not a"):
            register_kernel("mine", wrong)
    with pytest.raises(ValueError, match="non-empty string"):
        register_kernel("", Matern32)


def test_parameters_need_an_object(install):
    install("first", stable="Stable")
    with pytest.raises(ValueError, match="'stable' could not be made.*exponent"):
        get_kernel("stable", exponent=1)
    with pytest.raises(ValueError, match=r"get_kernel\('stable'\)"):
        KernelRuleClassifier(kernel="stable").set_params(kernel__power=1)
    with pytest.raises(ValueError, match=r"not a class: pass Gaussian\(\)"):
        gram([[0.0]], kernel=Gaussian)


@pytest.mark.parametrize("compose", [lambda k: k, lambda k: clone(k.set_params(power=1)) + k])
def test_loading_a_model_names_its_missing_plugin(install, tmp_path, rng, compose):
    install("vanishing", stable="Stable")
    X = rng.normal(size=(30, 2))
    model = KernelRuleClassifier(kernel=compose(get_kernel("stable"))).fit(X, X[:, 0] > 0)
    saved = pickle.dumps(model)
    assert (pickle.loads(saved).predict_proba(X) == model.predict_proba(X)).all()
    (tmp_path / "vanishing.py").unlink()
    del sys.modules["vanishing"]
    sys.path_importer_cache.clear()
    with pytest.raises(ModuleNotFoundError, match="kernel 'stable'.*Install vanishing"):
        pickle.loads(saved)
