"""The base of every table in a study file, and how a table describes its keys."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, NamedTuple, Self, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from threshgrid.tasks.errors import InputError, suggest


def as_list(given: Any) -> Any:
    """Lets one value stand for a list of one. TOML's own dates become text."""
    items = [given] if isinstance(given, str | int | float | date) else given
    if not isinstance(items, list | tuple):
        return items
    return [str(one) if isinstance(one, date) else one for one in items]


OneOrMore = BeforeValidator(as_list)
Names = Annotated[tuple[str, ...], OneOrMore]


def described(default: Any, meaning: str, option: str = "", *, unset: str = "", **limits: Any) -> Any:
    """A pydantic field, from which `--help` and the reference of settings are made.

    Args:
        default: The value, or `...` if the key is required or `limits` has a `default_factory`.
        meaning: Whole sentences.
        option: How `run` and `plan` take the key, if they do: "--folds N", "--drop A,B" for a list,
            "--setup LINE ..." for an option that can be repeated, or "--race/--no-race".
        unset: Words that complete "The default is", where the value does not tell.
        limits: Further arguments of pydantic's `Field`.
    """
    return Field(default, description=meaning, json_schema_extra={"option": option, "unset": unset}, **limits)


class Setting(NamedTuple):
    """One key of a table, as it is `described`."""

    key: str
    meaning: str
    is_required: bool
    default: Any
    option: str
    unset: str

    @property
    def default_text(self) -> str:
        """The default value as an option would take it. It is empty if there is none."""
        if self.is_required or self.unset or self.default is None:
            return ""
        if isinstance(self.default, tuple | dict):
            return ",".join(self.default)
        return str(self.default).lower() if isinstance(self.default, bool) else str(self.default)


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
    def reference(cls) -> list[Setting]:
        """The keys that are `described`, with the required ones first."""
        keys = [
            Setting(
                key,
                field.description,
                field.is_required(),
                field.default,
                **cast(Any, field.json_schema_extra),
            )
            for key, field in cls.model_fields.items()
            if field.description
        ]
        return sorted(keys, key=lambda setting: not setting.is_required)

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
