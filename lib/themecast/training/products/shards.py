"""Holdings as Parquet files of whole customers, and the months that one fit may use."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from themecast.errors import ThemecastError
from themecast.models.products.panel import HoldingsPanel, Span, month_name
from themecast.runtime.files import StoragePath

_KEPT_SHARDS = 2


@dataclass(frozen=True)
class MonthSplit:
    """The months whose holdings are predicted. Each comes after all of the part before."""

    training: tuple[int, ...]
    validation: tuple[int, ...]
    held_out: tuple[int, ...]

    @classmethod
    def of(cls, span: Span, validation: int, held_out: int) -> MonthSplit:
        """The latest months are held out. Each part gets at most a third of a short history."""
        months = tuple(span.targets)
        if len(months) < 3:
            complete = ", ".join(map(month_name, span.complete[-6:])) or "none"
            raise ThemecastError(
                "Too few months of holdings to train: it takes three pairs of consecutive, "
                f"complete months before {month_name(span.end)}, and there are {len(months)}. The "
                f"latest complete months are: {complete}. Load more months, or use a later day."
            )
        validation, held_out = (min(n, len(months) // 3) for n in (validation, held_out))
        judged = len(months) - held_out
        fitted = judged - validation
        return cls(months[:fitted], months[fitted:judged], months[judged:])


@dataclass(frozen=True)
class Panels:
    """Each path is a file of a panel's rows, for a random share of the customers."""

    paths: tuple[StoragePath | str, ...]
    span: Span
    _kept: dict[int, HoldingsPanel] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __len__(self) -> int:
        return len(self.paths)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Panels, (self.paths, self.span)

    def before(self, month: int) -> Panels:
        """The same files, of which no row from this month on is ever read."""
        return Panels(self.paths, replace(self.span, end=month))

    def panel(self, number: int) -> HoldingsPanel:
        if number in self._kept:
            return self._kept[number]
        panel = HoldingsPanel.from_arrow(StoragePath.of(self.paths[number]).read_table(), self.span)
        if len(self._kept) < _KEPT_SHARDS:
            self._kept[number] = panel
        return panel
