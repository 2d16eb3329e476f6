"""What the report computes once, on a sample, and keeps: drift and realised accuracy."""

from __future__ import annotations

from dataclasses import asdict, fields
from datetime import date, timedelta
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from themecast.digests import fingerprint
from themecast.evaluation.drift import Shift, prediction_shifts, purchase_shifts
from themecast.features.events import ThemeNames, day_number
from themecast.features.histories import Histories
from themecast.models.files import card_of
from themecast.reports.facts import Row, days_to_mature
from themecast.runtime.buckets import Stored
from themecast.runtime.runs import R, Run
from themecast.runtime.samples import one_in, sample
from themecast.steps.features.outputs import STATE_COLUMNS, FeaturesRecord, state_settings
from themecast.steps.models.outputs import ModelStore, ScoreRecord
from themecast.steps.sources.outputs import theme_names
from themecast.tables.features import CUSTOMER_FEATURES
from themecast.tables.report import DRIFT, REALISED_ACCURACY
from themecast.tables.scores import THEME_PREDICTIONS
from themecast.training.realised_accuracy import Known, judge_night
from themecast.workspace import Workspace

CATCH_UP_NIGHTS = 14
"""How many of the last matured nights are judged, if no report has judged them yet."""
_PREDICTION = ("customer_id", "rank", "theme", "probability", "probability_in_window")


def by_day(workspace: Workspace, step: str | type[R], until: date) -> dict[date, Run[R]]:
    """The step's latest run for each day up to this one, in the order of the days."""
    latest = {run.as_of: run for run in workspace.runs.of(step) if run.as_of and run.as_of <= until}
    return dict(sorted(latest.items()))


class Figures:
    """Brings the two tables up to a scored day. `wrote` tells whether anything was missing."""

    def __init__(self, workspace: Workspace, store: ModelStore, as_of: date) -> None:
        self._workspace, self._store, self._as_of = workspace, store, as_of
        self._scored, state = by_day(workspace, ScoreRecord, as_of), state_settings(workspace)
        built = by_day(workspace, FeaturesRecord, as_of).items()
        # Histories that were packed under other settings cannot be read with today's.
        self._built = {day: run for day, run in built if run.record.state == state}
        self._known = cache(partial(_known, workspace))
        self.wrote = False

    def drift(self) -> list[Shift]:
        """The day's shifts; none if they were never computed and its rows are gone."""
        workspace, as_of = self._workspace, self._as_of
        before = max((day for day in self._scored if (as_of - day).days >= 7), default=None)
        days = [day for day in (as_of, before) if day]
        cache_key = fingerprint([self._scored[day].record.cache_key for day in days])
        rows = workspace.collect(DRIFT, as_of=as_of).to_pylist()
        is_missing = not rows or rows[0]["basis"] != cache_key
        if (
            is_missing
            and as_of in self._built
            and (known := self._known(as_of, self._one_in(as_of)))
        ):
            tops = [_predictions(workspace, day, self._one_in(as_of)) for day in days]
            tops = [each.filter(pc.equal(each["rank"], 1)) for each in tops]
            shifts = prediction_shifts(tops[0], tops[1] if before else tops[0][:0])
            rows = [asdict(s) | {"basis": cache_key} for s in (*purchase_shifts(known[1]), *shifts)]
            workspace.replace_day(DRIFT, as_of, DRIFT.rows(rows))
            self.wrote = True
        return [Shift(*(row[field.name] for field in fields(Shift))) for row in rows]

    def accuracy(self) -> list[Row]:
        """The rows of `realised_accuracy` that could be known on the day, oldest first.

        A night is judged by the first features that were built once it had matured. Its figures
        therefore do not depend on when a report was asked for.
        """
        workspace, wait = self._workspace, timedelta(days_to_mature(self._workspace.conf))
        rows = workspace.collect(REALISED_ACCURACY).to_pylist()
        done, new = {row["basis"] for row in rows}, []
        matured = [night for night in self._scored if night + wait <= self._as_of]
        for night in matured[-CATCH_UP_NIGHTS:]:
            day = next((day for day in self._built if day >= night + wait), None)
            if day is None or night not in self._built:
                continue
            scored = self._scored[night].record
            cache_key = fingerprint(
                [night, day, scored.cache_key, self._built[day].record.cache_key]
            )
            if cache_key not in done:
                keys = {"as_of": night, "model_version": scored.model_version, "judged_on": day}
                new += [row | keys | {"basis": cache_key} for row in self._judge(night, day)]
        if new:  # written whole, so that the table stays one small file
            nights = {row["as_of"] for row in new}
            table = REALISED_ACCURACY.rows([*(r for r in rows if r["as_of"] not in nights), *new])
            workspace.overwrite(REALISED_ACCURACY, table)
            rows, self.wrote = table.to_pylist(), True
        known = (row for row in rows if row["judged_on"] <= self._as_of)
        return sorted(known, key=lambda row: (row["as_of"], row["model"]))

    def _judge(self, night: date, day: date) -> list[Row]:
        workspace, store, every = self._workspace, self._store, self._one_in(night)
        version = store.history.versions.get(self._scored[night].record.model_version)
        if not version or version.origin.basis != store.basis():
            return []
        if (day - night).days > workspace.conf.features.retention().days:
            return []
        predictions = _predictions(workspace, night, every)
        then = self._known(night, every) if len(predictions) else None
        if not (then and (later := self._known(day, every))):
            return []
        card = card_of(store.registry.files(version))
        return judge_night(card, predictions, then, later, workspace.conf.outcomes.late_days)

    def _one_in(self, day: date) -> int:
        return one_in(self._scored[day].counts["customers"])


def _known(workspace: Workspace, day: date, every: int) -> Known | None:
    rows = sample(workspace, Stored(CUSTOMER_FEATURES, day, STATE_COLUMNS), every)
    if not len(rows):
        return None
    (batch,), names = rows.to_batches(), ThemeNames(theme_names(workspace))
    retention = workspace.conf.features.retention()
    return batch["customer_id"], Histories.from_columns(batch, day_number(day), names, retention)


def _predictions(workspace: Workspace, day: date, every: int) -> pa.Table:
    return sample(workspace, Stored(THEME_PREDICTIONS, day, _PREDICTION), every)
