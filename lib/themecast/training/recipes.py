"""What it takes to build a model again, even after the settings have changed."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from themecast.config.models import Models, OwnModel
from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.features.definitions import Definition, Retention
from themecast.training.history import ModelRecipe


def recipe_of(model: str, conf: Settings) -> ModelRecipe:
    """A model as the settings describe it now. Only the features that it reads count."""
    if fault := conf.models.unknown(model):
        raise ThemecastError(f"There is {fault}")
    settings: dict[str, Any] = {"models": conf.models.recipe(model)}
    if own := conf.models.own.get(model):
        settings["own"] = _with_code(own)
    if own or model == "xgboost":
        settings["definitions"] = [asdict(each) for each in conf.features.definitions()]
    if model == "transformer":
        settings["length"] = conf.features.sequence.length
    # Through JSON, so that it equals the copy that comes back from the registry.
    return ModelRecipe(model, json.loads(json.dumps(settings)))


def _with_code(own: OwnModel) -> dict[str, Any]:
    """The file's text and not its path: an edit is a new recipe, and a move is none."""
    file, _, function = own.function.rpartition(":")
    source = Path(file).read_text("utf-8-sig", errors="backslashreplace")
    return {"file": Path(file).name, "function": function, "source": source, "rows": own.rows}


def ingredients(
    recipe: ModelRecipe, conf: Settings
) -> tuple[Models, tuple[Definition, ...], Retention]:
    """The models' settings, the feature definitions and the retention to fit a recipe with."""
    stored = recipe.settings.get("definitions")
    definitions = tuple(Definition(**d) for d in stored) if stored else conf.features.definitions()
    length = recipe.settings.get("length", conf.features.sequence.length)
    models = conf.models.with_recipe(recipe.settings["models"])
    return models, definitions, Retention.covering(definitions, length)
