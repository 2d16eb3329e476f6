"""Every table, by name."""

from themecast.tables import (
    decisions,
    delivery,
    features,
    ingest,
    learning,
    lists,
    outcomes,
    products,
    report,
    runs,
    scores,
    training,
    uplift,
)
from themecast.tables.schema import Table

TABLES = {
    table.name: table
    for module in (
        ingest,
        features,
        training,
        scores,
        lists,
        decisions,
        delivery,
        outcomes,
        learning,
        products,
        uplift,
        report,
        runs,
    )
    for table in vars(module).values()
    if isinstance(table, Table)
}
