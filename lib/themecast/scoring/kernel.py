"""The scoring UDF's body: Arrow batches of stored histories in, predictions out. No Spark."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from themecast.features.definitions import Retention
from themecast.features.histories import Histories
from themecast.models.base import Card, is_fallback
from themecast.models.updating.update import ModelUpdate
from themecast.scoring.devices import key_of, runner_for
from themecast.scoring.reuse import Encodings
from themecast.scoring.runners import Runner, Scores


class Scored(NamedTuple):
    predictions: pa.RecordBatch
    """A row per customer and top theme."""
    customers: pa.RecordBatch
    """A row per customer."""
    counts: dict[str, int]


@dataclass(frozen=True)
class Scorer:
    """One day's scoring. It travels to the workers whole, weights included."""

    files: Mapping[str, bytes]
    version: str
    as_of: int
    theme_names: tuple[str, ...]
    retention: Retention
    top: int
    themes: tuple[str, ...] = ()
    """Every customer's in-window probability is kept for these."""
    device: str = "auto"
    batch_size: int | None = None
    update: ModelUpdate | None = None
    """Without one, the model is used as it was trained, and no spend is predicted."""
    keeps_spends: bool = False
    """Whether the expected spend in each of `themes` is kept too."""

    def __call__(
        self, batches: Iterable[pa.RecordBatch], earlier: pa.Table | None = None
    ) -> Iterator[Scored]:
        """Score rows of `customer_id`, `events`, `summary` and maybe `attributes`.

        Args:
            earlier: Rows of `Scored.customers` from another night, whose encodings may serve.
        """
        runner = runner_for(self.model_key, self.files, self.device)
        if self.update:
            runner = copy(runner)
            runner.model = self.update.applied(runner.model)
        encodings = Encodings(self.model_key, earlier) if runner.reuses else None
        waiting: Callable[[], Scored] | None = None
        for rows in _resized(batches, lambda: self.batch_size or runner.batch_size):
            # One batch is always under way, so a GPU works while results are turned into rows.
            finish, waiting = waiting, self._start(runner, rows, encodings)
            if finish:
                yield finish()
        if waiting:
            yield waiting()

    @cached_property
    def model_key(self) -> str:
        return key_of(self.files)

    def _start(
        self, runner: Runner, rows: pa.RecordBatch, encodings: Encodings | None
    ) -> Callable[[], Scored]:
        histories = Histories.from_columns(rows, self.as_of, self.theme_names, self.retention)
        vocabulary, new = runner.model.card.vocabulary, is_fallback(histories)
        counts = {f"on {runner.device}": len(rows), "fallbacks": int(new.sum())}
        if encodings:
            encoded, kept, counts["reused"] = encodings.of(runner.model, histories)
        else:
            nothing = pa.nulls(len(rows), pa.binary())
            encoded, kept = None, {"encoding": nothing, "encoding_key": nothing}
        wanted = [vocabulary.column_of[theme] for theme in self.themes]
        wait = runner.start(histories, encoded, min(self.top, len(vocabulary)), wanted)
        own = {
            "customer_id": rows["customer_id"],
            "model_version": pa.repeat(self.version, len(rows)),
            "is_fallback": pa.array(new),
        }
        spends = partial(self._spends, runner.model.card, histories, wanted)
        return partial(_rows, wait, spends, pa.record_batch(own), kept, vocabulary.names, counts)

    def _spends(
        self, card: Card, histories: Histories, wanted: list[int], scores: Scores
    ) -> tuple[pa.Array, pa.Array]:
        """The expected spend for each top theme, and a list of it for each customer."""
        rows, top = scores.top_columns.shape
        no_lists = pa.nulls(rows, pa.list_(pa.float32()))
        if not self.update:
            return pa.nulls(rows * top, pa.float32()), no_lists
        columns, chances = scores.top_columns, scores.top_in_window
        if self.keeps_spends:
            columns = np.hstack([columns, np.tile(np.array(wanted, np.int64), (rows, 1))])
            chances = np.hstack([chances, scores.wanted_in_window])
        spends = self.update.spend.predict(card, histories, columns, chances)
        lists = _lists(spends[:, top:]) if self.keeps_spends else no_lists
        return pa.array(spends[:, :top].ravel()), lists


def _rows(
    wait: Callable[[], Scores],
    spends: Callable[[Scores], tuple[pa.Array, pa.Array]],
    own: pa.RecordBatch,
    kept: dict[str, pa.Array],
    names: tuple[str, ...],
    counts: dict[str, int],
) -> Scored:
    scores = wait()
    customers, top = scores.top_columns.shape
    top_spends, wanted_spends = spends(scores)
    ranked = {
        "rank": np.tile(np.arange(1, top + 1, dtype=np.int32), customers),
        "theme": pa.array(names, pa.string()).take(scores.top_columns.ravel()),
        "probability": scores.top_next.ravel(),
        "probability_in_window": scores.top_in_window.ravel(),
        "expected_spend": top_spends,
    }
    wanted = {"probabilities": _lists(scores.wanted_in_window), "expected_spends": wanted_spends}
    repeated = own.take(np.repeat(np.arange(customers), top))
    return Scored(_beside(repeated, ranked), _beside(own, wanted | kept), counts)


def _lists(values: np.ndarray) -> pa.Array:
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(offsets, values.ravel())


def _beside(rows: pa.RecordBatch, more: Mapping[str, pa.Array | np.ndarray]) -> pa.RecordBatch:
    return pa.record_batch([*rows.columns, *more.values()], [*rows.schema.names, *more])


def _resized(
    batches: Iterable[pa.RecordBatch], size: Callable[[], int]
) -> Iterator[pa.RecordBatch]:
    """The same rows in batches of at most `size()`, and of at least half that but for the last."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) * 2 >= size():
            rows, held = held[0] if len(held) == 1 else pa.concat_batches(held), []
            while len(rows):
                count = ceil(len(rows) / ceil(len(rows) / size()))
                yield rows[:count]
                rows = rows[count:]
    if sum(map(len, held)):
        yield pa.concat_batches(held)
