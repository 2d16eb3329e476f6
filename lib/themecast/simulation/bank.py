"""The settings of a simulated bank."""

from dataclasses import dataclass
from datetime import date, timedelta

from themecast.errors import ThemecastError
from themecast.simulation.catalogue import MAX_MERCHANTS

MAX_ROWS_PER_DAY = 20


@dataclass(frozen=True)
class Bank:
    """A simulated bank. The same settings always give the same rows.

    Attributes:
        rows_per_customer: The mean number of purchases in `days`; activity varies by customer.
        bill_share, habit_share, episode_share: The shares of purchases that are monthly bills,
            weekly habits and episodes, as far as the catalogue has enough. The rest are everyday.
        sequel_days: The fewest and most days between an episode's opening and its first sequel.
        late_share: The share of rows that post one to three days late; others post at once.
        refund_share: The share of everyday purchases that are refunded some days later.
        shuffled: Put each episode's opening in random order, which leaves every aggregate as
            it was and removes all that the order tells.
    """

    customers: int = 2_000
    days: int = 365
    rows_per_customer: float = 100
    start: date = date(2025, 1, 6)
    seed: int = 0
    bill_share: float = 0.15
    habit_share: float = 0.2
    episode_share: float = 0.15
    sequel_days: tuple[int, int] = (2, 6)
    late_share: float = 0.15
    refund_share: float = 0.02
    merchants_per_category: int = 12
    shuffled: bool = False

    def __post_init__(self) -> None:
        shares = (self.bill_share, self.habit_share, self.episode_share)
        rules = {
            "customers and days must be at least 1": min(self.customers, self.days) >= 1,
            f"rows_per_customer must be above 0 and at most {MAX_ROWS_PER_DAY} a day": (
                0 < self.rows_per_customer <= MAX_ROWS_PER_DAY * self.days
            ),
            "bill_share, habit_share and episode_share must be at least 0 and sum to at most 1": (
                min(shares) >= 0 and sum(shares) <= 1
            ),
            "sequel_days must be (fewest, most), from 1": (
                1 <= self.sequel_days[0] <= self.sequel_days[1]
            ),
            f"merchants_per_category must be from 1 to {MAX_MERCHANTS:,}": (
                1 <= self.merchants_per_category <= MAX_MERCHANTS
            ),
        }
        for rule, holds in rules.items():
            if not holds:
                raise ThemecastError(f"Cannot simulate this bank: {rule}.")

    @property
    def end(self) -> date:
        """The day after the last simulated day."""
        return self.start + timedelta(days=self.days)

    @property
    def daily_rate(self) -> float:
        """Mean purchases per customer and day."""
        return self.rows_per_customer / self.days


# Fixed before any model was run on it: do not tune it to a result.
ORDER_MATTERS = Bank(
    customers=2_000,
    days=252,
    rows_per_customer=150,
    seed=7,
    bill_share=0.08,
    habit_share=0.12,
    episode_share=0.5,
    sequel_days=(2, 6),
    late_share=0.0,
)
