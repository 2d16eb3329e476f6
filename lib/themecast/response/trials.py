"""The evidence: messages that were sent, and those that a holdout kept back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from themecast.response.traits import Traits

TRIALS = pa.schema(
    [
        ("customer", pa.int64()),  # a hash of the id
        ("campaign", pa.string()),
        ("scored_by", pa.string()),  # rows that share this have their scores calibrated together
        ("sent", pa.bool_()),
        # Null where the message was kept back, or where it is not known.
        ("offer", pa.string()),
        ("channel", pa.string()),
        ("send_window", pa.string()),
        ("placement", pa.string()),
        ("position", pa.int32()),
        ("score", pa.float32()),  # the chance of converting within `window` days, unprompted
        ("window", pa.int32()),
        ("age", pa.int32()),  # the last lag that the row can show: 0 for yesterday's
        # Days until each became known; null for not yet.
        ("converted", pa.int32()),  # on the day or the `window` days after, credited or not
        ("credited", pa.int32()),
        ("clicked", pa.int32()),
        ("is_observed", pa.bool_()),  # false where its campaign's conversions never reach us
    ]
)


@dataclass(frozen=True)
class Trials:
    rows: pa.Table
    """In `TRIALS`."""
    traits: Traits
    """As they were on the day."""

    @classmethod
    def of(cls, traits: Traits, **columns: object) -> Trials:
        """From some columns of `TRIALS`; the others are null."""
        size = len(columns["sent"])  # type: ignore[arg-type]
        filled = [columns.get(field.name, pa.nulls(size)) for field in TRIALS]
        return cls(pa.table(filled, TRIALS.names).cast(TRIALS).combine_chunks(), traits)

    @classmethod
    def join(cls, some: Trials, others: Trials) -> Trials:
        """With the traits of the first, unless it is empty."""
        if not (len(some) and len(others)):
            return some if len(some) else others
        traits = {}
        for name, column in some.traits.items():
            theirs = others.traits.get(name)
            is_alike = theirs is not None and theirs.type == column.type
            traits[name] = pa.concat_arrays(
                [column, theirs if is_alike else pa.nulls(len(others), column.type)]
            )
        return cls(pa.concat_tables([some.rows, others.rows]).combine_chunks(), traits)

    def with_columns(self, **columns: object) -> Trials:
        return Trials.of(self.traits, **{name: self.rows[name] for name in TRIALS.names} | columns)

    def observed(self) -> Trials:
        """Those that can show what a message adds: they had a score, and conversions are seen."""
        return self.where(self.rows["is_observed"].fill_null(True).to_numpy() & (self["score"] > 0))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> np.ndarray:
        """A column of numbers or Booleans. Null is -1."""
        column = self.rows[name]
        return (column.fill_null(-1) if column.null_count else column).to_numpy()

    def take(self, rows: np.ndarray) -> Trials:
        traits = {name: column.take(rows) for name, column in self.traits.items()}
        return Trials(self.rows.take(rows).combine_chunks(), traits)

    def where(self, keep: np.ndarray) -> Trials:
        return self if keep.all() else self.take(np.flatnonzero(keep))
