"""The public kernel: the nightly solver on one array."""

import numpy as np
from numpy.typing import ArrayLike

from themecast import hash_random
from themecast.allocation.solver.problem import UNLIMITED, Block, InMemory, Rules
from themecast.errors import ThemecastError

_BLOCK_VALUES = 150_000
"""A block of this many values stays in the processor's cache."""


def allocate(values: ArrayLike, quotas: ArrayLike, cap: ArrayLike = 2) -> np.ndarray:
    """Choose the messages with the highest total value.

    Args:
        values: (customers, campaigns) expected values; NaN or masked where a customer is not
            eligible. A message worth nothing or less is never chosen.
        quotas: (campaigns,) the most messages that each may send; `inf` for no limit.
        cap: The most messages for a customer: one number, or (customers,).

    Returns:
        (customers, campaigns) Boolean. The plan is optimal for up to a million values and 50,000
        customers; beyond, the search stops once it is proven within 0.002% of the optimum.
    """
    from themecast.allocation.solver.search import Effort, solve

    values = _numbers(values, "values")
    if values.ndim != 2:
        raise ThemecastError(f"values must be customers × campaigns, not of shape {values.shape}.")
    customers, campaigns = values.shape
    most = _counts(quotas, campaigns, "quotas", "campaign")
    caps = np.minimum(_counts(cap, customers, "cap", "customer"), campaigns)
    if not values.size:
        return np.zeros(values.shape, bool)

    step = max(_BLOCK_VALUES // campaigns, 1_000)
    keys, blocks = hash_random.bits(np.arange(customers)), []
    for number, start in enumerate(range(0, customers, step)):
        rows = slice(start, start + step)
        part = values[rows].copy("F")
        np.fmax(part, 0, out=part)
        if part.max() == np.inf:
            raise ThemecastError("values holds infinity. Use finite values, or NaN to exclude.")
        part[caps[rows] == 0] = 0
        part -= np.array([0, np.inf], part.dtype).take((part == 0).T.view(np.uint8)).T
        no_channels = np.zeros((len(part), 0), int)
        blocks.append(Block.numbered(number, keys[rows], part, caps[rows], no_channels))
    population = InMemory(blocks)
    plan = solve(population, Rules.of_quotas(most), Effort()).plan
    return np.concatenate(population.map(plan.choose), out=np.empty(values.shape, bool))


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
