"""Reads the suppression lists: which campaigns each customer must not get. No Spark."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.lists import SuppressionSource
from themecast.errors import did_you_mean
from themecast.ingest.answers import channel_bits, each
from themecast.ingest.fields import Field
from themecast.ingest.list_reader import CUSTOMER, ListReader
from themecast.ingest.plan import ReadPlan
from themecast.ingest.rows import Rows
from themecast.ingest.text import NO_VALUE, flags, key, mask

_EVERY = {"all", "allcampaigns", *map(key, NO_VALUE)}
_STARTS_WITH_ALL = re.compile(r"[\W_]*all[\W_]", re.IGNORECASE)
_MOST_SHOWN = 10


class CampaignCells:
    """Parses a list's `campaign` cells, given the campaigns' names."""

    def __init__(self, names: Iterable[str], renamed: Mapping[str, str] | None = None) -> None:
        self._renamed = {key(old): new for old, new in (renamed or {}).items()}
        self._names = {key(name): name for name in (*(renamed or ()), *names)}

    def meaning(self, cell: str) -> list[str]:
        """The names in a cell, known or not, and their new ones; "" stands for every campaign."""
        names = self._written(cell)
        return names + [self._one(new) for name in names if (new := self._renamed.get(key(name)))]

    def _written(self, cell: str) -> list[str]:
        parts = [self._one(part.strip()) for part in re.split(r"[,;|\n]", cell) if part.strip()]
        if key(cell) not in self._names:
            return parts or [""]
        # A name may itself hold a comma. Where the cell reads both ways, both count.
        whole = [self._one(cell)]
        return whole if len(parts) < 2 or self._unknown(parts) else whole + parts

    def inspect(self, rows: Rows) -> None:
        """Reject the rows that name an unknown campaign."""
        cells = rows.values["campaign"]
        distinct = cells.filter(rows.good).drop_null().unique().to_pylist()
        faults = [(cell, name) for cell in distinct for name in self._unknown(self.meaning(cell))]
        for cell, name in faults[:_MOST_SHOWN]:
            hint = did_you_mean(name, self._names.values())
            reason = (
                f"there is no campaign {mask(name)[:80]!r}.{hint} Write `all` for every campaign. "
                "If it has a new name, give this list `renamed: {old: new}`; if it has ended or "
                "is not ours, name it under the list's `other_campaigns`"
            )
            rows.reject(flags(pc.equal(cells, cell)), reason)

    def _one(self, name: str) -> str:
        is_all = _STARTS_WITH_ALL.match(name) and key(name) not in self._names
        return "" if is_all or key(name) in _EVERY else self._names.get(key(name), name)

    def _unknown(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name and key(name) not in self._names]


class SuppressionReader(ListReader):
    kind = "suppression"

    def __init__(
        self, source: SuppressionSource, channels: Sequence[str], campaigns: Sequence[str] = ()
    ) -> None:
        """`campaigns` are the names that the list may hold."""
        super().__init__(source, channels)
        self._cells = CampaignCells([*source.other_campaigns, *campaigns], source.renamed)

    def own_fields(self) -> list[Field]:
        return [CUSTOMER, Field("campaign")]

    def fixes(self, plans: Sequence[ReadPlan], unread: list[str]) -> list[str]:
        alone = self.pasted(other_columns=[*self.source.other_columns, *unread])
        return [
            "If only the rows with a yes in such a column are opt-outs, name it under "
            "`opt_outs: [NAME]`, or `opt_outs: {email: NAME}` for one channel.",
            f"If every row is an opt-out, write\n  {alone}",
        ]

    def columns(self, present: set[str]) -> list[str]:
        extras = {"campaigns": "campaign" in present, "refused": bool(self.opt_outs)}
        return ["stopped", *(name for name, is_needed in extras.items() if is_needed)]

    def statements(self, rows: Rows) -> dict[str, np.ndarray | pa.Array]:
        present, every = rows.plan.layout.positions, channel_bits(self.channels)["all"]
        closed = self.closed(rows)
        is_flagged = any(opt_out.field.name in present for opt_out in self.opt_outs)
        stops = closed == every if is_flagged else np.ones(len(closed), bool)
        cells = pa.nulls(len(closed), pa.string())
        if "campaign" in present:
            self._cells.inspect(rows)
            cells = pc.if_else(stops, rows.values["campaign"], None)
        return {
            "stopped": stops & flags(cells.is_null()),
            "campaigns": each(cells, self._cells.meaning, pa.list_(pa.string())),
            "refused": np.where(stops, 0, closed),
        }


def known_names(current: Sequence[str], decided: pa.Table) -> list[str]:
    """The campaigns that a list may name: today's, and former ones that surely just ended.

    A former one may have been renamed if any of today's was not yet set on its last day.

    Args:
        decided: `as_of` and `campaign`, for every decided day.
    """
    days = decided.group_by("as_of").aggregate([("campaign", "list")]).sort_by("as_of")
    set_with = {name: names for names in days["campaign_list"].to_pylist() for name in names}
    today = set(map(key, current))
    return [*sorted(n for n, names in set_with.items() if today <= set(map(key, names))), *current]
