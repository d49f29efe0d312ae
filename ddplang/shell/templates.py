"""Starter models, adapted to a user's headers and levels."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ddplang.design.sites import angle_named
from ddplang.diagnostics import UsageError, suggestion
from ddplang.resources import resource_folder

_COLUMN = re.compile(r"^data (\w+)(\[\])?: \w+\b(?! from)", re.MULTILINE)
# In a template, a line that opens with `#<` takes the place of the one before it where the response falls.
_IF_FALLING = re.compile(r"^(.*)\n#<(.*)$", re.MULTILINE)
# Where there are further covariates, one that opens with `#=` does so, and one that opens with `#+` is added.
_IF_ADJUSTED, _ADDED = re.compile(r"^(.*)\n#=(.*)$", re.MULTILINE), re.compile(r"^#\+(.*\n)", re.MULTILINE)
# Where the headers name longitude and latitude, one that opens with `#@` does so.
_IF_DEGREES = re.compile(r"^(.*)\n#@(.*)$", re.MULTILINE)
_COVARIATES = "others"
_TREND, _ORDINAL = "{ increasing }", ": ordinal\n"


def _sources() -> dict[str, str]:
    files = sorted((resource_folder("stdlib") / "templates").glob("*.ddp"))
    return {path.stem: path.read_text(encoding="utf-8") for path in files}


def purposes() -> dict[str, str]:
    """Each template opens with a line that says what it is for."""
    return {name: text.partition("\n")[0].removeprefix("# ") for name, text in _sources().items()}


def _quoted(text: str) -> str:
    if '"' in text or "\n" in text:
        raise UsageError(f"a model cannot spell {text!r}, which holds a quote or a line break")
    return f'"{text}"'


def starter(
    name: str,
    headers: Mapping[str, str],
    levels: str | None = None,
    decreasing: bool = False,
    adjust: str | None = None,
) -> str:
    sources = _sources()
    if name not in sources:
        raise UsageError(
            f"there is no template `{name}`; {suggestion(name, sources) or 'choose from ' + ', '.join(sources)}"
        )
    if name == "spatial" and headers and "replicate" not in headers:
        name = "survey"
    text = _IF_FALLING.sub(r"\2" if decreasing else r"\1", sources[name])
    in_degrees = all(angle_named(headers.get(column, "")) for column in ("east", "north"))
    text = _IF_DEGREES.sub(r"\2" if in_degrees else r"\1", text)
    if adjust is not None:
        if not _ADDED.search(text):
            takers = " and ".join(f"`{each}`" for each, source in sources.items() if _ADDED.search(source))
            raise UsageError(f"`{name}` takes no further covariates; {takers} do")
        if not all(map(str.strip, adjust.split(","))):
            raise UsageError("`--adjust` lists one or more headers, as in age,sex")
        headers = {**headers, _COVARIATES: adjust}
    text = _ADDED.sub(r"\1" * (adjust is not None), _IF_ADJUSTED.sub(r"\1" if adjust is None else r"\2", text))
    columns = [column for column, _ in _COLUMN.findall(text)]
    for column in headers.keys() - set(columns):
        raise UsageError(f"`{name}` has no column `{column}`; it has {', '.join(columns)}")
    if levels is not None and _TREND not in text and _ORDINAL not in text:
        raise UsageError(f"`{name}` has no ordered groups for `--levels` to name")
    if decreasing and "increasing" not in text:
        raise UsageError(f"`{name}` has no direction for `--decreasing` to reverse")
    if levels is not None:
        listed = [level.strip() for level in levels.split(",")]
        if len(listed) < 2 or not all(listed) or len(set(listed)) < len(listed):
            raise UsageError("`--levels` lists two or more different groups, as in control,low,high")
        text = text.replace(_TREND, "{ " + (" >= " if decreasing else " <= ").join(map(_quoted, listed)) + " }")
        text = text.replace(_ORDINAL, f": ordinal [{', '.join(map(_quoted, listed))}]\n")
    if decreasing:
        text = text.replace("increasing", "decreasing")
    text = re.sub(r' from "(\w+)"', lambda same: _source(headers.get(same[1], same[1]), is_set=False), text)
    return _COLUMN.sub(lambda line: line[0] + _source(headers.get(line[1]), is_set=bool(line[2])), text)


def _source(header: str | None, is_set: bool) -> str:
    """A set takes several headers or patterns, with commas between them."""
    if header is None:
        return ""
    return " from " + ", ".join(map(_quoted, map(str.strip, header.split(",")) if is_set else [header]))
