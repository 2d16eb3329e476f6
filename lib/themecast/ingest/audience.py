"""Reads audience lists: the customers who may get a campaign. No Spark."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.audiences import AudienceSource
from themecast.errors import ThemecastError
from themecast.ingest.fields import Field
from themecast.ingest.list_reader import CUSTOMER, ListReader
from themecast.ingest.plan import ReadPlan, plan_for
from themecast.ingest.profiling import ExportProfile
from themecast.ingest.rows import Rows
from themecast.ingest.text import NO_VALUE, flags, key, mask

NAMED = "campaigns"
"""The topic of the counts of rows, by the `key` of the campaign that they name."""
_OTHER = "other: "
_CONTROLS = {"control", "controlgroup", "holdout", "exclude", "excluded"}
_MOST_ANSWERS, _MOST_SHOWN = 50, 10


class AudienceReader(ListReader):
    """A row puts a customer in the audience, unless it has a yes under one of the `opt_outs`.

    With a `campaign` column, a row counts only for the campaign that it names.
    """

    kind = "audience"
    source: AudienceSource

    def own_fields(self) -> list[Field]:
        return [CUSTOMER, Field("campaign")]

    def check(self, plans: Sequence[ReadPlan]) -> None:
        """Other columns are judged by their values: see `refuse_doubt`."""
        self.require_opt_outs(plans)

    def widened(self, plan: ReadPlan) -> ReadPlan:
        """The plan with a field for each column that is neither ours nor named as unread."""
        others = [name for name in self.unread(plan) if key(name) not in {"", *self.waived()}]
        fields = [Field(f"{_OTHER}{name}", spellings=(name,), is_mapped=True) for name in others]
        return plan_for(plan.export, plan.source, [*plan.fields, *fields]) if others else plan

    def refuse_doubt(self, found: ExportProfile) -> None:
        """Refuse a bad row, or a column that may say which rows are meant."""
        found.refuse_any_rejection()
        counts = found.stats.counts
        if doubtful := sorted({*counts["answers"]} - {*counts["texts"]} | {*counts["controls"]}):
            fault = (
                f"{found.plan.export.name} has columns that may say who is not meant: "
                f"{', '.join(repr(mask(name)) for name in doubtful[:40])}."
            )
            raise ThemecastError("\n".join([fault, *self.fixes([found.plan], doubtful)]))

    def fixes(self, plans: Sequence[ReadPlan], unread: list[str]) -> list[str]:
        settings = self.pasted(other_columns=[*self.source.other_columns, *unread])
        return [
            "Delete the rows that are not, or name a column whose yes means that under `opt_outs`.",
            f"If every row is meant, give the `audience` {settings.removeprefix('- ')}",
        ]

    def notes(self, profiled: Sequence[ExportProfile]) -> list[str]:
        """What was passed over in the files."""
        fields = (field.name for found in profiled for field in found.plan.fields)
        others = dict.fromkeys(n.removeprefix(_OTHER) for n in fields if n.startswith(_OTHER))
        unread = [f"the column {mask(name)!r}" for name in others][:_MOST_SHOWN]
        if any(found.plan.layout.above for found in profiled):
            unread.append("what is above the header")
        return [f"Not read in the audience {self.name}: {', '.join(unread)}."] if unread else []

    def columns(self, present: set[str]) -> list[str]:
        return ["campaigns"]

    def statements(self, rows: Rows) -> dict[str, np.ndarray | pa.Array]:
        """`is_in`, and the `key` of each row's `campaign`, which is "" without that column."""
        if rows.records.above_header:  # a title, which a list of noes would take for an id
            rows.skip(np.ones(len(rows.good), bool))
        is_in = self.closed(rows) == 0
        names = pa.repeat("", len(is_in))
        if "campaign" in rows.plan.layout.positions:
            cells = pc.dictionary_encode(rows.values["campaign"].fill_null(""))
            names = pa.array(map(key, cells.dictionary.to_pylist()), pa.string()).take(
                cells.indices
            )
            rows.reject(flags(pc.equal(names, "")), "the row names no campaign")
        return {"is_in": is_in & rows.good, "campaign": names}

    def inspect(self, rows: Rows) -> None:
        said = self.statements(rows)
        for found in pc.value_counts(pc.filter(said["campaign"], said["is_in"])).to_pylist():
            rows.stats.counts[NAMED][found["values"]] += found["counts"]
        for field in (field for field in rows.plan.fields if field.name.startswith(_OTHER)):
            cells = rows.values[field.name].filter(rows.good).drop_null().unique()
            column = field.name.removeprefix(_OTHER)
            for cell in cells[:_MOST_ANSWERS].to_pylist():
                if key(cell) in _CONTROLS:
                    rows.stats.counts["controls"][column] += 1
                elif cell.casefold() not in NO_VALUE:
                    is_answer = self.words.opts_out(cell) is not None
                    rows.stats.counts["answers" if is_answer else "texts"][column] += 1
