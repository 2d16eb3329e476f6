"""What has been learned about where and when to send."""

from itertools import cycle

from themecast.bandits.summary import ARM_NAMES
from themecast.reports import charts
from themecast.reports.facts import ReportFacts, Row
from themecast.reports.parts import Control, Grid, PageSection, Panel, View

_BANDITS = {"timing": "Channel and time", "slate": "Place in the app"}
_MOST_ARMS = 15


def section(facts: ReportFacts) -> PageSection:
    intro = "Each night shifts messages toward the channels, times and places that have worked."
    titles, reward = ("What works best", "How late outcomes arrive"), facts.conf.bandits.reward
    if not any(row["successes"] for row in facts.arms):
        why = f"No message has had a {reward} yet, so the options are still being tried."
        return PageSection("sending", "Sending", intro, [Panel.empty(titles[0], why, is_wide=True)])
    bandits = [name for name in _BANDITS if any(row["bandit"] == name for row in facts.arms)]
    arms = Panel(
        titles[0],
        [_arms([row for row in facts.arms if row["bandit"] == name], facts) for name in bandits],
        "The dot is an option's estimate and the line its 95% interval. Where lines overlap, the "
        "options are still being compared.",
        [Control("Choice", [_BANDITS[name] for name in bandits])],
    )
    return PageSection("sending", "Sending", intro, [arms, _lags(titles[1], facts)])


def _arms(rows: list[Row], facts: ReportFacts) -> View:
    bandit, conf = rows[0]["bandit"], facts.conf.bandits
    named = sorted(
        ((ARM_NAMES[bandit].format_map(r), r) for r in rows), key=lambda p: -p[1]["rate"]
    )
    shown = named[:_MOST_ARMS]
    texts = [f"{name}: {row['rate']:.1%} from {row['sends']:,} sends" for name, row in shown]
    ranges = [(row["rate"], row["low"], row["high"]) for _, row in shown]
    colours = [charts.BLUE if row["favoured"] else charts.GREY for _, row in shown]
    is_added = facts.values is not None and conf.policies[bandit] == "response"
    caption = f"{conf.reward.capitalize()} rate"
    if is_added:
        caption = f"What a message adds to the chance of converting, as {facts.values}"
    figures = ("Adds" if is_added else "Rate", "Low", "High", "Share")
    columns = {"Option": "", "Sends": ","} | dict.fromkeys(figures, ".1%")
    kept = ("sends", "rate", "low", "high", "share")
    cells = [[name, *(row[column] for column in kept)] for name, row in named]
    text = "No option is clearly the best yet."
    for name, row in named:
        if row["favoured"]:
            text = (
                f"Favoured now: {name}, chosen {row['share']:.0%} of the time if all are allowed."
            )
    dots = charts.whiskers(ranges, colours, texts)
    return View(
        text,
        [charts.by_row([name for name, _ in shown], [dots], charts.axis(caption, ".1~%"))],
        Grid(f"arms-{bandit}", columns, cells, folded=True),
    )


def _lags(title: str, facts: ReportFacts) -> Panel:
    curves: dict[str, list[Row]] = {}
    for row in sorted(facts.lag_curves, key=lambda row: (row["channel"], row["lag"])):
        curves.setdefault(row["channel"], []).append(row)
    traces, halves = [], {}
    for (channel, rows), colour in zip(curves.items(), cycle(charts.COLOURS)):
        lag, share, low, high = (
            [r[name] for r in rows] for name in ("lag", "share", "low", "high")
        )
        traces += [
            charts.band(lag, low, high, colour),
            charts.line(channel, lag, share, colour, ".0%"),
        ]
        halves[channel] = next(row["lag"] for row in rows if row["share"] >= 0.5)
    x, y = (
        charts.axis("Days after the message"),
        charts.axis("Outcomes known", ".0%", range=[0, 1.04]),
    )
    text = ", ".join(f"day {lag} for {channel}" for channel, lag in halves.items())
    chart = charts.plot(traces, x, y, height=340)
    how = (
        "A curve that rises later is a slower channel, not a worse one. The shading is its 95% "
        "interval."
    )
    return Panel(title, [View(f"Half of the outcomes are known by {text}.", [chart])], how)
