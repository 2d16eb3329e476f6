"""What the bandits knew when each day began."""

from themecast.workspace.tables.schema import Column, Table

_AS_OF = Column("as_of", "date", "The day; only outcomes known before it were used")
_BANDIT = Column("bandit", "string", "timing (channel and send window) or slate")

SENDS = Table(
    "sends",
    "One row per day, campaign, channel and send window, and one per message of a daily sample.",
    (
        Column("as_of", "date", "The day of the messages"),
        Column("campaign", "string", "The campaign's name"),
        Column("channel", "string", "The channel"),
        Column("send_window", "string", "The named part of the day"),
        Column("sends", "bigint", "All messages of this kind; empty in a row of the sample"),
        Column("message_id", "string", "The message, in a row of the sample"),
        Column("customer_id", "string", "Its customer"),
        Column("placement", "string", "Its carousel"),
        Column("position", "int", "Its place in that carousel"),
        Column("context", "map<string,float>", "Its score, and what the bandits knew"),
        Column("draw", "bigint", "The CRC-32 of its id, which thins the sample; else 0"),
    ),
    partition_by=("as_of",),
)

LAG_CURVES = Table(
    "lag_curves",
    "One row per day, channel and lag.",
    (
        _AS_OF,
        Column("channel", "string", "The channel"),
        Column("lag", "int", "Days after the send; 0 is the day itself"),
        Column("share", "double", "The share of its outcomes that is known by the end of then"),
        Column("low", "double", "The lower end of the share's 95% interval"),
        Column("high", "double", "The upper end"),
    ),
)

ARMS = Table(
    "arms",
    "One row per day, bandit and arm.",
    (
        _AS_OF,
        _BANDIT,
        Column("channel", "string", "For timing"),
        Column("send_window", "string", "For timing"),
        Column("placement", "string", "For the slate"),
        Column("position", "int", "For the slate, from 1"),
        Column("sends", "bigint", "Its sends within memory; for the slate, those in the sample"),
        Column("trials", "double", "Effective trials: discounted, censored, with the seeded prior"),
        Column("successes", "double", "Discounted successes, with the seeded prior"),
        Column("rate", "double", "The posterior mean of its rate, whatever the context"),
        Column("low", "double", "The lower end of the rate's 95% interval"),
        Column("high", "double", "The upper end"),
        Column("share", "double", "How often it is played where every arm is allowed"),
    ),
)

BANDIT_MODELS = Table(
    "bandit_models",
    "One row per day and bandit.",
    (
        _AS_OF,
        _BANDIT,
        Column("model", "binary", "The fitted policy, as an .npz archive of plain arrays"),
    ),
    partition_by=("as_of",),
)
