"""The page of `themecast plan`, and its summary in a few lines."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import groupby
from operator import itemgetter

from themecast.causal.intervals import Interval
from themecast.causal.wording import listed, money
from themecast.planning.curves import MORE
from themecast.planning.forecast import Forecast, Row
from themecast.reports import charts
from themecast.reports.alerts import Alert
from themecast.reports.page import NO_CUSTOMER, currency_note, render_page
from themecast.reports.parts import (
    Chart,
    Control,
    Figure,
    Grid,
    PageSection,
    Panel,
    View,
    counted,
    day_text,
    titled,
)

_CHARTED, _IN_SUMMARY = 50, 20
"""So many campaigns have charts, and a line. The tables have all."""
_COUNTS = {"messages": "Messages", "reached": "People reached"}
_AMOUNTS = {"value": "Value added", "cost": "Cost", "rewards": "Rewards"}
_LIMITS = {
    "dates": "Not running",
    "minimum": "Paused: minimum",
    "budget": "Its budget",
    "quota": "Its quota",
    "channel capacity": "Channel capacity",
    "audience": "Its audience",
}
_MORE = f"{MORE - 1:.0%} more"
_RANGES = "A range should hold the outcome nine times in ten."


@dataclass(frozen=True)
class PlanPage:
    forecast: Forecast
    unit: str
    customers: int
    budget: float | None
    is_measured: bool
    """Whether outcomes have taught the response model what messages add."""
    notes: Sequence[str]

    def html(self) -> str:
        total, days = self.forecast.total, self._span
        figures = [
            Figure(f"{title} in {days}", text(found.value), self._between(found, text))
            for titles, text in ((_COUNTS, "{:,}".format), (_AMOUNTS, self._money))
            for name, title in titles.items()
            if any(found := _interval(total, name)) or name != "rewards"
        ]
        sections = [self._campaigns(), self._days(), self._more(), self._split(), self._basis()]
        return render_page(
            subject=f"Plan for {self.period}",
            headline=self._headline,
            figures=figures,
            alerts=self.alerts(),
            sections=[section for section in sections if section],
            footer=[NO_CUSTOMER, currency_note(self.unit), "It is a forecast: nothing was sent."],
        )

    def lines(self) -> list[str]:
        total, running = self.forecast.total, self._largest_first
        lines = [
            f"Forecast for {self.period}, with 90% ranges:",
            f"{_interval(total, 'messages'):,} messages for {_interval(total, 'reached'):,} people",
            *(f"{t}: {self._money(_interval(total, n))}" for n, t in _AMOUNTS.items()),
        ]
        for row in running[:_IN_SUMMARY]:
            lines.append(
                f"{row['campaign']}: {counted(row['messages'], 'message')} for "
                f"{self._money(row['cost'] + row['rewards'])}, adding "
                f"{self._money(_interval(row, 'value'))}. {self._answer(row)}"
            )
        if len(running) > _IN_SUMMARY:
            lines.append(f"{len(running) - _IN_SUMMARY:,} smaller campaigns are in the tables")
        if self.forecast.split:
            lines.append(self._split_finding)
            shares = sorted(self.forecast.split, key=lambda row: -row["spend"])
            lines += [
                f"  {row['campaign']}: {self._money(row['spend'])} "
                f"(budget: {row['budget']:.2f}, end: {row['end']})"
                for row in [row for row in shares if row["end"]][:_IN_SUMMARY]
            ]
        return [*lines, *(f"{a.title}. {a.text}" for a in self.alerts()), *self.notes]

    @cached_property
    def period(self) -> str:
        first, last = self._dates[0], self._dates[-1]
        start = day_text(first).removesuffix(f" {last.year}")
        return day_text(first) if first == last else f"{start} to {day_text(last)}"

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
        if not self.is_measured:
            text = (
                "Too few messages have outcomes yet, so value added rests on a modest assumed "
                "effect. Plan again after two weeks of nights."
            )
            yield Alert("basis", "Value added is assumed, not measured", text)

    @cached_property
    def _dates(self) -> list[date]:
        return [date.fromisoformat(row["day"]) for row in self.forecast.days]

    @property
    def _span(self) -> str:
        return counted(len(self._dates), "day")

    @property
    def _headline(self) -> str:
        total = self.forecast.total
        if not total["messages"]:
            return f"No messages in {self._span}"
        messages = counted(total["messages"], "message")
        return f"{messages} in {self._span} should add {self._money(total['value'])}"

    @cached_property
    def _largest_first(self) -> list[Row]:
        """The campaigns that send anything."""
        rows = [row for row in self.forecast.campaigns if row["messages"]]
        return sorted(rows, key=lambda row: (-row["value"], -row["messages"]))

    @cached_property
    def _curves(self) -> dict[str, dict[float, Row]]:
        by_campaign = groupby(self.forecast.curves, itemgetter("campaign"))
        return {name: {row["level"]: row for row in rows} for name, rows in by_campaign}

    @cached_property
    def _form(self) -> str:
        """Cents show where all amounts are small."""
        total = self.forecast.total
        return "z,.0f" if max(abs(total[name]) for name in _AMOUNTS) >= 1_000 else "z,.2f"

    def _money(self, amount: float | Interval) -> str:
        size = abs(amount.value if isinstance(amount, Interval) else amount)
        return money(amount, self.unit, "z,.2f" if 0 < size < 100 else "z,.0f")

    @staticmethod
    def _between(found: Interval, text: Callable[[float], str]) -> str:
        low, high = text(found.low), text(found.high)
        return f"between {low} and {high}" if low != high else "fixed by the settings"

    def _grid(self, name: str, keys: dict[str, str], rows: Sequence[Row], form: str) -> Grid:
        """The figures with their ranges, after the first of the `keys` and before the others."""
        (first, title), *rest = keys.items()
        figures = {"value": form, "messages": ",", "reached": ",", "cost": form, "rewards": form}
        titles = _COUNTS | {name: titled(title, self.unit) for name, title in _AMOUNTS.items()}
        columns = (
            {title: ""} | {titles[n]: f for n, f in figures.items()} | {t: "" for _, t in rest}
        )
        cells = [
            [row[first], *(_interval(row, n) for n in figures), *(row[key] for key, _ in rest)]
            for row in rows
        ]
        return Grid(name, columns, cells)

    def _campaigns(self) -> PageSection:
        idle = [row for row in self.forecast.campaigns if not row["messages"]]
        rows = [
            row | {"limit": _LIMITS[row["limited_by"]]} for row in (*self._largest_first, *idle)
        ]
        keys = {"campaign": "Campaign", "limit": "Held back by"}
        grid = self._grid("plan-campaigns", keys, rows, self._form)
        how = (
            "Value added is incremental: what the messages earn beyond what customers would have done anyway, "
            f"after cost and rewards. {_RANGES} “Its audience” means that it reaches everyone whom "
            "the contact rules allow and who is worth the message."
        )
        panel = Panel(f"Totals for {self.period}", [View(grid=grid)], how, is_wide=True)
        return PageSection("campaigns", "Campaigns", "", [panel])

    def _days(self) -> PageSection:
        by_campaign = groupby(self.forecast.campaign_days, itemgetter("campaign"))
        days = {name: list(rows) for name, rows in by_campaign}
        names = [row["campaign"] for row in self._largest_first[:_CHARTED]]
        views = list(map(self._day_view, [self.forecast.days, *map(days.__getitem__, names)]))
        how = (
            "The shaded band is the range. Value often dips and returns, because the best "
            "customers get a campaign first and then sit out its cool-down."
        )
        controls = [Control("Campaign", ["All campaigns", *names])]
        panel = Panel(f"Each day of {self.period}", views, how, controls, is_wide=True)
        return PageSection("days", "Day by day", self._charted, [panel])

    def _day_view(self, rows: Sequence[Row]) -> View:
        def chart(name: str, title: str, form: str, colour: str) -> Chart:
            values, lows, highs = zip(*(_interval(row, name) for row in rows), strict=True)
            line = charts.line(title, self._dates, values, colour, form)
            traces = [charts.band(self._dates, lows, highs, colour), line]
            return charts.plot(
                traces, charts.days(self._dates), charts.axis("", rangemode="tozero")
            )

        values = [row["value"] for row in rows]
        text = (
            f"Value added is {self._money(values[0])} on the first day, and "
            f"{self._money(sum(values) / len(values))} on an average day."
        )
        shown = [
            chart("value", titled("Value added a day", self.unit), "z,.2f", charts.TEAL),
            chart("messages", "Messages a day", ",", charts.BLUE),
        ]
        grid = self._grid("plan-days", {"day": "Day"}, rows, "z,.2f")
        return View(text, shown, replace(grid, folded=True))

    @property
    def _charted(self) -> str:
        if len(self._largest_first) <= _CHARTED:
            return ""
        return (
            f"The {_CHARTED} campaigns that add most have charts; --json gives the figures of all."
        )

    def _gain(self, row: Row) -> tuple[float, float, float]:
        """The messages, spend and value that a higher limit adds."""
        now, then = (self._curves[row["campaign"]][level] for level in (1.0, MORE))
        messages, spend, value = (then[n] - now[n] for n in ("messages", "spend", "value"))
        return messages, spend, value

    def _answer(self, row: Row) -> str:
        messages, spend, value = self._gain(row)
        if messages <= 0 and spend <= 0:
            held = _LIMITS[row["limited_by"]].lower()
            return f"{_MORE} buys nothing (held back by: {held})."
        price = f" for {self._money(spend)}" if spend else ""
        bought = counted(round(messages), "message")
        return f"{_MORE} buys {bought}{price}, adding {self._money(value)}."

    def _more(self) -> PageSection | None:
        if not (rows := self._largest_first):
            return None
        columns = {
            "Campaign": "",
            titled("More value added", self.unit): "+z,.2f",
            titled("More cost and rewards", self.unit): "+z,.2f",
            "More messages": "+,",
            "Held back by": "",
        }
        gains = [[r["campaign"], *self._gain(r)[::-1], _LIMITS[r["limited_by"]]] for r in rows]
        grid = Grid("plan-more", columns, sorted(gains, key=lambda gain: -gain[1]))
        how = (
            "Value added is after the extra cost and rewards. Where campaigns want the same "
            "customers, part of one's gain is another's loss."
        )
        table = Panel(f"With {_MORE}, over {self._span}", [View(grid=grid)], how, is_wide=True)
        names = [row["campaign"] for row in rows[:_CHARTED]]
        how = "The marked point is the present settings. The flatter the curve, the less more buys."
        views = [self._curve_view(row) for row in rows[:_CHARTED]]
        title = f"From half to double, over {self._span}"
        curve = Panel(title, views, how, [Control("Campaign", names)], is_wide=True)
        intro = "More means a higher daily quota, and more of what is left of a budget. "
        intro += self._charted
        return PageSection("more", f"What do I get for {_MORE}?", intro, [table, curve])

    def _curve_view(self, row: Row) -> View:
        points = self._curves[row["campaign"]]
        spends = titled(f"Cost and rewards in {self._span}", self.unit)
        along, title = (
            ("spend", spends) if points[1.0]["spend"] else ("messages", f"Messages in {self._span}")
        )
        x, y = ([0, *(round(p[name], 2) for p in points.values())] for name in (along, "value"))
        name = titled(f"Value added in {self._span}", self.unit)
        now = charts.line(
            "As set now", [points[1.0][along]], [points[1.0]["value"]], charts.AMBER, "z,.2f"
        )
        now["marker"] |= {"size": 13}
        traces = [charts.line(name, x, y, charts.TEAL, "z,.2f"), now]
        columns = {"Limit": "", titled("Value added", self.unit): "z,.2f"}
        columns |= {titled("Cost and rewards", self.unit): "z,.2f", "Messages": ","}
        cells = [[f"{at:.0%}", p["value"], p["spend"], p["messages"]] for at, p in points.items()]
        chart = charts.plot(traces, charts.axis(title), charts.axis(""))
        return View(self._answer(row), [chart], Grid("plan-curve", columns, cells, folded=True))

    @property
    def _split_finding(self) -> str:
        now, then = self.forecast.total, self.forecast.total_with_split
        assert then and self.budget is not None
        spent, spent_now = (row["cost"] + row["rewards"] for row in (then, now))
        text = (
            f"The best split of {self._money(self.budget)} over {self._span} spends "
            f"{self._money(spent)} and adds {self._money(_interval(then, 'value'))}. The present "
            f"settings spend {self._money(spent_now)} and add {self._money(now['value'])}."
        )
        if spent < 0.9 * self.budget:
            text += " The rest would not pay, or quotas and contact rules leave no room for it."
        return text

    def _split(self) -> PageSection | None:
        if not self.forecast.split:
            return None
        amounts = ("Spend", "Spend as set now", "Value added", "Value as set now")
        columns = {"Campaign": ""} | {titled(title, self.unit): self._form for title in amounts}
        columns |= {titled("Set budget to", self.unit): ",.2f", "Set end to": "%Y-%m-%d"}
        rows = [
            [
                *(row[name] for name in ("campaign", "spend", "spend_now")),
                _interval(row, "value"),
                *(row[name] for name in ("value_now", "budget")),
                row["end"] and date.fromisoformat(row["end"]),
            ]
            for row in sorted(self.forecast.split, key=lambda row: -row["spend"])
        ]
        how = (
            "Spend is cost and rewards. Quotas and all other rules stay as they are. A budget "
            "covers a campaign's whole run, so it includes what is already spent, and days after "
            "this period."
        )
        view = View(self._split_finding, grid=Grid("plan-split", columns, rows))
        panel = Panel(f"For {self.period}", [view], how, is_wide=True)
        return PageSection("split", "The best split", "", [panel])

    def _basis(self) -> PageSection:
        who = f"all {counted(self.customers, 'customer')}"
        if self.forecast.sampled < self.customers:
            who = f"a sample of {self.forecast.sampled:,} of the {self.customers:,} customers"
        sentences = [
            f"Each night was planned by the real rules, for {who}, after the messages and "
            "conversions of the nights before it.",
            "Scores, audiences and consent stay as they are today, so a season or a holiday is "
            "not foreseen. A message's value and rewards count on the day that it is sent.",
            *(f"{note.rstrip('.')}." for note in self.notes),
        ]
        return PageSection("basis", "How this was worked out", " ".join(sentences), [])


def _interval(row: Row, name: str) -> Interval:
    return Interval(row[name], row[f"{name}_low"], row[f"{name}_high"])
