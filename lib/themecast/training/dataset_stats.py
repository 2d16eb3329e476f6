"""One pass over the shards, for what a fit must know first: its vocabularies and its days."""

from __future__ import annotations

import hashlib
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from themecast.errors import ThemecastError
from themecast.features.point_in_time import NEVER, PointInTimeEvents
from themecast.features.ragged import pack
from themecast.models import attributes
from themecast.models.base import Card
from themecast.models.vocabulary import Vocabulary
from themecast.training.examples import Examples
from themecast.training.fit_population import fit_population
from themecast.training.shards import Shards
from themecast.training.splits import Split
from themecast.training.workers import Worker

_MAX_MERCHANTS = 1_000_000
_MAX_LAG = 14
"""A row that is later than this is a back load, not a slow posting."""
_SETTLED = 0.98
_SAMPLE = 200_000


@dataclass(frozen=True)
class DatasetStats:
    """What the shards hold. Its size grows with the themes and merchants, not the customers."""

    theme_counts: dict[str, int]
    merchant_customers: Counter[int]
    """How many customers each of the commonest merchants has."""
    settling_days: int
    """How long after its day nearly every purchase has been posted."""
    attributes: tuple[attributes.Attribute, ...]
    digest: str
    """Changes with the purchases."""

    @classmethod
    def of(cls, shards: Shards) -> DatasetStats:
        themes: Counter[str] = Counter()
        merchants: Counter[int] = Counter()
        lags, digest = np.zeros(_MAX_LAG + 1), hashlib.sha256()
        described: tuple[attributes.Attribute, ...] = ()
        for number in range(len(shards)):
            timeline = shards.timeline(number)
            final = timeline.until == NEVER
            events = timeline.events.where(final)
            ids, counts = np.unique(events.values["theme"], return_counts=True)
            themes.update(
                {timeline.theme_names[i]: int(n) for i, n in zip(ids, counts, strict=True)}
            )
            merchants.update(_customers_by_merchant(events.rows, events.values["merchant"]))
            if len(merchants) > 2 * _MAX_MERCHANTS:
                merchants = Counter(dict(merchants.most_common(_MAX_MERCHANTS)))
            lag = (timeline.known - timeline.days - 1)[final]
            lags += np.bincount(lag[lag <= _MAX_LAG], minlength=len(lags))
            for column in (timeline.known, events.values["time"], events.values["mills"]):
                digest.update(column.tobytes())
            described = described or _attributes(timeline, shards.end)
        settling_days = int(np.searchsorted(lags.cumsum(), _SETTLED * lags.sum()))
        return cls(dict(themes), merchants, settling_days, described, digest.hexdigest())

    def commonest_merchants(self, limit: int, least_customers: int) -> np.ndarray:
        """Their ids, sorted."""
        ranked = sorted(
            (-n, id_) for id_, n in self.merchant_customers.items() if n >= least_customers
        )
        return np.sort(np.array([id_ for _, id_ in ranked[:limit]], np.int64))

    def examples(self, shards: Shards, split: Split, window_days: int, seed: int) -> Examples:
        """The cutoffs of a split whose labels are in: a purchase not yet posted is no negative.

        A history too short to wait that long waits as long as it can.
        """
        spare = split.end - split.start - 2 * window_days - 1
        end = split.end - max(0, min(self.settling_days, spare))
        train_end = min(split.train_end, end - window_days)
        training = range(split.start + 1, train_end - window_days + 1)
        return Examples(
            shards, window_days, training, range(train_end, end - window_days + 1), seed
        )

    def card(self, name: str, examples: Examples, parameters: dict[str, Any]) -> Card:
        """A new model's card, with the shares and rates of a sample of the examples."""
        vocabulary = Vocabulary.of_commonest(self.theme_counts, parameters["max_themes"])
        width, total, drawn = len(vocabulary), 0.0, 0
        shares, windows = np.zeros(width), np.zeros(width)
        for labels, cutoffs, _ in examples.draw(examples.all_days, Worker()):
            outcomes = labels.at(cutoffs.customers, cutoffs.as_of)
            columns = vocabulary.columns(labels.timeline.theme_names)[outcomes.events["theme"]]
            shares += np.bincount(columns, outcomes.shares, width)
            windows += np.bincount(
                np.unique(pack(outcomes.rows, columns)) & 0xFFFF, minlength=width
            )
            total, drawn = total + float(cutoffs.weights.sum()), drawn + outcomes.size
            if drawn >= _SAMPLE:
                break
        if not shares.any():
            raise ThemecastError(
                "Too little data to train: it needs customers who were known to have bought on "
                "one day and who bought again later. Load more history, or use a later day."
            )
        return Card(
            name,
            vocabulary,
            examples.window_days,
            examples.shards.retention,
            popularity=tuple(((shares + 0.5) / (shares + 0.5).sum()).tolist()),
            base_rates=tuple(((windows + 0.5) / (total + 1)).tolist()),
            attributes=() if name == "frequency" else self.attributes,
            parameters=parameters,
            population=fit_population(
                examples.shards, vocabulary, parameters.get("holidays", "auto")
            ),
        )


def _customers_by_merchant(customers: np.ndarray, merchants: np.ndarray) -> dict[int, int]:
    pairs = np.unique(pack(merchants, customers, 32)[merchants != 0])
    ids, counts = np.unique(pairs >> 32, return_counts=True)
    return dict(zip(ids.tolist(), counts.tolist(), strict=True))


def _attributes(timeline: PointInTimeEvents, as_of: int) -> tuple[attributes.Attribute, ...]:
    if timeline.attributes is None:
        return ()
    return attributes.describe(
        timeline.at(np.arange(len(timeline)), as_of, events=False).attributes
    )
