"""The words of the language, and a Pygments lexer for it."""

from __future__ import annotations

import re

from pygments.lexer import RegexLexer, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text, Whitespace

from ddplang.families.covariances import CORRELATIONS
from ddplang.ir.expressions import FUNCTIONS, LAW_NAMES
from ddplang.ir.laws import LINEAR, PROCESS_NAMES
from ddplang.ir.library import standard_defs
from ddplang.ir.lower import COLUMN_TYPES
from ddplang.ir.orders import DIRECTIONS
from ddplang.resources import resource_folder

# The grammar gives a keyword's terminal a priority, and its pattern opens with the word or words.
_TERMINALS = re.findall(r"^\w+\.\d: /\(?([a-z|]+)", (resource_folder("grammar") / "ddp.lark").read_text("utf-8"), re.M)
LOGIC = ("and", "or", "not")
KEYWORDS = tuple(word for each in (*_TERMINALS, *DIRECTIONS) for word in each.split("|") if word not in LOGIC)
DISTRIBUTIONS = (*LAW_NAMES, *PROCESS_NAMES, LINEAR, *CORRELATIONS)


def vocabulary() -> dict[str, str]:
    """Each word of the language, and what it is."""
    kinds = {"keyword": KEYWORDS + LOGIC, "type": COLUMN_TYPES, "distribution": DISTRIBUTIONS, "function": FUNCTIONS}
    return {word: kind for kind, each in (kinds | {"block": standard_defs()}).items() for word in each}


class DdpLexer(RegexLexer):
    """Most keywords are also legal names, so one that is being declared, or is an argument, stays plain."""

    name = "ddp"
    aliases = ["ddp", "ddplang"]
    filenames = ["*.ddp"]
    tokens = {
        "root": [
            (r"\s+", Whitespace),
            (r"#.*", Comment.Single),
            (r'"[^"\n]*"?', String),
            (r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", Number),
            (r"masses\b", Keyword),
            (words(KEYWORDS, suffix=r"\b(?![ \t]*[=~,:)])"), Keyword),
            (words(LOGIC, suffix=r"\b"), Operator.Word),
            (words(COLUMN_TYPES, prefix=r"(?:(?<=:)|(?<=: ))", suffix=r"\b"), Keyword.Type),
            (words(DISTRIBUTIONS, suffix=r"\b"), Name.Class),
            (words(FUNCTIONS, suffix=r"(?=\()"), Name.Builtin),
            (words(("pi", "inf"), suffix=r"\b"), Name.Constant),
            (r"\w+", Name),
            (r"[-+*/^~=<>!]+", Operator),
            (r"[(){}\[\],;:.]", Punctuation),
            (r".", Text),
        ]
    }
