"""The daily sample in the table `sends`, and the trials that it becomes once outcomes are joined.

Each campaign's messages, and those that its holdouts kept back, are sampled apart, so that a small
campaign keeps all its evidence beside a large one. Every learner reads this one sample.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.bandits.learning import LOG, features_of
from themecast.config.settings import Settings
from themecast.response.traits import Traits
from themecast.response.trials import TRIALS, Trials

DAILY_SAMPLE = 30_000
"""About the most rows that a day keeps."""
MAX_TRIALS = 200_000
"""The most that the response model and the bandits learn from. The driver holds them."""


def draws_of(luck: np.ndarray, stratum: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each row's `draw`, or -1 where it is left out.

    Args:
        luck: (rows,) uniform.
        sizes: The day's rows in each stratum. The largest strata are cut to one size.
    """
    ascending = np.sort(sizes)
    room = (DAILY_SAMPLE - ascending.cumsum() + ascending) / np.arange(len(sizes), 0, -1)
    rank = luck * sizes[stratum]
    return np.where(rank < room.max(), rank * 2**32 / DAILY_SAMPLE, -1).astype(np.int64)


def as_map(columns: Mapping[str, pa.Array], rows: int, kind: pa.DataType) -> pa.Array:
    order = np.arange(len(columns) * rows).reshape(len(columns), rows).T.ravel()
    values = pa.concat_arrays([pa.array([], kind), *(c.cast(kind) for c in columns.values())])
    names = pa.array(list(columns), pa.string()).take(order // max(rows, 1))
    offsets = np.arange(rows + 1, dtype=np.int32) * len(columns)
    return pa.MapArray.from_arrays(offsets, names, values.take(order))


def from_map(maps: pa.Array | pa.ChunkedArray, name: str) -> pa.Array:
    """Each map's value for one key. It is several times faster than `map_lookup`."""
    maps = maps.combine_chunks() if isinstance(maps, pa.ChunkedArray) else maps
    found, offsets = (
        pc.indices_nonzero(pc.equal(maps.keys, name)).to_numpy(),
        maps.offsets.to_numpy(),
    )
    first = np.append(found, len(maps.keys)).astype(int)[np.searchsorted(found, offsets[:-1])]
    return maps.items.take(pa.array(first, mask=first >= offsets[1:]))


def trials_of(sends: pa.Table, as_of: date) -> Trials:
    """From rows of `sends`, with the columns of `TRIALS` that those lack.

    The traits are those of the latest day, so one that is no longer allowed is no longer read.
    """
    sends = sends.combine_chunks()
    latest = sends.filter(pc.equal(sends["as_of"], pc.max(sends["as_of"])))
    traits: Traits = {
        name: from_map(sends[column], name)
        for column in ("context", "attributes")
        for name in sorted(
            {n for maps in latest[column].chunks for n in maps.keys.unique().to_pylist()}
        )
        if name != "score"
    }
    columns = {name: sends[name] for name in TRIALS.names if name in sends.column_names}
    columns["score"] = from_map(sends["context"], "score")
    columns["age"] = pc.subtract(pc.days_between(sends["as_of"], pa.scalar(as_of)), 1)
    return Trials.of(traits, **columns)


def bandit_log(trials: Trials, conf: Settings, as_of: date) -> pa.Table:
    """The messages among the trials, as rows of the bandits' `LOG`."""
    sent = trials.where(trials["sent"])
    known = {"score": sent.rows["score"], **sent.traits}
    features = [known.get(name, pa.nulls(len(sent), pa.float32())) for name in features_of(conf)]
    context = np.column_stack([np.asarray(column, np.float32) for column in features])
    columns = {
        "sent_on": np.datetime64(as_of) - sent["age"] - 1,
        "lag": sent.rows["clicked" if conf.bandits.reward == "click" else "credited"],
        "sends": np.ones(len(sent), int),
        "context": pa.FixedSizeListArray.from_arrays(context.ravel(), len(features)),
    }
    return pa.table(
        [columns.get(n) if n in columns else sent.rows[n] for n in LOG.names], LOG.names
    ).cast(LOG)
