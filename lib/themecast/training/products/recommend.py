"""Ranks the products that each customer lacks, for the month after a panel ends."""

import numpy as np
import pyarrow as pa

from themecast.evaluation.products import ranked
from themecast.models.products.base import ProductModel
from themecast.models.products.inputs import ProductInputs
from themecast.models.products.panel import HoldingsPanel, PanelCases

GONE_AFTER = 12
"""A customer whose holdings have been unknown for this many months has left the bank."""


def latest_cases(panel: HoldingsPanel) -> PanelCases:
    """A case for each customer who is still there, at the panel's last month."""
    rows, last = panel.attribute_rows, panel.known.shape[1] - 1
    earlier = rows[:, last - GONE_AFTER] if last >= GONE_AFTER else -1
    is_there = (rows[:, last] != earlier) | panel.span.absent_holds_nothing
    (customers,) = np.nonzero(is_there)
    return PanelCases(customers, np.full(len(customers), last))


def recommendations(model: ProductModel, panel: HoldingsPanel, cases: PanelCases) -> pa.RecordBatch:
    """A row per case and product not held: `customer_id`, `rank`, `product`, `probability`."""
    chances, lacks = model.predict(ProductInputs.of(model.card, panel), cases), ~panel.held[cases]
    order = ranked(chances, lacks)
    case, place = np.nonzero(np.take_along_axis(lacks, order, axis=1))
    return pa.record_batch(
        {
            "customer_id": panel.ids.take(cases.customer[case]),
            "rank": (place + 1).astype(np.int32),
            "product": pa.array(panel.span.products, pa.string()).take(order[case, place]),
            "probability": chances[case, order[case, place]].astype(np.float32),
        }
    )
