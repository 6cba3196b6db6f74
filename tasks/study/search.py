"""The settings that a grid or a random search tries, and their names."""

from collections.abc import Iterator, Mapping
from itertools import product
from math import floor, isfinite
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, JsonValue, Tag, field_validator, model_validator

from threshgrid.tasks.digest import derive_seed, digest
from threshgrid.tasks.settings import Settings, described

Params = dict[str, JsonValue]
Choices = Annotated[list[JsonValue], Field(min_length=1)]


class Range(Settings):
    """The numbers from `low` to `high`, ends included. They are whole if both ends are."""

    low: int | float = described(..., "The lowest value.")
    high: int | float = described(..., "The highest value.")
    log: bool = described(False, "Whether each doubling is as likely as any other.")

    @field_validator("low", "high", mode="before")
    @classmethod
    def _finite(cls, end: object) -> object:
        if isinstance(end, bool) or not isinstance(end, Real) or not isfinite(end):
            raise ValueError(f"should be a finite number, not {end!r}.")
        return end

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low must be below high, and {self.low} is not below {self.high}.")
        if self.log and self.low <= 0:
            raise ValueError(f"a range with log = true must start above 0, not at {self.low}.")
        return self

    def at(self, share: float) -> int | float:
        """The value that far along, from 0 to below 1. It is rounded, to make a short name."""
        is_whole = isinstance(self.low, int) and isinstance(self.high, int)
        low, high = self.low, self.high + is_whole
        value: float = low * (high / low) ** share if self.log else low + (high - low) * share
        if is_whole:
            return min(floor(value), int(self.high))
        near = (float(f"{value:.{digits}g}") for digits in range(2, 18))
        return next(one for one in near if low <= one <= high and abs(one - value) <= (high - low) / 40)


Space = dict[
    str,
    Annotated[
        Annotated[Range, Tag("")] | Annotated[Choices, Tag("[key]")],
        Discriminator(lambda given: "" if isinstance(given, dict | Range) else "[key]"),
    ],
]


def grid_points(grid: Mapping[str, Choices]) -> Iterator[Params]:
    """Every combination of the values. An empty grid has one, which sets nothing."""
    return (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def random_points(space: Space, draws: int, *seed: object) -> Iterator[Params]:
    """That many random settings. More draws begin with the same ones."""

    def value(name: str, draw: int) -> JsonValue:
        share, given = derive_seed(*seed, name, draw) / 2**31, space[name]
        return given.at(share) if isinstance(given, Range) else given[int(share * len(given))]

    return ({name: value(name, draw) for name in space} for draw in range(draws))


def point_name(classifier: str, point: Params) -> str:
    """The name of one setting, such as "xgboost(max_depth=4, learning_rate=0.05)"."""
    listed = ", ".join(f"{name}={_shown(value)}" for name, value in point.items())
    return f"{classifier}({listed})" if listed else classifier


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if not isinstance(value, dict):
        return str(value).lower() if isinstance(value, bool) else str(value)
    # Beside plain tables there are those of `fitting.objects`, which describe Python's values.
    call = value.get("$call", "")
    if call in ("builtins.tuple", "builtins.float"):
        return _shown(value["args"][0])
    if call == "builtins.dict":
        return _shown(dict(pair["args"][0] for pair in value["args"][0]))
    if "$import" in value:
        return str(value["$import"]).rpartition(".")[2]
    if call or "$pickle" in value:
        return f"{call.rpartition('.')[2] or 'object'}#{digest(value.get('known_by', value))[:6]}"
    return f"{{{', '.join(f'{key}: {_shown(item)}' for key, item in value.items())}}}"
