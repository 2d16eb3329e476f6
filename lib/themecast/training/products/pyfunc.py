"""A registered product model in MLflow's `python_function` form.

`predict` takes a pandas DataFrame with a row per `customer_id`, `month` and `product` held, with
the model's attributes, and perhaps `themes`: a list with an entry for each of the month's
purchases. It gives a row per customer and product not held in the last month, for the month after.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from themecast.models.products.base import ProductModel, card_of, from_files
from themecast.models.products.panel import HoldingsPanel, Span
from themecast.training.products.recommend import latest_cases, recommendations
from themecast.training.pyfunc import contents

if TYPE_CHECKING:
    import pandas as pd


def signature(files: Mapping[str, bytes]) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema
    from mlflow.types.schema import AnyType

    optional = ("themes", *(attribute.name for attribute in card_of(files).attributes))
    inputs: list[Any] = [ColSpec("string", "customer_id")]
    inputs += [ColSpec(AnyType(), name) for name in ("month", "product")]
    inputs += [ColSpec(AnyType(), name, required=False) for name in optional]
    kinds = {
        "customer_id": "string",
        "rank": "integer",
        "product": "string",
        "probability": "float",
    }
    outputs: list[Any] = [ColSpec(kind, name) for name, kind in kinds.items()]
    return ModelSignature(Schema(inputs), Schema(outputs))


class _ProductPredictor:
    def __init__(self, model: ProductModel, absent_holds_nothing: bool) -> None:
        self.model, self._absent_holds_nothing = model, absent_holds_nothing

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Every month that has a row counts as complete."""
        import pandas as pd

        card = self.model.card
        months = pd.to_datetime(rows["month"]).to_numpy("datetime64[M]").astype(np.int32)
        kinds = pa.schema({a.name: "string" if a.levels else "double" for a in card.attributes})
        given = rows.reindex(columns=["customer_id", "product", "themes", *kinds.names])
        groups = given.assign(month=months).groupby(["customer_id", "month"])
        first = groups.first().reset_index()
        columns = {
            "customer_id": pa.array(first["customer_id"], pa.string()),
            "month": pa.array(first["month"]),
            "products": pa.array(groups["product"].agg(list), pa.list_(pa.string())),
            "themes": pa.array(first["themes"].astype(object), pa.list_(pa.string())),
        }
        if card.attributes:
            values = first[kinds.names].astype(object)
            columns["attributes"] = pa.Table.from_pandas(values, kinds, False).to_struct_array()
        seen = tuple(np.unique(months).tolist())
        span = Span(seen[0], seen[-1] + 1, card.products, seen, self._absent_holds_nothing)
        panel = HoldingsPanel.from_arrow(pa.table(columns), span)
        return recommendations(self.model, panel, latest_cases(panel)).to_pandas()


def _load_pyfunc(path: str, model_config: dict[str, Any]) -> _ProductPredictor:
    """MLflow's entry point."""
    return _ProductPredictor(from_files(contents(Path(path))), **model_config)
