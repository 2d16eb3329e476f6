"""What every next-product model offers, its card, and its files."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from themecast.models.attributes import Attribute
from themecast.models.base import FORMAT, card_fields
from themecast.models.files import CARD, weights_of

if TYPE_CHECKING:
    from themecast.models.products.inputs import ProductInputs
    from themecast.models.products.panel import PanelCases

NETWORKS = ("network", "article")

# Imported on demand: torch and XGBoost each take seconds.
_CLASSES = {
    "popularity": ("rivals", "Popularity"),
    "frequency": ("rivals", "ProductFrequency"),
    "transitions": ("rivals", "Transitions"),
    "xgboost": ("boosted", "BoostedProducts"),
    "network": ("neural", "Neural"),
    "article": ("neural", "Neural"),
}


@dataclass(frozen=True)
class ProductCard:
    """All that there is to know about a model, but its weights. Its figures are from training."""

    name: str
    products: tuple[str, ...]
    acquire_rates: tuple[float, ...]
    """The share of those without each product who hold it a month later."""
    keep_rates: tuple[float, ...]
    """The share of each product's holders who still hold it a month later."""
    attributes: tuple[Attribute, ...] = ()
    themes: tuple[str, ...] = ()
    parameters: dict[str, Any] = field(default_factory=dict)
    """The settings that it was fitted with, and those that validation chose."""
    figures: dict[str, float] = field(default_factory=dict)

    def to_json(self) -> bytes:
        return json.dumps(asdict(self) | {"format": FORMAT}, indent=1).encode()

    def base_rates(self, held: np.ndarray) -> np.ndarray:
        """(..., products): everyone's chance of holding each product a month after `held`."""
        return np.where(held, self.keep_rates, self.acquire_rates)


class ProductModel(Protocol):
    """Predicts from months up to each case's step. A case's result never depends on the others."""

    card: ProductCard

    def predict(self, inputs: ProductInputs, cases: PanelCases) -> np.ndarray:
        """(cases, products): the probability of holding each product in the next month."""
        ...

    def weights(self) -> dict[str, np.ndarray]:
        """The arrays from which, with the card, its class makes it again."""
        ...


def card_of(files: Mapping[str, bytes]) -> ProductCard:
    plain = card_fields(files[CARD])
    plain["attributes"] = tuple(Attribute(**each) for each in plain["attributes"])
    return ProductCard(**plain)


def from_files(files: Mapping[str, bytes]) -> ProductModel:
    card = card_of(files)
    module, name = _CLASSES[card.name]
    return getattr(import_module(f"{__package__}.{module}"), name)(card, weights_of(files))
