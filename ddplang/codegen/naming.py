"""The names in generated code, which come from two sets that cannot meet.

One that is made from a user's name ends in an underscore and a number, as `mu_1` does. None of the compiler's own
does: they are `size1`, `t3`, `out` and the functions of the runtime. All are ASCII, which Python does not normalise.
"""

from __future__ import annotations

import re
from collections import Counter

BORROWED = re.compile(r"\b[A-Za-z]\w*_\d+\b")


def stem(*names: str) -> str:
    """What a name made from these names of the user's starts with."""
    letters = re.sub(r"[^A-Za-z0-9]+", "_", "_".join(names)).strip("_")
    return re.sub(r"^(?=\d|$)", "v", letters)[:60] + "_"


class Names:
    """Hands out each name once."""

    def __init__(self) -> None:
        self._taken: Counter[str] = Counter()

    def fresh(self, start: str) -> str:
        """`start` is a `stem`, or a word of the compiler's own."""
        assert re.fullmatch(r"[A-Za-z](\w*\D)?", start, re.ASCII), start
        self._taken[start] += 1
        return f"{start}{self._taken[start]}"


def anonymous(function: str, name: str) -> str:
    """The same function under this name, and with no trace of the user's names."""
    own, *local = dict.fromkeys(BORROWED.findall(function))
    renamed = {own: name} | {each: f"v_{number}" for number, each in enumerate(local)}
    return BORROWED.sub(lambda found: renamed[found[0]], function)
