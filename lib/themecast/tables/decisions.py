"""What was decided, what is to be sent, and what came of it."""

from themecast.tables.schema import Column, Table

_AS_OF = Column("as_of", "date", "The day that was decided")
_CUSTOMER = Column("customer_id", "string", "The customer")
_CAMPAIGN = Column("campaign", "string", "The campaign's name")
_POLICY = Column("policy_version", "string", "A digest of the campaigns and the contact policy")

MESSAGES = Table(
    "messages",
    "One row per message to send. A day's rows appear in one commit, after their decisions.",
    (
        _AS_OF,
        Column("message_id", "string", "The same for the same day, customer and campaign"),
        _CUSTOMER,
        _CAMPAIGN,
        Column("offer", "string", "The campaign's offer, or the one chosen of its offers"),
        Column("theme", "string", "The campaign's theme"),
        Column("product", "string", "Or its product"),
        Column("channel", "string", "Where to send it"),
        Column("send_window", "string", "The named part of the day"),
        Column("send_at", "timestamp", "When to send it"),
        Column("expires_at", "timestamp", "When its window ends or quiet hours begin"),
        Column("placement", "string", "The carousel in which its offer appears, if any"),
        Column("position", "int", "Its place in that carousel, from 1"),
        Column(
            "timing_propensity",
            "double",
            "The chance of this offer, channel and window, among those that were open",
        ),
        Column("slot_propensity", "double", "That of the slot, given the earlier messages' slots"),
        Column("score", "float", "The chance of converting within the scoring window"),
        Column("expected_value", "decimal(24,6)", "Uplift times value, less reward and cost"),
        Column("cost", "decimal(24,6)", "What the message costs, its channel included"),
        Column("mandatory", "boolean", "Whether its campaign is mandatory"),
        Column("explored", "boolean", "Whether it was drawn at random"),
        Column("base_chance", "float", "The chance of converting without the message"),
        Column("uplift", "float", "What the message is expected to add to that chance"),
        Column(
            "reward", "decimal(24,6)", "The expected payout: both chances times the next column"
        ),
        Column("reward_per_conversion", "decimal(24,6)", "What is owed if the customer converts"),
        Column(
            "offer_propensity", "double", "The chance of this offer, among those that were open"
        ),
        Column("on_trial", "boolean", "Whether it was sent to learn, though not expected to pay"),
        Column("timezone", "string", "The customer's own time zone; null for that of the settings"),
        Column("merchant", "string", "The campaign's merchants, where it has no theme or product"),
    ),
    partition_by=("as_of",),
)

DECISIONS = Table(
    "decisions",
    "One row per day and scored customer, with or without a message.",
    (
        _AS_OF,
        _CUSTOMER,
        Column("eligible", "boolean", "Whether any campaign was open to them, holdouts aside"),
        Column("bundle", "array<string>", "The campaigns sent; empty for no message"),
        Column("channels", "array<string>", "The channel of each"),
        Column("send_windows", "array<string>", "The send window of each"),
        Column("propensity", "double", "The exact chance of this bundle, given the others' draws"),
        Column(
            "delivery_propensity", "double", "That of its channels, windows and slots, given it"
        ),
        Column("context", "map<string,float>", "What the bandits knew; empty with no message"),
        Column("explored", "boolean", "Whether they were in the day's exploration slice"),
        Column("holdout", "boolean", "Whether they are in the global holdout"),
        Column("campaign_holdouts", "array<string>", "The campaigns whose holdout they are in"),
        Column("cap", "int", "The messages that the daily and weekly caps allowed"),
        Column("messages_last_week", "int", "Their messages in the seven days before"),
        Column("scores", "array<float>", "Their score for each campaign, by campaigns.position"),
        Column(
            "uplifts", "array<float>", "What the best message of each would add to their chance"
        ),
        Column("reasons", "array<tinyint>", "Why each was not sent, as a code; 0 where it was"),
        Column("model_version", "string", "The model that gave the scores"),
        Column("is_fallback", "boolean", "Whether they had no history to score"),
        _POLICY,
        Column("expected_values", "array<float>", "Of each best message; null with no channel"),
        Column(
            "open_campaigns",
            "map<int,struct<score:float,uplift:float,reason:tinyint,expected_value:float>>",
            "Past 200 campaigns, in place of the four arrays: by position, the running campaigns "
            "whose audience holds the customer",
        ),
    ),
    partition_by=("as_of",),
    expires="decision_days",
)

CAMPAIGNS = Table(
    "campaigns",
    "One row per day and campaign.",
    (
        _AS_OF,
        _CAMPAIGN,
        Column("position", "int", "Its place, from 0, in the arrays of decisions"),
        Column("theme", "string", "Its theme"),
        Column("rules", "string", "JSON with its settings on that day"),
        Column("status", "string", "running, not running or paused"),
        Column("shortfall", "bigint", "By how many messages a paused campaign missed its minimum"),
        Column("daily_limit", "bigint", "The lower of its quota and what the day's budget buys"),
        Column("limited_by", "string", "quota or budget, where it reached that limit"),
        Column("audience", "bigint", "The customers who were scored"),
        Column(
            "funnel",
            "array<struct<rule:string,lost:bigint,left:bigint>>",
            "The customers lost at each rule, from the audience down to those sent",
        ),
        Column("sent", "bigint", "Its messages"),
        Column("expected_value", "decimal(24,6)", "Their expected value, less costs and rewards"),
        Column("spend", "decimal(24,6)", "Their costs and expected rewards"),
        Column("budget_left", "decimal(24,6)", "What is left of its budget"),
        Column("price", "double", "What one more message above its daily limit would add"),
        Column("budget_price", "double", "What one more unit of the day's budget would add"),
        Column("night", "string", "JSON with the whole plan's value, bound, gap and gain"),
        _POLICY,
        Column("rewards", "decimal(24,6)", "The expected rewards within spend"),
    ),
)
