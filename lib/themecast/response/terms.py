"""The model's parameters and their priors.

A customer converts at the sum of two rates: their own, and the one that a message causes. The log
of each is a sum of terms. A term gives every level of a factor, such as each channel, coefficients
for some columns. Levels share a prior variance, so they are pooled until evidence parts them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from themecast.response.inputs import OWN, RECENT_MESSAGES, ResponseInputs

BASE, LIFT = 0, 1
ALL = ("all", "")
OF_CAMPAIGN = ("scored_by", "campaign", "offer", "route", "no_theme")
"""The factors whose levels each belong to one campaign."""
NO_THEME_MARK = ": -"
"""Ends the label of a campaign that has no theme."""

_TRAITS, _BUMPS, _SHAPE = "traits", "traits (shape)", "score (shape)"
# The prior deviation of each term's coefficients, by the kind of column.
_DEVIATIONS: dict[tuple[int, str], dict[str, float]] = {
    (BASE, "all"): {"one": 0.3, "score": 0.3, _SHAPE: 0.1, "drift": 0.1, "day": 0.15}
    | {_TRAITS: 0.03, _BUMPS: 0.015},
    (BASE, "scored_by"): {"one": 0.2, "score": 0.1, "drift": 0.05},
    # A message can also scale the customer's own rate, which is how it does harm.
    (BASE, "sent"): {"one": 0.1, _TRAITS: 0.03},
    (LIFT, "all"): {"one": 1.2, "score": 0.35, _SHAPE: 0.12, "position": 0.08, "drift": 0.15}
    | {"clicks of who": 0.4, "clicks of how": 0.4, _TRAITS: 0.3, _BUMPS: 0.2},
    (LIFT, "campaign"): {"one": 0.3, "score": 0.1, "drift": 0.08, _SHAPE: 0.1, _TRAITS: 0.05},
    (LIFT, "offer"): {"one": 0.5, "score": 0.1, "drift": 0.08, _TRAITS: 0.08},
    (LIFT, "channel"): {"one": 0.4, "score": 0.05, "drift": 0.12, "pending": 0.9}
    | {_TRAITS: 0.12, _BUMPS: 0.05},
    (LIFT, "send_window"): {"one": 0.3, "drift": 0.15, "pending": 0.6, _TRAITS: 0.08},
    (LIFT, "placement"): {"one": 0.2, "position": 0.04, _TRAITS: 0.04},
    (LIFT, "timing"): {"one": 0.07},
    (LIFT, "route"): {"one": 0.07},
    # With no theme there is no score, so the level and the traits have everything to explain.
    (BASE, "no_theme"): {"one": 1.5, _TRAITS: 0.3, _BUMPS: 0.15},
    (LIFT, "no_theme"): {"one": 1.0, _TRAITS: 0.2},
}
# With no evidence, a message adds a fifth to a typical chance, and its rate grows more slowly
# than the customer's own. It adds less further down a carousel, and more where clicks are many.
_MEANS = {"one": -3.5, "score": 0.65, "position": -0.05, "clicks of who": 0.7, "clicks of how": 0.8}
_FATIGUE = -0.1
_NEVER_POOLED = ("all", "sent", "no_theme")
_WIDE_BUDGET = 400
"""The parameters that a factor may spend on traits. Levels with the most evidence get them."""

Level = tuple[str, str]
"""A factor and one of its levels."""


class Cell(NamedTuple):
    """What some trials have in common. What is empty is unknown, or does not apply."""

    scored_by: str
    sent: bool
    campaign: str = ""
    offer: str = ""
    channel: str = ""
    send_window: str = ""
    placement: str = ""

    def levels(self) -> list[Level]:
        unscored = [("no_theme", self.scored_by)] * self.scored_by.endswith(NO_THEME_MARK)
        if not self.sent:
            return [ALL, ("scored_by", self.scored_by), *unscored]
        parts = {
            "scored_by": [self.scored_by],
            "sent": ["yes"],
            "campaign": [self.campaign],
            "offer": [self.campaign, self.offer],
            "channel": [self.channel],
            "send_window": [self.send_window],
            "placement": [self.placement],
            "timing": [self.channel, self.send_window],
            "route": [self.campaign, self.channel],
        }
        named = ((name, "\t".join(its)) for name, its in parts.items() if all(its))
        return [ALL, *named, *unscored]


@dataclass(frozen=True)
class Terms:
    """The arrays are (parameters,), in the order of `levels`."""

    levels: tuple[Level, ...]
    level: np.ndarray
    side: np.ndarray
    """BASE or LIFT."""
    column: np.ndarray

    @cached_property
    def _positions(self) -> dict[Level, int]:
        return {level: at for at, level in enumerate(self.levels)}

    def of_cell(self, cell: Cell) -> list[int]:
        """The positions in `levels` that apply. A level that was never seen adds nothing."""
        if cell not in self._of_cells:
            known = self._positions
            self._of_cells[cell] = [known[level] for level in cell.levels() if level in known]
        return self._of_cells[cell]

    @cached_property
    def _of_cells(self) -> dict[Cell, list[int]]:
        return {}

    def of_factors(self, *factors: str) -> np.ndarray:
        """(parameters,) Boolean."""
        return np.array([factor in factors for factor, _ in self.levels])[self.level]

    def coefficients(
        self, cells: Sequence[Cell], values: np.ndarray, side: int, columns: int
    ) -> np.ndarray:
        """(cells, draws, columns), from (draws, parameters) values."""
        wanted = [self.of_cell(cell) for cell in cells]
        result = np.zeros((len(cells), columns, len(values)), np.float32)
        for level in sorted({level for levels in wanted for level in levels}):
            if (its := self._parameters.get((level, side))) is not None:
                rows = [[at] for at, levels in enumerate(wanted) if level in levels]
                result[rows, self.column[its]] += values[:, its].T
        return result.transpose(0, 2, 1)

    @cached_property
    def _parameters(self) -> dict[tuple[int, int], slice]:
        """By level and side, in whose order they lie."""
        blocks, starts, sizes = np.unique(
            2 * self.level + self.side, return_index=True, return_counts=True
        )
        return {
            divmod(int(b), 2): slice(at, at + n)
            for b, at, n in zip(blocks, starts, sizes, strict=True)
        }

    def take(self, keep: np.ndarray) -> Terms:
        return Terms(self.levels, self.level[keep], self.side[keep], self.column[keep])


@dataclass(frozen=True)
class Prior:
    """(parameters,) each."""

    mean: np.ndarray
    deviation: np.ndarray
    group: np.ndarray
    """Parameters of a group share a variance that is estimated; -1 where it is fixed."""

    def take(self, keep: np.ndarray) -> Prior:
        return Prior(self.mean[keep], self.deviation[keep], self.group[keep])


def lay_out(
    cells: Iterable[tuple[Cell, float]], inputs: ResponseInputs, seeds: Mapping[Level, float]
) -> tuple[Terms, Prior]:
    """The parameters for these cells, each given with its number of conversions.

    Args:
        seeds: Prior means for some levels' own effects.
    """
    evidence: dict[Level, float] = {ALL: 0}
    for cell, conversions in cells:
        for level in cell.levels():
            evidence[level] = evidence.get(level, 0) + conversions
    levels = sorted(evidence, key=lambda level: (level[0], -evidence[level], level[1]))
    names = [*OWN, *inputs.groups]
    kinds = [
        *OWN,
        *(_BUMPS if " × " not in n and n.endswith("(shape)") else _TRAITS for n in inputs.groups),
    ]
    # Fatigue is one term. Held-out customers get no messages, so it has none in their own rate.
    is_recent = [False] * len(OWN) + [RECENT_MESSAGES in made_of for made_of in inputs.sources]
    counts = Counter(kinds)

    @cache
    def columns_of(factor: str, is_alone: bool, is_wide: bool) -> list[tuple[int, int, float]]:
        """The side, column and prior deviation of each of such a level's parameters."""
        return [
            (side, column, deviation)
            for side, (column, kind) in product((BASE, LIFT), enumerate(kinds))
            if (deviation := _DEVIATIONS.get((side, factor), {}).get(kind)) is not None
            and not (is_alone and kind != "pending")
            and not (kind in (_TRAITS, _BUMPS, _SHAPE) and not is_wide)
            and not (is_recent[column] and (side, factor) != (LIFT, "all"))
        ]

    siblings, ranks = Counter(map(_family, levels)), Counter[str]()
    rows, groups = [], dict[tuple[int, str, str], int]()
    for at, (factor, name) in enumerate(levels):
        # An only level says nothing that the level above it does not.
        is_alone = factor not in _NEVER_POOLED and siblings[_family((factor, name))] == 1
        ranks[factor] += not is_alone
        is_wide = ranks[factor] * (counts[_TRAITS] + 8) <= _WIDE_BUDGET
        for side, column, deviation in columns_of(factor, is_alone, is_wide):
            kind = kinds[column]
            mean = seeds.get((factor, name), 0) * (kind == "one")
            if (side, factor) == (LIFT, "all"):
                mean = _FATIGUE if names[column] == RECENT_MESSAGES else _MEANS.get(kind, 0)
            is_fixed = factor in _NEVER_POOLED and counts[kind] == 1 and column < len(OWN)
            group = groups.setdefault((side, factor, names[column]), len(groups))
            rows.append((at, side, column, mean, deviation, -1 if is_fixed else group))
    level_of, side_of, column_of, means, spread, group_of = map(np.array, zip(*rows, strict=True))
    return Terms(tuple(levels), level_of, side_of, column_of), Prior(means * 1.0, spread, group_of)


def _family(level: Level) -> tuple[str, str]:
    """An offer is compared with its campaign's other offers; any other level with its factor's."""
    factor, name = level
    return factor, name.split("\t")[0] if factor == "offer" else ""
