"""How a table is declared."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

_SIMPLE = {
    "string": pa.string(),
    "binary": pa.binary(),
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
}


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """In Spark's SQL spelling, such as `array<string>`."""
    comment: str


@dataclass(frozen=True)
class Table:
    name: str
    comment: str
    """What one row is."""
    columns: tuple[Column, ...]
    partition_by: tuple[str, ...] = ()
    stats_columns: tuple[str, ...] = ()
    """The columns by which readers skip files. Left out, see `indexed_columns`."""
    expires: Literal["derived_days", "decision_days"] | None = None
    """The setting under `retention` by which `maintain` removes old days, by `as_of`, if any."""

    @property
    def customer_columns(self) -> list[str]:
        """The columns that name a customer. `forget` removes the rows that name one in any."""
        return [column.name for column in self.columns if column.name.endswith("customer_id")]

    @property
    def is_bookkeeping(self) -> bool:
        """Whether it has neither rows of customers nor a folder for each day, and so is small."""
        return not (self.customer_columns or self.partition_by)

    @property
    def indexed_columns(self) -> list[str] | None:
        """The columns whose ranges go into Delta's log; None for all. A customer's id must not."""
        if self.stats_columns or not self.customer_columns:
            return list(self.stats_columns) or None
        times = (
            c.name for c in self.columns if c.type in ("date", "timestamp") or c.name == "load"
        )
        return [name for name in times if name not in self.partition_by]

    @property
    def ddl(self) -> str:
        return ", ".join(f"`{column.name}` {column.type}" for column in self.columns)

    @property
    def arrow_schema(self) -> pa.Schema:
        return pa.schema(
            pa.field(column.name, arrow_type(column.type), metadata={"comment": column.comment})
            for column in self.columns
        )

    @property
    def day_schema(self) -> pa.Schema:
        """That of a day's files, whose folder's name gives `as_of`."""
        return pa.schema(field for field in self.arrow_schema if field.name != "as_of")

    def rows(self, rows: Iterable[Mapping[str, Any]]) -> pa.Table:
        """Rows held by the driver, in this table's schema."""
        return pa.Table.from_pylist(list(rows), schema=self.arrow_schema)


def as_dicts(rows: pa.Table) -> list[dict[str, Any]]:
    """The rows, with each map as a dictionary. `to_pylist` can do that from pyarrow 20 on."""
    maps = [field.name for field in rows.schema if pa.types.is_map(field.type)]
    return [
        row | {name: dict(row[name]) for name in maps if row[name] is not None}
        for row in rows.to_pylist()
    ]


def arrow_type(sql: str) -> pa.DataType:
    """The Arrow type for a Spark SQL type. Spark's own parser needs a running JVM."""
    sql = sql.strip()
    if sql in _SIMPLE:
        return _SIMPLE[sql]
    kind, inside = re.split(r"[<(]", sql[:-1], maxsplit=1)
    parts, depth = [""], 0
    for letter in inside:
        depth += (letter in "<(") - (letter in ">)")
        if letter == "," and not depth:
            parts.append("")
        else:
            parts[-1] += letter
    if kind == "decimal":
        return pa.decimal128(*map(int, parts))
    if kind == "struct":
        fields = (re.split(r"[:\s]", part.strip(), maxsplit=1) for part in parts)
        return pa.struct([(name.strip("`"), arrow_type(member)) for name, member in fields])
    return {"array": pa.list_, "map": pa.map_}[kind](*map(arrow_type, parts))
