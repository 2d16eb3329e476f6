"""The manifest of finished steps."""

from themecast.workspace.tables.schema import Column, Table

RUNS = Table(
    "runs",
    "One row per finished step, written after the step's tables.",
    (
        Column("step", "string", "ingest, features, train, score, decide and so on"),
        Column("as_of", "date", "The day that the step ran for; empty where it has none"),
        Column("finished_at", "timestamp", "When the step ended"),
        Column("seconds", "double", "How long it took"),
        Column("inputs", "map<string,bigint>", "The Delta version of each table that it read"),
        Column("outputs", "map<string,bigint>", "The Delta version of each table that it wrote"),
        Column("counts", "map<string,bigint>", "Rows, customers and messages that it handled"),
        Column("summary", "array<string>", "The lines that it printed"),
        Column("details", "string", "JSON with what else the step records"),
        Column("format_version", "int", "The version of the workspace's format"),
    ),
)
