"""Programs and pickles from any release keep working. ``record.py`` makes the records."""

import pickle
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from released import interface, models
from sklearn.base import BaseEstimator, clone

import kernelrules
from kernelrules._data.saving import FORMAT_VERSION

HERE = Path(__file__).parent
REFERENCE = (HERE.parents[1] / "docs/reference.md").read_text(encoding="utf-8")


def test_the_interface_is_the_recorded_one():
    recorded = set((HERE / "interface.txt").read_text(encoding="utf-8").splitlines())
    current = set(interface.facts())
    assert not recorded - current, "These were released, and must stay."
    assert not current - recorded, "These are new. Make them private, or run record.py."


@pytest.mark.parametrize(("module", "name"), interface.public_names())
def test_the_reference_has_each_name(module, name):
    page = re.sub(r"\s+", " ", REFERENCE)
    thing = getattr(import_module(module), name)
    estimator = isinstance(thing, type) and issubclass(thing, BaseEstimator)
    if estimator or not isinstance(thing, type):
        assert f"{name}{interface.signature(thing)}".replace("'", '"') in page
    for word in [name, *(interface.members(thing) if isinstance(thing, type) else [])]:
        assert re.search(rf"[`.]{word}\b|\b{word}\(", page), word


def test_the_reference_has_each_field_and_fitted_attribute():
    fields = {fact.partition("  .")[2] for fact in interface.facts()} - {""}
    saved = [pickle.loads(path.read_bytes()) for path in HERE.glob("format-*/*.pickle")]
    fitted = {name for model in saved for name in vars(model) if re.fullmatch(r"[^_].*_", name)}
    assert len(fields) > 20 < len(fitted)
    assert {name for name in fields | fitted if f"`{name}`" not in REFERENCE} == set()


def test_the_reference_has_no_signature_of_a_name_that_is_not_public():
    blocks = "".join(re.findall(r"(?s)```text\n(.*?)```", REFERENCE))
    assert set(re.findall(r"(?m)^(\w+)\(", blocks)) <= {
        name for _, name in interface.public_names()
    }


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("format-*/*.pickle")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_a_saved_model_opens_whole(path, build):
    model = pickle.loads(path.read_bytes())
    with np.load(path.with_suffix(".npz")) as file:
        recorded = dict(file)
    queries = recorded.pop("queries")
    for name, expected in recorded.items():
        found = getattr(model, name)(queries) if name in models.METHODS else getattr(model, name)
        if expected.dtype.kind == "f":
            assert_allclose(found, expected, rtol=0, atol=1e-9)
        else:
            assert_array_equal(found, expected)
    assert clone(model).get_params().keys() == model.get_params().keys()


def test_every_estimator_is_saved_in_the_current_format():
    saved = {
        type(pickle.loads(p.read_bytes())) for p in HERE.glob(f"format-{FORMAT_VERSION}/*.pickle")
    }
    public = {getattr(kernelrules, name) for name in kernelrules.__all__}
    assert saved == {
        cls for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)
    }


def test_every_private_name_that_pickles_find_is_in_a_recorded_one():
    saved = b"".join(path.read_bytes() for path in HERE.glob("format-*/*.pickle"))
    private = [
        name
        for name, thing in vars(kernelrules.kernels).items()
        if name.startswith("_") and getattr(thing, "__module__", "") == "kernelrules.kernels"
    ]
    assert len(private) >= 11
    assert [name for name in private if name.encode() not in saved] == []
