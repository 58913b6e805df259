"""The layers hold, and the docs' links lead somewhere."""

import ast
import re

import pytest

from tests.docs_code import ROOT

LAYERS = ["src/tfx_bridge", "executors", "components", "pipelines"]


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("level", range(len(LAYERS) - 1))
def test_no_layer_imports_one_above_it(level):
    above = tuple(f"tfx_bridge.{name}" for name in LAYERS[level + 1 :])
    paths = list((ROOT / LAYERS[level]).rglob("*.py"))
    assert paths
    assert [(p.name, n) for p in paths for n in imported_names(p) if n.startswith(above)] == []


def test_links_in_the_docs_resolve():
    broken = []
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, link))
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}
