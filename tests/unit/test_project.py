"""What import-linter cannot see of the tree, and the docs' links."""

import ast
import graphlib
import importlib.metadata
import re
import sys

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.docs_code import ROOT

FILES = {
    ".".join(("tfx_bridge", *path.relative_to(base).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): path
    for base, folders in [
        (ROOT / "src/tfx_bridge", ["."]),
        (ROOT, ["components", "executors", "pipelines"]),
    ]
    for folder in folders
    for path in (base / folder).rglob("*.py")
}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in FILES.items()}


def imported_by(module):
    """Everything that a file imports, inside functions and for type checkers too."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


def test_no_files_import_one_another_in_a_circle():
    graph = {module: FILES.keys() & imported_by(module) for module in FILES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES) > 100


def test_only_storage_joins_paths():
    joining = re.compile(r"""path\.join\(|f"[^" ]*\}/[^"]*"|"://" (not )?in""")
    found = {name for name, path in FILES.items() if joining.search(path.read_text())}
    # Not paths: names of statistics, patterns of URIs, and the names of the files in a wheel.
    others = {"bundle.statistics", "bundle.provenance", "deploy.package_wheel"}
    assert {name.removeprefix("tfx_bridge.") for name in found} - others == {"storage.paths"}


def test_only_compat_reads_what_other_packages_keep_private():
    def private_reads(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and re.match(r"_[a-zA-Z]|__closure__", node.attr):
                yield node.attr

    def defined(tree):
        stored = (n for n in ast.walk(tree) if isinstance(getattr(n, "ctx", None), ast.Store))
        functions = (n.name for n in ast.walk(tree) if isinstance(n, ast.FunctionDef))
        return {*functions, *(getattr(n, "attr", getattr(n, "id", "")) for n in stored)}

    trees = [tree for name, tree in TREES.items() if name.startswith("tfx_bridge.evaluation")]
    allowed = {"_replace", "_asdict"}.union(*map(defined, trees))
    assert {name for tree in trees for name in private_reads(tree)} - allowed == set()


def test_every_package_that_the_source_imports_is_declared():
    declared = {
        canonicalize_name(Requirement(each).name)
        for each in importlib.metadata.requires("tfx-bridge")
    }
    providers = importlib.metadata.packages_distributions()
    imported = {name.partition(".")[0] for module in FILES for name in imported_by(module)}
    outside = imported - sys.stdlib_module_names - {"tfx_bridge"}
    assert "scipy" in outside
    assert {
        n for n in outside if declared.isdisjoint(map(canonicalize_name, providers[n]))
    } == set()


def test_links_in_the_docs_resolve():
    broken = []
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")]:
        for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, link))
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}
