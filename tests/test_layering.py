import ast
from pathlib import Path

import pytest

import subnyq

LAYERS = "cli report export hardware training integer evaluation runtime stages sparse io".split()  # noqa: SIM905
ROOT = Path(subnyq.__file__).parent


def imports(layer):
    for path in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.split(".")


@pytest.mark.parametrize("layer", [layer for layer in LAYERS[1:] if (ROOT / layer).is_dir()])
def test_imports_point_down_and_only_training_uses_torch(layer):
    forbidden = [["subnyq", above] for above in LAYERS[: LAYERS.index(layer)]]
    found = [name[:2] for name in imports(layer)]
    assert found
    assert not [name for name in found if name in forbidden]
    assert layer == "training" or "torch" not in {name[0] for name in found}
