"""Tonight's files, and how long the steps took."""

from pathlib import PurePath

from themecast.reports import charts
from themecast.reports.facts import ReportFacts
from themecast.reports.parts import Grid, PageSection, Panel, View, counted


def section(facts: ReportFacts) -> PageSection:
    intro = "What came in for tonight, and how long the work took."
    return PageSection("data", "Data and timing", intro, [_quality(facts), _times(facts)])


def reasons(facts: ReportFacts, most: int) -> str:
    """The commonest reasons for refusing a row, as a sentence; empty without any."""
    commonest = sorted(facts.rejected.items(), key=lambda pair: -pair[1])[:most]
    listed = "; ".join(f"{reason} ({rows:,})" for reason, rows in commonest)
    return listed and f"Why: {listed}."


def _quality(facts: ReportFacts) -> Panel:
    if not facts.loads:
        return Panel.empty(
            "Data quality",
            "No export was loaded since the night before; outcomes are not counted here.",
        )
    kept = ("read", "rejected", "skipped")
    rows = sorted(facts.loads, key=lambda row: (-row["rejected"], -row["load"], row["file"]))
    columns = {"File": "", "Rows": ",", "Rejected": ",", "Skipped": ","}
    read, rejected = (sum(row[name] for row in rows) for name in ("read", "rejected"))
    sentences = [
        f"Read {counted(read, 'row')} from {counted(len(rows), 'file')}, and rejected "
        f"{format(rejected, ',') if rejected else 'none'}.",
        reasons(facts, 5),
    ]
    if facts.uncategorised:
        sentences.append(f"{counted(facts.uncategorised, 'transaction')} could get no theme.")
    grid = Grid("files", columns, [[PurePath(r["file"]).name, *map(r.get, kept)] for r in rows])
    how = "The table rejected_rows has the rejected ones. Skipped are blanks, totals and headers."
    return Panel("Data quality", [View(" ".join(filter(None, sentences)), grid=grid)], how)


def _times(facts: ReportFacts) -> Panel:
    if not (tonight := facts.seconds.get(facts.as_of)):
        return Panel.empty("Step times", "No step had anything to do for this day.")
    slowest = max(tonight, key=tonight.__getitem__)
    steps = list(dict.fromkeys(step for night in facts.seconds.values() for step in night))
    cells = [[day, *map(night.get, steps)] for day, night in reversed(facts.seconds.items())]
    view = View(
        f"Tonight's steps took {sum(tonight.values()):,.0f} seconds; the slowest was {slowest}.",
        [charts.by_night(facts.seconds, "Seconds", ",.1f")],
        Grid("step-times", {"Night": ""} | dict.fromkeys(steps, ",.1f"), cells, folded=True),
    )
    return Panel("Step times", [view], "Each column is a night. Nights that retrain stand out.")
