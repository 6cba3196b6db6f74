"""The two classes as Python values. Files and cards hold them as text."""

from contextlib import suppress
from typing import Any

import pandas as pd

from threshgrid.tasks.data.schema import Schema


def as_classes(texts: pd.Series, schema: Schema) -> pd.Series:
    """A column of the classes' texts as their values. With gaps, its type is one that can hold them."""
    categories, is_ordered = schema.class_categories or ((), False)
    by_text = _values([*categories, schema.negative, schema.positive], schema)
    values = texts.astype(object).map(by_text)
    if categories:
        return values.astype(pd.CategoricalDtype(list(dict.fromkeys(by_text.values())), is_ordered))
    return values.convert_dtypes() if values.isna().any() else values.infer_objects()


def _values(texts: list[str], schema: Schema) -> dict[str, Any]:
    """Each class by its text: of the type that the frame had, or that pandas reads it as."""
    if not schema.has_text_classes:
        if {text.lower() for text in texts} == {"true", "false"}:
            return {text: text.lower() == "true" for text in texts}
        for number in (int, float):
            with suppress(ValueError):
                return {text: number(text) for text in texts}
    return {text: text for text in texts}
