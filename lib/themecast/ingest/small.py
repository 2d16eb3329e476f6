"""Reads a small table that someone typed, such as campaigns or a map of themes, without Spark."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.sources import Source
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.blocks import read_all
from themecast.ingest.fields import Field
from themecast.ingest.files import Export, find_exports
from themecast.ingest.percentages import formatted_percentages, without_percentages
from themecast.ingest.plan import plan_for
from themecast.ingest.profiling import profile, run_here
from themecast.ingest.rows import Rows
from themecast.ingest.text import flags, key, tidy
from themecast.ingest.unread import passed_over_in

logger = logging.getLogger(__name__)

MAX_BYTES = 10_000_000
MAX_ROWS = 100_000
_MOST_SHOWN = 50


@dataclass(frozen=True)
class Row:
    place: str
    """The file and the line, for messages."""
    values: dict[str, Any]
    """The cells that are not blank, by field."""


def read_small_table(
    source: Source | str | Path,
    fields: Sequence[Field],
    *,
    others: Literal["ignore", "refuse"] = "ignore",
    faults: list[str] | None = None,
    percent_as_text: Sequence[str] = (),
) -> list[Row]:
    """The rows of CSV, Excel, JSON Lines or Parquet files. One error names every bad cell.

    Args:
        others: What to do about a column that has values and is none of the fields.
        faults: Takes a line for each fault, in place of the error. The other rows are returned.
        percent_as_text: Fields of numbers whose cells with a percent sign are given as text.
    """
    if not isinstance(source, Source):
        source = Source.model_validate(source)
    table, found = [], [] if faults is None else faults
    for export in find_exports(source):
        try:
            table += _read(export, source, fields, others, found, percent_as_text)
        except ThemecastError as error:
            found.append(str(error))
    if found and faults is None:
        more = [f"There are {len(found) - _MOST_SHOWN:,} more."] if len(found) > _MOST_SHOWN else []
        raise ThemecastError("\n".join([*found[:_MOST_SHOWN], *more]))
    return table


def _read(
    export: Export,
    source: Source,
    fields: Sequence[Field],
    others: str,
    faults: list[str],
    percent_as_text: Sequence[str],
) -> list[Row]:
    if not export.paths:
        raise ThemecastError(f"{export.name} is a table. Give a CSV, Excel or Parquet file.")
    _check_size(export, export.size, 0)
    plan, size, rows_seen = plan_for(export, source, fields), 0, 0
    for records in read_all(replace(plan, in_one_block=True)):  # it may be packed
        size += sum(cells.nbytes for cells in records.cells.values())
        rows_seen += len(records.lines)
        _check_size(export, size, rows_seen)
    unknown = [
        name
        for at, name in enumerate(plan.layout.header)
        if others == "refuse" and key(name) and at not in plan.layout.positions.values()
    ]
    plan = replace(plan_for(export, source, [*fields, *map(Field, unknown)]), in_one_block=True)
    try:
        [found] = profile([plan], run_here)
    except ThemecastError as error:  # an ambiguous cell, say; the others are still checked
        faults.append(str(error))
    else:
        plan = found.plan
        for note in passed_over_in([plan]):
            logger.info(note)
    table, used = [], set[str]()
    percentages = formatted_percentages(plan, percent_as_text)
    for records in (without_percentages(r, percent_as_text, percentages) for r in read_all(plan)):
        rows = Rows(records, plan)
        _reject_dashes(rows)
        for at in np.flatnonzero(rows.good | rows.rejected).tolist():
            cells = {name: column[at].as_py() for name, column in rows.values.items()}
            values = {name: value for name, value in cells.items() if value is not None}
            values |= percentages.get(int(records.lines[at]), {})
            place = plan.place(int(records.lines[at]))
            if at not in records.malformed:
                used.update(values)
            if problems := rows.faults(at):
                faults += [f"{place}: {problem}." for problem in problems]
            else:
                table.append(Row(place, {n: v for n, v in values.items() if n not in unknown}))
    known = [field.name for field in fields]
    for name in filter(used.__contains__, unknown):
        hint = did_you_mean(name, known) or f" Known: {', '.join(known)}."
        faults.append(f"{export.name}: unknown column {name!r}; rename or remove it.{hint}")
    return table


def _reject_dashes(rows: Rows) -> None:
    """Accountants write a dash for 0, and others for no limit."""
    for field in rows.plan.fields:
        if field.kind in ("number", "integer", "money") and field.name in rows.records.cells:
            cells = pc.ascii_lower(tidy(rows.records.cells[field.name]))
            reason = f"{field.name} may mean 0 or no value; write 0, or leave the cell empty"
            rows.reject(flags(pc.is_in(cells, pa.array(["-", "none"]))), reason, field.name)


def _check_size(export: Export, size: int, rows: int) -> None:
    if size > MAX_BYTES or rows > MAX_ROWS:
        raise ThemecastError(
            f"{export.name} has over {MAX_BYTES // 10**6} MB or {MAX_ROWS:,} rows, the limit for a "
            "file of campaigns or themes. Check the path, or delete the rows that are not needed."
        )
