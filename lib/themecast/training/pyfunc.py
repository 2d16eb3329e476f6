"""A registered model in MLflow's `python_function` form: card and weights, with no pickle.

`predict` takes a pandas DataFrame of transactions, as the `transactions` table has them, and
gives a row per customer and theme. The parameter `as_of` is the day to predict for; by default,
the day after the last transaction.
"""

from __future__ import annotations

import shutil
import tempfile
import warnings
from collections.abc import Mapping
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from themecast.errors import ThemecastError
from themecast.features.events import DAY, MILLS, day_number
from themecast.features.point_in_time import NEVER, PointInTimeEvents
from themecast.models.base import ThemeModel, card_fields
from themecast.models.files import CARD, card_of, from_files
from themecast.training.own_wheel import write_wheel
from themecast.training.replay import PREDICTIONS, batches, prediction_rows

if TYPE_CHECKING:
    import pandas as pd

_FILES = "files"


def save(path: Path, files: Mapping[str, bytes], context: Mapping[str, Any]) -> None:
    """Write an MLflow model of themes or of products. `context` is what its predictor takes."""
    import mlflow.pyfunc

    is_products = "products" in card_fields(files[CARD])
    loader = "themecast.training.products.pyfunc" if is_products else __name__
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")  # an example would be card data
        folder = Path(scratch) / _FILES
        folder.mkdir()
        for name, content in files.items():
            (folder / name).write_bytes(content)
        wheel = write_wheel(Path(scratch) / "wheels")
        extra = "[xgboost]" if card_fields(files[CARD])["name"] == "xgboost" else ""
        mlflow.pyfunc.save_model(
            path,
            loader_module=loader,
            data_path=folder,
            model_config=dict(context),
            signature=import_module(loader).signature(files),
            pip_requirements=[f"wheels/{wheel.name}{extra}"],
        )
        shutil.move(wheel.parent, path)


def read_files(path: Path) -> dict[str, bytes]:
    """The files that `save` was given."""
    return contents(path / "data" / _FILES)


def contents(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def signature(files: Mapping[str, bytes]) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType

    # MLflow's own types refuse times with a zone, and whole numbers that may be missing.
    required: dict[str, Any] = {"customer_id": "string", "theme": "string"}
    required |= dict.fromkeys(("timestamp", "amount"), AnyType())
    attributes = (attribute.name for attribute in card_of(files).attributes)
    optional = dict.fromkeys(("known_at", "merchant_id", "sensitive", *attributes))
    inputs: list[Any] = [ColSpec(kind, name) for name, kind in required.items()]
    inputs += [
        ColSpec(AnyType(), name, required=False) for name in optional if name not in required
    ]
    kinds = ("datetime", "string", "string", "float", "float")
    outputs: list[Any] = [
        ColSpec(kind, name) for kind, name in zip(kinds, PREDICTIONS.names, strict=True)
    ]
    parameters = ParamSchema([ParamSpec("as_of", "string", "")])
    return ModelSignature(Schema(inputs), Schema(outputs), parameters)


class _Predictor:
    def __init__(self, model: ThemeModel, timezone: str, sensitive_themes: list[str]) -> None:
        self.model, self._timezone, self._allowed = model, timezone, sensitive_themes

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Probabilities for every customer in `rows`, from what was known before `as_of`."""
        timeline, themes = self._timeline(rows), self.model.card.vocabulary.names
        given = (params or {}).get("as_of")
        as_of = day_number(date.fromisoformat(given)) if given else timeline.days.max(initial=0) + 1
        tables = [PREDICTIONS.empty_table()]
        for customers, histories in batches(timeline, np.arange(len(timeline)), as_of, len(themes)):
            ids = timeline.customer_ids.take(customers)
            tables.append(prediction_rows(as_of, ids, themes, self.model.predict(histories)))
        return pa.concat_tables(tables).to_pandas(date_as_object=False)

    def _timeline(self, rows: pd.DataFrame) -> PointInTimeEvents:
        codes, names = rows["theme"].factorize()
        amount, time = rows["amount"].to_numpy(float), self._clock(rows["timestamp"])
        is_purchase = amount > 0
        if "sensitive" in rows:
            is_purchase &= (rows["sensitive"].isna() | rows["sensitive"].isin(self._allowed)).values
        known = np.maximum(time, self._clock(rows["known_at"])) if "known_at" in rows else time
        columns = {
            "customer_id": pa.array(rows["customer_id"], pa.string()),
            "time": time,
            "theme": np.where(is_purchase, codes + 1, 0),
            "merchant": rows["merchant_id"].fillna(0) if "merchant_id" in rows else 0 * time,
            "mills": np.round(amount * MILLS),
            "known": known // DAY + 1,
            "until": np.full(len(rows), NEVER),
        }
        if attributes := self.model.card.attributes:
            given = rows.reindex(columns=[attribute.name for attribute in attributes])
            kinds = pa.schema(
                {a.name: pa.string() if a.levels else pa.float64() for a in attributes}
            )
            table = pa.Table.from_pandas(given.astype(object), kinds, preserve_index=False)
            columns["attributes"] = table.to_struct_array()
        return PointInTimeEvents.from_arrow(
            pa.table(columns), ("", *names), self.model.card.retention
        )

    def _clock(self, column: pd.Series) -> np.ndarray:
        """Seconds since 1970 on the zone's clock. Times without a zone are on it already."""
        import pandas as pd

        times = pd.to_datetime(column)
        if times.dt.tz:
            times = times.dt.tz_convert(self._timezone).dt.tz_localize(None)
        if times.isna().any():
            raise ThemecastError(f"Some rows have no `{column.name}`. Give every row one.")
        return times.to_numpy("datetime64[s]").astype(np.int64)


def _load_pyfunc(path: str, model_config: dict[str, Any]) -> _Predictor:
    """MLflow's entry point."""
    return _Predictor(from_files(contents(Path(path))), **model_config)
