"""Some customers' holdings, month by month, as arrays. Months are counted from January 1970."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def month_number(day: date) -> int:
    return 12 * (day.year - 1970) + day.month - 1


def month_start(month: int) -> date:
    return date(1970 + month // 12, month % 12 + 1, 1)


def month_name(month: int) -> str:
    return f"{month_start(month):%Y-%m}"


@dataclass(frozen=True)
class Span:
    """The months [first, end) of a panel, its products, and what a missing row means."""

    first: int
    end: int
    products: tuple[str, ...]
    complete: tuple[int, ...]
    """The months that can be trusted, ascending. In the others a row can only add products."""
    absent_holds_nothing: bool = False

    @property
    def targets(self) -> list[int]:
        """The months whose changes are known: complete, and after a complete one."""
        return [month for month in self.complete if month - 1 in self.complete]


class MonthlySpending(NamedTuple):
    """An entry per purchase."""

    customer: np.ndarray
    step: np.ndarray
    theme: np.ndarray
    """Its place in `names`."""
    names: tuple[str, ...]


@dataclass(frozen=True)
class HoldingsPanel:
    """Customers in the order of their ids. Step s is the month `span.first + s`.

    Attributes:
        held: (customers, steps, products) Boolean. An unknown month repeats the one before.
        known: (customers, steps) Boolean: whether that month's holdings are a fact.
        attribute_rows: (customers, steps): the latest row of `attributes` by then, or -1.
    """

    span: Span
    ids: pa.Array
    held: np.ndarray
    known: np.ndarray
    attributes: pa.Table | None
    attribute_rows: np.ndarray
    spending: MonthlySpending

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def from_arrow(cls, rows: pa.Table, span: Span) -> HoldingsPanel:
        """From rows of `customer_id`, `month`, `products` and maybe `attributes` and `themes`.

        A customer and month have at most one row with a list of `products`. Rows without one
        only carry `themes`, a list with an entry per purchase. Other months are left out.
        """
        rows = rows.filter((pc.field("month") >= span.first) & (pc.field("month") < span.end))
        listed = rows.filter(pc.is_valid(rows["products"])).drop_columns(
            [name for name in rows.column_names if name == "themes"]
        )
        listed = listed.sort_by([("customer_id", "ascending"), ("month", "ascending")])
        ids = pc.unique(listed["customer_id"])
        customer, step = _cells(listed, ids, span)
        shape = len(ids), span.end - span.first

        held = np.zeros((*shape, len(span.products)), bool)
        lists = listed["products"].combine_chunks()
        row = pc.list_parent_indices(lists).to_numpy()
        product = _places(pc.list_flatten(lists), pa.array(span.products, pa.string()))
        row, product = row[product >= 0], product[product >= 0]
        held[customer[row], step[row], product] = True

        latest = np.full(shape, -1, np.int32)
        latest[customer, step] = np.arange(len(listed))
        is_listed, latest = latest >= 0, np.maximum.accumulate(latest, axis=1)
        is_complete = np.isin(np.arange(span.first, span.end), span.complete)
        known = (latest >= 0 if span.absent_holds_nothing else is_listed) & is_complete
        for s in range(1, shape[1]):
            held[:, s] |= held[:, s - 1] & ~known[:, s, None]

        attributes = None
        if "attributes" in listed.column_names:
            attributes = pa.Table.from_struct_array(listed["attributes"].combine_chunks())
        return cls(span, ids, held, known, attributes, latest, _spending(rows, ids, span))

    def steps(self, months: Sequence[int]) -> np.ndarray:
        """The steps from which these months are predicted: each the month before."""
        return np.asarray(months, int) - 1 - self.span.first

    def cases(self, months: Sequence[int]) -> PanelCases:
        """The customers whose holdings are known in each of these months and in the one before."""
        steps = self.steps(months)
        customer, which = np.nonzero(self.known[:, steps] & self.known[:, steps + 1])
        return PanelCases(customer, steps[which])


class PanelCases(NamedTuple):
    """Pairs of a customer's row and a step, from which the month after is predicted."""

    customer: np.ndarray
    step: np.ndarray

    def take(self, which: np.ndarray | slice) -> PanelCases:
        return PanelCases(self.customer[which], self.step[which])

    @property
    def following(self) -> PanelCases:
        return PanelCases(self.customer, self.step + 1)

    @property
    def size(self) -> int:
        return len(self.step)


def _places(values: pa.Array | pa.ChunkedArray, among: pa.Array) -> np.ndarray:
    return pc.index_in(values, among.cast(values.type)).fill_null(-1).to_numpy()


def _cells(rows: pa.Table, ids: pa.Array, span: Span) -> tuple[np.ndarray, np.ndarray]:
    return _places(rows["customer_id"], ids), rows["month"].to_numpy() - span.first


def _spending(rows: pa.Table, ids: pa.Array, span: Span) -> MonthlySpending:
    if "themes" not in rows.column_names:
        none = np.zeros(0, np.int32)
        return MonthlySpending(none, none, none, ())
    rows = rows.filter(pc.is_in(rows["customer_id"], ids))
    customer, step = _cells(rows, ids, span)
    lists = rows["themes"].combine_chunks()
    row, coded = (
        pc.list_parent_indices(lists).to_numpy(),
        pc.list_flatten(lists).dictionary_encode(),
    )
    names = tuple(coded.dictionary.to_pylist())
    return MonthlySpending(customer[row], step[row], coded.indices.to_numpy(), names)
