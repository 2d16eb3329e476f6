"""A block's rows of the table `sends`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from themecast import hash_random
from themecast.allocation.choosing.audience import Audience
from themecast.config.campaigns import Campaign
from themecast.response.sample import as_map, draws_of

if TYPE_CHECKING:
    from themecast.allocation.rules.facts import Facts

_OF_MESSAGE = ("message_id", "offer", "channel", "send_window", "placement", "position")


def evidence(
    facts: Facts, messages: pa.Table, pairs: np.ndarray, controls: np.ndarray, of_all: np.ndarray
) -> pa.Table:
    """A sample of the messages, and of those that a holdout kept back.

    Args:
        pairs: Each message's place in `Facts.pairs`.
        controls: (pairs,) Boolean: what only a holdout stopped.
        of_all: (campaigns,): the day's messages in all blocks.
    """
    book, names, everyone = facts.book, facts.book.name_keys, Audience(facts, pairs[:0]).everyone
    # A held-out customer is a trial once in each window, so that no purchase is counted twice.
    periods = np.array([_period(c, book.conf.outcomes.window(c.name)) for c in book.campaigns])
    controls = np.flatnonzero(controls)
    held, of_held = facts.pairs.rows[controls], facts.pairs.campaigns[controls]
    phase = hash_random.bits("phase", names[of_held], facts.table["identity"].to_numpy()[held]) >> 1
    is_due = (phase.astype(int) - book.as_of.toordinal()) % periods[of_held] == 0
    shares = 1 - (1 - book.conf.holdout) * (1 - book.each("holdout"))
    sizes = np.append(of_all, everyone * shares * facts.pairs.sizes / len(facts) / periods)

    stratum = np.append(facts.pairs.campaigns[pairs], of_held[is_due] + len(names))
    pairs = np.append(pairs, controls[is_due])
    rows, campaigns = facts.pairs.rows[pairs], stratum % len(names)
    draws = draws_of(
        hash_random.uniform("sample", names[campaigns], facts.keys[rows]), stratum, sizes
    )
    kept = np.flatnonzero(draws >= 0)
    rows, campaigns = rows[kept], campaigns[kept]

    audience, message = Audience(facts, rows), pa.array(kept, mask=kept >= len(messages))
    numbers = {**audience.numbers, "score": pa.array(facts.scores[pairs[kept]])}
    return pa.table(
        {name: messages[name].take(message) for name in _OF_MESSAGE}
        | {
            "campaign": pa.array(book.names).take(campaigns),
            "sends": pa.nulls(len(kept), pa.int64()),
            "customer_id": facts.table["customer_id"].take(rows),
            "context": as_map(numbers, len(kept), pa.float32()),
            "attributes": as_map(audience.texts, len(kept), pa.string()),
            "draw": draws[kept],
        }
    )


def _period(campaign: Campaign, window: int) -> int:
    """The days between a held-out customer's trials. A short campaign still gets one of each."""
    if campaign.start and campaign.end:
        return min(window, (campaign.end - campaign.start).days) + 1
    return window + 1
