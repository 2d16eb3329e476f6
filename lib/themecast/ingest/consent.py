"""Reads the consent list: each customer's channels, quiet hours and time zone. No Spark.

Three shapes work: ids alone; a `channel` and a `consent` column, either or both; or a yes/no
column for each channel. A blank is a no.
"""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import PurePosixPath
from posixpath import commonpath

import numpy as np
import pyarrow as pa

from themecast.config.lists import ConsentSource
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.answers import answers, channel_bits, each, opt_outs_of
from themecast.ingest.customer_zones import ZONE_HINT, zone_key, zone_names
from themecast.ingest.fields import Field
from themecast.ingest.files import Export, bare
from themecast.ingest.list_reader import CUSTOMER, ListReader, short_name
from themecast.ingest.plan import ReadPlan
from themecast.ingest.rows import Rows
from themecast.ingest.text import flags, key

_SAYS_YES = ("consented", "has consent", "marketing consent", "opt in", "opted in")
_QUIET = ("quiet_start", "quiet_end")
_CLOCK = re.compile(r"([01]?\d|2[0-4])(?::([0-5]\d)(?::00(?:\.0+)?)?)?")
_PARTITION = re.compile(r"/([^/=]+)=([^/]*)(?=/)")
_HALF_HOUR, _DAY = 30, 24 * 60
_DATE_AND_TIME = re.compile(
    r"(?<!\d)(20\d\d)[-_./]?(\d\d)[-_./]?(\d\d)(?:[T_ -]?(\d\d[-_.:]?\d\d(?:[-_.:]?\d\d)?))?(?!\d)"
)


class ConsentReader(ListReader):
    kind = "consent"
    source: ConsentSource

    def __init__(self, source: ConsentSource, channels: Sequence[str]) -> None:
        super().__init__(source, channels)
        self.opt_outs += opt_outs_of(self.kind, "withdrawals", source.withdrawals, channels)

    def own_fields(self) -> list[Field]:
        fields = [
            CUSTOMER,
            Field("channel", spellings=("channels",)),
            Field("consent", spellings=_SAYS_YES),
            *map(Field, _QUIET),
            Field("timezone", spellings=("tz",)),
            *map(_channel_field, self.channels),
        ]
        names = [field.name for field in fields]
        for name in self.source.columns:
            if name not in names:
                hint = did_you_mean(name, names) or f" Ours are {', '.join(names)}."
                raise ThemecastError(f"settings: consent.columns: unknown column {name!r}.{hint}")
        return fields

    def choose(self, exports: list[Export]) -> list[Export]:
        if len(exports) == 1 or self.source.files == "parts":
            return exports
        if self.source.files == "latest":
            return [_latest(exports)]
        names = ", ".join(map(short_name, exports[:3])) + (", ..." if exports[3:] else "")
        raise ThemecastError(
            f"The consent list has {len(exports):,} files or sheets ({names}). Merging two days' "
            "lists would bring back those who have left since. If they are parts of one list, "
            f"write\n  {self.pasted(files='parts')}\nIf each is a whole list, write\n  "
            f"{self.pasted(files='latest')}"
        )

    def waived(self) -> set[str]:
        others = (_channel_field(channel) for channel in self.source.other_channels)
        return super().waived() | {spelt for field in others for spelt in field.keys}

    def fixes(self, plans: Sequence[ReadPlan], unread: list[str]) -> list[str]:
        others = {"other_columns": [*self.source.other_columns, *unread]}
        if not all(map(self._has_answers, plans)):
            alone = self.pasted(**others, listed_means_yes=True)
        else:
            alone = self.pasted(**others)
        return [
            "A column whose yes means agreed goes under `columns`, as in `columns: {consent: Opted "
            "in}`; one whose yes means no messages under `opt_outs: [NAME]`; a date of withdrawal "
            "under `withdrawals: [NAME]`.",
            f"If none of them can hold a no, write\n  {alone}",
        ]

    def check(self, plans: Sequence[ReadPlan]) -> None:
        super().check(plans)
        is_answered = any(map(self._has_answers, plans))
        for plan in plans:
            found, name = plan.layout.positions, plan.export.name
            if sum(column in found for column in _QUIET) == 1:
                raise ThemecastError(f"{name} needs both quiet_start and quiet_end, or neither.")
            self.require_opt_outs([plan])
            self._refuse_partitions(plan)
            if self._has_answers(plan) or self.source.listed_means_yes:
                continue
            if is_answered or self.unread(plan):
                raise ThemecastError(
                    f"{name} has no column that says who has consented"
                    f"{', though another part of the list has' * is_answered}. Name it, as in "
                    "`columns: {consent: Opted in}`; or, if everyone in it has, write\n  "
                    f"{self.pasted(listed_means_yes=True)}"
                )

    def columns(self, present: set[str]) -> list[str]:
        extras = {"quiet": _QUIET[0], "timezone": "timezone"}
        return ["agreed", "refused", *(ours for ours, field in extras.items() if field in present)]

    def statements(self, rows: Rows) -> dict[str, np.ndarray | pa.Array]:
        present, size = rows.plan.layout.positions, len(rows.good)
        every = channel_bits(self.channels)["all"]
        own = {name: 1 << at for at, name in enumerate(self.channels) if name in present}
        agreed = np.full(size, 0 if own else every, np.int64)
        for name, bit in own.items():
            agreed |= answers(rows, name, self.words.agrees) * bit
        refused = sum(own.values()) & ~agreed
        if "consent" in present:
            refused |= ~answers(rows, "consent", self.words.agrees) * every
        concerned = self._channels(rows) if "channel" in present else every
        refused = refused & concerned | self.closed(rows)
        return {
            "agreed": agreed & concerned & ~refused,
            "refused": refused,
            "quiet": _quiet_slots(rows) if _QUIET[0] in present else np.zeros(size, np.int64),
            "timezone": _zones(rows) if "timezone" in present else pa.nulls(size, pa.string()),
        }

    def _refuse_partitions(self, plan: ReadPlan) -> None:
        """Spark's `partitionBy` moves a column into folders' names, and only Parquet's are read."""
        if plan.export.format == "parquet":
            return
        folders = {found for path in plan.export.paths for found in _PARTITION.findall(bare(path))}
        ours = {spelt for field in self.fields for spelt in field.keys}
        for name, values in sorted(Counter(name for name, _ in folders).items()):
            if (values > 1 or key(name) in ours) and key(name) not in self.waived():
                raise ThemecastError(
                    f"{plan.export.name} has the column {name!r} in its folders' names, where it "
                    "would not be read. Write the list as Parquet, or without partitions; or, if "
                    "that column cannot hold a no, write\n  "
                    f"{self.pasted(other_columns=[*self.source.other_columns, name])}"
                )

    def _has_answers(self, plan: ReadPlan) -> bool:
        return bool({"consent", *self.channels} & set(plan.layout.positions))

    def _channels(self, rows: Rows) -> np.ndarray:
        """The channels that each row is about, as bits."""
        known = dict.fromkeys(map(key, self.source.other_channels), 0) | channel_bits(self.channels)

        def read(cell: str) -> int | None:
            names = [key(name) for name in re.split("[,;|/]", cell) if name.strip()]
            is_known = names and all(name in known for name in names)
            return int(np.bitwise_or.reduce([known[name] for name in names])) if is_known else None

        cells = rows.values["channel"]
        bits = each(cells, read, pa.int64())
        rows.reject(flags(cells.is_null()), "the row has no channel. Name one, or write `all`")
        # A refusal must not be lost because its channel has another name.
        reason = (
            f"the channel is none of {', '.join(self.channels)}. Rename it, write `all`, or list "
            "it under `other_channels` if it is not ours"
        )
        rows.reject(flags(bits.is_null()), reason, "channel")
        return bits.fill_null(0).to_numpy()


