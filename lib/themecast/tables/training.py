"""The tables that training and its exports write."""

from themecast.tables.schema import Column, Table

MODEL_MOVES = Table(
    "model_moves",
    "One row per verdict of the gate or change of champion; a copy of the record in MLflow.",
    (
        Column("move", "int", "The order in which the moves were made, from 1"),
        Column("as_of", "date", "The first day for which the move is in force"),
        Column("action", "string", "promote, reject, rollback, or manual for an alias set by hand"),
        Column("version", "string", "The challenger, or the version that became champion"),
        Column("model", "string", "Its kind: frequency, xgboost, transformer or your own's name"),
        Column("previous", "string", "The champion until then"),
        Column("reason", "string", "The rule that decided, with its figures"),
        Column("gain", "double", "The challenger's lead on the gate's metric"),
        Column("inside_gate", "boolean", "Whether a run's best challenger was within the margin"),
    ),
)

_AS_OF = Column("as_of", "date", "The day of the export")
_CUSTOMER = Column("customer_id", "string", "The customer")
_VERSION = Column("model_version", "string", "The transformer's version in the registry")
_EMBEDDING = Column(
    "embedding", "array<float>", "A customer's times a theme's is the affinity between them"
)

CUSTOMER_EMBEDDINGS = Table(
    "customer_embeddings",
    "One row per day and customer with a purchase: the transformer's view of the customer.",
    (_AS_OF, _CUSTOMER, _EMBEDDING, _VERSION),
    partition_by=("as_of",),
    expires="derived_days",
)

THEME_EMBEDDINGS = Table(
    "theme_embeddings",
    "One row per day and theme, in the same space as that day's customer embeddings.",
    (_AS_OF, Column("theme", "string", "The theme"), _EMBEDDING, _VERSION),
    partition_by=("as_of",),
    expires="derived_days",
)

MERCHANT_RECOMMENDATIONS = Table(
    "merchant_recommendations",
    "One row per day, customer and merchant that the two-tower model retrieves for them.",
    (
        _AS_OF,
        _CUSTOMER,
        Column("rank", "int", "1 is the likeliest"),
        Column("merchant", "string", "The merchant's cleaned name"),
        Column("score", "float", "The merchant's share of the customer's likely visits"),
    ),
    partition_by=("as_of",),
    expires="derived_days",
)
