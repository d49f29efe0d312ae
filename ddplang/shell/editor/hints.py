"""What an editor says about a word. It all comes from the compiler's own tables, errors and plan."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from ddplang import highlight
from ddplang.api.model import Model, examine
from ddplang.diagnostics import DdpError, Source
from ddplang.families import SCALAR_FAMILIES
from ddplang.families.base import Parameter
from ddplang.ir.library import standard_defs
from ddplang.ir.lower import lower_source
from ddplang.syntax.parser import parse

_WORD = re.compile(r'#.*|"[^"\n]*"?|(?<!\w)([^\W\d][\w\u0300-\u036f]*)')  # only a name fills the group
# Where a law, a process, a covariance, a function and the kernels of levels and of counts can each be called.
_PLACES = ("v ~ {}", "v(x) ~ {}", "v(x) ~ GP({})", "v = {}", "kernel g ~ {}", "kernel n ~ {}")
_COLUMNS = "data x: real; data g: ordinal; data n[]: count; "


def word_at(text: str, offset: int) -> str | None:
    """None in a comment or a string, and empty between words."""
    return next((found[1] for found in _WORD.finditer(text) if found.start() <= offset <= found.end()), "")


def completions(text: str, offset: int) -> dict[str, str]:
    """Each word that could be meant, and what it is. The text need not parse."""
    if word_at(text, offset) is None:
        return {}
    own = [found[1] for found in _WORD.finditer(text) if found[1] and not found.start() <= offset <= found.end()]
    return dict.fromkeys(own, "name") | highlight.vocabulary()


def hover(source: Source, offset: int) -> str:
    """Markdown: a variable's update, or how to call a word."""
    if not (word := word_at(source.text, offset)):
        return ""
    return _updates(word, source) or _definition(word, source) or usage(word)


@cache
def usage(word: str) -> str:
    if family := SCALAR_FAMILIES.get(word):
        parameters = family.parameters()
        lines = [f"- `{name}` {_meaning(each)}" for name, each in parameters.items()]
        return "\n".join([_code(f"{word}({', '.join(parameters)})"), *lines])
    if word not in highlight.vocabulary():
        return ""
    # Any other call states its arguments only where it reads them, and shows them when it is given none.
    for place in _PLACES:
        for finding in examine(_COLUMNS + place.format(f"{word}()")).findings:
            if call := re.search(rf"`((?:[^`]* ~ )?{word}\([^`.]+\))`", finding.help):
                return _code(call[1])
    return ""


def _code(text: str) -> str:
    return f"```ddp\n{text}\n```"


def _meaning(parameter: Parameter) -> str:
    domain = parameter.domain
    ends = f"{'[' if domain.has_low else '('}{domain.low:g}, {domain.high:g}{']' if domain.has_high else ')'}"
    said = f"is a {'whole ' * domain.whole}number in {ends}."
    if parameter.direction:
        said += f" A larger one shifts the draws {'up' if parameter.direction > 0 else 'down'}."
    if parameter.alternatives:
        said += f" In its place you may name {' or '.join(f'`{name}`' for name, _ in parameter.alternatives)}."
    return said


def _definition(word: str, source: Source) -> str:
    """The text of whatever the program or the standard library declares with parameters."""
    declared: dict[str, Any] = dict(standard_defs())
    with suppress(DdpError):
        statements: Any = parse(source)
        declared |= {node.name.text: node for node in statements if hasattr(node, "parameters")}
    return _code(declared[word].span.text) if word in declared else ""


@lru_cache(maxsize=4)
def _model(source: Source) -> Model | None:
    with suppress(DdpError):
        return Model(lower_source(source))
    return None


def _updates(word: str, source: Source) -> str:
    if not (model := _model(source)):
        return ""
    names = " ".join([*(each.name for each in model.sampler_plan.variables), *(m.name for m in model.program.mixtures)])
    if not (mention := re.compile(rf"\b{word}\b")).search(names):
        return ""
    return "```text\n{}\n```".format("\n".join(str(step) for step in model.plan if mention.search(step.target)))
