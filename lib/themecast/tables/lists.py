"""What is kept of consent, suppression and unsubscribes."""

from themecast.tables.schema import Column, Table

CONTACT_LISTS = Table(
    "contact_lists",
    "One row per decided day and list. The next night's lists must not be much shorter.",
    (
        Column("as_of", "date", "The day that was decided"),
        Column("list", "string", "consent, suppression, unsubscribes, unknown kinds or time zones"),
        Column("name", "string", "Its file, folder or table"),
        Column("rows", "bigint", "Its rows; empty for a list that has left the settings"),
        Column("matches", "bigint", "Those that match a scored customer"),
        Column("alert", "string", "What needs attention, if anything"),
        Column("files", "map<string,bigint>", "The rows of each of its files"),
        Column("trailers", "bigint", "The trailer records in them"),
    ),
)

UNSUBSCRIBES = Table(
    "unsubscribes",
    "One row per reported outcome that stops a customer's messages, or lifts such a stop.",
    (
        Column("customer_id", "string", "The customer, as the report spells the id"),
        Column("kind", "string", "unsubscribe, complaint, lift, or unknown when it was read"),
        Column("word", "string", "The sender's word for it; empty for `themecast lift`"),
        Column("timestamp", "timestamp", "When it happened"),
    ),
)
