"""The files of Stata, SPSS and SAS, through ReadStat."""

import io
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from threshgrid.tasks.data.formats.columnar import series_cells, spell
from threshgrid.tasks.data.formats.source import Source, build
from threshgrid.tasks.data.table import Cells, Table, is_text

TRANSPORT_RECORD_BYTES = 80
READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
# The display formats of dates, by what their numbers count. ReadStat's own list lacks most of them.
Steps = dict[str, Any]
SECOND, DAY, MONTH = np.timedelta64(10**6, "us"), np.timedelta64(1, "D"), np.timedelta64(1, "M")
WEEK = 7 * DAY
STATA: Steps = {"%-?t[cC].*": SECOND // 1000, "%-?t?d.*": DAY, "%-?tw.*": WEEK, "%-?tm.*": MONTH}
STATA |= {"%-?tq.*": 3 * MONTH, "%-?th.*": 6 * MONTH}
SPSS: Steps = {"[AEJS]?DATE|DATETIME|YMDHMS|(Q|MO|WK)YR|D?TIME": SECOND}
SAS: Steps = {
    "DATETIME|(DATE|MDY|TIME)AMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(B|E|IS)8601(D[NTXZ]|LX|TM)|NLDATM[A-Z]*"
    "|EURDFDT|TIME|HHMM|TOD": SECOND,
    "DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(WEEK|WORD)DAT[EX]|MONYY|YYMON|(B|E|IS)8601DA|JULIAN"
    "|JULDAY|(NLDATE|EURDF)[A-Z]*|MINGUO|NENGO|YEAR|QTRR?|MONTH|MONNAME|WEEK[UVW]|WEEKDAY|DOWNAME|DAY": DAY,
}
CALENDARS = {".dta": ("1960-01", STATA), ".sav": ("1582-10-14", SPSS), ".zsav": ("1582-10-14", SPSS)}
TIME_OF_DAY = re.compile(r"%tcHH:MM(:SS)?|(D?TIME|TIMEAMPM|HHMM|TOD|\w+8601TM)[\d.]*")


def read_statistical(source: Source) -> Table:
    """The file's table. The cells hold codes, not their labels. Every kind of missing value is null."""
    _, about = _read(source, metadataonly=True)
    width = about.number_columns
    if about.number_rows is None:  # a transport file does not say, but its rows have one length
        about.number_rows = source.size // max(sum(about.variable_storage_width.values()), 1)
    source.check_size(about.number_rows, width)
    frame, about = _read(source, disable_datetime_conversion=True)
    shown = about.original_variable_types
    columns = [
        _as_shown(series_cells(values), shown[name] or "", source.ending) for name, values in frame.items()
    ]
    table = build(source.name, list(frame.columns), columns, np.arange(len(frame)) + 1, source.settings)
    labels = {
        name: _by_code(labelled, table.columns[name])
        for name, labelled in about.variable_value_labels.items()
        if name in table.columns
    }
    return replace(table, value_labels={name: by_code for name, by_code in labels.items() if by_code})


def _read(source: Source, **options: bool) -> tuple[Any, Any]:
    import pyreadstat  # slow to import

    encoding = source.settings.encoding
    read = getattr(pyreadstat, READERS[source.ending])
    try:
        with source.open_seekable() as file:
            if source.ending == ".xpt" and file.seek(0, io.SEEK_END) % TRANSPORT_RECORD_BYTES:
                raise EOFError("it ends within a record")  # ReadStat would give the rows above, and no error
            file.seek(0)
            frame, about = read(file, encoding=None if encoding == "utf-8" else encoding, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise UnicodeError if "encoding" in str(error) else OSError(error) from None
    return frame, about


def _as_shown(cells: Cells, form: str, ending: str) -> Cells:
    """The cells as dates or times, if that is their display format and all lie in the years 1 to 9999."""
    origin, steps = CALENDARS.get(ending, ("1960-01", SAS))
    step = next((step for names, step in steps.items() if re.fullmatch(rf"(?i:{names})[\d.]*", form)), None)
    if step is None or is_text(cells):
        return _whole_if_possible(cells)
    start, counts = np.datetime64(origin), np.asarray(cells.cast(pa.float64()))
    stamps = start + counts * step
    if step is WEEK:  # each of Stata's years has 52
        stamps = start + counts // 52 * 12 * MONTH + counts % 52 * WEEK
    if not (np.isnan(counts) | (stamps >= np.datetime64("0001")) & (stamps < np.datetime64("10000"))).all():
        return _whole_if_possible(cells)
    dates = pa.array(stamps.astype("datetime64[us]"))
    return dates.cast(pa.time64("us")) if TIME_OF_DAY.fullmatch(form) else dates


def _whole_if_possible(cells: Cells) -> Cells:
    """The cells as integers, if all are whole.

    SPSS and SAS store every number as a float, which would spell a long id with an exponent.
    """
    if pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.int64())
    return cells


def _by_code(labels: dict[object, str], cells: Cells) -> dict[str, str]:
    """The value labels by their codes as text, without those of Stata's missing values."""
    return {spell(code): label for code, label in labels.items() if isinstance(code, str) == is_text(cells)}
