"""The package's layers and the docs' links."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from tests.support.product import ROOT

# Each imports only from the lines above it. Two names on one line do not import each other.
LAYERS = """
    errors __version__
    core
    system
    client
    django sqlalchemy
    __init__
    settings stores
    records
    safety
    cluster
    generators
    admin
    node
    embedded frontends.http frontends.resp frontends
    server
    cli
    __main__
"""
DEPTH = {name: depth for depth, line in enumerate(LAYERS.splitlines()) for name in line.split()}
PACKAGE = ROOT / "segment_service"
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports_of(path):
    """The package's own modules that a file imports, by their names within the package."""
    folder = ".".join(path.parent.relative_to(ROOT).parts)
    names = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), folder)
            names += [f"{base}.{each.name}" for each in node.names]
        elif isinstance(node, ast.Import):
            names += [each.name for each in node.names]
    own = [name.partition(".")[2] for name in names if name.startswith("segment_service.")]
    return {name if name in MODULES else name.rpartition(".")[0] or name for name in own}


def layer_of(module):
    parts = module.split(".")
    return ".".join(parts[:2]) if parts[0] == "frontends" else parts[0]


def test_imports_run_one_way():
    wrong = [
        f"{module} imports {name}"
        for module, path in MODULES.items()
        for name in imports_of(path)
        if layer_of(name) != layer_of(module) and DEPTH[layer_of(name)] >= DEPTH[layer_of(module)]
    ]
    assert wrong == []


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: imports_of(path) for module, path in MODULES.items()}
    order = list(TopologicalSorter(graph).static_order())  # raises CycleError, which names one
    assert order.index("errors") < order.index("node.service") < order.index("cli.common")


def test_the_light_sdk_imports_its_own_modules_relatively():
    light = [
        path for name, path in MODULES.items() if 0 < DEPTH[layer_of(name)] < DEPTH["__init__"]
    ]
    assert [
        p for p in light if re.search(r"(?m)^ *(from|import) segment_service", p.read_text())
    ] == []


def test_the_commands_load_the_slow_libraries_only_when_they_need_them():
    script = "import sys, segment_service.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"aiohttp", "alembic", "click", "sqlalchemy"}.intersection(loaded) == {"click"}
