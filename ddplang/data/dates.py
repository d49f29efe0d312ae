"""Dates as numbers of days since 1970-01-01, which is how R counts them."""

from __future__ import annotations

import re
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

DAY_SECONDS = 86_400
_EPOCH, _DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)
_MONTHS = [
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
]
_TIME = r"(?:[ T:](?P<time>\d\d?:\d\d\S*))?"
_YEAR, _MONTH_NAME = r"(?P<year>\d{4})", r"(?P<month>[A-Za-z]{3,9})"
# Each way of writing a date. Only the last two can both fit one cell.
_LAYOUTS = [
    re.compile(layout + _TIME, re.ASCII)
    for layout in (
        rf"{_YEAR}([-/])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"(?P<day>\d\d?)[- ]?{_MONTH_NAME}[- ]?{_YEAR}",
        rf"{_MONTH_NAME} (?P<day>\d\d?),? {_YEAR}",
        rf"(?P<day>\d\d?)([-/.])(?P<month>\d\d?)\2{_YEAR}",
        rf"(?P<month>\d\d?)([-/.])(?P<day>\d\d?)\2{_YEAR}",
    )
]
WRITE_ISO = "write every date as year-month-day, such as 2020-03-01"
# What databases hold where a date is unknown, or has not come yet.
_PLACEHOLDERS = {(datetime(*day, tzinfo=UTC) - _EPOCH).days for day in ((1, 1, 1), (9999, 12, 31))}


def times(values: Any, seconds: float, origin: str | None) -> np.ndarray:
    """Counts of a unit of so many seconds, as dates from an origin, or without one as durations."""
    with np.errstate(invalid="ignore"):  # R's NA is a signalling NaN
        spans = np.round(np.ma.array(values, float).filled(np.nan) * seconds * 1e6).astype("timedelta64[us]")
    return spans if origin is None else np.datetime64(origin) + spans


def looks_like_date(cell: str) -> bool:
    return any(layout.fullmatch(cell) for layout in _LAYOUTS)


def is_placeholder(days: float) -> bool:
    return days // 1 in _PLACEHOLDERS


def _days(cell: str, layout: re.Pattern[str]) -> float | None:
    if not (parts := layout.fullmatch(cell)):
        return None
    month = parts["month"].lower()
    month = next((str(i) for i, name in enumerate(_MONTHS, 1) if name.startswith(month)), month)
    time = re.sub(r"^(?=\d:)", "0", parts["time"] or "00:00")
    try:
        moment = datetime.fromisoformat(f"{parts['year']}-{month:0>2}-{parts['day']:0>2} {time}")
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / _DAY


def readings(cells: Collection[str]) -> list[dict[str, float]]:
    """The days of each cell, for each way of writing dates that fits the most cells."""
    first = next(filter(looks_like_date, cells))
    layouts = [layout for layout in _LAYOUTS if layout.fullmatch(first)]
    found = [{cell: days for cell in cells if (days := _days(cell, layout)) is not None} for layout in layouts]
    return [each for each in found if len(each) == max(map(len, found))]
