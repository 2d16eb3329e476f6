"""The page of `themecast plan`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from itertools import groupby
from operator import itemgetter

from themecast.causal.intervals import Interval
from themecast.planning.forecast import Row
from themecast.reports import charts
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
    titled,
)
from themecast.reports.plan_summary import AMOUNTS, COUNTS, LIMITS, MORE_TEXT, PlanSummary, interval

_CHARTED = 50
"""So many campaigns have charts. The tables have all."""


class PlanPage(PlanSummary):
    def html(self) -> str:
        total, days = self.forecast.total, self.span
        figures = [
            Figure(f"{title} in {days}", text(found.value), self._between(found, text))
            for titles, text in ((COUNTS, "{:,}".format), (AMOUNTS, self.money))
            for name, title in titles.items()
            if any(found := interval(total, name)) or name != "rewards"
        ]
        sections = [self._campaigns(), self._days(), self._more(), self._split(), self._basis()]
        return render_page(
            subject=f"Plan for {self.period}",
            headline=self.headline,
            figures=figures,
            alerts=self.alerts(),
            sections=[section for section in sections if section],
            footer=[NO_CUSTOMER, currency_note(self.unit), "It is a forecast: nothing was sent."],
        )

    @cached_property
    def _form(self) -> str:
        """Cents show where all amounts are small."""
        total = self.forecast.total
        return "z,.0f" if max(abs(total[name]) for name in AMOUNTS) >= 1_000 else "z,.2f"

    @staticmethod
    def _between(found: Interval, text: Callable[[float], str]) -> str:
        low, high = text(found.low), text(found.high)
        return f"between {low} and {high}" if low != high else "fixed by the settings"

    def _grid(self, name: str, keys: dict[str, str], rows: Sequence[Row], form: str) -> Grid:
        """The figures with their ranges, after the first of the `keys` and before the others."""
        (first, title), *rest = keys.items()
        figures = {"value": form, "messages": ",", "reached": ",", "cost": form, "rewards": form}
        titles = COUNTS | {name: titled(title, self.unit) for name, title in AMOUNTS.items()}
        columns = (
            {title: ""} | {titles[n]: f for n, f in figures.items()} | {t: "" for _, t in rest}
        )
        cells = [
            [row[first], *(interval(row, n) for n in figures), *(row[key] for key, _ in rest)]
            for row in rows
        ]
        return Grid(name, columns, cells)

    def _campaigns(self) -> PageSection:
        idle = [row for row in self.forecast.campaigns if not row["messages"]]
        rows = [row | {"limit": LIMITS[row["limited_by"]]} for row in (*self.largest_first, *idle)]
        keys = {"campaign": "Campaign", "limit": "Held back by"}
        grid = self._grid("plan-campaigns", keys, rows, self._form)
        how = (
            "Value added is incremental: what the messages earn beyond what customers would have "
            "done anyway, after cost and rewards. A range should hold the outcome nine times in "
            "ten. “Its audience” means that it reaches everyone whom the contact rules allow and "
            "who is worth the message."
        )
        panel = Panel(f"Totals for {self.period}", [View(grid=grid)], how, is_wide=True)
        return PageSection("campaigns", "Campaigns", "", [panel])

    def _days(self) -> PageSection:
        by_campaign = groupby(self.forecast.campaign_days, itemgetter("campaign"))
        days = {name: list(rows) for name, rows in by_campaign}
        names = [row["campaign"] for row in self.largest_first[:_CHARTED]]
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
            values, lows, highs = zip(*(interval(row, name) for row in rows), strict=True)
            line = charts.line(title, self.dates, values, colour, form)
            traces = [charts.band(self.dates, lows, highs, colour), line]
            return charts.plot(traces, charts.days(self.dates), charts.axis("", rangemode="tozero"))

        values = [row["value"] for row in rows]
        text = (
            f"Value added is {self.money(values[0])} on the first day, and "
            f"{self.money(sum(values) / len(values))} on an average day."
        )
        shown = [
            chart("value", titled("Value added a day", self.unit), "z,.2f", charts.TEAL),
            chart("messages", "Messages a day", ",", charts.BLUE),
        ]
        grid = self._grid("plan-days", {"day": "Day"}, rows, "z,.2f")
        return View(text, shown, replace(grid, folded=True))

    @property
    def _charted(self) -> str:
        if len(self.largest_first) <= _CHARTED:
            return ""
        return f"The {_CHARTED} campaigns that add most have charts. The tables have all."

    def _more(self) -> PageSection | None:
        if not (rows := self.largest_first):
            return None
        columns = {
            "Campaign": "",
            titled("More value added", self.unit): "+z,.2f",
            titled("More cost and rewards", self.unit): "+z,.2f",
            "More messages": "+,",
            "Held back by": "",
        }
        gains = [[r["campaign"], *self.gain(r)[::-1], LIMITS[r["limited_by"]]] for r in rows]
        grid = Grid("plan-more", columns, sorted(gains, key=itemgetter(1), reverse=True))
        how = (
            "Value added is after the extra cost and rewards. Where campaigns want the same "
            "customers, part of one's gain is another's loss."
        )
        table = Panel(f"With {MORE_TEXT}, over {self.span}", [View(grid=grid)], how, is_wide=True)
        names = [row["campaign"] for row in rows[:_CHARTED]]
        how = "The marked point is the present settings. The flatter the curve, the less more buys."
        views = [self._curve_view(row) for row in rows[:_CHARTED]]
        title = f"From half to double, over {self.span}"
        curve = Panel(title, views, how, [Control("Campaign", names)], is_wide=True)
        intro = "More means a higher daily quota, and more of what is left of a budget. "
        intro += self._charted
        return PageSection("more", f"What do I get for {MORE_TEXT}?", intro, [table, curve])

    def _curve_view(self, row: Row) -> View:
        points = self.curves[row["campaign"]]
        spends = titled(f"Cost and rewards in {self.span}", self.unit)
        along, title = (
            ("spend", spends) if points[1.0]["spend"] else ("messages", f"Messages in {self.span}")
        )
        x, y = ([0, *(round(p[name], 2) for p in points.values())] for name in (along, "value"))
        name = titled(f"Value added in {self.span}", self.unit)
        now = charts.line(
            "As set now", [points[1.0][along]], [points[1.0]["value"]], charts.AMBER, "z,.2f"
        )
        now["marker"] |= {"size": 13}
        traces = [charts.line(name, x, y, charts.TEAL, "z,.2f"), now]
        columns = {"Limit": "", titled("Value added", self.unit): "z,.2f"}
        columns |= {titled("Cost and rewards", self.unit): "z,.2f", "Messages": ","}
        cells = [[f"{at:.0%}", p["value"], p["spend"], p["messages"]] for at, p in points.items()]
        chart = charts.plot(traces, charts.axis(title), charts.axis(""))
        return View(self.answer(row), [chart], Grid("plan-curve", columns, cells, folded=True))

    def _split(self) -> PageSection | None:
        if not self.forecast.split:
            return None
        amounts = ("Spend", "Spend as set now", "Value added", "Value as set now")
        columns = {"Campaign": ""} | {titled(title, self.unit): self._form for title in amounts}
        columns |= {titled("Set budget to", self.unit): ",.2f", "Set end to": "%Y-%m-%d"}
        rows = [
            [
                *(row[name] for name in ("campaign", "spend", "spend_now")),
                interval(row, "value"),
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
        view = View(self.split_finding, grid=Grid("plan-split", columns, rows))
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
            *(f"{note.rstrip('.')}." for note in self.remarks),
        ]
        return PageSection("basis", "How this was worked out", " ".join(sentences), [])
