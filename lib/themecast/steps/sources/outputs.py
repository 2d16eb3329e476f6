"""What other stages may use of the sources: their loads, themes, attributes and holdings."""

from themecast.steps.sources.customers import (
    attribute_map,
    attribute_versions,
    latest_customer_load,
    usable_attributes,
)
from themecast.steps.sources.forgotten import (
    campaign_changes,
    forgotten_among,
    forgotten_in,
    given_ids,
    near_ids,
    without_forgotten,
)
from themecast.steps.sources.freshness import check_feed
from themecast.steps.sources.holdings import Part, parts_in_force, rows_of
from themecast.steps.sources.ingest import (
    allowed,
    ingest,
    ingest_holdings,
    labelling,
    latest_load,
    theme_names,
)
from themecast.steps.sources.ingest_log import LoadLog
from themecast.steps.sources.known_at import days_past_feed, latest_night_start
from themecast.steps.sources.loader import Loader
from themecast.steps.sources.relabel import is_outdated

__all__ = [
    "LoadLog",
    "Loader",
    "Part",
    "allowed",
    "attribute_map",
    "attribute_versions",
    "campaign_changes",
    "check_feed",
    "days_past_feed",
    "forgotten_among",
    "forgotten_in",
    "given_ids",
    "ingest",
    "ingest_holdings",
    "is_outdated",
    "labelling",
    "latest_customer_load",
    "latest_load",
    "latest_night_start",
    "near_ids",
    "parts_in_force",
    "rows_of",
    "theme_names",
    "usable_attributes",
    "without_forgotten",
]
