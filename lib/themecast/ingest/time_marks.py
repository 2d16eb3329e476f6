"""Columns that complete a time: AM or PM, and the zone. No Spark."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.ingest import zones
from themecast.ingest.rows import Rows
from themecast.ingest.text import NO_VALUE, by_value, flags, key
from themecast.ingest.times import TimeReader, parse_times

MARKS = ("am_pm", "time_zone")
NAMES_UTC = re.compile(r"(?i:(?<![a-z])(utc|gmt))(?![a-z]| ?[+-] ?\d)|(?<=[a-z])U(TC|tc)$")
"""For the heading of a column of times."""
_OF_OTHERS = re.compile("custom|client|holder|member|user|home|account|post|book|settl")
_FAULTS = {
    "am_pm": "am_pm is neither AM nor PM",
    "time_zone": "time_zone is unknown or means several; write it like +01:00 or Europe/Paris, "
    "set the source's `timezone` to one that uses it, or write `columns: {time_zone: []}`",
}
_PARTS_OF_HOUR = {"5": "30", "75": "45"}


def mark_of(name: str, words: Sequence[str]) -> str | None:
    """Which of MARKS a column may be for a purchase's time, by its name and its values."""
    if not words or _OF_OTHERS.search(key(name)):
        return None
    halves = {key(word) for word in words}
    if halves <= {"am", "pm"} or re.search("ampm$|meridi(em|an)", key(name)):
        return "am_pm"
    if re.search("timezone|zeitzone|^tz|(utc|gmt|zone|time)offset", key(name)):
        return "time_zone"
    is_named = re.search("(zone|offset|tz)$", key(name))
    form = r"[A-Z]{3,4}$|(UTC|GMT)?[+-]\d|0+$|Z$|.*/" if is_named else r"[+-]\d\d:\d\d$|.*/"
    are_zones = (
        re.match(form, word) and zones.meaning(_zone(word), None, "UTC") is not None
        for word in words
    )
    return "time_zone" if all(are_zones) else None


def wall_times(read: TimeReader) -> pa.Array:
    """What the clock showed; null where a cell has no time of day, or states its own zone."""
    one, other = (read("UTC", own_zone=zone).values for zone in (None, "Etc/GMT-1"))
    return pc.if_else(pc.not_equal(one, other), one.cast(pa.timestamp("us")), None)


def with_marks(rows: Rows, marks: Mapping[str, pa.Array]) -> pa.Array:
    """The rows' timestamps, completed by these columns; null where one cannot be read."""
    wall, plan = wall_times(rows.time_readers["timestamp"]), rows.plan
    text = wall.cast(pa.string())
    for name, spell in zip(MARKS, (_half, _zone), strict=True):
        if name in marks:
            spelt = pc.binary_join_element_wise(text, _spelt(marks[name], spell), " ")
            text = pc.utf8_rtrim_whitespace(spelt)
    times = parse_times(text, plan.timezone, own_zone=plan.source.timezone)
    return pc.if_else(wall.is_valid(), times.values, rows.values["timestamp"])


def read_marks(rows: Rows) -> None:
    """Complete the timestamps by the columns that the settings name."""
    marks = {name: rows.values[name] for name in MARKS if name in rows.records.cells}
    if not marks:
        return
    times = with_marks(rows, marks)
    is_unread = flags(times.is_null()) & flags(rows.values["timestamp"].is_valid())
    for name in marks if is_unread.any() else ():
        is_cause = flags(with_marks(rows, {name: marks[name]}).is_null()) | (name == [*marks][-1])
        rows.reject(is_unread & is_cause, _FAULTS[name], name)
    rows.values["timestamp"] = times


def moved_by(rows: Rows, mark: str, cells: pa.Array) -> np.ndarray:
    """The rows whose time an unread column would change."""
    if mark == "time_zone" and NAMES_UTC.search(rows.plan.layout.columns["timestamp"]):
        return np.zeros(len(cells), bool)
    marks = {name: rows.values[name] for name in MARKS if name in rows.records.cells}
    return flags(pc.not_equal(with_marks(rows, marks | {mark: cells}), rows.values["timestamp"]))


def _spelt(cells: pa.Array, spell: Callable[[str], str]) -> pa.Array:
    return by_value(
        cells.fill_null(""), lambda found: pa.array(map(spell, found.to_pylist()), pa.string())
    )


def _half(cell: str) -> str:
    if cell.lower() in NO_VALUE or not cell:
        return ""
    return f"{key(cell)[0]}m" if key(cell) in ("a", "am", "p", "pm") else "?"


def _zone(cell: str) -> str:
    """A zone as it would follow a time. -300 may count minutes, in either direction."""
    if cell.lower() in NO_VALUE or not cell:
        return ""
    if found := re.fullmatch(r"([+-]?)(\d\d?)(?::(\d\d)(?::00)?|[.,](5|75|0)0*)?", cell):
        minutes = found[3] or _PARTS_OF_HOUR.get(found[4], "00")
        return f"{found[1] or '+'}{found[2]:0>2}:{minutes}"
    return "?" if re.fullmatch(r"[+-]\d{3}|[\d.]+", cell) else cell
