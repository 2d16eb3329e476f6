"""All that a page says, as plain values."""

import json
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from themecast.config.settings import Settings
from themecast.evaluation.drift import Shift
from themecast.training.splits import WEEK

Row = dict[str, Any]


@dataclass(frozen=True)
class ReportFacts:
    """One night, and what led up to it. Lists of rows are from the table of the same name."""

    as_of: date
    conf: Settings
    customers: int
    model: str
    model_version: str
    predicts_themes: bool = True
    """False with holdings alone, where the model is the one that ranks products."""
    campaigns: list[Row] = field(default_factory=list)
    sent: dict[date, dict[str, int]] = field(default_factory=dict)
    """The latest nights' messages, by campaign."""
    uplift: list[Row] = field(default_factory=list)
    """Of the latest day of measuring."""
    offer_results: list[Row] = field(default_factory=list)
    not_measured: list[Row] = field(default_factory=list)
    """That day's other campaigns, and `why`."""
    holdout_faults: list[Row] = field(default_factory=list)
    effect: float | None = None
    """The size of effect that its `days_to_detect` are for."""
    values: str | None = None
    """Whether the response model's values are assumed or measured, if there was one."""
    notes: list[str] = field(default_factory=list)
    """Lines on missed nights and cut-off deliveries, in the form of the night's own notes."""
    realised_accuracy: list[Row] = field(default_factory=list)
    drift: list[Shift] = field(default_factory=list)
    model_moves: list[Row] = field(default_factory=list)
    inside_gate_in_a_row: int = 0
    failed_training: date | None = None
    """The day of the latest retraining, if it failed."""
    arms: list[Row] = field(default_factory=list)
    lag_curves: list[Row] = field(default_factory=list)
    loads: list[Row] = field(default_factory=list)
    """Those that are new tonight."""
    rejected: dict[str, int] = field(default_factory=dict)
    """Their refused rows, by reason."""
    uncategorised: int = 0
    seconds: dict[date, dict[str, float]] = field(default_factory=dict)
    """The latest nights' times, by step."""
    products: Row | None = None
    """The counts and details of the month's run of `products`."""
    attention: list[Row] = field(default_factory=list)
    """A record per history and theme: `place`, `history`, `theme`, chances and `purchases`."""
    names_a_customer: bool = False
    """Whether the attention lab's first history is a real customer's."""
    races: list[Row] = field(default_factory=list)

    @property
    def night(self) -> Row:
        """The whole plan's figures; empty if the day is not decided."""
        return json.loads(self.campaigns[0]["night"]) if self.campaigns else {}

    @property
    def unit(self) -> str:
        """The currency of tonight's figures, if it is known."""
        return self.night.get("currency") or self.conf.money_unit

    @property
    def measured_unit(self) -> str:
        """That of `uplift`."""
        return next((row.get("currency") for row in self.uplift), None) or self.conf.money_unit

    @property
    def purchase_unit(self) -> str:
        """That of the transactions' amounts."""
        return (self.conf.transactions and self.conf.transactions.currency) or self.conf.money_unit

    @property
    def champion_accuracy(self) -> list[Row]:
        return [row for row in self.realised_accuracy if row["model"] == "champion"]

    @property
    def is_saturated(self) -> bool:
        return self.inside_gate_in_a_row >= self.conf.training.gate.saturation


def days_to_mature(conf: Settings) -> int:
    """How long after a night its window has closed, and late purchases are in."""
    return max(WEEK, conf.models.window_days) + conf.outcomes.late_days
