"""What the messages have added, net of what they cost, and which offers earn most."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from themecast.causal import wording
from themecast.causal.wording import in_points, interval, money, name_of, net_value
from themecast.reports import charts
from themecast.reports.facts import ReportFacts, Row
from themecast.reports.parts import Control, Grid, PageSection, Panel, View, day_text, titled

_COLOURS = {"a clear gain": charts.TEAL, "a clear loss": charts.RED}


def section(facts: ReportFacts) -> PageSection:
    intro = "Each campaign's audience, against those of it who are held out at random."
    panels = [_net_values(facts), _merchants(facts), _offers(facts), _waits(facts)]
    return PageSection("value", "Value added", intro, [panel for panel in panels if panel])


def _ranked(facts: ReportFacts) -> list[Row]:
    return sorted(facts.uplift, key=lambda row: (bool(row["campaign"]), -net_value(row).value))


def _net_values(facts: ReportFacts) -> Panel:
    title = "Net value by campaign"
    skipped = [f"{name_of(row)}: not measured; {row['why']}." for row in facts.not_measured[:10]]
    if not facts.uplift:
        wait = facts.conf.outcomes.longest_window + facts.conf.outcomes.late_days
        why = f"Nothing is measured yet. A night's outcomes are complete {wait} days after it."
        return Panel.empty(title, " ".join(skipped) or why, is_wide=True)
    rows, unit = _ranked(facts), facts.measured_unit
    names, nets = list(map(name_of, rows)), list(map(net_value, rows))
    colours = [_COLOURS.get(wording.verdict(row), charts.GREY) for row in rows]
    texts = [f"{name}: {money(net, unit)}" for name, net in zip(names, nets, strict=True)]
    caption = titled("Value caused by the messages, less costs and rewards", unit)
    dots = charts.whiskers(nets, colours, texts)
    chart = charts.by_row(names, [dots], charts.axis(caption, rangemode="tozero"))
    amounts = ("Value added", "Cost", "Rewards", "Net value", "Low", "High")
    lost = [name for name in ("bounced", "withheld") if any(row.get(name) for row in rows)]
    columns = {"Campaign": "", "Messages": ","} | {name.capitalize(): "," for name in lost}
    columns |= {"Extra conversions": "z,.0f"} | {titled(name, unit): "z,.0f" for name in amounts}
    kept = ("messages", *lost, "incremental_conversions", "incremental_value")
    cells = [
        [name_of(row), *map(row.get, (*kept, "cost", "rewards")), *net_value(row)] for row in rows
    ]
    first = rows[0]
    sentences = [
        f"{names[0]}, {day_text(first['first_day'])} to {day_text(first['last_day'])}: "
        f"{first['messages']:,} messages added {money(first['incremental_value'], unit)}. After "
        f"costs and rewards that leaves {money(nets[0], unit)}, which is {wording.verdict(first)}.",
        *[f"{name_of(r)}: {wording.sharing(r, unit)}." for r in rows if r.get("shared_with")][:3],
        *skipped[:3],
    ]
    how = (
        "The dot is the estimate and the line its 95% interval. Green is a clear gain and red a "
        "clear loss; where a line crosses zero, it is too early to say."
    )
    view = View(" ".join(sentences), [chart], Grid("incremental-value", columns, cells, True))
    return Panel(title, [view], how, is_wide=True)


def _merchants(facts: ReportFacts) -> Panel | None:
    rows = [row for row in facts.uplift if row.get("sales") is not None]
    if not rows:
        return None
    rows.sort(key=lambda row: -row["incremental_sales"])
    unit, names = facts.measured_unit, list(map(name_of, rows))
    added = [interval(row, "incremental_sales") for row in rows]
    colours = [
        charts.TEAL if a.low > 0 else charts.RED if a.high < 0 else charts.GREY for a in added
    ]
    texts = [f"{name}: {money(own, unit)}" for name, own in zip(names, added, strict=True)]
    scale = charts.axis(titled("Sales caused at the merchants", unit), rangemode="tozero")
    amounts = ("Sales", "Incremental sales", "Low", "High", "Change at other merchants")
    columns = {"Campaign": ""} | {titled(name, unit): "z,.0f" for name in amounts}
    columns |= {"Share of the theme": ".1%"}
    columns |= dict.fromkeys(("Shift, in points", "Shift, low", "Shift, high"), "z,.2f")

    def shift(row: Row) -> Sequence[float | None]:
        return [None] * 3 if row["share"] is None else in_points(interval(row, "share_shift"))

    cells = [
        [name, row["sales"], *own, row["other_merchants_sales"], row["share"], *shift(row)]
        for name, row, own in zip(names, rows, added, strict=True)
    ]
    how = (
        "The dot is the estimate and the line its 95% interval. Sales are those of the campaign's "
        "audience, less refunds. The shift is the merchants' share of that audience's spend in "
        "their theme, less what it would have been without the messages."
    )
    view = View(
        f"{names[0]}. {'. '.join(wording.sales_lines(rows[0], unit))}.",
        [charts.by_row(names, [charts.whiskers(added, colours, texts)], scale)],
        Grid("merchant-sales", columns, cells),
    )
    return Panel("Merchants' sales and share", [view], how, is_wide=True)


def _offers(facts: ReportFacts) -> Panel | None:
    rows = sorted(facts.offer_results, key=lambda row: (row["campaign"], -row["net_value"]))
    by_campaign = {name: list(own) for name, own in groupby(rows, itemgetter("campaign"))}
    if not by_campaign:
        return None
    how = (
        "The dot is what a message would bring in if all recipients got that offer, and the line "
        "its 95% interval. It includes those who buy anyway, so only the gaps are effects."
    )
    views = [_offer_view(own) for own in by_campaign.values()]
    return Panel("Offers compared", views, how, [Control("Campaign", list(by_campaign))], True)


def _offer_view(rows: list[Row]) -> View:
    unit, names = rows[0]["currency"], [row["offer"] for row in rows]
    nets = [interval(row, "net_value") for row in rows]
    texts = [f"{name}: {money(net, unit, 'z,.2f')}" for name, net in zip(names, nets, strict=True)]
    colours = [charts.BLUE if row["favoured"] else charts.GREY for row in rows]
    scale = charts.axis(titled("Value per message, less costs and rewards", unit), ",.2f")
    amounts = ("Cost", "Rewards", "Net per message", "Low", "High")
    columns = {"Offer": "", "Messages": ",", "Converted": ".1%"}
    columns |= {titled(name, unit): "z,.2f" for name in amounts}
    kept = ("offer", "messages", "conversion_rate", "cost", "rewards")
    cells = [[*map(row.get, kept), *net] for row, net in zip(rows, nets, strict=True)]
    return View(
        f"{wording.offers_verdict(rows)}.",
        [charts.by_row(names, [charts.whiskers(nets, colours, texts)], scale)],
        Grid("offers", columns, cells, folded=True),
    )


def _waits(facts: ReportFacts) -> Panel | None:
    rows = [row for row in _ranked(facts) if row.get("days_to_detect") is not None]
    if not (rows and facts.effect):
        return None
    columns = {"Campaign": "", "Audience": ",", "Held out": ","}
    columns |= {"Shows now, per 100": ",.1f", f"{100 * facts.effect:g} per 100 would show": ""}
    cells = [
        [
            name_of(row),
            row["customers"] + row["held_out"],
            row["held_out"],
            100 * row["detectable_effect"],
            wording.wait(row),
        ]
        for row in rows
    ]
    text = f"{wording.power(rows[0], facts.effect)} ({rows[0]['campaign'] or 'all campaigns'})."
    how = (
        "An effect is in extra conversions per 100 messages, and shows when four holdouts in five "
        "would find it. A larger holdout, more messages or a narrower audience shorten the wait."
    )
    view = View(text, grid=Grid("time-to-show", columns, cells))
    return Panel("How long until an effect shows", [view], how, is_wide=True)
