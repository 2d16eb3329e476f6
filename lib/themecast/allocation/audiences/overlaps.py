"""Counts each campaign's audience, and the customers whom each pair of campaigns has in common."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.campaigns import Campaign
from themecast.ingest.text import key

_ROWS = 4_096


class AudienceCounts(NamedTuple):
    customers: int
    shared: np.ndarray
    """(campaigns, campaigns): those in both audiences. The diagonal has each one's size."""
    contactable: np.ndarray
    """(campaigns,): those in the audience with consent for one of its channels, unsuppressed."""


def count_audiences(
    batches: Iterable[pa.RecordBatch], campaigns: Sequence[Campaign], channels: Sequence[str]
) -> AudienceCounts:
    """From rows with `meets`, `consent` and `suppressed` as in `FACTS`, none of them null."""
    size, customers = len(campaigns), 0
    shared, contactable = np.zeros((size, size), np.int64), np.zeros(size, np.int64)
    is_open = np.array([not campaign.is_targeted for campaign in campaigns])
    its_channels = np.array([sum(1 << channels.index(n) for n in {*c.channels}) for c in campaigns])
    positions = {key(name): at for at, c in enumerate(campaigns) for name in c.all_names}
    for some in (b.slice(at, _ROWS) for b in batches for at in range(0, len(b), _ROWS)):
        members = np.tile(is_open, (len(some), 1))
        members[_rows(some["meets"]), pc.list_flatten(some["meets"]).to_numpy()] = True
        as_numbers = members.astype(np.float32)
        shared += (as_numbers.T @ as_numbers).astype(np.int64)
        members &= some["consent"].to_numpy()[:, None] & its_channels != 0
        names = pc.list_flatten(some["suppressed"]).to_pylist()
        for row, name in zip(_rows(some["suppressed"]), names, strict=True):
            if not name:
                members[row] = False
            elif key(name) in positions:
                members[row, positions[key(name)]] = False
        contactable += members.sum(axis=0)
        customers += len(some)
    return AudienceCounts(customers, shared, contactable)


def _rows(lists: pa.Array) -> np.ndarray:
    return np.repeat(np.arange(len(lists)), pc.list_value_length(lists).to_numpy())
