"""Features worked out with plain pandas, a customer and a cutoff at a time."""

import numpy as np
import pandas as pd

from themecast.config.features import Features

EVERY_KIND = [
    {"type": kind, "per": per} | span
    for per in ("theme", "customer")
    for kind, span in [
        *((k, {"windows": [3, 40]}) for k in ("count", "sum", "mean", "max", "distinct_merchants")),
        ("recency", {}),
        ("decayed_count", {"half_lives": [3, 20]}),
    ]
]
DECLARED = Features(aggregates=EVERY_KIND, sequence={"length": 4})


def feature(definition, purchases: pd.DataFrame):
    """`purchases` has age (days), amount and merchant (falsy where there is none)."""
    window = purchases[purchases.age <= definition.days]
    return {
        "count": lambda: len(window),
        "sum": window.amount.sum,
        "mean": window.amount.mean,
        "max": window.amount.max,
        "distinct_merchants": lambda: len({m for m in window.merchant if m}),
        "recency": purchases.age.min,
        "decayed_count": lambda: np.sum(0.5 ** (purchases.age / (definition.days or 1))),
    }[definition.kind]()
