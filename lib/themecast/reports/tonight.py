"""Tonight's messages: the headline figures, each campaign's funnel, and its price."""

import json

from themecast.allocation.rules.reasons import Reason
from themecast.allocation.summary import stopping_rule
from themecast.causal import wording
from themecast.causal.wording import money
from themecast.reports import charts
from themecast.reports.facts import ReportFacts, Row
from themecast.reports.parts import Control, Figure, Grid, PageSection, Panel, View, counted, titled

ALERT = "ALERT: "
"""How a night's note starts if it needs attention."""
_RULES = {
    "eligibility": "Not eligible",
    "consent": "No consent",
    "cooldown": "Cool-down",
    "not_within": "Kept apart",
    "earlier_messages": "Weekly cap",
    "min_score": "Score too low",
    "exploration": "Not drawn at random",
    "cap": "Daily cap",
    "holds_product": "Holds the product",
    "converted": "Already converted",
    "no_transactions": "No card transactions",
}
"""Where a rule's own name would not do."""


def headline(facts: ReportFacts) -> str:
    if not facts.campaigns:
        return f"{counted(facts.customers, 'customer')} scored, and no messages"
    sent, reached = (
        sum(row["sent"] for row in facts.campaigns),
        facts.night["customers"]["reached"],
    )
    return f"{counted(sent, 'message')} for {counted(reached, 'customer')}"


def figures(facts: ReportFacts) -> list[Figure]:
    model = f"by version {facts.model_version} ({facts.model})"
    shown = [Figure("Customers scored", f"{facts.customers:,}", model)]
    if facts.campaigns:
        values = "assumed" if facts.conf.uplift.allocate is False else facts.values
        basis = f"; effects are {values}" if values else ""
        expected = money(facts.night["expected_value"], facts.unit)
        shown.append(Figure("Expected value tonight", expected, f"a forecast, after costs{basis}"))
    if not facts.predicts_themes:
        return shown
    added = Figure("Net value added so far", "–", "not measured yet")
    for row in facts.uplift:
        if row["campaign"] is None:
            net, low, high = (money(end, facts.measured_unit) for end in wording.net_value(row))
            note = f"{wording.verdict(row)}: between {low} and {high}"
            added = added._replace(value=net, note=note)
    right = Figure("Top prediction right", "–", "no night can be judged yet")
    for row in facts.champion_accuracy[-1:]:
        note = f"the frequency baseline: {row['top1'] - row['top1_gain']:.1%}"
        right = right._replace(value=f"{row['top1']:.1%}", note=note)
    return [*shown, *[added] * bool(facts.conf.campaigns), right]


def section(facts: ReportFacts) -> PageSection:
    if not facts.campaigns:
        why = "No campaigns are set, so there are no messages. Add some to the settings."
        if facts.conf.campaigns:
            why = (
                "This day has predictions but no messages: it is a backfill, or is not decided yet."
            )
        return PageSection("tonight", "Tonight", "", [Panel.empty("Campaigns", why, is_wide=True)])
    night = facts.night
    people = night["customers"]
    intro = (
        f"Of {counted(people['scored'], 'customer')}, {people['eligible']:,} were open to a "
        f"campaign. {people['holdout']:,} are held out to measure what messages add, and "
        f"{people['explored']:,} had their messages drawn at random, to keep learning."
    )
    notes = [note for note in night["notes"] if not note.startswith(ALERT)]
    intro = " ".join([intro, *(f"{note.rstrip('.')}." for note in notes)])
    panels = [_campaigns(facts), _funnels(facts), _prices(facts)]
    if facts.sent:
        chart = charts.by_night(facts.sent, "Messages", ",")
        how = "Each column is a night, split by campaign. A dip is often a cool-down or a pause."
        panels.append(Panel("Messages by night", [View(charts=[chart])], how, is_wide=True))
    return PageSection("tonight", "Tonight", intro, panels)


def products(facts: ReportFacts) -> PageSection | None:
    if not facts.products:
        return None
    run = facts.products
    firsts = list(run["top_products"].items())
    names, counts = [name for name, _ in firsts[:12]], [count for _, count in firsts[:12]]
    texts = [f"{name}: first for {counted(count, 'customer')}" for name, count in firsts[:12]]
    bars = charts.bar("", counts, charts.BLUE, texts, **charts.beside([f"{n:,}" for n in counts]))
    view = View(
        f"Version {run['model_version']} ({run['model']}) ranked products for "
        f"{counted(run['customers'], 'customer')}.",
        [charts.by_row(names, [bars], charts.axis("Customers"))],
        Grid("products", {"Product": "", "Customers": ","}, firsts, folded=True),
    )
    how = "Each bar counts the customers who lack that product, and are likeliest to take it next."
    panel = Panel("Likeliest next product", [view], how, is_wide=True)
    return PageSection(
        "products", "Products", f"The recommendations for {facts.as_of:%B %Y}.", [panel]
    )


