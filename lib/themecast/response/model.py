"""A fitted response model: its predictions, and how it is stored."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from io import BytesIO

import numpy as np
import pyarrow as pa

from themecast.bandits.bandit import Arm
from themecast.response.inputs import (
    OWN,
    RECENT_MESSAGES,
    SCORE,
    ResponseInputs,
    log_hazard,
    score_columns,
)
from themecast.response.terms import BASE, LIFT, Cell, Terms
from themecast.response.traits import Traits

DRAWS = 64
MODE, DRAWN = slice(0, 1), slice(1, None)
"""Rows of `ResponseModel.values`."""
TEMPER = 0.3
_TIRING = 3.0
_FEWEST = 30
_HIGHEST_LOG_RATE = 4.0


@dataclass(frozen=True)
class ResponseModel:
    inputs: ResponseInputs
    terms: Terms
    values: np.ndarray
    """(1 + DRAWS, parameters): the posterior's mode, and then draws from it."""
    evidence: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """By campaign: its trials that were sent, were held out, and converted."""
    tried: Mapping[str, int] = field(default_factory=dict)
    """By campaign: its sends, also where their conversions cannot be seen."""

    @cached_property
    def is_measured(self) -> bool:
        """Whether there are enough messages, holdouts and conversions for more than the prior."""
        totals = np.sum([[0, 0, 0], *self.evidence.values()], axis=0)
        return bool((totals >= _FEWEST).all())

    def has_measured(self, campaign: str) -> bool:
        """Likewise, for a campaign's own trials. It may have had no conversion."""
        return min(self.evidence.get(campaign, [0])[:2]) >= _FEWEST

    @cached_property
    def tempered(self) -> np.ndarray:
        """The draws that choose arms. Whole draws of so many terms would explore for months."""
        return self.values[MODE] + TEMPER * (self.values[DRAWN] - self.values[MODE])

    def fatigue(self) -> float:
        """The share of its effect that a message loses to one more in the week before.

        It is the least that the evidence clearly shows, so 0 at first.
        """
        counts = self.encode({RECENT_MESSAGES: pa.array([0.0, _TIRING])}, 2)
        found = self.coefficients([Cell("", True)], LIFT, self.values[DRAWN])[0, :, len(OWN) :]
        losses = -np.expm1(found @ (counts[:, 1] - counts[:, 0]) / _TIRING)
        return max(float(losses.mean() - losses.std()), 0) * self.is_measured

    def encode(self, traits: Traits, rows: int) -> np.ndarray:
        """(columns, rows), for `predict`."""
        return self.inputs.encode(traits, rows)

    def predict(self, customers: np.ndarray, scores: np.ndarray) -> ResponsePrediction:
        """For encoded customers, and their (rows,) chances of converting without a message."""
        offset = log_hazard(scores)
        return ResponsePrediction(self, customers, offset, score_columns(offset))

    def slots(self, customers: np.ndarray, slots: Sequence[Arm], values: np.ndarray) -> np.ndarray:
        """(slots, draws, rows): what each adds to `ResponsePrediction.lift`, whatever is sent."""
        names = list(dict.fromkeys(name for name, _ in slots))
        cells = [Cell("", True, placement=name) for name in ("", *names)]
        found = self.coefficients(cells, LIFT, values)
        own = found[1:] - found[0]
        tops = own[..., :1] + own[..., len(OWN) :] @ customers
        fades, result = found[1:, :, OWN.index("position"), None], []
        for name, position in slots:
            result.append(tops[names.index(name)] + fades[names.index(name)] * (int(position) - 1))
        return np.array(result).reshape(len(slots), len(values), customers.shape[1])

    def coefficients(self, cells: Sequence[Cell], side: int, values: np.ndarray) -> np.ndarray:
        """(cells, draws, columns)."""
        return self.terms.coefficients(cells, values, side, len(OWN) + len(self.inputs.groups))

    def to_bytes(self) -> bytes:
        """JSON and plain arrays, never a pickle."""
        card = json.dumps([asdict(self.inputs), self.terms.levels, self.evidence, self.tried])
        terms, archive = self.terms, BytesIO()
        places = np.array([terms.level, terms.side, terms.column], np.int32)
        np.savez(archive, card=card, places=places, values=self.values)
        return archive.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes) -> ResponseModel:
        with np.load(BytesIO(stored), allow_pickle=False) as archive:
            inputs, levels, *counts = json.loads(str(archive["card"]))
            terms = Terms(tuple(map(tuple, levels)), *archive["places"])
            return cls(ResponseInputs.from_card(inputs), terms, archive["values"], *counts)


@dataclass(frozen=True)
class ResponsePrediction:
    """Some customers, each with a score."""

    model: ResponseModel
    customers: np.ndarray
    offset: np.ndarray
    of_score: np.ndarray

    def linear(self, coefficients: np.ndarray) -> np.ndarray:
        """(…, rows), from (…, columns)."""
        flat = coefficients.reshape(-1, coefficients.shape[-1])
        result = flat[:, : len(SCORE)] @ self.of_score
        if len(self.customers):
            result += flat[:, len(OWN) :] @ self.customers
        return result.reshape(*coefficients.shape[:-1], len(self.offset))

    def unconverted(self, scored_by: str, values: np.ndarray) -> np.ndarray:
        """(2, draws, rows): the chance of no conversion at the customer's own rate.

        First without a message, and then with one, which may scale that rate.
        """
        cells = [Cell(scored_by, sent) for sent in (False, True)]
        logs = self.linear(self.model.coefficients(cells, BASE, values)) + self.offset
        return survival(logs)

    def lift(self, cells: Sequence[Cell], values: np.ndarray) -> np.ndarray:
        """(cells, draws, rows): the log of the rate that a message causes, atop a carousel."""
        return self.linear(self.model.coefficients(cells, LIFT, values))


def survival(log_rates: np.ndarray) -> np.ndarray:
    """The chance of no conversion at these rates."""
    return np.exp(-np.exp(np.minimum(log_rates, _HIGHEST_LOG_RATE)))


def added(unconverted: np.ndarray, lift: np.ndarray) -> np.ndarray:
    """What a message adds to the chance of converting, from both methods of the prediction."""
    return unconverted[0] - unconverted[1] * survival(lift)


def thompson_shares(gains: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """(rows, arms): how often each allowed arm gains most. It uses up (arms, draws, rows) gains."""
    if not allowed.all():
        gains += np.where(allowed.T, np.float32(0), np.float32(-np.inf))[:, None]
    wins = (gains == gains.max(axis=0)).sum(axis=1, dtype=np.int16).T
    return wins / wins.sum(axis=1, keepdims=True)
