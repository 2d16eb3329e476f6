"""What the loads of outcomes and of unsubscribes share: the files, and whom their rows name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from themecast.config.outcomes import Outcomes
from themecast.errors import ThemecastError
from themecast.ingest.damage import NoFileError
from themecast.ingest.fields import Field
from themecast.ingest.files import Export, find_exports
from themecast.ingest.layout import Layout
from themecast.ingest.loose_ids import loose_column
from themecast.ingest.parse_stats import ParseStats
from themecast.ingest.plan import ReadPlan
from themecast.ingest.profiling import ExportProfile, Inspect
from themecast.outcomes.kinds import Kinds
from themecast.outcomes.reports import check_columns, is_empty
from themecast.steps.contacts.columns import contact_columns
from themecast.steps.sources.outputs import Loader
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def has_any_report(workspace: Workspace) -> bool:
    """Whether outcomes were ever loaded, or wait to be."""
    source = workspace.conf.outcomes
    if source.table or any(Loader(workspace, n).finished for n in ("outcomes", "unsubscribes")):
        return True
    try:
        return bool(find_exports(source))
    except NoFileError:
        return False


def stamp_of(source: Outcomes) -> object:
    """The settings whose change has the files read again."""
    others = source.kind_by_file, source.contact_key
    return [source.kinds, *others] if any(others) else source.kinds


def profile_reports(
    workspace: Workspace,
    loads: Loader,
    exports: Sequence[Export],
    fields: Sequence[Field],
    inspect: Inspect,
) -> list[ExportProfile]:
    """Check every row of these files of outcomes, and refuse a bad one. An empty file has none."""
    source = workspace.conf.outcomes
    empty = [export for export in exports if is_empty(export, source)]
    filled = [export for export in exports if export not in empty]
    profiled = loads.profile(filled, source, fields, inspect) if filled else []
    for found in profiled:
        check_columns(found.plan, Kinds.of(source))
        found.refuse_any_rejection()
    plans = [ReadPlan(export, Layout((), {}), (), source, "UTC") for export in empty]
    return [*profiled, *(ExportProfile(plan, ParseStats()) for plan in plans)]


def with_customer_ids(workspace: Workspace, rows: DataFrame, *, loosely: bool) -> DataFrame:
    """The rows with each contact key replaced by its customer's id, or by null if it has none."""
    if not (name := workspace.conf.outcomes.contact_key):
        return rows
    if not workspace.conf.customers:
        raise ThemecastError(
            f"`outcomes.contact_key` names {name!r}, a column of `customers`, which the settings "
            "lack. Add it."
        )
    from pyspark.sql import functions as F

    spelt = loose_column if loosely else F.col
    contacts = contact_columns(workspace, {"contact": name})
    either = F.explode(F.array_distinct(F.array(spelt("contact"), spelt("customer_id"))))
    keyed = rows.withColumn("key", spelt("customer_id")).drop("customer_id")
    found = keyed.join(contacts.select("customer_id", either.alias("key")), "key", "left")
    return found.select(rows.columns)
