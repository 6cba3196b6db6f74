"""How each column of a file was read: enough to say so, and to read new rows the same way."""

from pydantic import BaseModel, ConfigDict


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Feature(_Frozen):
    """One column of the feature matrix."""

    name: str
    column: str
    levels: tuple[str, ...] | None = None


class Schema(_Frozen):
    label: str
    positive: str
    negative: str
    ids: tuple[str, ...] = ()
    features: tuple[Feature, ...]

    def describe(self) -> list[str]:
        return [f"Label {self.label}: positive is {self.positive}", f"Numeric: {len(self.features)} columns"]
