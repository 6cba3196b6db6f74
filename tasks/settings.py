"""The base of every table in a study file."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from threshgrid.tasks.errors import InputError, suggest


class Settings(BaseModel):
    """A frozen table of settings that refuses unknown keys, as a misspelt one would change a study."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return given

    @classmethod
    def from_table(
        cls, table: Mapping[str, Any], origin: str, renames: Mapping[str, str] | None = None
    ) -> Self:
        """Validates what a user wrote, and says what is wrong in the terms of the file."""
        try:
            return cls.model_validate(dict(table))
        except ValidationError as error:
            problems = (_describe(problem, renames or {}) for problem in error.errors())
            raise InputError(f"{origin}: " + "\n  ".join(dict.fromkeys(problems))) from None


def _describe(problem: Mapping[str, Any], renames: Mapping[str, str]) -> str:
    place = ".".join(part for part in problem["loc"] if isinstance(part, str) and part not in ("", "[key]"))
    for old, new in renames.items():
        if f"{place}.".startswith(f"{old}."):
            place = new + place.removeprefix(old)
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        message = "this key is needed."
    else:
        message = f"{problem['msg'].replace('Input should', 'should')}, not {problem['input']!r}."
    return f"{place}: {message}" if place else message
