"""What senders reported, and which message each outcome is credited to."""

from themecast.tables.schema import Column, Table

REPORTED_OUTCOMES = Table(
    "reported_outcomes",
    "One row per distinct outcome in the files or table of outcomes, before it is credited.",
    (
        Column("customer_id", "string", "The customer"),
        Column("campaign", "string", "The campaign's name"),
        Column("kind", "string", "delivery, click, conversion or bounce"),
        Column("timestamp", "timestamp", "When it happened"),
        Column("known_at", "timestamp", "When it became known; never before timestamp"),
        Column("value", "decimal(24,6)", "The value in the source, if any"),
        Column("load", "int", "The number of the load of outcomes"),
        Column("message_id", "string", "The message that it names, if that is one of ours"),
    ),
)

OUTCOMES = Table(
    "outcomes",
    "One row per delivery, click, conversion or bounce.",
    (
        Column("customer_id", "string", "The customer"),
        Column("campaign", "string", "The campaign's name"),
        Column("message_id", "string", "The message that is credited, or that bounced, if any"),
        Column("kind", "string", "delivery, click, conversion or bounce"),
        Column("timestamp", "timestamp", "When it happened"),
        Column("known_at", "timestamp", "When it became known"),
        Column("value", "decimal(24,6)", "What a conversion earned"),
        Column("day", "date", "The day on which it happened"),
        Column("sent_on", "date", "The day of the credited message"),
        Column("channel", "string", "The credited message's channel"),
        Column("send_window", "string", "The credited message's send window"),
        Column("source", "string", "reported, or transactions for a purchase by card"),
        Column("spend", "decimal(24,6)", "What was spent, for a conversion from transactions"),
        Column("theme", "string", "The purchase's theme; the first by name if there are several"),
    ),
)

CREDITED_CONVERSIONS = Table(
    "credited_conversions",
    "The rows of outcomes that close a campaign: conversions that are reported or credited.",
    OUTCOMES.columns,
)
