"""The tables that scoring writes."""

from themecast.tables.schema import Column, Table

_KEYS = (
    Column("as_of", "date", "The day that the prediction is for"),
    Column("customer_id", "string", "The customer"),
)
_ORIGIN = (
    Column("model_version", "string", "The champion's version in the registry"),
    Column("is_fallback", "boolean", "The customer has no purchase yet, and gets everyone's rates"),
)

THEME_PREDICTIONS = Table(
    "theme_predictions",
    "One row per day, customer and top theme.",
    (
        *_KEYS,
        Column("rank", "int", "1 for the likeliest theme"),
        Column("theme", "string", "The theme"),
        Column("probability", "float", "That a purchase on the next active day is in this theme"),
        Column("probability_in_window", "float", "Of spending in the theme within the window"),
        *_ORIGIN,
        Column("expected_spend", "float", "In the theme within the window; not buying counts as 0"),
    ),
    partition_by=("as_of",),
    expires="decision_days",
)

CUSTOMER_SCORES = Table(
    "customer_scores",
    "One row per day and customer: what allocation and the next night's scoring need.",
    (
        *_KEYS,
        Column("probabilities", "array<float>", "In the window, in the order of `score_themes`"),
        *_ORIGIN,
        Column("encoding", "binary", "The model's reading of the last purchases"),
        Column("encoding_key", "binary", "A digest of the model and of those purchases"),
        Column("basis", "string", "The model, features and settings that gave the row"),
        Column("expected_spends", "array<float>", "In that order too, if a campaign needs them"),
    ),
    partition_by=("as_of",),
    expires="derived_days",
)

SCORE_THEMES = Table(
    "score_themes",
    "One row per day and theme of `customer_scores.probabilities`.",
    (
        _KEYS[0],
        Column("position", "int", "The theme's place in the array, from 0"),
        Column("theme", "string", "The theme"),
    ),
    partition_by=("as_of",),
    expires="derived_days",
)
