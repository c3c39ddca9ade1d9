import ast
import subprocess
import sys
from pathlib import Path

import nncontrol

ROOT = Path(nncontrol.__file__).parent
LAYERS = [
    *("arrays", "kalman", "display", "pages", "records", "graph", "backends", "diagrams", "blocks"),
    *("engines", "training", "analysis", "models", "identification", "simulation", "controllers"),
    *("recurrent", "associative", "interchange", "plants", "cli"),
]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for first, *rest in ((prefix + alias.name).split(".") for alias in node.names):
                if first in ("nncontrol", "plants"):
                    yield rest[0] if first == "nncontrol" and rest else "plants"


def test_imports_point_one_way():
    backward = [
        (path.name, other)
        for path in ROOT.rglob("*.py")
        if path != ROOT / "__init__.py"
        for other in imported_layers(path)
        if LAYERS.index(other) > LAYERS.index(path.relative_to(ROOT).parts[0].removesuffix(".py"))
    ]
    assert backward == []


def test_importing_the_package_leaves_the_slow_libraries_alone():
    slow = {"casadi", "control", "matplotlib", "numba", "pandas", "scipy"}
    script = f"import nncontrol, sys; print(sorted({slow} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
