"""Reads entries from a terminal or a pipe, and survives whatever they do."""

from __future__ import annotations

import re
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import ddplang
from ddplang.diagnostics import DdpError, ModelError, Source, UsageError
from ddplang.shell.display import Display
from ddplang.shell.repl.session import COMMANDS, Session
from ddplang.syntax.parser import parse

_CONTINUES = re.compile(r"\s*((then|else)\b(?![ \t]*[=~])|censored[ \t]+\w|rounded[ \t]+to\b)")


def is_command(text: str) -> bool:
    return text.lstrip().startswith(":")


def is_unfinished(text: str) -> bool:
    """Whether the text is a statement that stops only because it runs out."""
    if is_command(text):
        return False
    try:
        parse(Source("", text))
    except ModelError as error:
        [finding] = error.diagnostics
        if finding.message.endswith("is not closed"):
            return "missing comma" not in finding.help
        return finding.message == "unexpected end of file"
    return False


def entries_in(lines: Iterable[str]) -> Iterator[str]:
    """Gathers lines into commands and whole statements, each with the comments before it."""
    pending = ""
    for line in lines:
        line = line.removeprefix("\ufeff").rstrip("\r\n")
        has_statement = bool(re.sub(r"#.*", "", pending).strip())
        if is_command(line) or (has_statement and not _CONTINUES.match(line) and not _is_open(pending)):
            yield from [pending] * has_statement
            pending = ""
        if is_command(line):
            yield line
        else:
            pending += line + "\n"
    yield from [pending] * bool(pending.strip())


def _is_open(text: str) -> bool:
    """A block with a mistake in it still runs to its closing bracket."""
    code = re.sub(r'"[^"\n]*"|#.*', "", text)
    return code.count("{") > code.count("}") or is_unfinished(text.rstrip())


def _execute(session: Session, entry: str) -> None:
    if not is_command(entry):
        if (word := entry.strip()) in (*COMMANDS, "exit"):
            raise UsageError(f"commands start with a colon: `:{word}`")
        session.enter(entry)
        return
    lexer = shlex.shlex(entry.strip()[1:], posix=True)
    lexer.whitespace_split, lexer.escape, lexer.quotes, lexer.commenters = True, "", '"', ""  # paths keep \, ' and #
    try:
        name, *words = list(lexer) or ["help"]
    except ValueError:
        raise UsageError("a quote is not closed") from None
    session.command(name, words)


def _attempt(display: Display, action: Callable[[], None]) -> bool:
    try:
        with warnings.catch_warnings():  # forgets which were shown, so that a second run warns again
            action()
    except KeyboardInterrupt:
        display.problem("note", "interrupted; nothing was lost")
    except BrokenPipeError:
        raise
    except (DdpError, OSError) as error:
        display.error(error)
    except Exception as error:  # a fault of ours must not cost the user their model and fit
        display.problem("error", f"ddplang failed with {error!r}; please report this. Nothing was lost")
    else:
        return True
    return False


def _typed(session: Session) -> Iterator[str]:
    from ddplang.shell.repl.prompt import make_prompt

    prompt = make_prompt(session, lambda text: _is_open(text) and not is_command(text))
    session.display.line(f"ddplang {ddplang.__version__}. Type statements of a model, or :help.", "dim")
    while True:
        try:
            yield from entries_in(prompt.prompt().split("\n"))
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def interact(display: Display, model: Path | None, data: str | None) -> bool:
    """Returns whether all went well. On a terminal mistakes are part of the work, and do not count."""
    session, typed = Session(display), sys.stdin.isatty()
    opening = [(name, [str(path)]) for name, path in (("data", data), ("load", model)) if path]
    results = [_attempt(display, partial(session.command, *each)) for each in opening]
    if not typed and hasattr(sys.stdin, "reconfigure"):
        sys.stdin.reconfigure(encoding="utf-8", errors="replace")
    for entry in _typed(session) if typed else entries_in(sys.stdin):
        results.append(_attempt(display, partial(_execute, session, entry)))
        if session.finished:
            break
    return typed or all(results)
