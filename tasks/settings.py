"""The base of every table in a study file."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from tasks.errors import suggest


class Settings(BaseModel):
    """Immutable, and strict about keys: a misspelt one would otherwise change a study in silence."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return given
