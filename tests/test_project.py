"""The shape of the project: its layers, and its examples."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import ddplang

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "examples").rglob("*.ddp"))


def data_of(model):
    return ROOT / "examples" / "data" / re.search(r"Data: (\S+)", model.read_text())[1]


def imports_of(path):
    """Every dotted name that a file imports, also inside functions and for type checkers."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{each.name}" for each in node.names)


@pytest.fixture(scope="module")
def imports():
    """For each module of the package, those of the package that it imports."""
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "ddplang").rglob("*.py")
    }
    return {
        name: {each if each in modules else each.rpartition(".")[0] for each in imports_of(path)} & modules.keys()
        for name, path in modules.items()
    }


def test_a_package_imports_only_those_listed_before_it(imports):
    layers = re.findall(r"^\| `(\w+)(?:/|\.py)`", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE)
    height = {name: layers.index(name.split(".")[1]) for name in imports.keys() - {"ddplang", "ddplang.__main__"}}
    assert [(name, used) for name in height for used in imports[name] if height.get(used, 0) > height[name]] == []


def test_no_module_imports_itself_through_others(imports):
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)  # a circle raises, and is named


def test_arviz_is_used_only_through_its_public_names():
    paths = [
        path for folder in ("ddplang", "tests", "benchmarks", "examples") for path in (ROOT / folder).rglob("*.py")
    ]
    used = {name for path in paths for name in imports_of(path) if name.startswith("arviz")}
    assert used and not [name for name in used if "._" in name]


@pytest.mark.parametrize("model", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_suits_its_data(model):
    assert [str(each) for each in ddplang.check(model, data_of(model)) if each.severity != "note"] == []


@pytest.mark.slow
@pytest.mark.parametrize("model", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_converges(model):
    assert ddplang.compile(model).sample(data_of(model), seed=1).converged
