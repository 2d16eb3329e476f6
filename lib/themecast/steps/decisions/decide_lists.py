"""Who may be contacted: consent, suppression and unsubscribes, as they stand now."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.spark import suppression
from themecast.allocation.spark.consent import check_consent, read_consent
from themecast.config.lists import ConsentSource
from themecast.config.settings import Settings
from themecast.ingest.lists import check_source
from themecast.workspace import Workspace
from themecast.workspace.tables.decisions import CAMPAIGNS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class ContactLists(NamedTuple):
    parts: list[DataFrame]
    """Each has at most a row per `customer_id`, with columns of `FACTS`."""
    notes: list[str]


def check_lists(conf: Settings) -> None:
    """Refuse a missing file or column, without Spark."""
    if isinstance(conf.consent, ConsentSource):
        check_consent(conf.consent, list(conf.channels))
    for source in conf.suppression:
        check_source(source, suppression.FIELDS)


def contact_lists(
    workspace: Workspace, book: Rulebook, customers: DataFrame, *, allow_shorter: bool = False
) -> ContactLists:
    """What the lists say now of these customers, given by `customer_id`."""
    conf, spark, parts = workspace.conf, workspace.spark, []
    if isinstance(conf.consent, ConsentSource):
        parts.append(read_consent(spark, conf.consent, book.channels))
    if conf.suppression:
        decided = workspace.collect(CAMPAIGNS, ["as_of", "campaign"])
        names = suppression.known_names(book.names, decided)
        parts.append(suppression.read_suppressions(spark, conf.suppression, names))
    return ContactLists(parts, [])
