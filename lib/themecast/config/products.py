"""Settings for monthly holdings, and for the models that recommend the next product."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from themecast.config.base import Listed, Names, Section
from themecast.config.models import Fitting
from themecast.config.sources import Source

MAX_PRODUCTS = 200
ProductModelName = Literal[
    "popularity", "frequency", "transitions", "xgboost", "network", "article"
]

_SANTANDER_COLUMNS = {
    "customer_id": "ncodpers",
    "month": "fecha_dato",
    "age": "age",
    "seniority": "antiguedad",
    "income": "renta",
    "segment": "segmento",
}


class HoldingsSource(Source):
    """What each customer held in each month: a row per product, or a column per product."""

    COLUMNS = ("customer_id", "month", "product", "held", "age", "seniority", "income", "segment")

    preset: Literal["santander"] | None = None
    """`santander` reads the file of Kaggle's Santander Product Recommendation as it is."""
    products: Annotated[Names, Field(max_length=MAX_PRODUCTS)] = ()
    """The products to use. Left out, all: in a wide file, every column of 0 and 1 or yes and no."""
    attributes: dict[str, Literal["number", "text"]] = Field(default_factory=dict)
    """Column: kind, for attributes beyond `age`, `seniority`, `income` and `segment`."""
    absent: Literal["unknown", "nothing"] | None = None
    """What a customer without a row in a complete month holds. Left out, the data decide:
    `unknown` where products last from month to month, and `nothing` where they come and go."""
    complete_share: float | None = Field(None, ge=0, le=1)
    """A month with a smaller share of the usual customers or holdings is incomplete; 0 trusts every
    month. Left out, 0.8 where `absent` is `unknown`, and 0.5 where it is `nothing`."""
    max_rejected: float = Field(0.01, ge=0, le=1)
    """Past this share of rejected rows, a load stops and loads nothing."""
    allow_stale: bool = False
    """Recommend even when the last three months are all missing or incomplete."""

    @model_validator(mode="before")
    @classmethod
    def _fill_preset(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and given.get("preset") == "santander"):
            return given
        own = given.get("columns", {})
        columns = _SANTANDER_COLUMNS | own if isinstance(own, dict) else own
        return {"decimal": ".", "absent": "unknown"} | given | {"columns": columns}

    @field_validator("attributes")
    @classmethod
    def _not_built_in(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        if ours := [name for name in attributes if name.casefold() in cls.COLUMNS]:
            raise ValueError(f"{ours[0]!r} is read anyway. Give its other names under `columns`.")
        return attributes


class NetworkSettings(Fitting):
    """The default model: a small network with an acquire head and a keep head."""

    epochs: int = Field(20, ge=1, le=1000)
    """At most. Training stops sooner once validation has not improved for `patience` epochs."""
    patience: int = Field(3, ge=1)
    """In epochs."""
    batch_size: int = Field(256, ge=1, le=65_536)
    """Per worker."""
    learning_rate: float = Field(0.004, gt=0, le=1)
    """The step size, before it falls in the closing epochs."""
    weight_decay: float = Field(0.1, ge=0, le=10)
    """Of every weight."""
    width: int = Field(64, ge=8, le=1024)
    """Of a customer's embedding."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """Of what the network reads about the customer as a whole."""
    themes: int = Field(96, ge=0, le=500)
    """How many of the commonest spending themes it reads, where there are transactions."""


class ArticleSettings(Section):
    """The transformer of Genify's article, at the sizes given there."""

    months: int = Field(16, ge=2, le=120)
    """How many months it reads."""
    layers: int = Field(6, ge=1, le=24)
    """Encoder layers."""
    heads: int = Field(7, ge=1, le=32)
    """A month's numbers are padded with zeros until they divide by this."""
    feed_forward: int = Field(2048, ge=1, le=16_384)
    """The width inside each layer."""
    dropout: float = Field(0.5, ge=0, lt=1)
    """After each attention and each feed-forward layer."""
    epochs: int = Field(100, ge=1, le=1000)
    """All of them run, and the best on validation is kept."""
    warm_up_epochs: int = Field(10, ge=1)
    """The learning rate rises over these, and falls over the rest."""
    batch_size: int = Field(32, ge=1, le=65_536)
    """Per worker."""
    learning_rate: float = Field(0.001, gt=0, le=1)
    """At its peak. The article gives none, so this is RAdam's default."""


class BoostedSettings(Section):
    """XGBoost on lagged holdings, with a class for each product."""

    trees: int = Field(300, ge=1, le=5000)
    """Per class, at most; validation stops it sooner."""
    depth: int = Field(3, ge=1, le=16)
    """Of each tree."""
    learning_rate: float = Field(0.1, gt=0, le=1)
    """What each tree adds."""
    rows: int = Field(100_000, ge=100)
    """At most this many acquisitions are trained on."""


class ProductGate(Section):
    """What a product model must show to become champion."""

    metric: Literal["mrr", "ndcg", "log_loss"] = "mrr"
    """Of acquisitions."""
    margin: float = Field(0.01, ge=0, le=1)
    """What a new recipe must win by, in the metric's own units."""
    months: int = Field(1, ge=1, le=12)
    """How many of the latest months are kept from training, to judge the models on."""


class Products(Section):
    """Next-product models. Their seed, workers and device are those under `models`."""

    models: Annotated[Listed[ProductModelName], Field(min_length=1)] = (
        "popularity",
        "frequency",
        "transitions",
        "xgboost",
        "network",
    )
    """The candidates. Once `network` or `article` is champion, the four rivals are left out."""
    history_months: int = Field(72, ge=4, le=240)
    """How many months before that of the run are read."""
    validation_months: int = Field(2, ge=1, le=24)
    """The months before the gate's that tune the rivals and decide when to stop training."""
    gate: ProductGate = ProductGate()
    """What a challenger must show."""
    network: NetworkSettings = NetworkSettings()
    """The default model."""
    article: ArticleSettings = ArticleSettings()
    """The article's model."""
    xgboost: BoostedSettings = BoostedSettings()
    """The boosted rival."""

    @model_validator(mode="after")
    def _leaves_months_to_train_on(self) -> Self:
        if self.gate.months + 3 > self.history_months:
            raise ValueError("`history_months` must be at least three more than `gate.months`.")
        return self

    def parameters(self, model: str, seed: int) -> dict[str, Any]:
        """The settings that decide one model, as plain values."""
        return self.model_dump().get(model, {}) | {"seed": seed}
