"""Which columns of a holdings export are products, and its rows as lists of them. No Spark."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.products import MAX_PRODUCTS, HoldingsSource
from themecast.errors import ThemecastError
from themecast.ingest.customers import attribute_without_cards, column_name
from themecast.ingest.fields import Field, as_mapped
from themecast.ingest.guards import check_rejections
from themecast.ingest.plan import Block, ReadPlan
from themecast.ingest.profiling import ExportProfile, Inspect, merged
from themecast.ingest.records import Records
from themecast.ingest.rows import TYPES, Rows
from themecast.ingest.text import by_value, flags, key, mask, parse_flags

KEY_FIELDS = (
    Field("customer_id", "id", required=True),
    Field("month", "month", required=True),
    Field("product"),
    Field("held", "flag", spellings=("holds", "owned", "is held", "has product")),
)
_BUILT_IN = {"age": "number", "seniority": "number", "income": "number", "segment": "text"}
_COLUMN, _ATTRIBUTE = "holds ", "attribute "
"""What the names of fields begin with, so that no header can take the name of another field."""
_SANTANDER_PRODUCT = re.compile(r"ind_(?!ahor_|aval_)\w+_ult1", re.IGNORECASE)
"""22 of the 24. Next to nobody holds those two, and the Kaggle solutions leave them out."""
_MOSTLY = 0.9


@dataclass(frozen=True)
class NewHoldings:
    """Exports of holdings that have passed their checks."""

    profiled: Sequence[ExportProfile] = ()
    names: dict[str, str] = field(default_factory=dict)
    """By `key`, the name that each product is stored under."""
    left_out: Sequence[str] = ()


def check(
    source: HoldingsSource,
    plans: Sequence[ReadPlan],
    profile: Callable[[Sequence[Field], Inspect], list[ExportProfile]],
    stored: Sequence[str],
) -> NewHoldings:
    """Find the products and check every row. `stored` names the products of earlier loads."""
    fields, columns, left_out = base_fields(source), other_columns(source, plans), []
    unknown = [c for c in columns if key(c.spellings[0]) not in set(map(key, stored))]
    if unknown and not (source.products or source.preset):
        described = profile([*fields, *unknown], _count_flags)
        left_out = [column for column in unknown if not _is_product(column, described)]
    fields += [replace(column, kind="flag") for column in columns if column not in left_out]
    profiled = profile(fields, _count_products)
    _check_has_products([found.plan for found in profiled])
    check_rejections(profiled, source.max_rejected, "holdings")
    names = _product_names(source, profiled, stored)
    return NewHoldings(profiled, names, [mask(column.spellings[0])[:60] for column in left_out])


def attribute_kinds(source: HoldingsSource) -> dict[str, str]:
    """By the attribute's name in our tables: `number` or `text`."""
    return _BUILT_IN | {column_name(name): kind for name, kind in source.attributes.items()}


def base_fields(source: HoldingsSource) -> list[Field]:
    """All but the product columns of a wide file."""
    own = [Field(name, kind) for name, kind in _BUILT_IN.items()]  # type: ignore[arg-type]
    more = [
        Field(_ATTRIBUTE + column_name(name), kind, spellings=(name,), is_mapped=True)
        for name, kind in source.attributes.items()
    ]
    return [*KEY_FIELDS, *own, *more]


def attributes_in(plan: ReadPlan) -> dict[str, str]:
    """The kinds of the attributes that an export has."""
    kinds = attribute_kinds(plan.source)  # type: ignore[arg-type]
    names = (name.removeprefix(_ATTRIBUTE) for name in plan.layout.positions)
    return {name: kinds[name] for name in names if name in kinds}


def _is_long(plan: ReadPlan) -> bool:
    return "product" in plan.layout.positions


def other_columns(source: HoldingsSource, plans: Sequence[ReadPlan]) -> list[Field]:
    """A text field for each column of the wide exports that may be a product."""
    taken = {name for ours in as_mapped(base_fields(source), source) for name in ours.keys}
    taken |= set(_BUILT_IN) - set(map(key, source.products))
    headers = [name for plan in plans if not _is_long(plan) for name in plan.layout.header]
    if source.products:
        headers = [name for name in headers if key(name) in set(map(key, source.products))]
    elif source.preset == "santander":
        headers = list(filter(_SANTANDER_PRODUCT.fullmatch, headers))
    found = {key(name): name for name in reversed(headers) if key(name) not in {"", *taken}}
    return [Field(_COLUMN + folded, spellings=(found[folded],)) for folded in sorted(found)]


def _count_flags(rows: Rows) -> None:
    """Count how many cells of each other column read as yes or no."""
    for name in rows.records.cells:
        if name.startswith(_COLUMN):
            cells = rows.values[name].filter(rows.good & ~rows.is_blank(name))
            read = len(cells) - parse_flags(cells).null_count
            rows.stats.counts[name].update(filled=len(cells), flags=read)


