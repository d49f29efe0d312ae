"""The files of SAS, Stata and SPSS, as mappings of columns."""

from __future__ import annotations

import io
import re
from typing import Any

from ddplang.data.categories import Categories, Categorised
from ddplang.data.dates import DAY_SECONDS, times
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
_SAS_DATES = "DATE|(DDMMYY|MMDDYY|YYMMDD|YYMM|MMYY|YYQR?).?|MONYY|YYMON|YEAR|JULIAN|(WEEK|WORD)DAT[EX]|(E|B|IS)8601DA"
# Times are numbers with a display format. For each program: such formats, the seconds in a unit, and the origin of a
# date. pyreadstat's own conversion would leave rarer formats at another origin, and wrap durations at 24 hours.
_TIMES: dict[str, list[tuple[str, float, str | None]]] = {
    "SAS": [
        (rf"({_SAS_DATES}|NLDATE\w*|EURDF(DD|DE|MY|WDX|WKX))[\d.]*", DAY_SECONDS, "1960-01-01"),
        (r"(DATETIME|(DATE|MDY)AMPM|DT(DATE|MONYY|YEAR)|(E|B|IS)8601D[NTXZ]|NLDATM\w*|EURDFDT)[\d.]*", 1, "1960-01-01"),
        (r"(TIME(AMPM)?|HHMM|MMSS|HOUR|TOD|(E|B|IS)8601TM)[\d.]*", 1, None),
    ],
    "Stata": [
        (r"%-?t?d.*", DAY_SECONDS, "1960-01-01"),
        (r"%-?tc[HMSs:.]+", 1e-3, None),
        (r"%-?t[cC].*", 1e-3, "1960-01-01"),
    ],
    "SPSS": [(r"([AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS)[\d.]*", 1, "1582-10-14"), (r"[DM]?TIME[\d.]*", 1, None)],
}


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
