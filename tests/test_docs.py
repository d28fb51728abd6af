"""Every example in the README, the docs and the docstrings runs, and every link leads somewhere."""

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
#: The blocks that are not Python, by the test that holds them to the package.
HELD_ELSEWHERE = {
    "README.md": {"text"},  # below
    "plugins.md": {"toml", "console", "text", "c", "cython"},  # plugins/test_manual.py
    "reference.md": {"text"},  # released/test_promises.py
}
#: These pages give the commands that install, test and time the package.
WITH_COMMANDS = {"README.md", "benchmarks.md", "development.md"}
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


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


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")))
    plain = (re.sub(r"\]\(.*?\)|[^\w -]", "", heading) for heading in headings)
    return {heading.lower().replace(" ", "-") for heading in plain}


@each_page
def test_the_links_of_a_page(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_a_page(page, tmp_path, monkeypatch):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "page"}
    monkeypatch.chdir(tmp_path)
    for language, block in BLOCK.findall(text):
        if language == "pycon":
            assert run_examples(block, page.name, namespace)
        elif language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        elif not (language == "sh" and page.name in WITH_COMMANDS):
            assert language in HELD_ELSEWHERE.get(page.name, ()), f"No test runs:\n{block}"


def test_the_readme_shows_what_its_example_prints(capsys):
    blocks = dict(BLOCK.findall(PAGES[0].read_text(encoding="utf-8")))
    exec(blocks["python"], {"__name__": "page"})
    assert capsys.readouterr().out.split() == blocks["text"].split()


def test_the_manual_lists_every_page():
    listed = re.findall(r"\| \[.*\]\((.*)\)", (ROOT / "docs" / "README.md").read_text("utf-8"))
    assert sorted(listed) == sorted(page.name for page in PAGES if page.name != "README.md")


@pytest.mark.parametrize(("module", "name"), public_names())
def test_a_docstring(module, name):
    thing = getattr(import_module(module), name)
    members = vars(thing).values() if isinstance(thing, type) else []
    texts = [inspect.getdoc(part) or "" for part in [thing, *filter(callable, members)]]
    n_examples = sum(run_examples(text, name, {}) for text in texts)
    assert texts[0]
    assert n_examples or issubclass(thing, BaseException) or module.endswith(("kernels", "checks"))
