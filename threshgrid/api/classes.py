"""The two classes as Python values. Files and cards hold them as text."""

from typing import Any

import pandas as pd

from threshgrid.tasks.data.categories import fold
from threshgrid.tasks.data.schema import Schema


def class_values(schema: Schema) -> dict[str, Any]:
    """Each class by its text, negative first. Whole numbers and booleans come as pandas reads them."""
    texts = schema.negative, schema.positive
    words = [fold(text) if not text.startswith("'") else text for text in texts]
    if set(words) == {"true", "false"}:
        return {text: word == "true" for text, word in zip(texts, words, strict=True)}
    are_whole = all(word.removeprefix("-").isdecimal() for word in words)
    return dict(zip(texts, map(int, words) if are_whole else texts, strict=True))


def as_classes(texts: pd.Series, schema: Schema) -> pd.Series:
    """A column of the classes' texts as their values. With gaps, its type is one that can hold them."""
    values = texts.astype(object).map(class_values(schema))
    return values.convert_dtypes() if values.isna().any() else values.infer_objects()
