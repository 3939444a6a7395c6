"""The benchmarks and the papers' experiments are users of subnyq like any other."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for folder in ("benchmarks", "papers")
    for path in sorted((ROOT / folder).rglob("*.py"))
}
PACKAGES = "evaluation export hardware integer io pipeline.stages sparse training"
PUBLIC = {"subnyq", *(f"subnyq.{name}" for name in PACKAGES.split())}

WHITE_BOX = {
    "benchmarks.coder_tables",  # fits what one method's coder ships with
    "benchmarks.csnet_protocol",  # trains one method's network behind sensors that no recipe has
    "benchmarks.firmware_emulator",  # replays the exporter's self-test scripts
    "benchmarks.service",  # drives the service's own client, and weighs its state
}
OPTIONAL = "aeon", "emlearn", "torch"  # not in the dev group

IMPORT_ALL = f"""
import importlib, sys
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name not in {OPTIONAL}:
            raise
"""


def used_names(tree):
    """Yield (module, name) for each import, and for each attribute of a plain name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from ((node.module or "", alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.rpartition(".")[::2] for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            yield node.value.id, node.attr


def private_names(tree):
    return {
        f"{module}.{name}"
        for module, name in used_names(tree)
        if module.split(".")[0] == "subnyq"
        if module not in PUBLIC or name not in import_module(module).__all__
    }


@pytest.mark.parametrize("script", TREES)
def test_only_public_names_are_used(script):
    private = private_names(TREES[script])
    assert bool(private) == (script in WHITE_BOX), private


def test_private_names_are_noticed_however_they_are_reached():
    code = "import subnyq.columns; from subnyq.io import Span, gaps; subnyq.jit.compiled"
    assert private_names(ast.parse(code)) == {"subnyq.columns", "subnyq.io.gaps", "subnyq.jit"}


def test_no_script_touches_the_import_path():
    assert not [script for script, tree in TREES.items() if ("sys", "path") in used_names(tree)]


def test_every_script_imports():
    command = [sys.executable, "-c", IMPORT_ALL, *TREES]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
