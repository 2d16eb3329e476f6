"""The `init` command: writes commented settings for a user's export."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from themecast.config.base import is_uri
from themecast.config.load import validate
from themecast.config.transactions import TransactionSource
from themecast.errors import ThemecastError
from themecast.ingest.blocks import read_all
from themecast.ingest.files import Export, find_exports
from themecast.ingest.guards import check_load
from themecast.ingest.labels import Labeller, tidy_codes
from themecast.ingest.plan import Plan, plan_for
from themecast.ingest.propose import propose_columns
from themecast.ingest.rows import Rows
from themecast.ingest.survey import (
    BlockTally,
    Surveyed,
    evidence,
    survey,
    tally_block,
)
from themecast.ingest.themes import UNKNOWN
from themecast.ingest.transactions import FIELDS, Feed
from themecast.steps.base import StepResult

SETTINGS_FILE = "themecast.yaml"

_SAMPLE_CHUNKS = 5
_MOST_UNKNOWN = 0.1  # past this share of rows, the categories are the user's own, not MCCs
_DATE_FORMATS = {"dmy": "DD/MM/YYYY", "mdy": "MM/DD/YYYY", "ymd": "YY/MM/DD"}
_COLUMN_NOTES = {
    "customer_id": "never a full card number",
    "timestamp": "when the purchase happened",
    "amount": "refunds have the opposite sign",
    "category": "an MCC, its description, or your own category",
    "merchant": "optional",
    "transaction_id": "optional; a row with a known id corrects the earlier one",
    "known_at": "optional; when the row reached you, such as the posting date",
    "currency": "optional",
    "direction": "optional; debit or credit, where amounts have no sign",
    "credit": "optional; refunds, where they have a column of their own",
}
_OPTION_NOTES = {
    "date_format": ("DD/MM/YYYY", "for files that do not show whether the day comes first"),
    "decimal": (".", "for files that do not show what 1.234 means"),
    "spending": ("negative", "the sign of a purchase"),
    "encoding": ("cp1252", "for text files that are not UTF-8"),
    "currency": ("USD", "for feeds with several; add exchange_rates, such as {EUR: 1.08}"),
}
_TEMPLATE = """\
# Relative paths start at this file's folder.
workspace: ./workspace  # where tables and models go

transactions:
  path: {path}  # a file, a folder, or a pattern such as exports/*.csv
  columns:  # ours: theirs; a list allows several spellings
{columns}
{options}

timezone: UTC  # days, and times without an offset, are in this zone
themes: {themes}  # builtin (from MCCs), as_given, merchants, or a CSV map
sensitive_themes: exclude  # or allow, or a list of classes to allow, such as [health]

