"""What the simulated customers can buy, and the patterns in which they buy it. All invented."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import as_file, files

import numpy as np
import pyarrow as pa
from pyarrow import csv


@dataclass(frozen=True)
class CustomerType:
    """A segment: its share of customers, typical age and income, and the groups it favours."""

    name: str
    share: float
    age: int
    income: int
    favours: dict[str, float]


CUSTOMER_TYPES = (
    CustomerType("student", 0.14, 22, 14_000, {"learning": 5, "digital": 3, "city": 2, "car": 0.2}),
    CustomerType("urban", 0.24, 33, 52_000, {"dining": 2, "city": 3, "leisure": 2, "car": 0.3}),
    CustomerType("family", 0.27, 41, 61_000, {"family": 5, "food": 1.5, "home": 2, "car": 1.5}),
    CustomerType("traveller", 0.10, 44, 95_000, {"travel": 6, "dining": 1.5, "sport": 3}),
    CustomerType("trader", 0.09, 46, 48_000, {"work": 9, "car": 2.5, "home": 2}),
    CustomerType("retired", 0.16, 71, 29_000, {"home": 3, "health": 3, "digital": 0.2}),
)

# Categories paid on one day of every month, and visited on one day of every week.
BILLS = ("4814", "4900", "5815", "6300", "4899", "6513", "7997", "5968")
HABITS = ("5411", "5541", "5814", "5813", "4111", "5462", "5812")


@dataclass(frozen=True)
class Episode:
    """Purchases made in this order on one day, then sequels, one per later day."""

    opening: tuple[str, ...]
    sequels: tuple[str, ...]


# Each pair opens with the same categories in opposite orders, so that counts, spend and
# recency in days are equal and only the order tells which sequel follows.
EPISODES = (
    Episode(("4511", "7011"), ("6051", "5309")),  # flight, hotel: foreign spending
    Episode(("7011", "4511"), ("7512", "7523")),  # hotel, flight: a trip at home
    Episode(("5200", "5712"), ("5719",)),  # decorating, furniture: homewares
    Episode(("5712", "5200"), ("5261",)),  # furniture, decorating: the garden next
    Episode(("5651", "5661"), ("7230",)),  # clothes, shoes: a night out
    Episode(("5661", "5651"), ("5941",)),  # shoes, clothes: taking up a sport
    Episode(("5732", "5942"), ("8299",)),  # a computer, books: a course
    Episode(("5942", "5732"), ("5816",)),  # books, a computer: games
    Episode(("4112", "7922"), ("4121",)),  # train, tickets: a taxi
    Episode(("7922", "4112"), ("7991",)),  # tickets, train: sightseeing
)

_SYLLABLES = "BAR COL DEN FAL GOR HAL JUN KEL LOM MAR NOR PEL QUIN ROS SAL TOR VEN WIL YAR ZEL"
_ENDINGS = "A BY DON FORD IA LEY MONT O TON WICK"
MAX_MERCHANTS = 4_000


@dataclass(frozen=True)
class Categories:
    """One entry per merchant category; `appeal` is (customer types, categories)."""

    mcc: tuple[str, ...]
    label: tuple[str, ...]
    amount: np.ndarray
    hour: np.ndarray
    appeal: np.ndarray

    def index(self, codes: tuple[str, ...]) -> np.ndarray:
        """The positions of some MCC codes."""
        return np.array([self.mcc.index(code) for code in codes])


@cache
def categories() -> Categories:
    """The categories of `categories.csv`."""
    with as_file(files(__package__) / "categories.csv") as path:
        options = csv.ConvertOptions(column_types={"mcc": pa.string()})
        table = csv.read_csv(path, convert_options=options).to_pydict()
    favour = [[kind.favours.get(group, 1) for group in table["group"]] for kind in CUSTOMER_TYPES]
    return Categories(
        mcc=tuple(table["mcc"]),
        label=tuple(table["label"]),
        amount=np.array(table["amount"], float),
        hour=np.array(table["hour"], float),
        appeal=np.array(favour) * table["popularity"],
    )


@cache
def merchant_names(per_category: int) -> pa.Array:
    """Invented names; merchant m of category c is at c * per_category + m."""
    syllables = _SYLLABLES.split()
    words = [a + b + end for a in syllables for b in syllables for end in _ENDINGS.split()]
    return pa.array(
        f"{words[(category * 131 + merchant * 977) % MAX_MERCHANTS]} {label}"
        for category, label in enumerate(categories().label)
        for merchant in range(per_category)
    )
