"""The public kernel: the nightly solver on one array."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from themecast import hash_random
from themecast.allocation.solver.problem import Block, InMemory
from themecast.allocation.solver.rules import UNLIMITED, Rules
from themecast.allocation.solver.search import Effort, solve
from themecast.errors import ThemecastError

_BLOCK_VALUES = 300_000
"""A block of this many values stays in the processor's cache."""
_BLOCK_CUSTOMERS = 4_000


def allocate(values: ArrayLike, quotas: ArrayLike, cap: ArrayLike = 2) -> np.ndarray:
    """Choose the messages with the highest total value.

    Args:
        values: (customers, campaigns) expected values; NaN or masked where a customer is not
            eligible. A message worth nothing or less is never chosen.
        quotas: (campaigns,) the most messages that each may send; `inf` for no limit.
        cap: The most messages for a customer: one number, or (customers,).

    Returns:
        (customers, campaigns) Boolean. The plan is optimal for up to a million values and 50,000
        customers; beyond, the search stops once it is proven within 0.002% of the optimum for
        up to 20 campaigns, and 0.0001% more for each further one, up to 0.05%.
    """
    return allocate_with_bound(values, quotas, cap)[0]


def allocate_with_bound(
    values: ArrayLike, quotas: ArrayLike, cap: ArrayLike = 2, minimums: ArrayLike = 0
) -> tuple[np.ndarray, float]:
    """As `allocate`, with a proven upper bound on the value of any plan.

    Args:
        minimums: The fewest messages of each campaign. The plan comes as near to them as any can.
    """
    values = _numbers(values, "values")
    if values.ndim != 2:
        raise ThemecastError(f"values must be customers × campaigns, not of shape {values.shape}.")
    customers, campaigns = values.shape
    most = _counts(quotas, campaigns, "quotas", "campaign")
    least = np.minimum(_counts(minimums, campaigns, "minimums", "campaign"), most)
    caps = np.minimum(_counts(cap, customers, "cap", "customer"), campaigns)
    chosen = np.zeros(values.shape, bool)
    if not values.size:
        return chosen, 0.0

    step = max(_BLOCK_VALUES // campaigns, _BLOCK_CUSTOMERS)
    starts, blocks = range(0, customers, step), []
    for number, start in enumerate(starts):
        part, its_caps = values[start : start + step], caps[start : start + step]
        keys, no_channels = (
            hash_random.bits(start + np.arange(len(part))),
            np.zeros((len(part), 0), int),
        )
        blocks.append(Block.of_matrix(number, keys, part, its_caps, no_channels))
        if blocks[-1].values.max(initial=0) == np.inf:
            raise ThemecastError("values holds infinity. Use finite values, or NaN to exclude.")
    solution = solve(InMemory(blocks), replace(Rules.of_quotas(most), least=least), Effort())
    for start, block in zip(starts, blocks, strict=True):
        at = np.flatnonzero(solution.plan.choose(block))
        cells = block.rows.take(at).astype(np.intp) * campaigns + block.options.take(at)
        chosen[start : start + step].put(cells, True)
    return chosen, solution.bound


def _numbers(given: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(given)
        array = array if array.dtype == np.float32 else array.astype(float, copy=False)
        return (
            np.where(given.mask, np.nan, array) if isinstance(given, np.ma.MaskedArray) else array
        )
    except (TypeError, ValueError) as error:
        raise ThemecastError(f"{name} must hold numbers: {error}.") from None


def _counts(given: ArrayLike, length: int, name: str, each: str) -> np.ndarray:
    counts = _numbers(given, name).astype(float, copy=False)
    if counts.shape not in ((), (length,)):
        raise ThemecastError(
            f"{name} has shape {counts.shape}. Give one number, or one per {each} ({length:,})."
        )
    if not ((counts >= 0) & (counts == np.floor(counts))).all():
        raise ThemecastError(f"{name} must hold whole numbers of messages, 0 or more.")
    return np.broadcast_to(np.minimum(counts, UNLIMITED).astype(np.int64), length)
