"""The two classes as Python values. Files and cards hold them as text."""

from contextlib import suppress
from typing import Any

import pandas as pd

from threshgrid.tasks.data.schema import Schema


def class_values(schema: Schema) -> dict[str, Any]:
    """Each class by its text, negative first: of the type that the frame had, or that pandas reads it as."""
    texts = schema.negative, schema.positive
    if not schema.has_text_classes:
        if {text.lower() for text in texts} == {"true", "false"}:
            return {text: text.lower() == "true" for text in texts}
        for number in (int, float):
            with suppress(ValueError):
                return {text: number(text) for text in texts}
    return {text: text for text in texts}


def as_classes(texts: pd.Series, schema: Schema) -> pd.Series:
    """A column of the classes' texts as their values. With gaps, its type is one that can hold them."""
    values = texts.astype(object).map(class_values(schema))
    return values.convert_dtypes() if values.isna().any() else values.infer_objects()
