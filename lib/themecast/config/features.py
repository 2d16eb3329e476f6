"""Settings that declare features."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from themecast.config.base import Section
from themecast.features.definitions import Definition, Kind

Days = Annotated[int, Field(ge=1, le=3660)]
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
SequenceField = Literal["timestamp", "theme", "amount", "merchant_id"]

_RESERVED = {"as_of", "customer_id", "theme", "themes", "events", "summary", "basis"}
_STEMS = {"sum": "spend", "mean": "mean_spend", "max": "max_spend", "recency": "days_since_last"}


class Aggregate(Section):
    """One kind of feature, over one or more windows or half-lives."""

    kind: Kind = Field(alias="type")
    """count, sum, mean, max, distinct_merchants, recency, decayed_count or python."""
    per: Literal["theme", "customer"] = "theme"
    windows: tuple[Days, ...] = ()
    """Days before the run's day: 30 is D−30 to D−1."""
    half_lives: tuple[Days, ...] = ()
    """For decayed_count: the days after which a purchase counts half."""
    function: str | None = Field(None, pattern=r"^[\w.]+:\w+$")
    """For python: `module:function`, importable on the driver and the workers."""
    name: Name | None = None
    """The start of the column's name; `_30d` and the like follow."""

    @model_validator(mode="after")
    def _has_what_its_kind_needs(self) -> Self:
        needed = {
            "windows": self.kind not in ("recency", "decayed_count"),
            "half_lives": self.kind == "decayed_count",
            "function": self.kind == "python",
        }
        for key, wanted in needed.items():
            if bool(getattr(self, key)) != wanted:
                raise ValueError(f"{self.kind} {'needs' if wanted else 'takes no'} `{key}`.")
        return self

    def definitions(self) -> list[Definition]:
        stem = self.function.split(":")[1] if self.function else _STEMS.get(self.kind, self.kind)
        stem = self.name or (stem if self.per == "theme" else f"total_{stem}")
        return [
            Definition(
                f"{stem}_{days}d" if days else stem, self.kind, self.per, days, self.function
            )
            for days in self.windows or self.half_lives or (0,)
        ]


class Sequence(Section):
    """The latest purchases that are kept for each customer."""

    length: int = Field(100, ge=1, le=2000)
    fields: tuple[SequenceField, ...] = ("timestamp", "theme", "amount", "merchant_id")
    """What a reader of the sequence is shown."""


class Features(Section):
    """The features of `customer_features`, `features --spine` and XGBoost."""

    aggregates: tuple[Aggregate, ...] = Field(
        (
            Aggregate(type="count", windows=(30, 60, 90)),
            Aggregate(type="sum", windows=(30, 60, 90)),
            Aggregate(type="recency"),
            Aggregate(type="decayed_count", half_lives=(14, 60)),
        ),
        max_length=100,
    )
    """Replaces the default list."""
    extra: tuple[Aggregate, ...] = Field((), max_length=100)
    """Adds to `aggregates`."""
    sequence: Sequence = Sequence()

    @model_validator(mode="after")
    def _names_are_unique(self) -> Self:
        taken = set(_RESERVED)
        for definition in self.definitions():
            if definition.name.lower() in taken:
                raise ValueError(f"the name {definition.name!r} is taken. Give a `name`.")
            taken.add(definition.name.lower())
        return self

    def definitions(self) -> tuple[Definition, ...]:
        return tuple(d for a in (*self.aggregates, *self.extra) for d in a.definitions())
