"""Imports point down the layers, and a method's kinds are known only within its own folder."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import subnyq
from subnyq.pipeline.stages.registry import kinds, settings_of
from subnyq.pipeline.stages.stage import STAGES

LAYERS = [
    "cli",
    "service",
    "report",
    "export",
    "methods",
    "hardware",
    "training",
    "integer",
    "evaluation",
    "results",
    "pipeline",
    "link",
    "sparse",
    "io",
    "kernels",
]
ROOT = Path(subnyq.__file__).parent
TREES = {
    path.relative_to(ROOT).with_suffix("").parts: ast.parse(path.read_text(encoding="utf-8"))
    for path in ROOT.rglob("*.py")
}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((*node.module.split("."), alias.name) for alias in node.names)


def test_every_package_is_a_layer():
    assert {parts[0] for parts in TREES if len(parts) > 1} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_imports_point_down(layer):
    above = {("subnyq", name) for name in LAYERS[: LAYERS.index(layer)]}
    found = {name[:2] for parts in TREES if parts[0] == layer for name in imports(TREES[parts])}
    assert found
    assert not found & above


def test_only_its_own_folder_imports_a_method():
    for parts, tree in TREES.items():
        used = {name[1:3] for name in imports(tree) if name[:2] == ("subnyq", "methods")}
        assert used <= {parts[:2]}, parts


def test_no_stage_is_told_by_its_kind_outside_its_own_folder():
    """A class can't be tested for without importing it, which leaves the kinds' names."""
    homes = {
        kind: tuple(settings_of(stage, kind).__module__.split(".")[1:3])
        for stage in STAGES
        for kind in kinds(stage)
    }
    assert homes["rhythm"] == ("methods", "rhythm")
    for parts, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Compare) and ".kind" in ast.unparse(node):
                named = {each.value for each in ast.walk(node) if isinstance(each, ast.Constant)}
                assert {homes[kind] for kind in named & homes.keys()} <= {parts[:2]}, parts


def test_the_readers_import_in_no_circle():
    modules = {("subnyq", *parts): tree for parts, tree in TREES.items() if parts[0] == "io"}
    graph = {module: {name[:-1] for name in imports(tree)} for module, tree in modules.items()}
    assert ("subnyq", "io", "recording") in TopologicalSorter(graph).static_order()


def test_no_kind_imports_torch_or_onnx_until_it_is_fitted():
    code = (
        "import sys; from subnyq.pipeline.stages import registry, stage;"
        "[registry.settings_of(s, k) for s in stage.STAGES for k in registry.kinds(s)];"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "subnyq.methods.rhythm.classifier" in loaded
    assert not loaded & {"torch", "onnx"}
