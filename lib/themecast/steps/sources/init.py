"""The `init` command: writes commented settings for a user's export."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

from themecast.atomic import atomic_write
from themecast.config.base import is_uri, unfit_for_tables
from themecast.config.load import UNANSWERED, validate
from themecast.config.transactions import TransactionSource
from themecast.errors import ThemecastError
from themecast.ingest.blocks import read_all
from themecast.ingest.currencies import names_minor_units
from themecast.ingest.files import Export, find_exports
from themecast.ingest.guards import check_load
from themecast.ingest.labels import Labeller, tidy_codes
from themecast.ingest.meanings import word_key
from themecast.ingest.plan import ReadPlan, plan_for
from themecast.ingest.profiling import (
    BlockStats,
    ExportProfile,
    evidence,
    profile,
    profile_block,
)
from themecast.ingest.propose import Proposal, propose
from themecast.ingest.rows import Rows
from themecast.ingest.text import key, mask
from themecast.ingest.themes import UNKNOWN
from themecast.ingest.time_marks import NAMES_UTC
from themecast.ingest.transactions import FIELDS, Feed
from themecast.steps.base import StepResult
from themecast.steps.sources.init_text import WORD_SETTINGS, Draft, listing, quoted

SETTINGS_FILE = "themecast.yaml"

_SAMPLE_CHUNKS = 5
_MOST_UNKNOWN = 0.1  # past this share of rows, the categories are the user's own, not MCCs
_DATE_FORMATS = {"dmy": "DD/MM/YYYY", "mdy": "MM/DD/YYYY", "ymd": "YY/MM/DD"}
_MOST_WORDS = 30
_QUESTIONS = {
    "amount": "which of {} is billed in the account's currency?",
    "currency": "is {} the currency of `amount`?",
    "direction": "does {} tell refunds from purchases?",
    "status": "does {} say whether a payment went through?",
    "am_pm": "does {} say whether `timestamp` is before or after noon?",
    "time_zone": "is {} the zone that `timestamp` is written in?",
}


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
    if not exports[0].paths:
        raise ThemecastError(
            f"{exports[0].name} is a Delta table, and init reads files. Give it one of the "
            "table's Parquet files, then put the table's folder under `path`."
        )
    path = _seen_from(target.parent, source.path[0])
    proposals = [propose(export, source) for export in exports]
    draft = _draft(path, proposals)
    draft.options |= {name: value for name, value in options.items() if value}
    draft.folder_fault = unfit_for_tables(target.parent.absolute())
    next_day, faults = None, []
    try:
        answered = _with_trial_answers(source, draft, proposals)
        found = _sample(exports, answered)
        shown = {name: value for name, value in _options(found).items() if value}
        draft.options = shown | draft.options
        (draft.themes, draft.theme), next_day = _themes(found), _day_after(found)
        check_load([found], answered.model_copy(update=shown), None)
    except ThemecastError as error:
        faults.append(str(error))

    _write(target, draft.text())
    columns = {ours: theirs for ours, theirs in draft.columns.items() if theirs}
    lines = [f"  {ours}: {', '.join(theirs)}" for ours, theirs in columns.items()]
    lines += [f"Left out: {listing(draft.left_out)}."] if draft.left_out else []
    if questions := draft.questions():
        faults.append(f"Replace each {UNANSWERED} in it with your answer:")
        faults += [f"  {question}" for question in questions]
    if faults:
        said = "\n".join([*faults, "It has these columns:", *lines])
        raise ThemecastError(f"Wrote {target}, but it will not run yet. {said}")
    conf = shlex.quote(str(target))
    lines.append(f"Then run: themecast nightly --conf {conf} --as-of {next_day or date.today()}")
    details = {"settings": str(target), "columns": columns, "left_out": draft.left_out}
    return StepResult([f"Wrote {target}. Check these columns:", *lines], details=details)


def _draft(path: str, proposals: Sequence[Proposal]) -> Draft:
    """Each field that every export has, under all its names, and the questions that are left."""
    columns: dict[str, tuple[str, ...]] = {}
    doubts: dict[str, str] = {}
    headers = list({key(name): name for found in proposals for name in found.header}.values())
    for ours in (field.name for field in FIELDS):
        theirs = tuple(dict.fromkeys(p.columns[ours] for p in proposals if ours in p.columns))
        doubted = [name for found in proposals for name in found.doubts.get(ours, ())]
        is_everywhere = all(ours in found.columns for found in proposals)
        if is_everywhere:
            columns[ours] = theirs
        elif doubted or (theirs and ours in _QUESTIONS):
            doubts[ours] = _question(ours, [*doubted, *theirs], proposals)
        elif key(ours) in map(key, headers) or any(ours in found.unwanted for found in proposals):
            columns[ours] = ()  # else a column of our name is read, and `ingest` names the others
    used = {key(name) for p in proposals for ours in columns for name in p.used.get(ours, ())}
    words = {
        role: list({word_key(w): w for p in proposals for w in p.unknown_words(role)}.values())
        for role in WORD_SETTINGS
        if columns.get(role)
    }
    is_in_utc = any(NAMES_UTC.search(name) for name in columns.get("timestamp", ()))
    zone = "UTC" if is_in_utc else _zone_in_a_column(proposals)
    options = {"timezone": zone, "amount_decimals": _amount_decimals(proposals)}
    return Draft(
        path,
        columns,
        [mask(name) for name in headers if key(name) not in used],
        doubts,
        {role: unknown[:_MOST_WORDS] for role, unknown in words.items() if unknown},
        {name: value for name, value in options.items() if value},
    )


def _amount_decimals(proposals: Sequence[Proposal]) -> int | str | None:
    """The scale, where every export's amounts are whole numbers and named as minor units."""
    names = [found.columns.get("amount", "") for found in proposals]
    cells = (
        cell for p, name in zip(proposals, names, strict=True) for cell in p.words.get(name, ())
    )
    if not all(map(names_minor_units, names)) or any(
        re.search(r"[.,](?!0+$)\d\d?$", x) for x in cells
    ):
        return None
    if "micros" in key(names[0]):
        return 6
    return "currency" if all("currency" in found.columns for found in proposals) else 2


