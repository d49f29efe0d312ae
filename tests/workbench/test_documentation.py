"""Runs the code of each page, in order, in a folder that has only the example table."""

import io
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import ddplang
from ddplang.api.charts import KINDS, options_of
from ddplang.shell.repl.session import COMMANDS
from ddplang.shell.templates import starter

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ["tutorial", "priors", "from-jags-and-nimble", "python", "command-line", "repl", "stored-fits", "many-fits"]


def text_of(page):
    return (DOCS / f"{page}.md").read_text(encoding="utf-8")


def blocks_of(page):
    return re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        *PAGES,
        "joint-models",
        *(
            pytest.param(page, marks=pytest.mark.slow)
            for page in ("benchmark-doses", "comparing", "effects", "clusters", "regression", "categories")
        ),
    ],
)
def test_the_code_of_a_page_runs(page, ddp, monkeypatch):
    shutil.copy(DOCS / "liver.csv", ".")
    names = {}
    for language, file, code in blocks_of(page):
        if language == "python":
            exec(code, names)
        elif language == "csv":
            Path(file).write_text(code, encoding="utf-8")
        elif language == "ddp":
            assert not [each for each in ddplang.check(code) if each.severity == "error"]
            Path(file or "shown.ddp").write_text(code, encoding="utf-8")
        elif language in ("sh", "repl"):
            monkeypatch.setattr(sys, "stdin", io.StringIO(code))
            for line in code.splitlines() if language == "sh" else ["ddplang repl"]:
                done = ddp(*shlex.split(line)[1:])
                assert done.status == 0, f"{line}\n{done.err}"
    assert len(list(Path().iterdir())) > 1


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", sorted(path.stem for path in DOCS.glob("*.md")))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = DOCS / (file or f"{page}.md")
        assert anchor in anchors_of(target) if anchor else target.exists()


def test_the_tutorial_shows_the_model_that_it_makes():
    [shown] = [code for language, _, code in blocks_of("tutorial") if language == "ddp"]
    made = starter("ordered-groups", {"y": "liver_weight", "group": "dose"})
    assert shown.split() == re.sub("#.*", "", made).split()


def test_the_references_name_every_plot_and_command():
    for kind in KINDS:
        [row] = re.findall(rf"^\| (?:`\w+`, )*`{kind}`[^|]*\|[^|]*\|(.*)\|$", text_of("python"), re.MULTILINE)
        assert re.findall(r"\w+", row) == options_of(kind)
    assert all(f"`:{name}" in text_of("repl") for name in COMMANDS)
