"""The table of nightly features. Its feature columns follow the settings."""

from collections.abc import Iterable
from dataclasses import replace

from themecast.tables.schema import Column, Table

CUSTOMER_FEATURES = Table(
    "customer_features",
    "One row per day and customer: the declared features, and the state for the next night.",
    (
        Column("as_of", "date", "The day. Only rows known before it began are counted"),
        Column("customer_id", "string", "The customer"),
        Column("events", "binary", "The latest purchases, packed for the models"),
        Column("summary", "binary", "The whole history by theme, packed for the models"),
        Column("basis", "string", "The settings and the load that the row was built from"),
    ),
    partition_by=("as_of",),
    expires="derived_days",
)


def with_features(columns: Iterable[Column]) -> Table:
    """The table with the declared columns, between its keys and its state."""
    keys, state = CUSTOMER_FEATURES.columns[:2], CUSTOMER_FEATURES.columns[2:]
    return replace(CUSTOMER_FEATURES, columns=(*keys, *columns, *state))
