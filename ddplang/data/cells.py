"""What one cell says: its text, its number, its level."""

from __future__ import annotations

import datetime
import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

import numpy as np

# Matched exactly, since `None`, `null`, `Na` and `-` are real doses, genotypes, ions and test results.
MISSING_LEVELS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "\\N", "."})
# Matched in lower case.
MISSING_NUMBERS = frozenset(
    {*map(str.lower, MISSING_LEVELS), "n.a.", "#na", "none", "missing", "?", "-", "--", "–", "—"}
)
FLAGS = dict.fromkeys(("true", "yes", "t", "y"), 1.0) | dict.fromkeys(("false", "no", "f", "n"), 0.0)

POINT_NUMBER = re.compile(r"[-+−]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
ANY_NUMBER = re.compile(r"\s*[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?\s*")
_MAYBE_THOUSANDS = re.compile(r"\s*[-+−]?[1-9]\d{0,2}[.,]\d{3}\s*")


def cell_text(value: object) -> str:
    """A value as a file would hold it, without loss; empty where it is missing."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return ""
    if isinstance(value, np.datetime64):
        return cell_text(value.astype("datetime64[us]").item())
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def level_label(value: object) -> str:
    """The one spelling of a level: a number by its exact value, text without its padding."""
    text = unicodedata.normalize("NFC", cell_text(value).strip())
    if not POINT_NUMBER.fullmatch(text):
        return text
    # Decimal keeps every digit of a long identifier.
    text = format(Decimal(text.replace("−", "-")), "f")
    if "." in text:
        text = text.rstrip("0").removesuffix(".")
    return "0" if text == "-0" else text


def level_order(label: str) -> tuple[bool, Decimal | str]:
    """Sorts numbers by value, then text."""
    return (False, Decimal(label)) if POINT_NUMBER.fullmatch(label) else (True, label)


def header_key(header: str) -> str:
    return unicodedata.normalize("NFC", header).replace("\xa0", " ").strip().casefold()


def shows_decimal_mark(cells: Iterable[str], mark: str) -> bool:
    """Whether some number holds `mark` where it cannot be separating thousands."""
    return any(mark in cell and ANY_NUMBER.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell) for cell in cells)


def number_advice(text: str) -> str:
    """How to mend a cell that is not a number."""
    if text.startswith(("<", "≤")) or text.upper() in ("ND", "LOD", "LOQ", "LLOQ", "BLQ", "BQL", "BDL"):
        return "record the limit, mark such rows in a flag column and end the kernel with `censored left if`"
    if text.startswith((">", "≥")) or re.fullmatch(r"[\d.,]+\+", text):
        return "record the limit, mark such rows in a flag column and end the kernel with `censored right if`"
    if re.fullmatch(r"[-+−]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?", text):
        return "save the numbers without thousands separators"
    if text.startswith("#"):
        return "mend the spreadsheet's formula, or leave the cell blank if the value is missing"
    return "write a plain number, or leave the cell blank if the value is missing"