def main_loss(campaign: Row) -> str:
    """A sentence on the rule, other than a pause, that stopped most of a campaign's audience."""
    funnel = [step for step in campaign["funnel"] if step["rule"] != "paused"]
    paused = sum(step["lost"] for step in campaign["funnel"] if step["rule"] == "paused")
    words = stopping_rule(campaign | {"funnel": funnel, "sent": campaign["sent"] + paused})
    return f"{words[0].upper()}{words[1:]}." if words else "No rule stopped any of its audience."


def _why(step: Row) -> str:
    return Reason[step["rule"].upper()].text


def _about(rules: Row) -> str | None:
    """A campaign's product or merchants."""
    named = rules.get("product") or rules.get("merchant")
    return ", ".join(named) if isinstance(named, list) else named


def _campaigns(facts: ReportFacts) -> Panel:
    columns = {
        "Campaign": "",
        "Messages": ",",
        "Status": "",
        "About": "",
        "Daily limit": ",",
    }
    amounts = ("Expected value", "Cost and rewards", "Budget left", "Price")
    columns |= {titled(name, facts.unit): ",.2f" for name in amounts}
    kept = ("daily_limit", "expected_value", "spend", "budget_left", "price")
    rows = [
        [
            row["campaign"],
            row["sent"],
            f"at its {row['limited_by']}" if row["limited_by"] and row["sent"] else row["status"],
            row["theme"] or _about(json.loads(row["rules"])),
            *(row[name] for name in kept),
        ]
        for row in facts.campaigns
    ]
    night = facts.night
    channels = ", ".join(f"{n:,} by {name}" for name, n in night["channels"].items() if n)
    text = (
        f"Messages: {channels}. Planning all campaigns together is expected to earn "
        f"{'about ' * night['gain_is_estimated']}{night['gain_over_priority_order']:.1%} more "
        "than filling them one by one."
    )
    view = View(channels and text, grid=Grid("campaigns", columns, rows))
    how = (
        "Expected value is a forecast, less costs and expected rewards. What the messages really "
        "added is under Value added."
    )
    return Panel("Campaigns", [view], how, is_wide=True)


def _funnels(facts: ReportFacts) -> Panel:
    how = "Read down: each rule removes the grey part, and the last blue bar gets the message."
    control = Control("Campaign", [row["campaign"] for row in facts.campaigns])
    return Panel("From audience to message", list(map(_funnel, facts.campaigns)), how, [control])


def _funnel(campaign: Row) -> View:
    steps = [step for step in campaign["funnel"] if step["lost"]]
    names = [_RULES.get(s["rule"]) or s["rule"].replace("_", " ").capitalize() for s in steps]
    left = [campaign["audience"], *(step["left"] for step in steps)]
    losses = ["", *(f"{step['lost']:,} lost: {_why(step)}" for step in steps)]
    figures = charts.beside([f"{left[0]:,}", *(f"−{step['lost']:,}" for step in steps)])
    traces = [
        charts.bar("Left", left, charts.BLUE, [f"{count:,} left" for count in left]),
        charts.bar("Lost", [0, *(step["lost"] for step in steps)], charts.PALE, losses, **figures),
    ]
    scale = charts.axis("Customers", range=[0, left[0] * 1.05])
    chart = charts.by_row(["All scored", *names], traces, scale, barmode="stack")
    return View(f"{campaign['sent']:,} of {left[0]:,} get it. {main_loss(campaign)}", [chart])


def _prices(facts: ReportFacts) -> Panel:
    title, shared = "What one more message is worth", facts.night["channel_prices"]
    prices = [(row["campaign"], row["price"]) for row in facts.campaigns]
    prices += [(f"{channel} (capacity)", price) for channel, price in shared.items()]
    prices = sorted((pair for pair in prices if pair[1] > 0), key=lambda pair: -pair[1])[:12]
    if not prices:
        return Panel.empty(title, "No quota, budget or capacity held a campaign back tonight.")
    names, values = zip(*prices, strict=True)
    texts = [f"{name}: {money(price, facts.unit, ',.2f')}" for name, price in prices]
    bars = charts.bar(
        "", values, charts.TEAL, texts, **charts.beside([f"{v:,.2f}" for v in values])
    )
    scale = charts.axis(titled("Expected value of one more message", facts.unit), "")
    view = View(
        f"A higher limit is expected to pay most for {texts[0]} for the next message.",
        [charts.by_row(names, [bars], scale)],
    )
    how = "A bar is a limit's price: what raising it by one would add. Further messages add less."
    return Panel(title, [view], how)