# Nights predict themes as they are. To choose messages too, name the customers who have agreed to
# be contacted, and your campaigns (value is per conversion, quota per day).
# consent: consent.csv  # a file or table, or `everyone`
# campaigns:
#   - {{name: example, theme: {theme}, value: 10.0, quota: 100}}
"""


def init(
    directory: str | Path,
    sample: str | Path,
    date_format: str | None = None,
    encoding: str | None = None,
) -> StepResult:
    """Write `themecast.yaml` in a folder, for an export or a folder of them. Needs no Spark."""
    target = Path(directory) / SETTINGS_FILE
    if target.exists():
        raise ThemecastError(f"{target} exists already. Remove it, or choose another folder.")
    options = {"date_format": date_format, "encoding": encoding}
    given = {"path": str(sample), **{name: value for name, value in options.items() if value}}
    source = validate(TransactionSource, given, source="init")
    exports = find_exports(source)
    columns = _spellings(exports, source)
    themes, theme, next_day, open_question = "builtin", "Hotels", None, None
    try:
        found = _sample(exports, source.model_copy(update={"columns": columns}))
        options = _options(found) | {name: value for name, value in options.items() if value}
        (themes, theme), next_day = _themes(found), _day_after(found)
        check_load([found], source.model_copy(update=options), None)
    except ThemecastError as error:
        open_question = error

    text = _TEMPLATE.format(
        path=_quoted(_seen_from(target.parent, source.path[0])),
        columns="\n".join(_column_lines(columns)),
        options="\n".join(_option_lines(options)),
        themes=themes,
        theme=_quoted(theme),
    )
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text, encoding="utf-8")
        if not (ignored := target.with_name(".gitignore")).exists():
            ignored.write_text("# It holds card data.\n/workspace/\n")
    except OSError as error:
        raise ThemecastError(f"Cannot write {target}: {error.strerror}.") from None
    if open_question:
        raise ThemecastError(f"Wrote {target}, but it will not run yet. {open_question}")
    lines = [f"Wrote {target}. Check these columns:"]
    lines += [f"  {ours}: {', '.join(theirs)}" for ours, theirs in columns.items()]
    lines.append(f"Then run: themecast nightly --conf {target} --as-of {next_day or date.today()}")
    return StepResult(lines, details={"settings": str(target), "columns": columns})


def _spellings(exports: Sequence[Export], source: TransactionSource) -> dict[str, tuple[str, ...]]:
    """For each field that every export has, the names that it goes by."""
    if not exports[0].paths:
        raise ThemecastError(
            f"{exports[0].name} is a Delta table, and init reads files. Give it one of the "
            "table's Parquet files, then put the table's folder under `path`."
        )
    proposals = [propose_columns(export, source) for export in exports]
    return {
        field.name: tuple(dict.fromkeys(found[field.name] for found in proposals))
        for field in FIELDS
        if all(field.name in found for found in proposals)
    }


def _sample(exports: Sequence[Export], source: TransactionSource) -> Surveyed:
    """A survey of the first part of the largest export."""
    plans = [plan_for(export, source, FIELDS) for export in exports]
    inspect = Feed(source, Labeller.of("builtin")).inspect

    def count_categories(rows: Rows) -> None:
        inspect(rows)
        rows.tally.count_values("categories", tidy_codes(rows.values["category"]))

    def run(plans: Sequence[Plan]) -> Iterator[BlockTally]:
        for plan in plans:
            head = islice(read_all(replace(plan, in_one_block=True)), _SAMPLE_CHUNKS)
            yield tally_block(plan, (plan.export.name, 0), head, count_categories)

    return survey([max(plans, key=lambda plan: plan.export.size)], run)[0]


def _options(found: Surveyed) -> dict[str, Any]:
    """What this export shows, written down so that a later small file need not show it."""
    tally, answers = found.tally, evidence(found.tally)
    rows = tally.counts["rows"]
    shows_order = tally.counts["order"] and len(answers["order"]) == 1
    return {
        "date_format": _DATE_FORMATS[min(answers["order"])] if shows_order else None,
        "decimal": min(answers["decimal"]) if len(answers["decimal"]) == 1 else None,
        "spending": "negative" if rows["refunds"] > rows["purchases"] else None,
    }


def _themes(found: Surveyed) -> tuple[str, str]:
    """The `themes` setting, and the commonest theme that a campaign may use under it."""
    counts = found.tally.counts
    is_own = counts["themes"][UNKNOWN] > _MOST_UNKNOWN * counts["rows"]["good"]
    labeller = Labeller.of("as_given" if is_own else "builtin")
    usable = (
        name
        for name, _ in counts["categories" if is_own else "themes"].most_common()
        if name != UNKNOWN and not labeller.sensitive_class(name)
    )
    return "as_given" if is_own else "builtin", next(usable, "Hotels")


def _day_after(found: Surveyed) -> date | None:
    spans = found.tally.spans
    if span := spans.get("stated_known_at") or spans.get("timestamp"):
        return datetime.fromtimestamp(span[1] / 1e6, UTC).date() + timedelta(1)
    return None


def _column_lines(columns: dict[str, tuple[str, ...]]) -> Iterator[str]:
    for ours, note in _COLUMN_NOTES.items():
        theirs = columns.get(ours, ())
        value = _quoted(theirs[0] if len(theirs) == 1 else theirs) if theirs else "..."
        yield f"    {'' if theirs else '# '}{ours}: {value}  # {note}"


def _option_lines(options: dict[str, Any]) -> Iterator[str]:
    for name, (example, note) in _OPTION_NOTES.items():
        value = options.get(name)
        yield f"  {'' if value else '# '}{name}: {_quoted(value or example)}  # {note}"


def _seen_from(folder: Path, place: str) -> str:
    """A path that is relative where the export is near the settings."""
    if is_uri(place):
        return place
    relative = os.path.relpath(Path(place).resolve(), folder.resolve())
    return place if relative.startswith("../..") else relative


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
