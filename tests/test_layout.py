import ast
from pathlib import Path

import geoknn as gk

LAYERS = {"files": 1, "search": 2, "neighbors": 3, "maps": 5, "cli": 6, "__main__": 7}
LAYERS |= dict.fromkeys(["smoothing", "valuation", "addresses"], 4)
PACKAGE = Path(gk.__file__).parent


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("geoknn"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for part in set(imported_parts(path)) - {own}:
            if part in LAYERS and LAYERS[part] >= LAYERS.get(own, 0):
                wrong.append((path.name, part))
    assert wrong == []


def test_every_public_name_loads():
    assert [getattr(gk, name).__name__.rpartition(".")[2] for name in gk.__all__] == gk.__all__
