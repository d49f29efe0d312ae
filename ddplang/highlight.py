"""The words of the language, and a Pygments lexer for it."""

from __future__ import annotations

from pygments.lexer import RegexLexer, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text, Whitespace

from ddplang.families.covariances import CORRELATIONS
from ddplang.ir.expressions import FUNCTIONS, LAW_NAMES
from ddplang.ir.laws import PROCESS_NAMES
from ddplang.ir.lower import COLUMN_TYPES

STATEMENTS = ("data", "frequency", "const", "def", "import", "mixture", "order", "test", "kernel")
CLAUSES = (
    *("locations", "masses", "components", "null", "head", "tail", "labelled", "per", "on", "by", "from", "within"),
    *("censored", "right", "left", "between", "rounded", "to", "increasing", "decreasing", "if", "then", "else"),
    "missing",
)
LOGIC = ("and", "or", "not")
DISTRIBUTIONS = (*LAW_NAMES, *PROCESS_NAMES, *CORRELATIONS)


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
            (words(STATEMENTS + CLAUSES, suffix=r"\b(?![ \t]*[=~,:)])"), Keyword),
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
