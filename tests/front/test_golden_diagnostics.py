"""golden/CODE.ddp must print golden/CODE.txt. Set DDPLANG_UPDATE_GOLDEN=1 to rewrite those, then read the diff."""

import ast
import os
import re
from pathlib import Path

import pytest

import ddplang

ROOT = Path(__file__).parents[2]
GOLDEN = Path(__file__).with_name("golden")
CODES = sorted(path.stem for path in GOLDEN.glob("*.ddp"))
DATA = {"y": [0.5, 1.5], "g": ["a", "a"], "x": [1, 2]}


@pytest.mark.parametrize("code", CODES)
def test_golden(code, monkeypatch):
    monkeypatch.chdir(GOLDEN)
    [finding] = ddplang.check(Path(f"{code}.ddp"), DATA)
    expected = GOLDEN / f"{code}.txt"
    if os.environ.get("DDPLANG_UPDATE_GOLDEN"):
        expected.write_text(f"{finding}\n", encoding="utf-8")
    assert finding.code == code
    assert f"{finding}\n" == expected.read_text(encoding="utf-8")


def calls(*names):
    for path in sorted((ROOT / "ddplang").rglob("*.py")):
        text = path.read_text(encoding="utf-8")
        for node in ast.walk(ast.parse(text)) if any(name in text for name in names) else ():
            if isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in names:
                yield f"{path.name}:{node.lineno}", [getattr(argument, "value", None) for argument in node.args]


def test_every_code_has_a_golden_file_and_is_documented():
    raised = {code for _, (code, *_) in calls("model_error", "Diagnostic") if isinstance(code, str)}
    documented = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs" / "diagnostics.md").read_text(encoding="utf-8"), re.M)
    assert raised <= set(CODES)
    assert sorted(documented) == CODES


def test_no_error_lacks_its_reason_or_its_mend():
    lacking = [place for place, arguments in calls("model_error", "type_error", "Diagnostic") if "" in arguments]
    assert lacking == []
