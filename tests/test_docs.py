"""Every example in the README, the docs and the docstrings runs."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest
from matplotlib import pyplot
from released.interface import public_names

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def run_examples(text, name, namespace):
    test = doctest.DocTestParser().get_doctest(text, namespace, name, name, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.DocTestRunner(optionflags=flags).run(test, clear_globs=False)
    namespace.update(test.globs)
    assert not result.failed
    return result.attempted


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "page"}
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    monkeypatch.chdir(tmp_path)
    for block in re.findall(r"^```(?:python|pycon)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if block.startswith(">>>"):
            run_examples(block, page.name, namespace)
        else:
            exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize(("module", "name"), public_names())
def test_a_docstring(module, name):
    thing = getattr(import_module(module), name)
    members = vars(thing).values() if isinstance(thing, type) else []
    texts = [inspect.getdoc(part) or "" for part in [thing, *filter(callable, members)]]
    n_examples = sum(run_examples(text, name, {}) for text in texts)
    assert texts[0]
    assert n_examples or issubclass(thing, BaseException) or module.endswith(("kernels", "checks"))
