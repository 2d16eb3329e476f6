"""What consent and suppression lists share: no row, column, sheet or file goes unread.

Each row becomes a statement about one id. `statements.py` combines those by customer.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa

from themecast.config.lists import ListSource
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.answers import Words, opt_outs_of
from themecast.ingest.fields import Field
from themecast.ingest.files import Export, bare
from themecast.ingest.plan import Block, ReadPlan
from themecast.ingest.records import Records
from themecast.ingest.rows import Rows
from themecast.ingest.text import key, mask

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

CUSTOMER = Field("customer_id", "id", required=True, spellings=("customer",))

STATEMENTS = pa.schema(
    [
        ("customer_id", pa.string()),  # as the list spells it
        ("agreed", pa.int64()),  # a bit for each channel with a yes
        ("refused", pa.int64()),  # and with a no
        ("quiet", pa.int64()),  # a bit for each half hour of the customer's own quiet hours
        ("timezone", pa.string()),
        ("stopped", pa.bool_()),  # every campaign
        ("campaigns", pa.list_(pa.string())),  # or these; "" stands for all
    ]
)


class ListReader(ABC):
    """One list's files, columns and rows."""

    kind: ClassVar[str]
    """The setting that names it."""

    def __init__(self, source: ListSource, channels: Sequence[str]) -> None:
        self.source, self.channels, self.words = source, list(channels), Words.of(source.words)
        self.opt_outs = opt_outs_of(self.kind, "opt_outs", source.opt_outs, channels)

    @abstractmethod
    def own_fields(self) -> list[Field]:
        """The columns that are read without being named in the settings."""

    @abstractmethod
    def fixes(self, plans: Sequence[ReadPlan], unread: list[str]) -> list[str]:
        """What the user can do about these unread columns."""

    @abstractmethod
    def columns(self, present: set[str]) -> list[str]:
        """The columns of `STATEMENTS` that a list with these fields can fill."""

    @abstractmethod
    def statements(self, rows: Rows) -> dict[str, np.ndarray | pa.Array]:
        """Those columns for these rows. A row that leaves any doubt is rejected."""

    @property
    def name(self) -> str:
        """Without its folders, so that a moved list is still the same one."""
        return self.source.table or ", ".join(map(_last_part, self.source.path))

    @cached_property
    def fields(self) -> list[Field]:
        taken = {key(name) for name in self.source.other_columns}
        taken |= {key(opt_out.column) for opt_out in self.opt_outs}

        def is_read(field: Field) -> bool:
            mapped = self.source.columns.get(field.name)
            return bool(mapped) if mapped is not None else taken.isdisjoint(field.keys)

        own = [field for field in self.own_fields() if field is CUSTOMER or is_read(field)]
        return [*own, *(opt_out.field for opt_out in self.opt_outs)]

    def choose(self, exports: list[Export]) -> list[Export]:
        """The exports that count."""
        return exports

    def waived(self) -> set[str]:
        """The keys of the columns that the settings name as unread."""
        turned_off = (ours for ours, theirs in self.source.columns.items() if not theirs)
        return {*map(key, self.source.other_columns), *map(key, turned_off)}

    def unread(self, plan: ReadPlan) -> list[str]:
        read = plan.layout.positions.values()
        return [name for at, name in enumerate(plan.layout.header) if name and at not in read]

    def check(self, plans: Sequence[ReadPlan]) -> None:
        """Refuse columns that leave the list's meaning in doubt."""
        self.require_opt_outs(plans)
        waived = self.waived()
        unread = [(p.export.name, c) for p in plans for c in self.unread(p) if key(c) not in waived]
        if unread:
            names = list(dict.fromkeys(mask(column) for _, column in unread))
            fault = f"{unread[0][0]} has columns that would not be read: "
            fault += f"{', '.join(map(repr, names[:40]))}. Any of them might hold a no."
            raise ThemecastError("\n".join([fault, *self.fixes(plans, names)]))

    def require_opt_outs(self, plans: Sequence[ReadPlan]) -> None:
        for opt_out in self.opt_outs:
            if not any(opt_out.field.name in plan.layout.positions for plan in plans):
                header = [mask(name) for name in plans[0].layout.header if name]
                raise ThemecastError(
                    f"{plans[0].export.name} has no column {opt_out.column!r}, which "
                    f"`{opt_out.setting}` names.{did_you_mean(opt_out.column, header)} Its columns "
                    f"are {', '.join(map(repr, header[:40]))}."
                )

    def pasted(self, **changes: Any) -> str:
        """Settings to paste: the list's whole line if it is a bare path, or else what to add."""
        settings = [f"{name}: {json.dumps(v, ensure_ascii=False)}" for name, v in changes.items()]
        if self.source.model_fields_set != {"path"} or len(self.source.path) > 1:
            return "\n  ".join(settings)
        path = json.dumps(self.source.path[0], ensure_ascii=False)
        start = "consent:" if self.kind == "consent" else "-"
        return f"{start} {{path: {path}, {', '.join(settings)}}}"

    def closed(self, rows: Rows) -> np.ndarray:
        """The channels that each row's opt-outs and withdrawals close, as bits."""
        closed = np.zeros(len(rows.good), np.int64)
        for opt_out in self.opt_outs:
            if opt_out.field.name in rows.plan.layout.positions:
                closed |= opt_out.closed(rows, self.words)
        return closed

    def inspect(self, rows: Rows) -> None:
        self.statements(rows)

    def read(self, spark: SparkSession, plans: Sequence[ReadPlan]) -> DataFrame:
        """A statement for each row of the profiled plans."""
        from pyspark.sql.pandas.types import from_arrow_schema

        from themecast.ingest.scan import scan

        schema = self.schema(plans)

        def kernel(plan: ReadPlan, _: Block, chunks: Iterator[Records]) -> Iterator[pa.RecordBatch]:
            return (self.batch(Rows(records, plan), schema) for records in chunks)

        return scan(spark, plans, kernel, from_arrow_schema(schema))

    def schema(self, plans: Sequence[ReadPlan]) -> pa.Schema:
        present = {name for plan in plans for name in plan.layout.positions}
        return pa.schema(map(STATEMENTS.field, ["customer_id", *self.columns(present)]))

    def batch(self, rows: Rows, schema: pa.Schema) -> pa.RecordBatch:
        said = self.statements(rows) | {"customer_id": rows.values["customer_id"]}
        if rows.rejected.any():
            raise ThemecastError(f"{rows.plan.export.name} changed while it was read. Run again.")
        return pa.record_batch([said[name] for name in schema.names], schema).filter(rows.good)


def short_name(export: Export) -> str:
    return PurePosixPath(bare(export.name)).name


def _last_part(place: str) -> str:
    path = PurePosixPath(bare(place))
    return f"{path.parent.name}/{path.name}" if path.name.startswith("*") else path.name
