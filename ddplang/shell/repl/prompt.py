"""Line editing: highlighting, history, completion, and blocks that span lines."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

import platformdirs
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from prompt_toolkit.styles import Style

from ddplang import highlight
from ddplang.shell import templates
from ddplang.shell.repl.session import HELP, Session

_TAKE_A_FILE = ("data", "load", "save", "report", "simulate")
# The terminal's own colours read well on a light or a dark ground.
_STYLE = {
    "pygments.keyword": "ansiblue bold",
    "pygments.keyword.type": "ansicyan nobold",
    "pygments.name.class": "ansigreen nobold",
    "pygments.name.builtin": "ansicyan",
    "pygments.literal.number": "ansimagenta",
    "pygments.literal.string": "ansiyellow",
    "pygments.comment": "ansibrightblack italic",
}


def _labelled(words: Iterable[str], label: str) -> dict[str, str]:
    return dict.fromkeys(words, label)


class WordCompleter(Completer):
    def __init__(self, session: Session) -> None:
        self.session = session

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        line = document.current_line_before_cursor.lstrip()
        command, space, rest = line[1:].partition(" ") if line.startswith(":") else ("", "", "")
        if space and command in _TAKE_A_FILE:
            yield from PathCompleter(expanduser=True).get_completions(Document(rest.lstrip()), event)
            return
        quoted = line.count('"') % 2 == 1
        found = re.search(r'[^"]*$' if quoted else r"[\w-]*$" if command == "new" else r"\w*$", line)
        typed = found[0] if found else ""
        if quoted:
            options = _labelled(self.session.state.headers, "header")
        elif line.startswith(":"):
            options = self._arguments(command) if space else {name: purpose for name, (_, purpose) in HELP.items()}
        else:
            options = self._names() | highlight.vocabulary()
        for word, meaning in options.items():
            if word.lower().startswith(typed.lower()) and word.isprintable():
                yield Completion(word, -len(typed), display_meta=meaning)

    def _names(self) -> dict[str, str]:
        state = self.session.state
        own = re.findall(r"([^\W\d]\w*)(?:\([\w, ]*\))?\s*~", state.draft.source.text) + state.draft.names
        return _labelled(filter(str.isidentifier, own), "name") | _labelled(
            filter(str.isidentifier, state.headers), "column"
        )

    def _arguments(self, command: str) -> dict[str, str]:
        if command == "new":
            return templates.purposes()
        if command == "plot" and self.session.state.fit:  # with a fit, the import costs nothing
            from ddplang.api.charts import KINDS

            return _labelled(KINDS, "plot") | self._names()
        return self._names()


def _history() -> History:
    try:
        path = platformdirs.user_state_path("ddplang", ensure_exists=True) / "history"
        path.touch(mode=0o600)
        path.open("ab").close()
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)


def make_prompt(session: Session, is_open: Callable[[str], bool]) -> PromptSession[str]:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def enter(event: KeyPressEvent) -> None:
        """Two blank lines end an entry that is still open, to show what is wrong with it."""
        buffer = event.current_buffer
        if is_open(buffer.text) and not re.search(r"\n *\n *$", buffer.text):
            before = buffer.document.text_before_cursor
            depth = sum(map(before.count, "{([")) - sum(map(before.count, "})]"))
            buffer.insert_text("\n" + "  " * max(depth, 0))
        else:
            buffer.validate_and_handle()

    @keys.add("}")
    def close_block(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if re.fullmatch(r"  +", buffer.document.current_line_before_cursor):
            buffer.delete_before_cursor(2)
        buffer.insert_text("}")

    @keys.add("escape", "enter")
    def break_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return PromptSession(
        "ddp> ",
        multiline=True,
        prompt_continuation="...  ",
        lexer=PygmentsLexer(highlight.DdpLexer),
        style=Style.from_dict(_STYLE),
        completer=WordCompleter(session),
        complete_while_typing=False,
        history=_history(),
        key_bindings=keys,
    )