def _zone_in_a_column(proposals: Sequence[Proposal]) -> str | None:
    """The one zone that a column such as `Time Zone` names in every row."""
    zones = {
        word
        for found in proposals
        for name in found.header
        if key(name) in ("timezone", "tz")
        for word in found.words[name]
    }
    is_named = len(zones) == 1 and re.search("^UTC$|^GMT$|/", min(zones))
    return min(zones) if is_named and zones <= available_timezones() else None


def _question(ours: str, names: Sequence[str], proposals: Sequence[Proposal]) -> str:
    shown = []
    for name in dict.fromkeys(names):
        words = sum((found.words.get(name, Counter()) for found in proposals), Counter[str]())
        examples = [mask(word)[:30] for word, _ in words.most_common(4)]
        shown.append(f"{quoted(name)} (with {listing(examples)})")
    otherwise = "" if ours == "amount" else ", or [] if not"
    return f"{_QUESTIONS[ours].format(' or '.join(shown))} Write the column's name{otherwise}."


def _with_trial_answers(
    source: TransactionSource, draft: Draft, proposals: Sequence[Proposal]
) -> TransactionSource:
    """The source with any answer to each question, so that the rest of it can be tried."""
    columns = draft.columns | dict.fromkeys(draft.doubts, ())
    if "amount" in draft.doubts:
        columns["amount"] = tuple(n for found in proposals for n in found.doubts.get("amount", ()))
        columns["amount"] += tuple(p.columns["amount"] for p in proposals if "amount" in p.columns)
    return source.model_copy(
        update={
            "columns": columns,
            "amount_decimals": draft.options.get("amount_decimals"),
            "statuses": dict.fromkeys(draft.unknown_words.get("status", ()), "completed"),
            "directions": dict.fromkeys(draft.unknown_words.get("direction", ()), "ignore"),
        }
    )


def _write(target: Path, text: str) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(target) as draft:
            draft.write_text(text, encoding="utf-8")
        if not (ignored := target.with_name(".gitignore")).exists():
            ignored.write_text("# It holds card data.\n/workspace/\n")
    except OSError as error:
        raise ThemecastError(f"Cannot write {target}: {error.strerror}.") from None


def _sample(exports: Sequence[Export], source: TransactionSource) -> ExportProfile:
    """A profile of the first part of the largest export."""
    plans = [plan_for(export, source, FIELDS) for export in exports]
    inspect = Feed(source, Labeller.of("builtin")).inspect

    def count_categories(rows: Rows) -> None:
        inspect(rows)
        rows.stats.count_values("categories", tidy_codes(rows.values["category"]))

    def run(plans: Sequence[ReadPlan]) -> Iterator[BlockStats]:
        for plan in plans:
            head = islice(read_all(replace(plan, in_one_block=True)), _SAMPLE_CHUNKS)
            yield profile_block(plan, (plan.export.name, 0), head, count_categories)

    return profile([max(plans, key=lambda plan: plan.export.size)], run)[0]


def _options(found: ExportProfile) -> dict[str, Any]:
    """What this export shows, written down so that a later small file need not show it."""
    stats, answers = found.stats, evidence(found.stats)
    rows = stats.counts["rows"]
    goes_by_sign = "direction" not in found.plan.layout.positions
    shows_order = stats.counts["order"] and len(answers["order"]) == 1
    return {
        "date_format": _DATE_FORMATS[min(answers["order"])] if shows_order else None,
        "decimal": min(answers["decimal"]) if len(answers["decimal"]) == 1 else None,
        "spending": "negative" if goes_by_sign and rows["refunds"] > rows["purchases"] else None,
    }


def _themes(found: ExportProfile) -> tuple[str, str]:
    """The `themes` setting, and the commonest theme that a campaign may use under it."""
    counts = found.stats.counts
    is_own = counts["themes"][UNKNOWN] > _MOST_UNKNOWN * counts["rows"]["good"]
    labeller = Labeller.of("as_given" if is_own else "builtin")
    usable = (
        name
        for name, _ in counts["categories" if is_own else "themes"].most_common()
        if name != UNKNOWN and not labeller.sensitive_class(name)
    )
    return "as_given" if is_own else "builtin", next(usable, "Hotels")


def _day_after(found: ExportProfile) -> date | None:
    spans = found.stats.spans
    if span := spans.get("stated_known_at") or spans.get("timestamp"):
        return datetime.fromtimestamp(span[1] / 1e6, UTC).date() + timedelta(1)
    return None


def _seen_from(folder: Path, place: str) -> str:
    """A path that is relative where the export is near the settings."""
    if is_uri(place):
        return place
    relative = os.path.relpath(Path(place).resolve(), folder.resolve())
    return place if relative.startswith("../..") else relative
