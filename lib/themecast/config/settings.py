"""The top level of the settings file."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from themecast.config.bandits import Bandits
from themecast.config.base import Name, Names, Section, Share, TableFolder, is_uri
from themecast.config.campaigns import Campaigns
from themecast.config.contact import (
    QUIET_HOURS,
    SEND_WINDOWS,
    Allocation,
    Caps,
    Channel,
    Channels,
    Hours,
)
from themecast.config.customers import CustomerSource
from themecast.config.delivery import Delivery
from themecast.config.features import Features
from themecast.config.lists import Consent, Suppression
from themecast.config.load import load_yaml, validate
from themecast.config.models import Models
from themecast.config.outcomes import Outcomes
from themecast.config.past_campaigns import PastCampaigns
from themecast.config.products import HoldingsSource, Products
from themecast.config.report import Report
from themecast.config.retention import RetentionSettings
from themecast.config.scoring import Scoring
from themecast.config.sources import known_zone
from themecast.config.themes import AllowedClasses, Themes
from themecast.config.training import Training
from themecast.config.transactions import TransactionSource
from themecast.config.uplift import Uplift
from themecast.redaction import remember, without_credentials


class Settings(Section):
    """Everything that a run needs to know."""

    workspace: TableFolder | None = None
    """The folder or URI that holds tables and models."""
    catalog_schema: str | None = Field(None, alias="schema", pattern=r"^[\w-]+(\.[\w-]+)?$")
    """`catalog.schema`, to keep the tables in a catalog instead."""
    timezone: str = "UTC"
    """Days, and times without an offset, are in this zone."""
    currency: Name | None = None
    """Of values, costs, rewards and budgets, such as EUR. Left out, `transactions.currency`."""
    spark: dict[str, str | bool] = Field(default_factory=dict)
    """Spark settings for a session that themecast starts."""

    transactions: TransactionSource | None = None
    customers: CustomerSource | None = None
    holdings: HoldingsSource | None = None
    """What each customer held in each month, for `products`."""
    themes: Themes = "builtin"
    """`builtin` (MCCs and their descriptions), `as_given`, `merchants`, or the path of a map."""
    sensitive_themes: AllowedClasses = ()
    """`exclude`, `allow`, or a list of the classes to allow. Judged by the raw category."""
    not_sensitive: Names = ()
    """Categories that are wrongly classed as sensitive, as the export spells them."""

    features: Features = Features()
    models: Models = Models()
    training: Training = Training()
    products: Products = Products()
    """The next-product models."""
    scoring: Scoring = Scoring()

    consent: Consent | None = None
    """`everyone`, or a file or table. Left out, `decide` refuses: no consent, no message."""
    suppression: Suppression = ()
    """Files or tables of customers who get no message."""
    caps: Caps = Caps()
    channels: Channels = dict.fromkeys(("email", "push", "sms"), Channel())
    """Names with their limits, or a plain list of names. It replaces the default three."""
    send_windows: dict[Name, Hours] = Field(SEND_WINDOWS, min_length=1, max_length=48)
    """Named parts of the day, in `timezone`."""
    quiet_hours: Hours | None = QUIET_HOURS
    """Nothing is sent then; null for none."""
    holdout: Share = 0.05
    """The share of customers who get no message."""
    exploration: Share = 0.1
    """The share of customers whose messages are drawn at random, within the rules."""
    campaigns: Campaigns = ()
    """A list, or the path of a YAML, CSV or Excel file."""
    allocation: Allocation = Allocation()
    deliver: Delivery = Delivery()
    """Where and how messages are handed to the sender."""
    outcomes: Outcomes = Outcomes()
    past_campaigns: PastCampaigns | None = None
    """Who was sent what before themecast, and who was held out: a head start for learning."""
    bandits: Bandits = Bandits()
    uplift: Uplift = Uplift()
    report: Report = Report()
    """The page that each night writes."""
    retention: RetentionSettings = RetentionSettings()

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        return known_zone(name)

    @field_validator("workspace")
    @classmethod
    def _has_no_credentials(cls, place: str | None) -> str | None:
        if place and is_uri(place) and without_credentials(place) != place:
            raise ValueError(
                "Spark would log the credentials in this URI. Take them out, and give them under "
                "`spark` or in the cluster's own settings."
            )
        return place

    @field_validator("training")
    @classmethod
    def _candidates_exist(cls, training: Training, info: ValidationInfo) -> Training:
        for name in training.models or ():
            if "models" in info.data and (fault := info.data["models"].unknown(name)):
                raise ValueError(f"there is {fault}")
        return training

    @field_validator("spark")
    @classmethod
    def _note_secrets(cls, settings: dict[str, str | bool]) -> dict[str, str | bool]:
        for name, value in settings.items():
            remember(str(value), name)
        return settings

    @model_validator(mode="after")
    def _has_a_home(self) -> Self:
        if not (self.workspace or self.catalog_schema):
            raise ValueError("say where tables go: add `workspace: ./workspace` or `schema:`.")
        return self

    @model_validator(mode="after")
    def _keeps_what_is_read(self) -> Self:
        wait = self.outcomes.longest_window + self.outcomes.late_days
        needed = max(
            self.uplift.history_days + wait, self.days_judged, self.bandits.memory_days + 1
        )
        if (kept := self.retention.decision_days) and kept < needed:
            raise ValueError(
                f"`retention.decision_days` is {kept}, but learning reads {needed} days. Raise it, "
                "or lower `uplift.history_days` and `bandits.half_life_days`."
            )
        return self

    @property
    def money_unit(self) -> str:
        """The currency to print beside an amount; empty where the settings name none."""
        return self.currency or (self.transactions and self.transactions.currency) or ""

    @property
    def days_judged(self) -> int:
        """How far back the report and `evaluate-policy` read features and scores."""
        window = max(self.models.window_days, self.outcomes.longest_window, 7)
        return window + self.outcomes.late_days + 15


def load_settings(conf: Settings | dict[str, Any] | str | Path) -> Settings:
    """Settings from a YAML file, or from a dictionary of the same shape."""
    if isinstance(conf, Settings):
        return conf
    if isinstance(conf, dict):
        return validate(Settings, conf, source="settings")
    return load_yaml(Settings, conf)
