"""The shape of the project: its layers, and its examples."""

import ast
import re
from pathlib import Path

import pytest

import ddplang

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "examples").rglob("*.ddp"))


def data_of(model):
    return ROOT / "examples" / "data" / re.search(r"Data: (\S+)", model.read_text())[1]


def test_a_package_imports_only_those_listed_before_it():
    layers = re.findall(r"^\| `(\w+)(?:/|\.py)`", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE)
    upwards = []
    for path in (ROOT / "ddplang").rglob("*.py"):
        own = path.relative_to(ROOT / "ddplang").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("ddplang.") and own[0] != "_":
                used = node.module.split(".")[1]
                upwards += [f"{path.name} imports {used}"] * (layers.index(used) > layers.index(own))
    assert upwards == []


@pytest.mark.parametrize("model", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_suits_its_data(model):
    assert [str(each) for each in ddplang.check(model, data_of(model)) if each.severity != "note"] == []


@pytest.mark.slow
@pytest.mark.parametrize("model", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_converges(model):
    assert ddplang.compile(model).sample(data_of(model), seed=1).converged
