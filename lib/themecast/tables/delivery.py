"""What was handed to the sender, withheld or replaced."""

from themecast.tables.decisions import MESSAGES
from themecast.tables.schema import Column, Table


def _of_messages(*names: str) -> list[Column]:
    return [column for column in MESSAGES.columns if column.name in names]


[_AS_OF] = _of_messages("as_of")
_MESSAGE = ("message_id", "customer_id", "campaign", "offer", "channel")
_BATCH = Column("batch", "string", "The day and the number of the run of `deliver`")

DELIVERIES = Table(
    "deliveries",
    "One row per message that was handed to the sender. Only `forget` removes rows.",
    (
        _AS_OF,
        *_of_messages(*_MESSAGE, "send_at", "expires_at"),
        _BATCH,
        Column("handed_at", "timestamp", "When that run began"),
    ),
    partition_by=("as_of",),
)

WITHHELD_MESSAGES = Table(
    "withheld_messages",
    "One row per message of a day's current plan that `deliver` kept from the sender.",
    (
        _AS_OF,
        *_of_messages(*_MESSAGE, "cost", "reward"),
        Column("reason", "string", "What forbade it by then, such as consent or suppression"),
        Column("withheld_at", "timestamp", "When that was found"),
    ),
    partition_by=("as_of",),
)

REPLACED_MESSAGES = Table(
    "replaced_messages",
    "One row per message that --replace removed or changed, and that may have gone out before.",
    MESSAGES.columns,
    partition_by=("as_of",),
)

DELIVERY_BATCHES = Table(
    "delivery_batches",
    "One row per run of `deliver` that had something to record, written before its messages.",
    (
        _AS_OF,
        _BATCH,
        Column("handed_at", "timestamp", "When the run began"),
        Column("until", "timestamp", "Its --until, if any"),
        Column("destination", "string", "The folder, URI or table that it writes to"),
        Column("messages", "bigint", "The messages that it hands over"),
        Column("withheld", "bigint", "Those that it withholds"),
        Column("state", "string", "begun; written, once its files are drafted; then finished"),
        Column("manifest", "string", "JSON with its files, once they are drafted"),
    ),
)
