"""What a pass over a file finds out: small, and added up across Spark's tasks."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.ingest.trailers import FileSection, joined

_MOST_VALUES = 100_000  # per topic; the rarest are dropped, which bounds the driver's memory


@dataclass
class ParseStats:
    counts: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By topic, such as counts["rejected"]["amount is empty"]."""
    examples: dict[str, tuple[int, str]] = field(default_factory=dict)
    """By topic or reason: the first line that showed it, and the value there."""
    spans: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """By column: the lowest and the highest value. Instants are in microseconds."""
    sections: list[FileSection] = field(default_factory=list)
    """The rows' count and sums, up to each trailer."""
    last_row: tuple[int, bool] | None = None
    """The line on which the last row starts, and whether it could not be split."""
    id_hashes: list[np.ndarray] = field(default_factory=list)
    """Of the transactions' ids, in a load that is small enough."""

    def add(self, other: "ParseStats", lines_before: int = 0) -> None:
        """Take in the stats of rows further down."""
        for topic, counts in other.counts.items():
            self.counts[topic].update(counts)
            if len(self.counts[topic]) > 2 * _MOST_VALUES:
                self.counts[topic] = Counter(dict(self.counts[topic].most_common(_MOST_VALUES)))
        for topic, (line, value) in other.examples.items():
            self.examples.setdefault(topic, (line + lines_before, value))
        self.sections = joined(self.sections, other.sections, lines_before)
        self.id_hashes += other.id_hashes
        if other.last_row:
            self.last_row = other.last_row[0] + lines_before, other.last_row[1]
        for name, span in other.spans.items():
            both = (*span, *self.spans.get(name, ()))
            self.spans[name] = min(both), max(both)

    def count_values(self, topic: str, values: pa.Array) -> None:
        """Count each value that is not null."""
        found = pc.value_counts(values.drop_null())
        counts = zip(found.field(0).to_pylist(), found.field(1).to_pylist(), strict=True)
        self.counts[topic].update(dict(counts))

    def note_first(self, topic: str, where: np.ndarray, lines: np.ndarray, cells: pa.Array) -> None:
        """Keep the first of the rows marked in `where` as the topic's example."""
        if where.any():
            row = int(where.argmax())
            self.examples.setdefault(topic, (int(lines[row]), str(cells[row].as_py() or "")))
