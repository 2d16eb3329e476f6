"""Which columns of a customers source are attributes, and of what kind. No Spark."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.customers import CustomerSource
from themecast.ingest.cards import card_numbers, without_cards
from themecast.ingest.fields import Field, as_mapped
from themecast.ingest.numbers import parse_numbers
from themecast.ingest.plan import Block, ReadPlan
from themecast.ingest.profiling import ExportProfile, merged
from themecast.ingest.protected import are_protected_values, is_protected_name
from themecast.ingest.records import Records
from themecast.ingest.rows import Rows
from themecast.ingest.text import flags, key, mask, tidy

KEY_FIELDS = (Field("customer_id", "id", required=True), Field("known_at", "time"))
MAX_VALUES = 1000
"""A text column with more distinct values is taken for an identifier."""
TIME_ZONES = ("timezone", "time_zone", "tz")
"""Quiet hours follow an attribute of these names, so it is always stored, and as text."""

_OURS = ("customer_id", "known_at", "superseded_at", "export", "line")


def column_name(header: str) -> str:
    """An attribute's name: `Tenure (months)` becomes `tenure_months`."""
    return re.sub(r"[\W_]+", "_", mask(header).casefold()).strip("_")


def is_withheld(source: CustomerSource | None, attribute: str) -> bool:
    """Whether an attribute is protected by its name or its column's, and not in `attributes`."""
    if source is None:
        return is_protected_name(attribute)
    headers = [theirs for ours, theirs in source.columns.items() if column_name(ours) == attribute]
    names = [attribute, *(column_name(name) for theirs in headers for name in theirs)]
    is_listed = attribute in map(column_name, source.attributes)
    return not is_listed and any(map(is_protected_name, names))


def candidates(source: CustomerSource, headers: Sequence[str]) -> list[Field]:
    """A text field for each attribute that the settings name, or else for each other column."""
    named = [name for name in source.columns if name not in _OURS]
    taken = {key(name) for name in _OURS}
    taken |= {
        name
        for field in as_mapped([*KEY_FIELDS, *map(Field, named)], source)
        for name in field.keys
    }
    others = {key(name): name for name in headers if key(name) and key(name) not in taken}
    offered = [*others.values(), *named]
    listed = set(map(column_name, source.attributes))
    zones = [name for name in offered if column_name(name) in set(TIME_ZONES) - listed]
    fields = {
        column_name(name): Field(
            column_name(name),
            spellings=source.columns.get(name, (name,)),
            is_mapped=name in source.attributes or name in source.columns,
        )
        for name in ([*source.attributes, *zones] if listed else offered)
    }
    return [field for name, field in fields.items() if name not in _OURS]


def attribute_stats(rows: Rows) -> None:
    """Count what each candidate's cells look like."""
    for field in rows.plan.fields[len(KEY_FIELDS) :]:
        if field.name in rows.records.cells:
            cells = rows.values[field.name].filter(rows.good & ~rows.is_blank(field.name))
            is_code = flags(pc.match_substring_regex(cells, r"^0\d+$"))
            is_long = flags(pc.match_substring_regex(cells, r"^\+?\d(?:[ -]?\d){9,}$"))
            rows.stats.counts[f"shape of {field.name}"].update(
                filled=len(cells),
                numbers=int((~np.isnan(parse_numbers(cells).values)).sum()),
                codes=int(is_code.sum()),
                long=int(is_long.sum()),
            )
            values = pc.unique(cells)[: MAX_VALUES + 1].to_pylist()
            rows.stats.counts[f"values of {field.name}"].update(values)


def kind_of(name: str, described: Sequence[ExportProfile]) -> str | None:
    """Either "number" or "text"; None for a column that is empty or identifies customers."""
    shape: Counter[str] = merged(described, f"shape of {name}")
    values = len(merged(described, f"values of {name}"))
    if not shape["filled"] or shape["long"] > shape["filled"] / 2:
        return None
    if shape["numbers"] > shape["filled"] / 2 and not shape["codes"]:
        return "number"
    return None if values > min(MAX_VALUES, max(20, 0.9 * shape["filled"])) else "text"


def has_protected_values(name: str, described: Sequence[ExportProfile]) -> bool:
    return are_protected_values(merged(described, f"values of {name}"))


def count_cards(rows: Rows) -> None:
    """Count, for each text attribute, how many long numbers pass for cards and how many fail."""
    for field in rows.plan.fields[len(KEY_FIELDS) :]:
        if field.kind == "text":
            _, passed, failed = card_numbers(rows.values[field.name])
            rows.stats.counts["cards"][field.name] += passed
            rows.stats.counts["no cards"][field.name] += failed


def attribute_without_cards(rows: Rows, name: str, has_serials: bool = False) -> pa.Array:
    """An attribute's values, with card numbers starred out of text and dropped from numbers.

    Args:
        has_serials: The column holds keys or phone numbers, one in ten of which passes for a card
            by chance. A cell that is only a number then stays whole.
    """
    values = rows.values[name]
    if pa.types.is_string(values.type):
        masked = without_cards(values)
        if not has_serials:
            return masked
        return pc.if_else(pc.match_substring_regex(values, r"^\S*\d$"), values, masked)
    if not (is_large := flags(pc.greater_equal(pc.abs(values), 1e12))).any():
        return values
    return pc.if_else(is_large & card_numbers(tidy(rows.records.cells[name]))[0], None, values)


def accepted(
    serials: Container[str],
    numbers: Mapping[str, int],
    plan: ReadPlan,
    block: Block,
    chunks: Iterator[Records],
) -> Iterator[pa.RecordBatch]:
    """The good rows: a column per field, then the number of their export and their line."""
    for records in chunks:
        rows = Rows(records, plan)
        attributes = {
            field.name: attribute_without_cards(rows, field.name, field.name in serials)
            for field in plan.fields[len(KEY_FIELDS) :]
        }
        place = {
            "export": np.full(len(records.lines), numbers[plan.export.name], np.int32),
            "line": records.lines + plan.lines_before.get(block, 0),
        }
        yield pa.record_batch(rows.values | attributes | place).filter(rows.good)