def _is_product(column: Field, described: Sequence[ExportProfile]) -> bool:
    """A column with a few stray cells is a product, so that those rows are rejected."""
    shape = merged(described, column.name)
    return shape["flags"] > _MOSTLY * shape["filled"]


def _count_products(rows: Rows) -> None:
    """Count each spelling of each product."""
    if _is_long(rows.plan):
        rows.stats.count_values("products", rows.values["product"].filter(_names_one(rows)))
    else:
        rows.stats.counts["products"].update(header for _, header in _product_columns(rows.plan))


def _product_names(
    source: HoldingsSource, profiled: Sequence[ExportProfile], stored: Iterable[str]
) -> dict[str, str]:
    """By `key`, the name that a product is stored under: an earlier one, or its commonest."""
    spellings: Counter[str] = merged(profiled, "products")
    names = {key(name): name for name in stored}
    for name, _ in sorted(spellings.items(), key=lambda pair: (-pair[1], pair[0])):
        names.setdefault(key(name), mask(name))
    names.pop("", None)
    if missing := [name for name in source.products if key(name) not in names]:
        raise ThemecastError(
            f"`holdings.products` names {missing[0]!r}, which is in no file. Check its spelling."
        )
    if source.products:
        return {key(name): names[key(name)] for name in source.products}
    if len(names) > MAX_PRODUCTS:
        raise ThemecastError(
            f"The holdings name {len(names):,} products, and the limit is {MAX_PRODUCTS}. Check "
            "that `product` is the kind of product and no account number, or list the ones to "
            "use under `holdings.products`."
        )
    return names


@dataclass(frozen=True)
class HoldingsReader:
    """Turns good rows into a customer, a month, a list of products and attributes."""

    names: Mapping[str, str]
    kinds: Mapping[str, str]

    @property
    def schema(self) -> pa.Schema:
        keys = {"customer_id": pa.string(), "month": pa.date32(), "export": pa.int32()}
        attributes = {_ATTRIBUTE + name: TYPES[kind] for name, kind in self.kinds.items()}
        return pa.schema(keys | {"products": pa.list_(pa.string())} | attributes)

    def column_of(self, attribute: str) -> str:
        return _ATTRIBUTE + attribute

    def __call__(
        self, numbers: Mapping[str, int], plan: ReadPlan, block: Block, chunks: Iterator[Records]
    ) -> Iterator[pa.RecordBatch]:
        for records in chunks:
            rows = Rows(records, plan)
            columns = [
                rows.values["customer_id"],
                rows.values["month"],
                np.full(len(records.lines), numbers[plan.export.name], np.int32),
                self._long(rows) if _is_long(plan) else self._wide(rows),
                *(_attribute(rows, name) for name in self.kinds),
            ]
            yield pa.record_batch(columns, schema=self.schema).filter(rows.good)

    def _long(self, rows: Rows) -> pa.Array:
        def named(spellings: pa.Array) -> pa.Array:
            return pa.array([self.names.get(key(name)) for name in spellings.to_pylist()], "str")

        products = by_value(rows.values["product"], named)
        is_held = _names_one(rows) & flags(products.is_valid())
        if "held" in rows.records.cells:
            is_held &= flags(rows.values["held"])
        return _lists(is_held, products.filter(is_held))

    def _wide(self, rows: Rows) -> pa.Array:
        columns = _product_columns(rows.plan)
        held = np.column_stack([flags(rows.values[name]) for name, _ in columns])
        names = pa.array([self.names[key(header)] for _, header in columns])
        return _lists(held.sum(axis=1), names.take(np.nonzero(held)[1]))


def _check_has_products(plans: Sequence[ReadPlan]) -> None:
    for plan in plans:
        if not (_is_long(plan) or _product_columns(plan)):
            columns = [mask(name)[:60] for name in plan.layout.header[:40] if name]
            raise ThemecastError(
                f"{plan.export.name} has no column 'product', and no column of 0 and 1 or yes and "
                f"no for each product. Its columns are {', '.join(map(repr, columns))}. Give the "
                "product's column under `holdings.columns: {product: ...}`, or list the product "
                "columns under `holdings.products`."
            )


def _product_columns(plan: ReadPlan) -> list[tuple[str, str]]:
    """The field's name and the header of each."""
    return [pair for pair in plan.layout.columns.items() if pair[0].startswith(_COLUMN)]


def _names_one(rows: Rows) -> np.ndarray:
    """A long row without a product says that the customer holds none."""
    return rows.good & ~rows.is_blank("product")


def _lists(lengths: np.ndarray, values: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(np.append(0, lengths.cumsum()).astype(np.int32), values)


def _attribute(rows: Rows, name: str) -> pa.Array:
    """Without the marks for no value: NA, and an age, seniority or income such as -999999."""
    column = name if name in _BUILT_IN else _ATTRIBUTE + name
    values = attribute_without_cards(rows, column)
    if column not in rows.records.cells:
        return values
    if pa.types.is_string(values.type):
        return pc.if_else(rows.is_blank(column), None, values)
    return pc.if_else(pc.less(values, 0), None, values) if name in _BUILT_IN else values
