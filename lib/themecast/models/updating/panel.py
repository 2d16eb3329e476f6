"""The customers on whom the matured windows are replayed: all of a small bank, or a sample."""

from math import ceil

import numpy as np
import pyarrow as pa

from themecast.runtime.hashing import spark_hash

SMALLEST, LARGEST = 6_000, 30_000
_SHARE = 0.01


def in_panel(customer_ids: pa.Array, customers: int) -> np.ndarray:
    """Which of these are in the panel of a bank with so many customers."""
    size = min(max(ceil(customers * _SHARE), SMALLEST), LARGEST)
    # The hash's high bits, as its remainder chooses the bucket. A bank that grows keeps its panel.
    return spark_hash(customer_ids).view(np.uint32) * float(customers) < size * 2.0**32
