"""Settings that declare features."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from themecast.config.base import Function, Listed, Section
from themecast.features.definitions import Definition, Kind, Retention, file_digest

Days = Annotated[int, Field(ge=1, le=3660)]
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
SequenceField = Literal["timestamp", "theme", "amount", "merchant_id"]

_RESERVED = {"as_of", "customer_id", "theme", "themes", "attributes", "events", "summary", "basis"}
_STEMS = {"sum": "spend", "mean": "mean_spend", "max": "max_spend", "recency": "days_since_last"}


class Aggregate(Section):
    """One kind of feature, over one or more windows or half-lives."""

    kind: Kind = Field(alias="type")
    """count, sum, mean, max, distinct_merchants, recency, decayed_count or python."""
    per: Literal["theme", "customer"] = "theme"
    """One value for each of a customer's themes, or one over all of them."""
    windows: Listed[Days] = ()
    """Days before the run's day: 30 is D−30 to D−1."""
    half_lives: Listed[Days] = ()
    """For decayed_count: the days after which a purchase counts half."""
    function: Function | None = None
    """For python: `file.py:function`. The workers must be able to read the file."""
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
        file, _, function = (self.function or "").rpartition(":")
        stem = function or _STEMS.get(self.kind, self.kind)
        stem = self.name or (stem if self.per == "theme" or function else f"total_{stem}")
        code = (self.function, file_digest(file)) if function else ()
        return [
            Definition(f"{stem}_{days}d" if days else stem, self.kind, self.per, days, *code)
            for days in self.windows or self.half_lives or (0,)
        ]


class Sequence(Section):
    """The latest purchases that are kept for each customer."""

    length: int = Field(100, ge=1, le=2000)
    """How many purchases are kept, and read by the transformer."""
    fields: Listed[SequenceField] = ()
    """Fields to publish as `sequence_<field>` arrays too. Models read the packed `events`."""


class Features(Section):
    """The features of `customer_features`, `features --spine`, XGBoost and your own models."""

    aggregates: Listed[Aggregate] = Field(
        (
            Aggregate(type="count", windows=(30, 60, 90)),
            Aggregate(type="sum", windows=(30, 60, 90)),
            Aggregate(type="recency"),
            Aggregate(type="decayed_count", half_lives=(14, 60)),
        ),
        max_length=100,
    )
    """Replaces the default list."""
    extra: Listed[Aggregate] = Field((), max_length=100)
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

    def retention(self) -> Retention:
        return Retention.covering(self.definitions(), self.sequence.length)
