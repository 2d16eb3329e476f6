"""What is known about some customers on the day, and which campaigns are open to each."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast import hash_random
from themecast.allocation.rules.pairs import Pairs
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.rules.slots import LocalDays, bits_of
from themecast.ingest.text import flags, key
from themecast.subjects.scores import MERCHANT_SCORES, Rows, ScoredCustomers, SubjectScores

_SENT = pa.struct([("campaign", pa.string()), ("channel", pa.string()), ("days", pa.int32())])

FACTS = pa.schema(
    [
        ("customer_id", pa.string()),
        ("identity", pa.int64()),  # a hash of the id
        ("probabilities", pa.list_(pa.float32())),  # see Rulebook.scoring; NaN for a product held
        ("merchant_scores", MERCHANT_SCORES),
        ("expected_spends", pa.list_(pa.float32())),  # like `probabilities`
        ("model_version", pa.string()),
        ("is_fallback", pa.bool_()),
        (
            "meets",
            pa.list_(pa.int16()),
        ),  # positions of the targeted campaigns whose audience it is in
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
        if (keys[1:] < keys[:-1]).any():
            order = np.argsort(keys)
            keys, table = keys[order], table.take(order)
        self.book, self.keys, self.table = book, keys, table.combine_chunks()

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def pairs(self) -> Pairs:
        """Each running campaign with each customer of its audience."""
        book, lists = self.book, self.table["meets"].combine_chunks()
        rows, campaigns = (
            pc.list_parent_indices(lists).to_numpy(),
            pc.list_flatten(lists).to_numpy(),
        )
        counts = (book.running & book.targeted)[campaigns]
        return Pairs.of(len(self), book.running & ~book.targeted, rows[counts], campaigns[counts])

    @cached_property
    def scorer(self) -> ScoredCustomers:
        return scorer_of(self.table, self.book)

    def scores_of(self, campaign: int, rows: Rows = slice(None)) -> np.ndarray:
        """(rows,): 0 for a campaign without a subject, and for a product held."""
        return np.fmax(self.scorer(self.book.subject_of[campaign], rows), 0)

    @cached_property
    def scores(self) -> np.ndarray:
        """(pairs,): as `scores_of`."""
        return np.fmax(self._raw_scores, 0)

    @property
    def may_hold(self) -> np.ndarray:
        """(pairs,) Boolean: they hold its product, or their holdings are unknown."""
        return np.isnan(self._raw_scores)

    @cached_property
    def _raw_scores(self) -> np.ndarray:
        scores = np.zeros(len(self.pairs), np.float32)
        for at, its, rows in self.pairs.by_campaign():
            scores[its] = self.scorer(self.book.subject_of[at], rows)
        return scores

    def payments(self, campaign: int, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """What a conversion earns, (rows,); and each offer's reward for it, (offers, rows).

        Where no amount is a share of spend, one column serves for all rows.
        """
        terms = self.book.terms[campaign]
        if any(payment.share for payment in terms):
            spends = self.scorer.mean_spend(self.book.subject_of[campaign], rows)
            amounts = np.array([payment.expected(spends) for payment in terms]).round(6)
        else:
            amounts = np.array([[payment.fixed] for payment in terms])
        return amounts[0], amounts[1:]

    @cached_property
    def days(self) -> LocalDays:
        return LocalDays.of(self.table, self.book.conf, self.book.as_of)

    @cached_property
    def consent(self) -> np.ndarray:
        """(channels, customers) Boolean."""
        return bits_of(self.table["consent"].to_numpy(), len(self.book.channels)).T.copy()

    @cached_property
    def holdout(self) -> np.ndarray:
        """(customers,) Boolean."""
        return self._held_out("", self.book.conf.holdout, slice(None))

    def held_out_of(self, campaign: int, rows: Rows = slice(None)) -> np.ndarray:
        """(rows,) Boolean: whether each is in the campaign's own holdout."""
        settings = self.book.campaigns[campaign]
        return self._held_out(settings.all_names[0], settings.holdout, rows)

    @cached_property
    def campaign_holdouts(self) -> np.ndarray:
        """(pairs,) Boolean."""
        held = np.zeros(len(self.pairs), bool)
        for at, its, rows in self.pairs.by_campaign(self.book.each("holdout") > 0):
            held[its] = self.held_out_of(at, rows)
        return held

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
            "mean_score": self.scorer.mean(),
            "messages_last_week": self.messages_last_week,
        }
        for at, name in enumerate(self.book.conf.bandits.context):
            columns[name] = pc.list_element(self.table["context"], at).to_numpy()
        return {name: values.astype(np.float32) for name, values in columns.items()}

    def listed(self, column: str) -> np.ndarray:
        """(pairs,) Boolean, from a column of campaign names."""
        lists = self.table[column].combine_chunks()
        rows, names = pc.list_parent_indices(lists).to_numpy(), pc.list_flatten(lists)
        marked = self.pairs.marked(rows, _positions(names, self.book.positions))
        for_all = np.bincount(rows[flags(pc.equal(names, ""))], None, len(self)) > 0
        return marked | self.pairs.of_customers(for_all)

    def _held_out(self, campaign: str, share: float, rows: Rows) -> np.ndarray:
        """The same customers on every day; a larger share keeps those of a smaller one."""
        identities = self.table["identity"].to_numpy()[rows]
        if not share:
            return np.zeros(len(identities), bool)
        return hash_random.uniform("holdout", key(campaign), identities) < share


def scorer_of(table: pa.Table, book: Rulebook) -> ScoredCustomers:
    """For rows of `FACTS`."""
    return (book.scoring or SubjectScores.plain(book.subjects)).of(table)


def _positions(texts: pa.Array, known: Mapping[str, int]) -> np.ndarray:
    coded = texts.dictionary_encode()
    positions = [known.get(key(text), -1) for text in coded.dictionary.to_pylist()]
    return np.array(positions, int)[coded.indices.to_numpy()]
