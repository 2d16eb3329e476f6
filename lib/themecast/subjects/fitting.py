"""From the campaigns' subjects and a sample of histories to the day's `SubjectScores`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from themecast.config.subjects import Subject
from themecast.features.events import MILLS, days_of
from themecast.features.ragged import Ragged, pack
from themecast.subjects.any_of import fit_dependence
from themecast.subjects.merchants import MerchantModel, fit_merchants
from themecast.subjects.scores import MERCHANT_SCORES, Formula, Member, SubjectScores
from themecast.subjects.segments import SEGMENTS
from themecast.subjects.visits import Visits

_LOOK_BACK = 84
_SLOT = 0xFFFF_FFFF
"""The bits of a key that hold the customer and the window."""


@dataclass(frozen=True)
class PurchaseSample:
    """Some customers' latest purchases, as they were known when a day began."""

    events: Ragged
    day: int
    window: int
    late_days: int = 0


def needs_sample(subjects: Iterable[Subject]) -> bool:
    return any(subject.merchants or len(subject.themes) > 1 for subject in subjects)


def fit_subjects(
    subjects: Iterable[Subject],
    chances: Sequence[str],
    sample: PurchaseSample,
    theme_ids: Mapping[str, int],
    merchant_ids: Mapping[str, int],
) -> tuple[SubjectScores, MerchantModel | None]:
    """The model, if there is one, gives the columns that follow `chances`: see `merchant_columns`.

    Args:
        chances: The themes and products that have a column. A list's other themes add nothing.
    """
    model, members = None, {}
    if merchant_ids:
        visits, ids = Visits.of(sample.events), list(merchant_ids.values())
        model = fit_merchants(visits, ids, sample.day, sample.window, sample.late_days)
        columns = len(chances) + SEGMENTS + np.searchsorted(model.appetite_themes, model.themes)
        members = {
            merchant: Member(column, merchant, tuple(appeal))
            for merchant, column, appeal in zip(
                model.ids.tolist(), columns.tolist(), model.appeal.tolist(), strict=True
            )
        }
    by_theme, by_merchant = _Periods(sample, "theme"), _Periods(sample, "merchant")
    column_of, formulas = {name: at for at, name in enumerate(chances)}, {}
    for subject in set(subjects):
        themes = [theme for theme in subject.themes if theme in column_of]
        if subject.merchants:
            ids = sorted({merchant_ids[name] for name in subject.merchants})
            own = tuple(members[one] for one in ids)
            formula = Formula(own, by_merchant.dependence(ids), by_merchant.mean_spend(ids))
        elif themes and len(subject.themes) > 1:
            dependence = by_theme.dependence([theme_ids.get(theme, 0) for theme in themes])
            formula = Formula(tuple(Member(column_of[theme]) for theme in themes), dependence)
        else:
            continue
        formulas[str(subject.name)] = formula
    return SubjectScores(tuple(chances), formulas), model


def merchant_columns(model: MerchantModel, events: Ragged) -> tuple[pa.Array, pa.Array]:
    """The numbers that end each customer's `probabilities`, and their `merchant_scores`."""
    visits = Visits.of(events)
    numbers, rows, rates = model.predict(visits)
    ends = np.arange(len(events) + 1, dtype=np.int32)
    visited = pa.StructArray.from_arrays(
        [visits.merchant[rows], rates.astype(np.float32)], fields=list(MERCHANT_SCORES.value_type)
    )
    offsets = np.searchsorted(visits.customer[rows], ends).astype(np.int32)
    return (
        pa.ListArray.from_arrays(ends * numbers.shape[1], numbers.astype(np.float32).ravel()),
        pa.ListArray.from_arrays(offsets, visited),
    )


class _Periods:
    """In which of the last windows each customer bought each theme, or at each merchant."""

    def __init__(self, sample: PurchaseSample, field: str) -> None:
        events = sample.events
        ages = days_of(events.values).max(initial=0) - days_of(events.values)
        self._count = max(min(ages.max(initial=0) + 1, _LOOK_BACK) // sample.window, 1)
        is_recent = ages < self._count * sample.window
        slots = (events.rows * self._count + ages // sample.window)[is_recent]
        keys = pack(events.values[field][is_recent], slots, 32)
        self._keys, which = np.unique(keys, return_inverse=True)
        self._spends = np.bincount(which, events.values["mills"][is_recent] / MILLS)

    def mean_spend(self, members: Sequence[int]) -> float:
        """In a window with a purchase of any. Everyone's typical one counts as one more."""
        spans = self._spans(members)
        bought = np.unique(np.concatenate([self._keys[span] & _SLOT for span in spans]))
        total = sum(self._spends[span].sum() for span in spans)
        return float(total + self._typical_spend) / (len(bought) + 1)

    @cached_property
    def _typical_spend(self) -> float:
        return float(np.median(self._spends)) if len(self._spends) else 0.0

    def _spans(self, members: Sequence[int]) -> list[slice]:
        ends = np.searchsorted(self._keys, [(one << 32, (one + 1) << 32) for one in members])
        return [slice(first, stop) for first, stop in ends]

    def dependence(self, members: Sequence[int]) -> float:
        if len(members) < 2:
            return 0.0
        slots = [self._keys[span] & _SLOT for span in self._spans(members)]
        bought = np.unique(np.concatenate(slots))
        customers = np.unique(bought // self._count)
        each = [
            np.bincount(np.searchsorted(customers, own // self._count), minlength=len(customers))
            for own in slots
        ]
        return fit_dependence(np.array(each), len(bought), self._count)
