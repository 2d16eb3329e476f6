"""Labels stored transactions again when the themes, or our rules for them, have changed."""

from __future__ import annotations

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from themecast.ingest.cards import without_cards
from themecast.ingest.labels import MAX_THEMES, Labeller
from themecast.steps.sources.ingest_log import LoadLog
from themecast.tables.ingest import LOADS, SUPERSEDED_TRANSACTIONS, THEMES, TRANSACTIONS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

logger = logging.getLogger(__name__)

_TABLES = (TRANSACTIONS, SUPERSEDED_TRANSACTIONS)
_LABELS = ("theme", "theme_id", "sensitive", "merchant", "merchant_id")
_TEXTS = ("category", "merchant_raw", "transaction_id")


def label_facts(log: LoadLog, labeller: Labeller) -> dict[str, str]:
    """What each entry in `loads` says of the labels, once the stored rows are up to date.

    `rules` names the rules that the rows were labelled by. `labelling` changes only when a row's
    label does, so that features and models outlast a change of rules that touches no row.
    """
    last = log.finished[-1]["facts"]["labelling"] if log.finished else labeller.stamp
    return {"labelling": last, "rules": labeller.stamp}


def is_outdated(log: LoadLog, labeller: Labeller) -> bool:
    """Whether the stored rows were labelled by other rules, or a relabelling was cut off."""
    has_other_rules = any(e["facts"].get("rules") != labeller.stamp for e in log.finished[-1:])
    return has_other_rules or any(map(_is_relabelling, log.unfinished))


def relabel(workspace: Workspace, log: LoadLog, labeller: Labeller) -> list[str]:
    """Rewrite the stored rows if any would change. The caller finishes the log's entry."""
    logger.info("Checking the stored transactions' themes")
    labeller = labeller.with_ids(theme_names(workspace), _theme_counts(workspace, labeller))
    changed = _changed_columns(workspace, labeller)
    if any(map(_is_relabelling, log.unfinished)):  # some rows may have changed already
        changed |= set(_LABELS)
    facts, lines = label_facts(log, labeller), []
    if changed & set(_LABELS):
        is_taken = facts["labelling"] == labeller.stamp
        facts["labelling"] = f"{labeller.stamp}-{log.next}" if is_taken else labeller.stamp
        lines.append("The themes have changed, so the stored transactions were relabelled.")
    if changed & set(_TEXTS):
        lines.append("Card numbers in the stored transactions were masked.")
    if changed:
        log.begin([], [{"labelling": None}])
        if "transaction_id" in changed:
            _widen_id_spans(workspace)
        store_themes(workspace, labeller)
        for table in filter(workspace.exists, _TABLES):
            rows = workspace.read(table)
            workspace.overwrite(table, rows.mapInArrow(labeller.relabel, rows.schema))
    log.begin([], [{**facts, "relabelled": bool(changed)}])
    return lines


def theme_names(workspace: Workspace) -> tuple[str, ...]:
    """Every theme that has an id. The index is the id; 0 is no theme, named ""."""
    return ("", *workspace.collect(THEMES).sort_by("theme_id")["theme"].to_pylist())


def store_themes(workspace: Workspace, labeller: Labeller) -> None:
    rows = [{"theme_id": number, "theme": name} for number, name in enumerate(labeller.known)]
    if new := rows[len(theme_names(workspace)) :]:
        workspace.append(THEMES, THEMES.rows(new))


def _is_relabelling(entry: dict[str, Any]) -> bool:
    return entry["facts"].get("labelling", "") is None or entry["facts"].get("relabelled", False)


def _stored(workspace: Workspace, *columns: str) -> DataFrame:
    current, earlier = (workspace.read(table).select(*columns) for table in _TABLES)
    return current.union(earlier)


def _theme_counts(workspace: Workspace, labeller: Labeller) -> Counter[str]:
    """How many stored rows each theme would get; only the themes that can have an id."""
    from pyspark.sql import functions as F

    def themes(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            texts = map(without_cards, batch.columns)
            yield pa.record_batch({"theme": labeller.theme_names(*texts)})

    rows = _stored(workspace, "category", "merchant_raw")
    counts = rows.mapInArrow(themes, "theme string").groupBy("theme").count()
    return Counter(dict(counts.orderBy(F.desc("count"), "theme").limit(MAX_THEMES + 1).collect()))


def _changed_columns(workspace: Workspace, labeller: Labeller) -> set[str]:
    def differing(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for old in batches:
            [new] = labeller.relabel([old])
            names = [name for name in old.schema.names if not old[name].equals(new[name])]
            yield pa.record_batch({"name": pa.array(names, pa.string())})

    found = _stored(workspace, *_LABELS, *_TEXTS).mapInArrow(differing, "name string")
    return {row.name for row in found.distinct().collect()}


def _widen_id_spans(workspace: Workspace) -> None:
    """A file's lowest and highest id may be card numbers, and no longer bound its masked ids."""
    entries = workspace.collect(LOADS).to_pylist()
    for entry in entries:
        facts = json.loads(entry["facts"])
        if "transaction_id" in facts.get("spans", {}):
            facts["spans"]["transaction_id"] = ["", "\U0010ffff"]
            entry["facts"] = json.dumps(facts)
    workspace.overwrite(LOADS, LOADS.rows(entries))
