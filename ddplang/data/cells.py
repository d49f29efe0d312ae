"""What one cell says: its text, its number, its level."""

from __future__ import annotations

import datetime
import math
import re
import unicodedata
from decimal import Decimal

import numpy as np

from ddplang.data.dates import WRITE_ISO

# Matched exactly, since `None`, `null`, `Na` and `-` are real doses, genotypes, ions and test results.
MISSING_LEVELS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "\\N", "."})
DASHES = ("-", "--", "–", "—")
# Matched in lower case.
MISSING_NUMBERS = frozenset({*map(str.lower, MISSING_LEVELS), "n.a.", "#na", "none", "missing", "?", *DASHES})
UNCALCULATED = "#UNCALCULATED!"  # stands for a formula that has no stored result
SHEET_ERRORS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", UNCALCULATED)
FLAGS = dict.fromkeys(("true", "yes", "t", "y"), 1.0) | dict.fromkeys(("false", "no", "f", "n"), 0.0)

POINT_NUMBER = re.compile(r"[-+−]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
ANY_NUMBER = re.compile(r"\s*[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?\s*")


def cell_text(value: object) -> str:
    """A value as a file would hold it, without loss; empty where it is missing."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return ""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return cell_text(value.astype(f"{value.dtype.char}8[us]").item())
    if isinstance(value, datetime.timedelta):
        return str(value / datetime.timedelta(days=1)).removesuffix(".0")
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


def shown(text: str) -> str:
    text = text.strip()[:80]
    return f"`{text}`" if text.isprintable() else ascii(text)


def number_advice(text: str) -> str:
    """How to mend a cell that is not a number."""
    if text.startswith(("<", "≤")) or text.upper() in ("ND", "LOD", "LOQ", "LLOQ", "BLQ", "BQL", "BDL"):
        return "record the limit, mark such rows in a flag column and end the kernel with `censored left if`"
    if text.startswith((">", "≥")) or re.fullmatch(r"[\d.,]+\+", text):
        return "record the limit, mark such rows in a flag column and end the kernel with `censored right if`"
    if re.fullmatch(r"[-+−]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?", text):
        return "use one decimal mark in the column, and save the numbers without thousands separators"
    if re.fullmatch(r"\d\d?([-/.])\w{1,3}\1\d\d", text):
        return f"if it is a date, {WRITE_ISO}"
    if text == UNCALCULATED:
        return "its formula has no stored result, so open the workbook in a spreadsheet program and save it"
    if text.startswith("#"):
        return "mend the spreadsheet's formula, or leave the cell blank if the value is missing"
    return f'write a plain number; if it stands for a blank, clear the cell or declare it with `missing "{text[:80]}"`'
