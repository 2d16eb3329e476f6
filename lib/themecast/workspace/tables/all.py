"""Every table, by name."""

from themecast.workspace.tables import decisions, features, ingest, runs, scores, training
from themecast.workspace.tables.schema import Table

TABLES = {
    table.name: table
    for module in (ingest, features, training, scores, decisions, runs)
    for table in vars(module).values()
    if isinstance(table, Table)
}
