"""What is known about some customers on the day, as arrays by campaign and channel."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast import hash_random
from themecast.allocation.choosing import Chances, chances
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.rules.slots import LocalDays, bits_of
from themecast.ingest.text import flags, key

_SENT = pa.struct([("campaign", pa.string()), ("channel", pa.string()), ("days", pa.int32())])

FACTS = pa.schema(
    [
        ("customer_id", pa.string()),
        ("identity", pa.int64()),  # a hash of the id
        ("probabilities", pa.list_(pa.float32())),  # by Rulebook.subjects; NaN for a product held
        ("model_version", pa.string()),
        ("is_fallback", pa.bool_()),
        ("fails", pa.list_(pa.string())),  # the campaigns whose eligibility condition is not met
        ("consent", pa.int64()),  # a bit for each of Rulebook.channels
        ("quiet", pa.int64()),  # a bit for each half hour of the customer's own quiet hours
        ("timezone", pa.string()),  # the customer's own; null for that of the settings
        ("suppressed", pa.list_(pa.string())),  # campaigns; "" stands for all
        ("converted", pa.list_(pa.string())),  # campaigns
        ("context", pa.list_(pa.float32())),  # bandits.context, then the response model's own
        ("attributes", pa.map_(pa.string(), pa.string())),  # for the response model
        ("history", pa.list_(_SENT)),  # `days` after today; 0 for what today's plan would replace
    ]
)
"""A row per customer. A null list is an empty one."""


@dataclass(frozen=True)
class ContactHistory:
    """Some customers' messages. A campaign or channel that no longer exists is -1."""

    customers: np.ndarray
    campaigns: np.ndarray
    channels: np.ndarray
    days: np.ndarray

    def where(self, keep: np.ndarray) -> "ContactHistory":
        return ContactHistory(*(column[keep] for column in vars(self).values()))


class Facts:
    """Rows of `FACTS`, in an order that depends on the day and on nothing else."""

    def __init__(self, table: pa.Table, book: Rulebook) -> None:
        keys = hash_random.bits(book.key, table["identity"].to_numpy())
        order = np.argsort(keys)
        self.book, self.keys = book, keys[order]
        self.table = table.take(order).combine_chunks()

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def scores(self) -> np.ndarray:
        """(customers, campaigns); 0 for a campaign without a subject, and for a product held."""
        return np.where(self.may_hold, np.float32(0), self._raw_scores)

    @cached_property
    def may_hold(self) -> np.ndarray:
        """(customers, campaigns) Boolean: they hold its product, or their holdings are unknown."""
        return np.isnan(self._raw_scores)

    @cached_property
    def _raw_scores(self) -> np.ndarray:
        subjects = self.book.subjects
        flat = pc.list_flatten(self.table["probabilities"]).to_numpy()
        by_subject = np.pad(flat.reshape(len(self), len(subjects)), [(0, 0), (0, 1)])
        return by_subject.take(
            [subjects.index(c.subject) if c.subject else -1 for c in self.book.campaigns], axis=1
        )

    @cached_property
    def days(self) -> LocalDays:
        return LocalDays.of(self.table, self.book.conf, self.book.as_of)

    @cached_property
    def chances(self) -> Chances:
        """What the response model expects with and without a message."""
        return chances(self, self.days.windows)

    @cached_property
    def consent(self) -> np.ndarray:
        """(customers, channels) Boolean."""
        return bits_of(self.table["consent"].to_numpy(), len(self.book.channels))

    @cached_property
    def holdout(self) -> np.ndarray:
        """(customers,) Boolean."""
        return self._held_out("", self.book.conf.holdout)

    @cached_property
    def campaign_holdouts(self) -> np.ndarray:
        """(customers, campaigns) Boolean."""
        campaigns = self.book.campaigns
        return np.column_stack([self._held_out(c.all_names[0], c.holdout) for c in campaigns])

    @cached_property
    def history(self) -> ContactHistory:
        lists = self.table["history"].combine_chunks()
        sent = pc.list_flatten(lists)
        channels = {key(name): at for at, name in enumerate(self.book.channels)}
        return ContactHistory(
            pc.list_parent_indices(lists).to_numpy(),
            _positions(sent.field("campaign"), self.book.positions),
            _positions(sent.field("channel"), channels),
            sent.field("days").to_numpy(),
        )

    @cached_property
    def messages_last_week(self) -> np.ndarray:
        days = self.history.days
        return np.bincount(self.history.customers[(days < 0) & (days >= -7)], None, len(self))

    @cached_property
    def context(self) -> dict[str, np.ndarray]:
        """What the bandits know of each customer, as (customers,) float32. NaN is missing."""
        columns = {
            "mean_score": self.scores.mean(axis=1),
            "messages_last_week": self.messages_last_week,
        }
        for at, name in enumerate(self.book.conf.bandits.context):
            columns[name] = pc.list_element(self.table["context"], at).to_numpy()
        return {name: values.astype(np.float32) for name, values in columns.items()}

    def listed(self, column: str) -> np.ndarray:
        """(customers, campaigns) Boolean, from a column of campaign names."""
        lists = self.table[column].combine_chunks()
        rows, names = pc.list_parent_indices(lists).to_numpy(), pc.list_flatten(lists)
        marked = np.zeros((len(self), len(self.book.campaigns) + 1), bool)
        marked[rows, _positions(names, self.book.positions)] = True
        marked[rows[flags(pc.equal(names, ""))]] = True
        return marked[:, :-1]

    def _held_out(self, campaign: str, share: float) -> np.ndarray:
        """The same customers on every day; a larger share keeps those of a smaller one."""
        if not share:
            return np.zeros(len(self), bool)
        return (
            hash_random.uniform("holdout", key(campaign), self.table["identity"].to_numpy()) < share
        )


def _positions(texts: pa.Array, known: Mapping[str, int]) -> np.ndarray:
    coded = texts.dictionary_encode()
    positions = [known.get(key(text), -1) for text in coded.dictionary.to_pylist()]
    return np.array(positions, int)[coded.indices.to_numpy()]
