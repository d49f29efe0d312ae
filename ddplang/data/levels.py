"""The levels of a group: which spellings are one level, and which leave that in doubt."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from ddplang.data.cells import MISSING_NUMBERS, POINT_NUMBER, SHEET_ERRORS, level_label
from ddplang.data.options import AS_IS

_LIST = 'list the levels, as in `group ["{}", "{}", ...]`'
_BLANKS = MISSING_NUMBERS | {error.lower() for error in SHEET_ERRORS}


def listed_labels(written: Sequence[str]) -> tuple[str, ...]:
    """Numbers of one value, as the identifiers 1.1 and 1.10 are, keep their spellings."""
    copies = Counter(map(level_label, written))
    return tuple(text.strip() if copies[level_label(text)] > 1 else level_label(text) for text in written)


def label_among(labels: Collection[str], value: object) -> str:
    """The label of a value: by its spelling where the labels have that, and otherwise by its value."""
    if isinstance(value, str) and value.strip() in labels:
        return value.strip()
    return with_plain_spaces(level_label(value), labels)


def with_plain_spaces(label: str, labels: Collection[str]) -> str:
    """No one means a no-break space to tell two levels apart."""
    return plain if (plain := label.replace("\xa0", " ")) in labels else label


def skeleton(label: str) -> str:
    """What is left without case, spaces, a final full stop and whatever does not print."""
    visible = unicodedata.normalize("NFKC", label).casefold()
    return (
        (visible if visible.isprintable() else "".join(filter(str.isprintable, visible))).replace(" ", "").rstrip(".")
    )


def _digits(number: str) -> str:
    """Without the differences that never tell identifiers apart: `+1.0` is `1`, and `.5` is `0.5`."""
    return re.sub(r"^-?0?(?=\.)|^\+|^-(?=0$)", "", re.sub(r"\.0*$", "", number.replace("−", "-")))


def _clashes(keyed: Iterable[tuple[str, str, str]]) -> Iterator[tuple[str, str]]:
    """Of (text, key, form), the pairs of texts that share a key and differ in form."""
    first: dict[str, tuple[str, str]] = {}
    for text, key, form in keyed:
        other, other_form = first.setdefault(key, (text, form))
        if form != other_form:
            yield text, other


def doubtful_levels(
    label_of: Mapping[str, str], known: Collection[str], as_is: bool
) -> Iterator[tuple[str, str | None, str, str]]:
    """A text, the one that it resembles, the doubt and how to settle it. The `known` labels are beyond doubt."""
    copies = Counter(label_of.values())
    merged = ((text, label) for text, label in label_of.items() if copies[label] > 1 and POINT_NUMBER.fullmatch(text))
    for text, other in _clashes((text, label, _digits(text)) for text, label in merged):
        mend = f"if they are one level, write it one way; if they are two, {_LIST.format(other, text)}"
        yield text, other, "they are the same number", f"{mend}, or put a letter before each"
    if as_is:
        return
    words = {text: label for text, label in label_of.items() if label not in known and not label.isdigit()}
    for text, other in _clashes((text, skeleton(label), label) for text, label in words.items()):
        mend = f"if they are one level, spell it one way; if they are two, {_LIST.format(other, text)}"
        yield text, other, "they differ only in case, spaces or a full stop", f"{mend}, or {AS_IS}"
    real = {"none", "-"} if "+" in copies else {"none"}
    for text in words:
        if text.lower() in _BLANKS and text.lower() not in real:
            mend = f'if it is one, add `missing "{text}"` to the declaration; if it is a level, list the levels'
            yield text, None, "that looks like a blank", f"{mend}, or {AS_IS}"
