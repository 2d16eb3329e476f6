"""Settings of the models, and of the machines that fit them."""

import re
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from themecast.config.base import Function, Section
from themecast.errors import did_you_mean

BUILT_IN = ("frequency", "xgboost", "transformer")
BASELINES = frozenset({"frequency", "xgboost", "popularity", "transitions"})
"""Of themes and of products. They are no longer trained once another model has beaten them."""


class Fitting(Section):
    """What the networks' training loop needs."""

    epochs: int = Field(8, ge=1, le=1000)
    """At most. Training stops sooner once validation has not improved for `patience` epochs."""
    patience: int = Field(2, ge=1)
    """The epochs without improvement after which training stops."""
    examples_per_epoch: int = Field(120_000, ge=1)
    """At most, per worker. An example is one customer at one cutoff."""
    batch_size: int = Field(512, ge=1, le=65_536)
    """Per worker."""
    learning_rate: float = Field(0.006, gt=0, le=1)
    """The optimiser's largest step."""
    weight_decay: float = Field(0.03, ge=0, le=10)
    """How strongly weights are pulled toward 0: the transformer's layers, ten times as much."""


class TransformerSettings(Fitting):
    """The transformer. It reads as many purchases as `features.sequence.length` keeps."""

    width: int = Field(64, ge=4, le=1024)
    """The length of each purchase's vector. It must divide by `heads`."""
    layers: int = Field(2, ge=1, le=12)
    """The encoder's blocks."""
    heads: int = Field(2, ge=1, le=32)
    """Attention heads in each block."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """The share of activations that training drops."""
    merchants: int = Field(8000, ge=0, le=100_000)
    """How many of the commonest merchants get an embedding."""

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"`width` ({self.width}) must divide by `heads` ({self.heads}).")
        return self


class XGBoostSettings(Section):
    """Two boosters: one for the next theme, and one for the window."""

    trees: int = Field(120, ge=1, le=5000)
    """At most; validation stops it sooner."""
    depth: int = Field(6, ge=1, le=16)
    """The most levels in a tree."""
    learning_rate: float = Field(0.15, gt=0, le=1)
    """The weight of each new tree."""
    rows: int = Field(1_000_000, ge=100)
    """About this many at most, per worker. A row is one customer and theme at one cutoff."""


class OwnModel(Section):
    """A classifier of your own over the rows that XGBoost gets, under a name of your choice."""

    function: Function
    """`file.py:function`, which returns a new classifier in scikit-learn's style."""
    rows: int = Field(300_000, ge=100, le=10_000_000)
    """About this many at most, on the driver. A row is one customer and theme at one cutoff."""


class TwoTowerSettings(Fitting):
    """Merchant retrieval."""

    width: int = Field(32, ge=4, le=1024)
    """The length of a customer's or merchant's vector."""
    merchants: int = Field(20_000, ge=1, le=1_000_000)
    """The catalogue holds this many of the commonest merchants."""


class Models(Section):
    """`workers` and `device` say where models are fitted; the rest is their recipe."""

    window_days: int = Field(7, ge=1, le=90)
    """`probability_in_window` is that of spending in the theme within this many days."""
    max_themes: int = Field(1200, ge=1, le=5000)
    """Rarer themes share the column OTHER."""
    holidays: str = "auto"
    """Whose public holidays count: a code such as `US` or `GB-SCT`, `none`, or `auto` for the
    country whose holidays are quiet days in your purchases."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Changes the first weights and the examples that are drawn."""
    transformer: TransformerSettings = TransformerSettings()
    xgboost: XGBoostSettings = XGBoostSettings()
    two_tower: TwoTowerSettings = TwoTowerSettings()
    own: dict[str, OwnModel] = Field(default_factory=dict, max_length=20)
    """[Your own models](models.md#your-own-model), by name."""

    workers: int = Field(1, ge=1)
    """Above 1, training runs as that many Spark tasks at once."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """`auto` takes a GPU where the worker has one."""

    @field_validator("holidays")
    @classmethod
    def _calendar_exists(cls, given: str) -> str:
        if given.lower() in ("auto", "none"):
            return given.lower()
        from holidays import list_supported_countries

        country, _, region = given.upper().partition("-")
        regions = list_supported_countries().get(country)
        if regions is None or (region and region not in regions):
            hint = f" The regions of {country} are {', '.join(regions)}." if regions else ""
            raise ValueError(f"{given!r} is no ISO 3166 code such as US or GB-SCT.{hint}")
        return given.upper()

    @field_validator("own")
    @classmethod
    def _names_are_free(cls, own: dict[str, OwnModel]) -> dict[str, OwnModel]:
        for name in own:
            if name in {*BUILT_IN, *BASELINES, *cls.model_fields}:
                raise ValueError(f"the name {name!r} is taken. Choose another.")
            if not re.fullmatch(r"[\w-]{1,60}", name):
                raise ValueError(f"{name!r} is no name. Use up to 60 letters, digits, _ and -.")
        return own

    @property
    def names(self) -> tuple[str, ...]:
        """Every next-theme model. Your own come first, since their fits are likeliest to fail."""
        return (*self.own, *BUILT_IN)

    def unknown(self, name: str) -> str | None:
        """What to tell someone who asks for a model that does not exist."""
        if name in self.names:
            return None
        choices = f" Choose from {', '.join(self.names)}, or declare it under `models.own`."
        return f"no model {name!r}.{did_you_mean(name, self.names) or choices}"

    def recipe(self, name: str) -> dict[str, Any]:
        """The settings that decide one model, as plain values."""
        chosen = {"holidays"} if self.holidays != "auto" else set()
        return self.model_dump(include={"window_days", "max_themes", "seed", name, *chosen})

    def with_recipe(self, recipe: dict[str, Any]) -> "Models":
        """These settings, but with an earlier model's recipe."""
        return Models.model_validate(self.model_dump(exclude={"holidays"}) | recipe)
