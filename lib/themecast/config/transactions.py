"""Settings for the card transactions."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    model_validator,
)

from themecast.config.base import Listed
from themecast.config.sources import Source

Word = Annotated[str, BeforeValidator(lambda given: "" if given is None else str(given))]


class TransactionSource(Source):
    """The card transactions."""

    COLUMNS = (
        "customer_id",
        "timestamp",
        "amount",
        "category",
        "merchant",
        "transaction_id",
        "known_at",
        "currency",
        "direction",
        "credit",
        "status",
        "am_pm",
        "time_zone",
    )
    NUMBERS_COLUMNS = True

    spending: Literal["positive", "negative"] | None = None
    """The sign of a purchase. Left out, it is positive, and a mostly negative file is refused."""
    amount_decimals: Annotated[int, Field(ge=0, le=6)] | Literal["currency"] | None = None
    """The decimal places that amounts leave out: 2 for cents, 0 for whole units, or `currency`
    for each row's own minor unit. Needed where the column has a name such as `Amount Cents`."""
    statuses: dict[Word, Literal["completed", "pending", "declined", "reversed"]] = Field(
        default_factory=dict
    )
    """Theirs: ours, for words in the `status` column. Only completed rows are stored."""
    directions: dict[Word, Literal["debit", "credit", "ignore"]] = Field(default_factory=dict)
    """Theirs: ours, for words in the `direction` column. A debit is spending."""
    currency: Annotated[str, AfterValidator(str.upper)] | None = None
    """The currency that amounts are stored in. Needed where a feed has several."""
    exchange_rates: dict[Annotated[str, AfterValidator(str.upper)], PositiveFloat] = Field(
        default_factory=dict
    )
    """What one unit of each other currency is worth in `currency`."""
    placeholder_ids: Listed[Annotated[str, BeforeValidator(str)]] = ()
    """Values of `transaction_id` that stand for no id, such as "0"."""
    files_overlap: bool = True
    """Without ids, whether an equal row in another file is the same purchase. Set it to false
    where rows have dates without times and no purchase is exported twice."""
    zeros_matter: bool = False
    """Accept many new ids that differ from known ones only by their leading zeros."""
    max_rejected: float = Field(0.01, ge=0, le=1)
    """Past this share of rejected rows, a load stops and loads nothing."""
    allow_stale: bool = False
    """Run a night even when the feed's latest days are far smaller than usual."""

    @model_validator(mode="after")
    def _rates_have_a_currency(self) -> Self:
        if self.exchange_rates and not self.currency:
            raise ValueError("`exchange_rates` needs `currency`, the one to convert to.")
        return self
