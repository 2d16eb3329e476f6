"""Monthly holdings, and what the next-product model makes of them."""

from dataclasses import replace

from themecast.tables.schema import Column, Table
from themecast.tables.training import MODEL_MOVES

_CUSTOMER = Column("customer_id", "string", "The customer")
_AS_OF = Column("as_of", "date", "The first day of the month that is predicted")
_VERSION = Column("model_version", "string", "The product model's version in the registry")

HOLDINGS = Table(
    "holdings",
    "One row per customer, month, file and load. A file's latest load of a month is in force.",
    (
        _CUSTOMER,
        Column("month", "date", "The month's first day"),
        Column("products", "array<string>", "What the customer held; empty for nothing"),
        Column("numbers", "map<string,double>", "Numeric attributes"),
        Column("texts", "map<string,string>", "Categorical attributes"),
        Column("file", "string", "The file or table"),
        Column("load", "int", "The number of the load of holdings"),
    ),
    stats_columns=("month", "load"),
)

PRODUCT_RECOMMENDATIONS = Table(
    "product_recommendations",
    "One row per month, customer and product that they did not hold in the month before.",
    (
        _AS_OF,
        _CUSTOMER,
        Column("rank", "int", "1 for the likeliest product"),
        Column("product", "string", "The product"),
        Column("probability", "float", "Of acquiring it in the month"),
        _VERSION,
    ),
    partition_by=("as_of",),
    expires="decision_days",
)

PRODUCT_CUSTOMER_EMBEDDINGS = Table(
    "product_customer_embeddings",
    "One row per month and customer: the product network's view of the customer.",
    (
        _AS_OF,
        _CUSTOMER,
        Column("embedding", "array<float>", "Of length 1; a dot product of two is their cosine"),
        _VERSION,
    ),
    partition_by=("as_of",),
    expires="derived_days",
)

PRODUCT_MODEL_MOVES = replace(
    MODEL_MOVES,
    name="product_model_moves",
    comment="One row per verdict on a product model or change of its champion, as in MLflow.",
    columns=tuple(
        replace(column, comment="Its kind, such as network") if column.name == "model" else column
        for column in MODEL_MOVES.columns
    ),
)
