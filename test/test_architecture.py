"""Each fact has one place. import-linter holds the direction of imports, in `make lint`."""

import ast
import collections
from pathlib import Path

import torch_tvcuda
from torch_tvcuda.drivers.rules import RULES

ROOT = Path(torch_tvcuda.__file__).parent
NODES = {path.relative_to(ROOT): list(ast.walk(ast.parse(path.read_text()))) for path in ROOT.rglob("*.py")}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in ("_replace", "_fields", "_asdict")


def test_a_transform_class_is_named_in_its_rule_and_at_most_one_other_file():
    names, files = {kind.__name__ for kind in RULES}, collections.defaultdict(set)
    for path, nodes in NODES.items():
        for node in nodes:
            if isinstance(node, ast.Attribute) and node.attr in names:
                files[ast.unparse(node)].add(path)
    assert len(files) > 80
    assert not {name: paths for name, paths in files.items() if len(paths) > 2}


def test_few_modules_lie_loose():
    assert len(list(ROOT.glob("*.py"))) <= 6


def test_only_compat_uses_private_names_of_other_libraries():
    found = []
    for path, nodes in NODES.items():
        for node in nodes if path.parts[0] != "_compat" else ():
            if isinstance(node, ast.ImportFrom) and node.level == 0:
                names = [*node.module.split("."), *(alias.name for alias in node.names)]
            elif isinstance(node, ast.Import):
                names = [part for alias in node.names for part in alias.name.split(".")]
            else:
                names = [node.attr] if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self" else []
            found += [f"{path}: {name}" for name in names if is_private(name)]
    assert not found
