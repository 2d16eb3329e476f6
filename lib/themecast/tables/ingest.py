"""The tables that ingest writes."""

from themecast.tables.schema import Column, Table

MONEY = "decimal(18,3)"

TRANSACTIONS = Table(
    "transactions",
    "One row per accepted transaction, refunds included, in its latest version.",
    (
        Column("customer_id", "string", "The customer."),
        Column("timestamp", "timestamp", "When it happened."),
        Column("known_at", "timestamp", "When this version was known; never before timestamp."),
        Column("amount", MONEY, "Spending is positive, refunds are negative."),
        Column("currency", "string", "The currency of amount, where it was stated."),
        Column("category", "string", "The category or MCC in the source."),
        Column("merchant", "string", "The merchant, without store numbers or prefixes."),
        Column("merchant_raw", "string", "The merchant in the source."),
        Column("merchant_id", "int", "A hash of merchant; 0 if there is none."),
        Column("theme", "string", "The theme."),
        Column("theme_id", "int", "The theme's id in the themes table."),
        Column("sensitive", "string", "The category's sensitive class, if it has one."),
        Column("transaction_id", "string", "The id in the source, if any."),
        Column("stated_known_at", "timestamp", "The known-at time in the source, if any."),
        Column("converted_from", "string", "The amount and currency before conversion, if any."),
        Column("file", "string", "The file or table that this version came from."),
        Column("load", "int", "The number of the load that wrote this version."),
    ),
    stats_columns=("timestamp", "known_at", "stated_known_at", "transaction_id", "load"),
)

SUPERSEDED_TRANSACTIONS = Table(
    "superseded_transactions",
    "One row per version of a transaction that was corrected, reversed or taken back.",
    (
        *TRANSACTIONS.columns,
        Column("superseded_at", "timestamp", "When it stopped counting."),
        Column("superseded_load", "int", "The load that ended it."),
        Column("reason", "string", "corrected, reversed or taken back; null means corrected."),
        Column("reversed_by", "string", "The file that gave it as reversed or declined, if any."),
        Column("version", "int", "Its place among the versions of its id that one load ended."),
    ),
    stats_columns=(*TRANSACTIONS.stats_columns, "superseded_at", "superseded_load"),
)

REJECTED_ROWS = Table(
    "rejected_rows",
    "One row per refused row of the latest version of each file.",
    (
        Column("file", "string", "The file or table."),
        Column("line", "bigint", "Its line in a text file, or else its place among the rows read."),
        Column("reason", "string", "Why it was refused."),
        Column("customer_id", "string", "The customer, where the row names a valid one."),
        Column("raw", "string", "The row as text, with card numbers masked."),
        Column("load", "int", "The load that refused it."),
        Column("day", "date", "The day or month that the row names, where that could be read."),
    ),
)

THEMES = Table(
    "themes",
    "One row per theme ever seen. Ids never change; 0 means no theme.",
    (Column("theme_id", "int", "From 1."), Column("theme", "string", "The name.")),
)

FEED_DAYS = Table(
    "feed_days",
    "One row per load of transactions and day. A night judges by these whether the feed is stale.",
    (
        Column("load", "int", "The load's number."),
        Column("day", "date", "The day on which the rows became known."),
        Column("rows", "bigint", "The rows that it brought, corrections included."),
    ),
)

LOADS = Table(
    "loads",
    "One row per source, load and file. A load with no file relabelled or undid rows.",
    (
        Column("source", "string", "Such as transactions, customers, holdings or outcomes."),
        Column("load", "int", "The load's number, from 1 in each source."),
        Column("finished", "boolean", "False while it is written; the next ingest undoes it."),
        Column("file", "string", "The file or table."),
        Column("stamp", "string", "Changes when the file does."),
        Column("read", "bigint", "Rows below the header; of a table, those that were read."),
        Column("rejected", "bigint", "Rows refused."),
        Column("skipped", "bigint", "Filler rows, and those left out by their status."),
        Column("facts", "string", "What later loads need to know about it, as JSON."),
    ),
)

CUSTOMERS = Table(
    "customers",
    "One row per customer and change of attributes. It holds until the customer's next row.",
    (
        Column("customer_id", "string", "The customer."),
        Column("known_at", "timestamp", "When these values were known."),
        Column("numbers", "map<string,double>", "Numeric attributes."),
        Column("texts", "map<string,string>", "Categorical attributes."),
        Column("file", "string", "The file or table."),
        Column("load", "int", "The number of the load of customers."),
    ),
)
