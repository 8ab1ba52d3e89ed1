import ast
import graphlib
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "rgbw_isp"


def test_imports_run_one_way():
    uses = {}
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("rgbw_isp."):
                uses.setdefault(part, set()).update({node.module.split(".")[1]} - {part})
    order = list(graphlib.TopologicalSorter(uses).static_order())  # raises on a cycle
    assert order[-2:] == ["cli", "__main__"]
