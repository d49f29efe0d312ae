"""Options written as `name=value`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ddplang.diagnostics import UsageError

_SWITCHES = {"true": True, "yes": True, "false": False, "no": False}
_NUMBERS: dict[str, type] = {
    **dict.fromkeys(("chains", "draws", "warmup", "thin", "seed", "cores", "max_draws", "rows"), int),
    **dict.fromkeys(("level", "bmr", "p0", "within", "budget", "fpr"), float),
}
_SWITCHED = {"as_is", "overlay", "prior_only"}


def pairs_in(words: Sequence[str]) -> dict[str, str]:
    pairs = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not (name and equals):
            raise UsageError(f"write an option as name=value, with no spaces, not `{word}`")
        pairs[name] = value
    return pairs


def number_in(name: str, text: str, kind: type = float) -> Any:
    try:
        return kind(text)
    except ValueError:
        raise UsageError(f"`{name}` must be a {'whole ' * (kind is int)}number, not `{text}`") from None


def options_in(words: Sequence[str]) -> dict[str, Any]:
    """`at.dose=0,5` is `at={"dose": ["0", "5"]}`; the column's type says what its values are, as for `y`."""
    options: dict[str, Any] = {}
    for key, text in pairs_in(words).items():
        name, parts = key.replace("-", "_"), text.split(",")
        head, dot, column = key.partition(".")
        if dot and head in ("at", "among") and isinstance(options.setdefault(head, {}), dict):
            options[head][column] = parts if len(parts) > 1 else text
        elif name == "at":
            raise UsageError("name the column too, as in at.dose=5")
        elif name in _SWITCHED:
            if text.lower() not in _SWITCHES:
                raise UsageError(f"`{key}` is yes or no, not `{text}`")
            options[name] = _SWITCHES[text.lower()]
        elif name in ("y", "q", "upper", "among"):
            options[name] = parts
        elif name in ("by", "names") and ("," in text or not text):
            options[name] = list(filter(None, parts))
        elif name in _NUMBERS:
            options[name] = number_in(key, text, _NUMBERS[name])
        else:  # text; an unknown name is refused later, with the list of those that are known
            options[name] = text
    return options
