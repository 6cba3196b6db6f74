"""Users' text in a CSV file stays text when a spreadsheet opens it."""

import pandas as pd

SIGNS = "-=+@\t\r"
# A signed number, such as the label -1, is harmless and must come back as it was.
FORMULA = rf"^(?![+-]\d*\.?\d+$)(?=[{SIGNS}])"


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Puts a quote before each cell or name that a spreadsheet would run as a formula."""
    guarded = frame.copy(deep=False)
    for name, column in frame.select_dtypes(include=["object", "string", "category"]).items():
        text = column.astype(str)
        distinct = text[text.str.match(f"[{SIGNS}]")].drop_duplicates()  # far quicker than the whole pattern
        risky = distinct[distinct.str.contains(FORMULA)]
        if len(risky):
            guarded[name] = column.astype(object).mask(column.isin(risky), "'" + text)
    return guarded.set_axis(frame.columns.astype(str).str.replace(FORMULA, "'", regex=True), axis="columns")
