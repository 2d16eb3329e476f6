"""What it takes to build a model again, even after the settings have changed."""

import json
from dataclasses import asdict
from typing import Any, get_args

from themecast.config.models import Models
from themecast.config.settings import Settings
from themecast.config.training import ModelName
from themecast.errors import ThemecastError
from themecast.features.definitions import Definition, Retention
from themecast.training.history import Recipe


def recipe_of(model: str, conf: Settings) -> Recipe:
    """A model as the settings describe it now. Only the features that it reads count."""
    if model not in (names := get_args(ModelName)):
        raise ThemecastError(f"There is no model {model!r}. Choose from {', '.join(names)}.")
    settings = {"models": conf.models.recipe(model)}
    features: dict[str, dict[str, Any]] = {
        "xgboost": {"definitions": [asdict(each) for each in conf.features.definitions()]},
        "transformer": {"length": conf.features.sequence.length},
    }
    # Through JSON, so that it equals the copy that comes back from the registry.
    return Recipe(model, json.loads(json.dumps(settings | features.get(model, {}))))


def ingredients(recipe: Recipe, conf: Settings) -> tuple[Models, tuple[Definition, ...], Retention]:
    """The models' settings, the feature definitions and the retention to fit a recipe with."""
    stored = recipe.settings.get("definitions")
    definitions = tuple(Definition(**d) for d in stored) if stored else conf.features.definitions()
    length = recipe.settings.get("length", conf.features.sequence.length)
    models = conf.models.with_recipe(recipe.settings["models"])
    return models, definitions, Retention.covering(definitions, length)
