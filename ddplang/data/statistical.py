"""The files of SAS, Stata, SPSS and R, as mappings of columns."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ddplang.data.categories import Categories, Categorised
from ddplang.data.files import File, encoding_advice
from ddplang.diagnostics import DataError

# For each extension, the program and the function of pyreadstat.
READERS = {
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
}
_DAY = 86_400
_SAS_DATES = "DATE|(DDMMYY|MMDDYY|YYMMDD|YYMM|MMYY|YYQR?).?|MONYY|YYMON|YEAR|JULIAN|(WEEK|WORD)DAT[EX]|(E|B|IS)8601DA"
# Times are numbers with a display format. For each program: such formats, the seconds in a unit, and the origin of a
# date. pyreadstat's own conversion would leave rarer formats at another origin, and wrap durations at 24 hours.
_TIMES: dict[str, list[tuple[str, float, str | None]]] = {
    "SAS": [
        (rf"({_SAS_DATES}|NLDATE\w*|EURDF(DD|DE|MY|WDX|WKX))[\d.]*", _DAY, "1960-01-01"),
        (r"(DATETIME|(DATE|MDY)AMPM|DT(DATE|MONYY|YEAR)|(E|B|IS)8601D[NTXZ]|NLDATM\w*|EURDFDT)[\d.]*", 1, "1960-01-01"),
        (r"(TIME(AMPM)?|HHMM|MMSS|HOUR|TOD|(E|B|IS)8601TM)[\d.]*", 1, None),
    ],
    "Stata": [(r"%-?t?d.*", _DAY, "1960-01-01"), (r"%-?tc[HMSs:.]+", 1e-3, None), (r"%-?t[cC].*", 1e-3, "1960-01-01")],
    "SPSS": [(r"([AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS)[\d.]*", 1, "1582-10-14"), (r"[DM]?TIME[\d.]*", 1, None)],
}
_R_UNITS = {"secs": 1, "mins": 60, "hours": 3600, "days": _DAY, "weeks": 7 * _DAY}


def times(values: Any, seconds: float, origin: str | None) -> np.ndarray:
    """Dates from their origin, or without one durations."""
    with np.errstate(invalid="ignore"):  # R's NA is a signalling NaN
        spans = np.round(np.ma.array(values, float).filled(np.nan) * seconds * 1e6).astype("timedelta64[us]")
    return spans if origin is None else np.datetime64(origin) + spans


def read_labelled(file: File, encoding: str | None) -> dict[str, Any]:
    """Values that the file declares missing arrive as blanks."""
    import pyreadstat

    program, reader = READERS[file.suffix]
    options: dict[str, Any] = {"encoding": encoding, "output_format": "dict"}
    try:
        columns, about = getattr(pyreadstat, reader)(
            io.BytesIO(file.content), disable_datetime_conversion=True, **options
        )
    except (UnicodeDecodeError, pyreadstat.ReadstatError) as error:
        if not re.search("encoding|decode|character set", str(error)):
            raise
        raise DataError(f"cannot decode the text in {file.path}: {error}", encoding_advice(b"")) from None
    labels = about.value_labels
    if program == "SAS":  # which keeps them in a catalogue
        beside = [file.path.expanduser().with_name(f"{stem}.sas7bcat") for stem in (file.path.stem, "formats")]
        if catalogue := next((path for path in beside if path.is_file()), None):
            labels = pyreadstat.read_sas7bcat(catalogue, **options)[1].value_labels

    def typed(header: str, values: list[Any]) -> Any:
        display = about.original_variable_types.get(header) or ""
        for pattern, seconds, origin in _TIMES[program]:
            if re.fullmatch(pattern, display):
                return times(values, seconds, origin)
        own = labels.get(about.variable_to_label.get(header) or re.sub(r"[\d.]+$", "", display))
        return Categorised(values, Categories.of_value_labels(values, own)) if own else values

    return {header: typed(header, values) for header, values in columns.items()}


def factor(cells: Iterable[str | None], levels: Iterable[str | None], ordered: bool) -> Categorised:
    return Categorised(cells, Categories.of_levels(levels, ordered))


def labelled(
    values: Sequence[Any], codes: Iterable[Any], names: Iterable[str], blanks: Sequence[Any], span: Sequence[float]
) -> Categorised:
    """A column of R's haven. SPSS declares some `blanks`, or a `span` of them."""
    cells = [
        None if value is None or value in blanks or (len(span) and span[0] <= value <= span[1]) else value
        for value in values
    ]
    return Categorised(cells, Categories.of_value_labels(cells, dict(zip(codes, names, strict=True))))


def read_rds(file: File, encoding: str | None) -> dict[str, Any]:
    """Nothing in the file is run."""
    import rdata

    def of_factor(codes: Any, about: Mapping[str, Any]) -> Categorised:
        levels = about["levels"].tolist()
        return factor((code and levels[code - 1] for code in codes.tolist()), levels, "ordered" in about["class"])

    def of_labelled(values: Any, about: Mapping[str, Any]) -> Any:
        named = about.get("labels")  # rdata keeps the names of numbers only
        codes, names = (named.values, named.coords[named.dims[0]].values) if hasattr(named, "coords") else ((), ())
        blanks, span = (np.asarray(about.get(key, ())).tolist() for key in ("na_values", "na_range"))
        return labelled(np.ma.array(values).tolist(), codes, names, blanks, span)

    def of_long_integers(bits: Any, _: object) -> Any:
        return np.ma.masked_equal(np.asarray(bits, float).view(np.int64), np.iinfo(np.int64).min)

    classes: Any = {
        "data.frame": lambda columns, _: columns,
        "factor": of_factor,
        "haven_labelled": of_labelled,
        "integer64": of_long_integers,
        "Date": lambda days, _: times(days, _DAY, "1970-01-01"),
        "POSIXct": lambda seconds, _: times(seconds, 1, "1970-01-01"),
        "difftime": lambda spans, about: times(spans, _R_UNITS[about["units"][0]], None),
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor|Wrong extension|Unknown file type")
        warnings.filterwarnings("error", "Exception while decoding")
        try:
            found = rdata.read_rds(io.BytesIO(file.content), constructor_dict=classes, default_encoding=encoding)
        except UserWarning:
            raise DataError(f"cannot decode the text in {file.path}", encoding_advice(b"")) from None
    if not isinstance(found, Mapping):
        raise DataError(f"{file.path} holds no data frame", "save one with `saveRDS(as.data.frame(x), path)`")
    return dict(found)
