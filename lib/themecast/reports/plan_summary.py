"""A plan in a campaign manager's words: its summary, and what needs attention."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import groupby
from operator import itemgetter

from themecast.causal.intervals import Interval
from themecast.causal.wording import listed, money
from themecast.planning.curves import MORE
from themecast.planning.forecast import Forecast, Row
from themecast.reports.alerts import Alert, from_notes
from themecast.reports.parts import counted, day_text
from themecast.reports.tonight import ALERT

_IN_SUMMARY = 20
"""So many campaigns have a line."""
COUNTS = {"messages": "Messages", "reached": "People reached"}
AMOUNTS = {"value": "Value added", "cost": "Cost", "rewards": "Rewards"}
LIMITS = {
    "dates": "Not running",
    "minimum": "Paused: minimum",
    "budget": "Its budget",
    "quota": "Its quota",
    "channel capacity": "Channel capacity",
    "audience": "Its audience",
}
MORE_TEXT = f"{MORE - 1:.0%} more"


@dataclass(frozen=True)
class PlanSummary:
    forecast: Forecast
    unit: str
    customers: int
    budget: float | None
    is_measured: bool
    """Whether outcomes have taught the response model what messages add."""
    notes: Sequence[str]

    def lines(self) -> list[str]:
        total, running = self.forecast.total, self.largest_first
        lines = [
            f"Forecast for {self.period}, with 90% ranges:",
            f"{interval(total, 'messages'):,} messages for {interval(total, 'reached'):,} people",
            *(f"{t}: {self.money(interval(total, n))}" for n, t in AMOUNTS.items()),
        ]
        for row in running[:_IN_SUMMARY]:
            lines.append(
                f"{row['campaign']}: {counted(row['messages'], 'message')} for "
                f"{self.money(row['cost'] + row['rewards'])}, adding "
                f"{self.money(interval(row, 'value'))}. {self.answer(row)}"
            )
        if len(running) > _IN_SUMMARY:
            lines.append(f"{len(running) - _IN_SUMMARY:,} smaller campaigns are in the tables")
        if self.forecast.split:
            lines.append(self.split_finding)
            shares = sorted(self.forecast.split, key=lambda row: -row["spend"])
            lines += [
                f"  {row['campaign']}: {self.money(row['spend'])} "
                f"(budget: {row['budget']:.2f}, end: {row['end']})"
                for row in [row for row in shares if row["end"]][:_IN_SUMMARY]
            ]
        return [*lines, *(f"{a.title}. {a.text}".rstrip() for a in self.alerts()), *self.remarks]

    @cached_property
    def period(self) -> str:
        first, last = self.dates[0], self.dates[-1]
        start = day_text(first).removesuffix(f" {last.year}")
        return day_text(first) if first == last else f"{start} to {day_text(last)}"

    @property
    def remarks(self) -> list[str]:
        """The notes that are no alerts."""
        return [note for note in self.notes if not note.startswith(ALERT)]

    def alerts(self) -> list[Alert]:
        return list(self._alerts())

    def _alerts(self) -> Iterator[Alert]:
        rows = self.forecast.campaigns

        def named(some: Sequence[Row], one: str, several: str) -> str:
            verb = one if len(some) == 1 else several
            return f"{listed([row['campaign'] for row in some])} {verb}"

        why = itemgetter("sends_nothing_because")
        for reason, alike in groupby(sorted(filter(why, rows), key=why), why):
            title = named(list(alike), "sends nothing", "send nothing")
            yield Alert("campaigns", title, f"What stops the last customers: {reason}.", True)
        if paused := [row for row in rows if row["days_paused"] and row["messages"]]:
            most = counted(max(row["days_paused"] for row in paused), "day")
            title = f"{named(paused, 'is', 'are')} paused on up to {most}"
            yield Alert("days", title, "Too few customers are left for the daily minimum.", True)
        if losing := [row for row in rows if row["value_high"] < 0]:
            text = "Mandatory messages go out whatever they earn, and so do a few trial messages."
            yield Alert(
                "campaigns",
                named(losing, "costs more than it adds", "cost more than they add"),
                text,
            )
        yield from from_notes(self.notes, "campaigns")
        if not self.is_measured:
            text = (
                "Too few messages have outcomes yet, so value added rests on a modest assumed "
                "effect. Plan again after two weeks of nights."
            )
            yield Alert("basis", "Value added is assumed, not measured", text)

    @cached_property
    def dates(self) -> list[date]:
        return [date.fromisoformat(row["day"]) for row in self.forecast.days]

    @property
    def span(self) -> str:
        return counted(len(self.dates), "day")

    @property
    def headline(self) -> str:
        total = self.forecast.total
        if not total["messages"]:
            return f"No messages in {self.span}"
        messages = counted(total["messages"], "message")
        return f"{messages} in {self.span} should add {self.money(total['value'])}"

    @cached_property
    def largest_first(self) -> list[Row]:
        """The campaigns that send anything."""
        rows = [row for row in self.forecast.campaigns if row["messages"]]
        return sorted(rows, key=lambda row: (-row["value"], -row["messages"]))

    @cached_property
    def curves(self) -> dict[str, dict[float, Row]]:
        by_campaign = groupby(self.forecast.curves, itemgetter("campaign"))
        return {name: {row["level"]: row for row in rows} for name, rows in by_campaign}

    def money(self, amount: float | Interval) -> str:
        size = abs(amount.value if isinstance(amount, Interval) else amount)
        return money(amount, self.unit, "z,.2f" if 0 < size < 100 else "z,.0f")

    def gain(self, row: Row) -> tuple[float, float, float]:
        """The messages, spend and value that a higher limit adds."""
        now, then = (self.curves[row["campaign"]][level] for level in (1.0, MORE))
        messages, spend, value = (then[n] - now[n] for n in ("messages", "spend", "value"))
        return messages, spend, value

    def answer(self, row: Row) -> str:
        messages, spend, value = self.gain(row)
        if messages <= 0 and spend <= 0:
            held = LIMITS[row["limited_by"]].lower()
            return f"{MORE_TEXT} buys nothing (held back by: {held})."
        price = f" for {self.money(spend)}" if spend else ""
        bought = counted(round(messages), "message")
        return f"{MORE_TEXT} buys {bought}{price}, adding {self.money(value)}."

    @property
    def split_finding(self) -> str:
        now, then = self.forecast.total, self.forecast.total_with_split
        assert then and self.budget is not None
        spent, spent_now = (row["cost"] + row["rewards"] for row in (then, now))
        text = (
            f"The best split of {self.money(self.budget)} over {self.span} spends "
            f"{self.money(spent)} and adds {self.money(interval(then, 'value'))}. The present "
            f"settings spend {self.money(spent_now)} and add {self.money(now['value'])}."
        )
        if spent < 0.9 * self.budget:
            text += " The rest would not pay, or quotas and contact rules leave no room for it."
        return text


def interval(row: Row, name: str) -> Interval:
    return Interval(row[name], row[f"{name}_low"], row[f"{name}_high"])
