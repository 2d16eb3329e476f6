"""The response model on pandas frames, for an experiment of one's own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from themecast.errors import ThemecastError, did_you_mean
from themecast.response.fitting import FitOptions, fit_model
from themecast.response.model import MODE, ResponseModel, added
from themecast.response.terms import Cell
from themecast.response.traits import Traits
from themecast.response.trials import Trials

_OURS = ("sent", "converted", "score")
_COMPLETE = 10**6
_FLAGS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}


@dataclass(frozen=True)
class FittedResponse:
    """What `fit_response` returns."""

    model: ResponseModel
    usual_rate: float | None
    """The score of every row, where the rows had none."""

    def effects(self, rows: pd.DataFrame) -> np.ndarray:
        """What a message would add to each row's chance of converting. It may be negative."""
        traits = _traits(rows)
        for trait in self.model.inputs.traits:
            _column(rows.rename(columns=str), trait.name)
            if traits[trait.name].null_count < len(rows) and (
                pa.types.is_string(traits[trait.name].type) != bool(trait.levels)
            ):
                kind = "text" if trait.levels else "numbers"
                raise ThemecastError(
                    f"The column {trait.name!r} was learnt as {kind}. Give {kind}."
                )
        customers, mode = self.model.encode(traits, len(rows)), self.model.values[MODE]
        found = self.model.predict(customers, _scores(rows, self.usual_rate))
        effects = added(found.unconverted("", mode), found.lift([Cell("", True)], mode)[0])
        return effects[0].astype(float)


def fit_response(rows: pd.DataFrame) -> FittedResponse:
    """Learn what a message adds from rows of which some were sent one, and the others not.

    Who was sent one must be random, given the columns.

    Args:
        rows: `sent` and `converted`, both true or false; maybe `score`, the chance of converting
            without a message. Every other column is context, as text or numbers.

    >>> rows = pd.DataFrame({"sent": [0, 1] * 500, "converted": [0, 1, 0, 0] * 250})
    >>> fit_response(rows).effects(rows.head(1)).round(1)
    array([0.5])
    """
    sent, converted = _flags(rows, "sent"), _flags(rows, "converted")
    unprompted = converted[~sent] if (~sent).any() else converted
    usual = None if "score" in rows else float((unprompted.sum() + 0.5) / (len(unprompted) + 5))
    trials = Trials.of(
        _traits(rows),
        sent=sent,
        score=_scores(rows, usual),
        window=np.zeros(len(rows), int),
        age=np.full(len(rows), _COMPLETE),
        converted=pa.array(np.zeros(len(rows), int), mask=~converted),
    )
    recipe = FitOptions(open_cells=[Cell("", True)])
    return FittedResponse(fit_model(trials, recipe, np.random.default_rng(0)), usual)


def _column(rows: pd.DataFrame, name: str) -> pd.Series:
    if name not in rows:
        raise ThemecastError(
            f"The rows have no column {name!r}.{did_you_mean(name, map(str, rows))}"
        )
    return rows[name]


def _flags(rows: pd.DataFrame, name: str) -> np.ndarray:
    codes, values = pd.factorize(_column(rows, name))
    words = [_FLAGS.get(str(value).strip().lower().removesuffix(".0"), -1) for value in values]
    flags = np.array([*words, -1])[codes]
    if (flags < 0).any():
        raise ThemecastError(
            f"Row {rows.index[flags.argmin()]!r}: `{name}` must be true or false, or 1 or 0."
        )
    return flags == 1


def _scores(rows: pd.DataFrame, usual: float | None) -> np.ndarray:
    if usual is not None:
        return np.full(len(rows), usual, np.float32)
    scores = pd.to_numeric(_column(rows, "score"), errors="coerce").to_numpy(float, na_value=np.nan)
    if (wrong := ~((scores >= 0) & (scores <= 1))).any():
        raise ThemecastError(
            f"Row {rows.index[wrong.argmax()]!r}: `score` must be a chance from 0 to 1. Fill it "
            "in, or give the column another name to make it context."
        )
    return scores.astype(np.float32)


def _traits(rows: pd.DataFrame) -> Traits:
    if not rows.columns.is_unique:
        repeated = rows.columns[rows.columns.duplicated()][0]
        raise ThemecastError(f"The rows have two columns named {repeated!r}. Rename one.")
    traits = {}
    for name, column in rows.drop(columns=list(_OURS), errors="ignore").infer_objects().items():
        if pd.api.types.is_datetime64_any_dtype(column):
            column = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds()
        if pd.api.types.is_numeric_dtype(column):
            traits[str(name)] = pa.array(column.to_numpy(float, na_value=np.nan), from_pandas=True)
        else:
            codes, values = pd.factorize(column)
            texts = pa.array(map(str, values), pa.string())
            traits[str(name)] = texts.take(pa.array(codes, mask=codes < 0))
    return traits
