"""A model as named files: a JSON card and plain arrays, never a pickle."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np

from themecast.models.base import Card, ThemeModel
from themecast.models.population import PopulationCounts

if TYPE_CHECKING:
    from themecast.models.products.base import ProductModel

CARD, WEIGHTS, POPULATION = "card.json", "weights.npz", "population.npz"

# Imported on demand: torch and XGBoost each take seconds.
_CLASSES = {
    "frequency": ("themecast.models.frequency", "Frequency"),
    "xgboost": ("themecast.models.boosted", "Boosted"),
    "transformer": ("themecast.models.transformer.model", "Transformer"),
}
_OWN = ("themecast.models.own", "Own")


def to_files(model: ThemeModel | ProductModel) -> dict[str, bytes]:
    files = {CARD: model.card.to_json(), WEIGHTS: _packed(model.weights())}
    if isinstance(model.card, Card) and model.card.population:
        files[POPULATION] = _packed(model.card.population.arrays())
    return files


def card_of(files: Mapping[str, bytes]) -> Card:
    """The card alone, which needs neither torch nor XGBoost."""
    card = Card.from_json(files[CARD])
    if POPULATION not in files:
        return card
    return replace(card, population=PopulationCounts.from_arrays(_unpacked(files[POPULATION])))


def from_files(files: Mapping[str, bytes]) -> ThemeModel:
    card = card_of(files)
    module, name = _CLASSES.get(card.name, _OWN)
    return getattr(import_module(module), name)(card, weights_of(files))


def weights_of(files: Mapping[str, bytes]) -> dict[str, np.ndarray]:
    return _unpacked(files[WEIGHTS])


def _packed(arrays: Mapping[str, np.ndarray]) -> bytes:
    archive = BytesIO()
    np.savez(archive, **arrays)  # type: ignore[arg-type]
    return archive.getvalue()


def _unpacked(content: bytes) -> dict[str, np.ndarray]:
    with np.load(BytesIO(content), allow_pickle=False) as archive:
        return dict(archive)
