"""The T-learner and the DR-learner on XGBoost: what a message adds to the chance of converting."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xgboost
from scipy.special import expit, logit

from themecast import hash_random
from themecast.causal.examples import UpliftInputs
from themecast.models.attributes import Attribute
from themecast.response.traits import Traits

LEARNERS = ("t_learner", "dr_learner")

_SETTINGS = {
    "max_depth": 4,
    "eta": 0.15,
    "min_child_weight": 10,
    "lambda": 20,
    "max_bin": 64,
    "nthread": 1,
}
_MOST_TREES, _PATIENCE = 150, 8
_VALIDATION_SHARE = 0.2
_SURE = 1e-4
_LEAST_OVERLAP = 0.01


class UpliftArrays(NamedTuple):
    """Examples as arrays. `matrix` comes from `UpliftInputs`."""

    customers: np.ndarray
    matrix: np.ndarray
    sent: np.ndarray
    converted: np.ndarray

    def where(self, keep: np.ndarray) -> UpliftArrays:
        return UpliftArrays(*(column[keep] for column in self))


class Nuisance(NamedTuple):
    """(rows,) chances each, from models that did not learn from those rows' customers."""

    sent: np.ndarray
    without: np.ndarray
    """Of converting without the message."""
    with_message: np.ndarray

    def where(self, keep: np.ndarray) -> Nuisance:
        return Nuisance(*(column[keep] for column in self))


@dataclass(frozen=True)
class Learner:
    """The T-learner has a booster for each arm; the DR-learner has one, for the effect."""

    name: str
    boosters: tuple[xgboost.Booster, ...]

    def effects(self, matrix: np.ndarray) -> np.ndarray:
        if self.name == "dr_learner":
            return self.boosters[0].inplace_predict(matrix).clip(-1, 1)
        without, with_message = _chances(self.boosters, matrix)
        return with_message - without


@dataclass(frozen=True)
class UpliftModel:
    """A learner with all that it needs to serve allocation."""

    learner: Learner
    inputs: UpliftInputs
    effect_per_score: float
    """A campaign that it has not learnt keeps the order of its scores, on the others' scale."""

    def effects(self, campaigns: Sequence[str], scores: np.ndarray, traits: Traits) -> np.ndarray:
        """(customers, campaigns) float32, as are the scores. A trait that is gone is missing."""
        effects, columns = (scores * self.effect_per_score).astype(np.float32), {}
        for trait in self.inputs.traits:
            kind, given = pa.string() if trait.levels else pa.float32(), traits.get(trait.name)
            is_alike = given is not None and pa.types.is_string(given.type) == bool(trait.levels)
            columns[trait.name] = given if is_alike else pa.nulls(len(scores), kind)
        encoded = self.inputs.encode(pa.table(columns), len(scores))
        for at, name in enumerate(campaigns):
            if name in self.inputs.campaigns and len(scores):
                matrix = self.inputs.matrix(np.array(name), scores[:, at], encoded)
                effects[:, at] = self.learner.effects(matrix)
        return effects

    def dump(self) -> tuple[str, list[bytes]]:
        """A JSON card, and the boosters in XGBoost's own format."""
        card = {"learner": self.learner.name, "effect_per_score": self.effect_per_score}
        boosters = [bytes(booster.save_raw("ubj")) for booster in self.learner.boosters]
        return json.dumps(card | asdict(self.inputs)), boosters

    @classmethod
    def load(cls, card: str, boosters: Sequence[bytes]) -> UpliftModel:
        given = json.loads(card)
        traits = [Attribute(**t | {"levels": tuple(t["levels"])}) for t in given["traits"]]
        loaded = [xgboost.Booster({"nthread": 1}, model_file=bytearray(raw)) for raw in boosters]
        return cls(
            Learner(given["learner"], tuple(loaded)),
            UpliftInputs(tuple(given["campaigns"]), tuple(traits)),
            given["effect_per_score"],
        )


def fit(name: str, rows: UpliftArrays, nuisance: Nuisance) -> Learner:
    """One of LEARNERS.

    The DR-learner regresses doubly robust pseudo-outcomes, each weighted by its precision, so
    that customers who are nearly always or never sent to do not drown the rest.
    """
    if name == "t_learner":
        return Learner(name, _fit_arms(rows))
    chance, without, with_message = nuisance
    precision = chance * (1 - chance)
    surprise = rows.converted - np.where(rows.sent, with_message, without)
    pseudo = with_message - without + (rows.sent - chance) / precision * surprise
    return Learner(name, (_boost(rows, pseudo, "reg:squarederror", weight=precision),))


def cross_fit(rows: UpliftArrays, folds: np.ndarray) -> Nuisance:
    """Folds 0 and 1 predict each other. Other rows are never learnt from, and get their mean."""
    found = np.zeros((3, len(folds)))
    for fold in (0, 1):
        own, others = rows.where(folds == fold), folds != fold
        sends = _boost(own, own.sent, "binary:logistic").inplace_predict(rows.matrix[others])
        chances = np.array([sends, *_chances(_fit_arms(own), rows.matrix[others])])
        found[:, others] += chances * np.where(folds[others] > 1, 0.5, 1)
    return Nuisance(found[0].clip(_LEAST_OVERLAP, 1 - _LEAST_OVERLAP), found[1], found[2])


def _fit_arms(rows: UpliftArrays) -> tuple[xgboost.Booster, ...]:
    """The holdouts' model starts from the score, and the other from it: each has less to learn."""
    boosters: tuple[xgboost.Booster, ...] = ()
    for arm in (rows.where(~rows.sent), rows.where(rows.sent)):
        start = _margins(boosters, arm.matrix)[-1]
        boosters += (_boost(arm, arm.converted, "binary:logistic", base_margin=start),)
    return boosters


def _margins(boosters: Sequence[xgboost.Booster], matrix: np.ndarray) -> list[np.ndarray]:
    """Log-odds: the score's, and then after each booster."""
    margins = [logit(matrix[:, 1].clip(_SURE, 1 - _SURE))]
    for booster in boosters:
        margins.append(
            booster.inplace_predict(matrix, predict_type="margin", base_margin=margins[-1])
        )
    return margins


def _chances(boosters: Sequence[xgboost.Booster], matrix: np.ndarray) -> np.ndarray:
    """(2, rows): of converting without the message, and with it."""
    return expit(np.array(_margins(boosters, matrix)[1:]))


def _boost(
    rows: UpliftArrays, labels: np.ndarray, objective: str, **per_row: np.ndarray
) -> xgboost.Booster:
    """Grow trees for as long as they help on customers who were set aside."""
    aside = hash_random.uniform("uplift validation", rows.customers) < _VALIDATION_SHARE
    training, validation = (
        xgboost.DMatrix(
            rows.matrix[side],
            labels[side],
            feature_types=["c", *["q"] * (rows.matrix.shape[1] - 1)],
            enable_categorical=True,
            nthread=1,
            **{name: values[side] for name, values in per_row.items()},
        )
        for side in (~aside, aside)
    )
    return xgboost.train(
        _SETTINGS | {"objective": objective},
        training,
        _MOST_TREES,
        evals=[(validation, "validation")],
        callbacks=[xgboost.callback.EarlyStopping(rounds=_PATIENCE, save_best=True)],
        verbose_eval=False,
    )
