"""The two labs. Every view is computed here; the page only switches between them."""

from itertools import cycle, groupby

from themecast.causal.wording import money
from themecast.reports import charts, race
from themecast.reports.facts import ReportFacts, Row
from themecast.reports.parts import Chart, Control, Grid, PageSection, Panel, View, counted

SHOWN_PURCHASES = 20
_RANKS = ("The likeliest theme", "The second likeliest", "The third likeliest")
_HEADS = (charts.BLUE, "#8fb4e3", "#8455b5", "#c9b0e3")
_RACERS = (charts.BLUE, charts.RED, charts.TEAL, charts.AMBER, charts.GREY)


def section(facts: ReportFacts) -> PageSection:
    intro = "Try the ideas behind the night. Every result comes from the code that runs it."
    attention = [_attention(facts)] if facts.predicts_themes else []
    return PageSection("labs", "Labs", intro, [*attention, _bandits(facts)])


def _attention(facts: ReportFacts) -> Panel:
    title = "Attention lab: which purchases drive a prediction?"
    if not facts.attention:
        return Panel.empty(title, "The night's model is no longer in the registry.", is_wide=True)
    histories = [list(rows) for _, rows in groupby(facts.attention, lambda row: row["place"])]
    days = counted(facts.conf.models.window_days, "day")
    horizons = {
        "as the next purchase": ("probability", "effect"),
        f"within {days}": ("probability_in_window", "window_effect"),
    }
    controls = [
        Control("History", [rows[0]["history"] for rows in histories]),
        Control("Theme", _RANKS[: len(histories[0])]),
        Control("Chance", [horizon.capitalize() for horizon in horizons]),
    ]
    views = [
        _explanation(row, horizon, *columns, unit=facts.purchase_unit)
        for rows in histories
        for row in rows
        for horizon, columns in horizons.items()
    ]
    how = "A purchase's effect is measured against the same history without it. "
    if facts.model == "transformer":
        how += (
            "Attention is where the transformer's last layer looks, which need not be what matters."
        )
    else:
        how += f"The champion is the {facts.model} model, which has no attention to show."
    badge = "Invented customers"
    if facts.names_a_customer:
        badge = "The first history is real: share with care"
    return Panel(title, views, how, controls, True, badge)


def _explanation(found: Row, horizon: str, probability: str, effect: str, unit: str) -> View:
    text = f"The model gives {found['theme']} {found[probability]:.1%} {horizon}."
    purchases = found["purchases"][::-1]
    if not purchases:
        return View(f"{text} With no purchase, that is what every new customer gets.")
    ranked = sorted(purchases, key=lambda purchase: -abs(purchase[effect]))
    text += f" The strongest purchase is {_name(ranked[0])}: {100 * ranked[0][effect]:+.1f} points."
    if len(purchases) > SHOWN_PURCHASES:
        text += f" These are the strongest {SHOWN_PURCHASES} of the {len(purchases)} that it read."
        purchases = [each for each in purchases if any(each is p for p in ranked[:SHOWN_PURCHASES])]
    # A long label is cut in the middle, which spares the age at its start.
    names = [f"{counted(p['days_ago'], 'day')} ago: {p['theme']}" for p in purchases]
    about = [
        ", ".join(filter(None, (_name(p), p["merchant"], money(p["amount"], unit, ",.2f"))))
        for p in purchases
    ]
    points = [100 * each[effect] for each in purchases]
    texts = [f"{name}: {value:+.2f} points" for name, value in zip(about, points, strict=True)]
    effects = [
        charts.bar("Raised the chance", [max(value, 0) for value in points], charts.TEAL, texts),
        charts.bar("Lowered it", [min(value, 0) for value in points], charts.RED, texts),
    ]
    drawn = [charts.by_row(names, effects, charts.axis("Effect, in points", ""), barmode="overlay")]
    heads = list(zip(*(each["attention"] or () for each in purchases), strict=True))
    traces = []
    for at, (weights, colour) in enumerate(zip(heads, cycle(_HEADS)), 1):
        texts = [f"{name}: {w:.1%} of head {at}" for name, w in zip(about, weights, strict=True)]
        traces.append(charts.bar(f"Head {at}", [w / len(heads) for w in weights], colour, texts))
    if traces:
        scale = charts.axis("Share of the attention", ".0%")
        drawn.append(charts.by_row(names, traces, scale, barmode="stack"))
    return View(text, drawn)


def _name(purchase: Row) -> str:
    return f"{purchase['theme']}, {counted(purchase['days_ago'], 'day')} ago"


def _bandits(facts: ReportFacts) -> Panel:
    controls = [
        Control("Email's feedback delay", [counted(d, "day") for d in race.DELAYS], 2, True),
        Control("Fatigue cap", [f"{counted(cap, 'message')} a day" for cap in race.CAPS], 1, True),
    ]
    heats = groupby(facts.races, lambda row: (row["delay"], row["cap"]))
    options = ", ".join(f"{c} {w} {r:.0%}" for (c, w), r in zip(race.ARMS, race.RATES, strict=True))
    how = (
        f"Five policies message the same {race.CUSTOMERS:,} customers for {race.NIGHTS} nights, "
        f"with the same luck, and must find the best option ({options}). A line of missed "
        "conversions that flattens has found it. Thompson sampling sends in proportion to an "
        "option's chance of being best; epsilon-greedy mostly sends by the leader; UCB1 by "
        "whatever might still be best. Each further message in a customer's day converts "
        f"{race.FATIGUE:.0%} as often as the one before. This is one run: small gaps may be luck."
    )
    title = "Bandit lab: which policy finds the best option?"
    return Panel(title, [_heat(list(rows)) for _, rows in heats], how, controls, True, "Simulated")


def _heat(rows: list[Row]) -> View:
    nights, x = list(range(1, race.NIGHTS + 1)), charts.axis("Night", showgrid=False)

    def drawn(column: str, form: str, y: Row) -> Chart:
        traces = [
            charts.line(row["policy"], nights, row[column], colour, form)
            for row, colour in zip(rows, _RACERS, strict=True)
        ]
        return charts.plot(traces, x, y, height=300)

    ours, naive = rows[:2]
    messages = race.NIGHTS * race.CUSTOMERS * ours["cap"]
    text = (
        f"With lag correction, Thompson sampling misses {ours['lost'][-1]:,.0f} "
        f"conversions. Counting pending outcomes as failures, it misses {naive['lost'][-1]:,.0f}."
    )
    columns = {
        "Policy": "",
        "Conversions": ",",
        "Per 1,000 messages": ".1f",
        "Missed": ",.0f",
        "On the best option": ".0%",
    }
    cells = [
        [
            r["policy"],
            r["conversions"],
            1_000 * r["conversions"] / messages,
            r["lost"][-1],
            r["best_share"][-1],
        ]
        for r in rows
    ]
    both = [
        drawn("lost", ",.0f", charts.axis("Conversions missed so far", rangemode="tozero")),
        drawn(
            "best_share",
            ".0%",
            charts.axis("On the best option so far", ".0%", range=[0, 1]),
        ),
    ]
    return View(text, both, Grid(f"race-delay-{ours['delay']}-cap-{ours['cap']}", columns, cells))
