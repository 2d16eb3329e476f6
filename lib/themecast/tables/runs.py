"""The workspace's own records: finished steps, and who is forgotten."""

from themecast.tables.schema import Column, Table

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

FORGOTTEN_CUSTOMERS = Table(
    "forgotten_customers",
    "One row per customer whom `forget` erased, and whom no source may bring back.",
    (
        Column("digest", "string", "The SHA-256 of salt and id, in hexadecimal"),
        Column("salt", "string", "Random, and the same in the whole workspace"),
        Column("length", "int", "The id's characters, by which it is found inside a text"),
        Column("forgotten_at", "timestamp", "When it was asked for"),
        Column("finished", "boolean", "False until all is erased; the next run finishes that"),
        Column("pending_id", "string", "The id itself, only until its rows are erased"),
        Column("loose_digest", "string", "As digest, without leading zeros, case or spaces"),
    ),
    stats_columns=("forgotten_at",),
)
