"""Checks on the package's imports, read from its source. `lint-imports` checks the layers between packages."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import bakelight

PACKAGE = Path(bakelight.__file__).parent


@pytest.fixture(scope="module")
def modules():
    """The syntax tree of each module, by its dotted name."""
    paths = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    return {name.removesuffix(".__init__"): ast.parse(path.read_bytes()) for name, path in paths.items()}


def runtime_imports(node, modules):
    """The modules that code imports, at any depth. Those under `if TYPE_CHECKING:` never run, and are left out."""
    children = ast.iter_child_nodes(node)
    match node:
        case ast.Import(names=names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module=module, names=names, level=level):
            assert level == 0, "a relative import would be missing from the graph"
            yield from (name if (name := f"{module}.{alias.name}") in modules else module for alias in names)
        case ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=otherwise):
            children = otherwise
    for child in children:
        yield from runtime_imports(child, modules)


def test_imports_inside_functions_count_and_those_for_annotations_do_not():
    source = "import a\nif TYPE_CHECKING:\n  import b\ndef f():\n  from c import module, value"
    assert list(runtime_imports(ast.parse(source), {"c.module"})) == ["a", "c.module", "c"]


def test_no_import_runs_in_a_circle(modules):
    graph = {name: set(runtime_imports(tree, modules)) for name, tree in modules.items()}
    order = list(TopologicalSorter(graph).static_order())  # a `CycleError` lists the modules of a circle
    assert order.index("bakelight.compute") < order.index("bakelight.pipeline.make")


def test_no_import_goes_by_string(modules):
    found = [
        f"{name}:{node.lineno}"
        for name, tree in modules.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Name | ast.Attribute | ast.alias)
        and ast.unparse(node).split()[0].rpartition(".")[2] in ("import_module", "__import__")
    ]
    assert not found
