"""The published form of features: a row per history, with an array per per-theme feature."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.features.aggregates import evaluate
from themecast.features.definitions import Definition, Retention
from themecast.features.events import MILLS
from themecast.features.histories import Histories

_SEQUENCE_TYPES = {
    "timestamp": "timestamp",
    "theme": "string",
    "amount": "double",
    "merchant_id": "int",
}
_ARROW_TYPES = {"int": pa.int32(), "float": pa.float32(), "double": pa.float64()}


@dataclass(frozen=True)
class FeatureColumns:
    """All that a worker needs to turn timeline rows into feature columns."""

    definitions: tuple[Definition, ...]
    retention: Retention
    sequence_fields: tuple[str, ...]
    theme_names: tuple[str, ...]
    timezone: str

    def described(self) -> list[tuple[str, str, str]]:
        """Each column's name, SQL type and comment, in the order of `of`."""
        columns = [("themes", "array<string>", "Every theme that the customer has bought in")]
        for d in self.definitions:
            span = f", {'window' if d.has_window else 'half-life'} {d.days} days" if d.days else ""
            if d.per == "theme":
                kind, comment = f"array<{_sql_type(d)}>", f"{d.kind}{span}, for each of `themes`"
            else:
                kind, comment = _sql_type(d), f"{d.kind}{span}"
            columns.append((d.name, kind, comment))
        return columns + [
            (f"sequence_{f}", f"array<{_SEQUENCE_TYPES[f]}>", "Of the last purchases, oldest first")
            for f in self.sequence_fields
        ]

    @property
    def ddl(self) -> str:
        return ", ".join(f"`{name}` {kind}" for name, kind, _ in self.described())

    def of(self, histories: Histories) -> dict[str, pa.Array]:
        themes, values = histories.themes, evaluate(self.definitions, histories)
        offsets = pa.array(themes.offsets, pa.int32())
        names = self._names.take(themes.values["theme"])
        columns = {"themes": pa.ListArray.from_arrays(offsets, names)}
        for d in self.definitions:
            cells = pa.array(values[d.name], from_pandas=True)
            cells = cells.cast(_ARROW_TYPES[_sql_type(d)], safe=False)
            columns[d.name] = (
                pa.ListArray.from_arrays(offsets, cells) if d.per == "theme" else cells
            )
        for field in self.sequence_fields:
            last = histories.events.last(self.retention.length)
            columns[f"sequence_{field}"] = pa.ListArray.from_arrays(
                pa.array(last.offsets, pa.int32()), self._sequence_field(last.values, field)
            )
        return columns

    @cached_property
    def _names(self) -> pa.Array:
        return pa.array(self.theme_names, pa.string())

    def _sequence_field(self, events: np.ndarray, field: str) -> pa.Array:
        match field:
            case "timestamp":
                clock = pa.array(events["time"].astype("datetime64[s]"))
                instants = pc.assume_timezone(clock, self.timezone, ambiguous="earliest")
                return instants.cast(pa.timestamp("us", "UTC"))
            case "theme":
                return self._names.take(events["theme"])
            case "amount":
                return pa.array(events["mills"] / MILLS)
            case _:
                return pa.array(events["merchant"])


def _sql_type(definition: Definition) -> str:
    if definition.is_whole_number:
        return "int"
    # Single precision hides the last digits, which depend on the order in which rows arrived.
    return "float" if definition.kind == "decayed_count" else "double"
