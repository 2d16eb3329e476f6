"""What the messages earned, and the models that predict it."""

from themecast.tables.schema import Column, Table

_AS_OF = Column("as_of", "date", "The day. Only outcomes known before it began are counted")
_CURRENCY = Column("currency", "string", "Of its amounts; empty where the settings name none")


def _with_interval(name: str, kind: str, comment: str) -> tuple[Column, ...]:
    return (
        Column(name, kind, comment),
        Column(f"{name}_low", kind, "The lower end of its 95% interval"),
        Column(f"{name}_high", kind, "The upper end of its 95% interval"),
    )


UPLIFT = Table(
    "uplift",
    "One row per day of measuring and campaign, and one for all campaigns together.",
    (
        _AS_OF,
        Column("campaign", "string", "The campaign; empty for all of them together"),
        Column("holdout", "string", "What it is compared with: global, or campaign for its own"),
        Column("first_day", "date", "The first day that is counted"),
        Column("last_day", "date", "The last day that is counted"),
        Column("customers", "bigint", "Those of its audience who are not held out"),
        Column("held_out", "bigint", "Those whom they are compared with"),
        Column("messages", "bigint", "Those that went out on those days"),
        Column("cost", "decimal(24,6)", "What the messages cost"),
        Column("conversions", "bigint", "Of `customers`, with or without a message"),
        *_with_interval("incremental_conversions", "double", "Those that the messages caused"),
        *_with_interval("incremental_value", "decimal(24,6)", "Their value, before the cost"),
        Column("variance_reduction", "double", "The share that earlier scores and spend removed"),
        Column("rewards", "decimal(24,6)", "Owed for messages that converted, to sure things too"),
        *_with_interval("net_value", "decimal(24,6)", "`incremental_value` less cost and rewards"),
        _CURRENCY,
        Column("withheld", "bigint", "Messages that `deliver` kept back; not among `messages`"),
        Column("bounced", "bigint", "Those of `messages` that bounced"),
        Column("shared_with", "array<string>", "The campaigns that it shares purchases with"),
        *_with_interval("joint_value", "decimal(24,6)", "What they all added to its conversions"),
        Column("detectable_effect", "double", "Conversions per message that would show by now"),
        Column("days_to_detect", "bigint", "The further days until `uplift.effect` would show"),
        Column("warning", "string", "What seems wrong with the holdout. Intervals then hold 0"),
        Column("sales", "decimal(24,6)", "What `customers` spent at its merchants, less refunds"),
        *_with_interval("incremental_sales", "decimal(24,6)", "The part that the messages caused"),
        *_with_interval(
            "other_merchants_sales", "decimal(24,6)", "What they added at the theme's others"
        ),
        Column("share", "double", "`sales`, as a share of what `customers` spent in the theme"),
        *_with_interval("share_shift", "double", "`share`, less what it would have been"),
    ),
)

OFFER_RESULTS = Table(
    "offer_results",
    "One row per day of measuring and offer, for campaigns with several.",
    (
        _AS_OF,
        Column("campaign", "string", "The campaign"),
        Column("offer", "string", "The offer"),
        Column("messages", "bigint", "Those for which it was drawn, and whose window has closed"),
        Column("cost", "decimal(24,6)", "What they cost"),
        Column("rewards", "decimal(24,6)", "Owed for those that converted"),
        *_with_interval("conversion_rate", "double", "Had all of the campaign's recipients got it"),
        *_with_interval(
            "net_value", "decimal(24,6)", "Likewise, per message: value less cost and rewards"
        ),
        *_with_interval("lead", "decimal(24,6)", "Its `net_value`, less that of the best other"),
        Column("favoured", "boolean", "Whether the whole interval of `lead` is above 0"),
        _CURRENCY,
    ),
)

QINI_CURVES = Table(
    "qini_curves",
    "One row per day of fitting and way to rank customers, judged on held-out customers.",
    (
        _AS_OF,
        Column("ranking", "string", "propensity, t_learner or dr_learner"),
        Column("shares", "array<double>", "Shares of each campaign's customers, best first"),
        Column("gains", "array<double>", "Extra conversions per customer from sending to each"),
        *_with_interval("qini", "double", "The area between the curve and a random ranking's"),
        *_with_interval("gain", "double", "Its `qini`, less that of propensity"),
    ),
)

UPLIFT_MODELS = Table(
    "uplift_models",
    "One row per day of fitting. It holds from that day until the next row's.",
    (
        _AS_OF,
        Column("learner", "string", "The one that beat propensity; empty if neither did"),
        Column("verdict", "string", "Why"),
        Column("card", "string", "JSON with the model's campaigns and inputs"),
        Column("boosters", "array<binary>", "Its trees, in XGBoost's own format"),
        Column("basis", "string", "A digest of the features that it reads"),
    ),
)