def _channel_field(name: str) -> Field:
    return Field(name, spellings=(f"{name} consent", f"{name} opt in"))


def _latest(exports: Sequence[Export]) -> Export:
    """The latest is chosen by name, since a copy of an old file has a new time."""
    names = [bare(export.name) for export in exports]
    paths = [str(PurePosixPath("/", name)) for name in names]
    shared = re.sub(r"(/\d+)+$", "", commonpath(paths))  # folders may be 2025/01/31
    dated = sorted(
        ((_written_at(names[at], path.removeprefix(shared)), at) for at, path in enumerate(paths)),
        reverse=True,
    )
    if dated[0][0] == dated[1][0]:
        raise ThemecastError(
            f"{names[dated[0][1]]} and {names[dated[1][1]]} have the same date, so neither is the "
            "latest consent list. Remove one, or add the time to their names."
        )
    return exports[dated[0][1]]


def _written_at(name: str, own_part: str) -> tuple[date, str]:
    for year, month, day, time in reversed(_DATE_AND_TIME.findall(own_part)):
        try:
            return date(int(year), int(month), int(day)), re.sub(r"\D", "", time).ljust(6, "0")
        except ValueError:
            continue
    raise ThemecastError(
        f"{name} has no date in its name, so `files: latest` cannot tell whether it is the latest "
        "consent list. Name the files like consent-2025-01-31.csv, year first."
    )


def _quiet_slots(rows: Rows) -> np.ndarray:
    """A bit for each half hour that the quiet hours touch."""
    start, end = (each(rows.values[name], _minutes, pa.int64()) for name in _QUIET)
    is_given = ~rows.is_blank(_QUIET[0]) | ~rows.is_blank(_QUIET[1])
    for name, minutes in zip(_QUIET, (start, end), strict=True):
        reason = f"{name} needs a 24-hour time, such as 21:00"
        rows.reject(is_given & flags(minutes.is_null()), reason, name)
    first, last = start.fill_null(0).to_numpy(), end.fill_null(0).to_numpy()
    since = (1 << _DAY // _HALF_HOUR) - (1 << first // _HALF_HOUR)
    until = (1 << -(-last // _HALF_HOUR)) - 1
    return np.select([first < last, first > last], [since & until, since | until], 0)


def _minutes(clock: str) -> int | None:
    found = _CLOCK.fullmatch(clock)
    return min(60 * int(found[1]) + int(found[2] or 0), _DAY) if found else None


def _zones(rows: Rows) -> pa.Array:
    zones = each(rows.values["timezone"], lambda c: zone_names().get(zone_key(c)), pa.string())
    unknown = flags(zones.is_null()) & ~rows.is_blank("timezone")
    rows.reject(unknown, f"the time zone is not known. {ZONE_HINT}", "timezone")
    return zones
