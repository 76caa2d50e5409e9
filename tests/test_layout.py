"""Imports point down only, and only the command line prints or exits."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from support.project import ROOT

import patchctl

SOURCE = ROOT / "src/patchctl"
LAYERS = """
    version errors limits findings model system files fields versions projects diffs pysource
    sources registry.checks registry.steps registry target storage storage.transaction
    engine.preflight engine.planning engine guard authoring authoring.surveys authoring.rebase
    authoring.advisories authoring.capture authoring.drafts authoring.porting export export.wheels
    export.scanners backend operations __init__ cli __main__
""".split()  # noqa: SIM905
MODULES = sorted(SOURCE.rglob("*.py"))


def layer_of(path):
    return layer_named(path.relative_to(SOURCE).with_suffix("").parts)


def layer_named(parts):
    inner = ".".join(parts[:2])
    return inner if inner in LAYERS else parts[0]


def imported_layers(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("patchctl"):
            for alias in node.names:
                yield layer_named(f"{node.module}.{alias.name}".split(".")[1:])


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    trees = [ast.parse(path.read_text()) for path in MODULES if layer_of(path) == layer]
    assert trees
    used = {name for tree in trees for name in imported_layers(tree)}
    assert used <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_every_module_has_a_layer():
    assert set(map(layer_of, MODULES)) == set(LAYERS)


def test_only_the_command_line_prints_or_exits():
    for path in MODULES:
        nodes = ast.walk(ast.parse(path.read_text()))
        names = {ast.unparse(node) for node in nodes if isinstance(node, (ast.Name, ast.Attribute))}
        assert layer_of(path) in ("cli", "guard") or not names & {
            "print",
            "sys.exit",
            "sys.stdout",
            "sys.stderr",
        }, path


def test_no_package_hides_a_function_of_the_api():
    assert set(LAYERS).isdisjoint(patchctl.__all__)


def test_no_two_types_share_a_name():
    """A kind of step or check is exempt, since it has its name from the manifest."""
    types = Counter(
        name
        for path in MODULES
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef) and not (name := node.name).startswith("_")
        if not {"Step", "Check"} & set(map(ast.unparse, node.bases))
    )
    assert [name for name, count in types.items() if count > 1] == []


def name_of(path):
    parts = path.relative_to(SOURCE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def imported_modules(path, known):
    """The modules of the source that a file imports, in functions and for types too."""
    package = ".".join(path.relative_to(SOURCE.parent).parent.parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from known.intersection(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                if f"{origin}.{alias.name}" in known:
                    yield f"{origin}.{alias.name}"
                elif origin in known:
                    yield origin


def test_no_modules_import_each_other():
    """If some do, the sorter raises an error that lists the cycle."""
    known = set(map(name_of, MODULES))
    imports = {name_of(path): set(imported_modules(path, known)) for path in MODULES}
    assert "patchctl.errors" in imports["patchctl.cli.main"]
    assert set(TopologicalSorter(imports).static_order()) == known
