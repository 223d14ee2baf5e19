"""Every example in the README, the docs and the docstrings runs."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read_text(path):
    return path.read_text("utf-8")


def get_relative_path(path):
    return str(path.relative_to(ROOT))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(read_text(p))], ids=get_relative_path
)
def test_examples_run(page, tmp_path, monkeypatch):
    from fastnb.likelihoods import LIKELIHOODS

    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    registered, namespace = dict(LIKELIHOODS), {"__name__": "example"}
    try:
        for example in EXAMPLE.findall(read_text(page)):
            exec(compile(example, page.name, "exec"), namespace)
    finally:
        LIKELIHOODS.clear()
        LIKELIHOODS.update(registered)


@pytest.mark.parametrize("page", PAGES, ids=get_relative_path)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", read_text(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "source",
    [p for p in sorted((ROOT / "fastnb").rglob("*.py")) if ">>>" in read_text(p)],
    ids=get_relative_path,
)
def test_docstring_examples(source, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    parts = source.relative_to(ROOT).with_suffix("").parts
    result = doctest.testmod(import_module(".".join(parts).removesuffix(".__init__")))
    assert result.attempted
    assert not result.failed
