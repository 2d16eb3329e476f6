"""What the response model and the bandits knew when each day began."""

from themecast.tables.schema import Column, Table

_AS_OF = Column("as_of", "date", "The day; only outcomes known before it were used")
_BANDIT = Column("bandit", "string", "timing (channel and send window) or slate")

SENDS = Table(
    "sends",
    "A daily sample to learn from: one row per message, or per message that a holdout kept back.",
    (
        Column("as_of", "date", "The day that was decided"),
        Column("campaign", "string", "The campaign's name"),
        Column("channel", "string", "The message's channel"),
        Column("send_window", "string", "Its named part of the day"),
        Column("sends", "bigint", "Empty, but for the rows in which format 1 counted messages"),
        Column("message_id", "string", "The message; empty where a holdout kept it back"),
        Column("customer_id", "string", "The customer"),
        Column("placement", "string", "Its carousel"),
        Column("position", "int", "Its place in that carousel"),
        Column("context", "map<string,float>", "The score, and what else was known as numbers"),
        Column("draw", "bigint", "Random, below 2^32: the rows under any limit are a sample too"),
        Column("offer", "string", "Its offer"),
        Column("attributes", "map<string,string>", "The customer's attributes that are text"),
    ),
    partition_by=("as_of",),
    expires="decision_days",
)

PAST_SENDS = Table(
    "past_sends",
    "A sample of `past_campaigns`: one row per customer, campaign and day that is learnt from.",
    (
        Column("as_of", "date", "The day on which it was sent or kept back"),
        Column("customer_id", "string", "The customer"),
        Column("campaign", "string", "The campaign's name"),
        Column("theme", "string", "Its theme, where the transactions have that"),
        Column("sent", "boolean", "False where they were held out"),
        Column("converted", "boolean", "As the source says, or else as the transactions show"),
        Column("known_on", "date", "The first day that may learn from it"),
        Column("context", "map<string,float>", "The score, and the attributes that are numbers"),
        Column("attributes", "map<string,string>", "Those that are text"),
    ),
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
        Column("sends", "bigint", "Its sends in the sample within memory"),
        Column("trials", "double", "Effective trials: discounted, censored, with the seeded prior"),
        Column("successes", "double", "Discounted successes, with the seeded prior"),
        Column("rate", "double", "The chance that a message adds; under a bandit, its rate"),
        Column("low", "double", "The lower end of the rate's 95% interval"),
        Column("high", "double", "The upper end"),
        Column("share", "double", "How often it is played where every arm is allowed"),
        Column("favoured", "boolean", "Whether it is the best with a probability of 95% or more"),
    ),
)

BANDIT_MODELS = Table(
    "bandit_models",
    "One row per day for the response model, and one for each bandit that is selected.",
    (
        _AS_OF,
        Column("bandit", "string", "response, timing or slate"),
        Column("model", "binary", "The fitted policy, as an .npz archive of plain arrays"),
    ),
    partition_by=("as_of",),
)
