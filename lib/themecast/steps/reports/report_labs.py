"""The results that the labs show. Those on invented customers are computed once and kept."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from datetime import date
from importlib.metadata import version as release
from typing import Any

import numpy as np

from themecast.digests import fingerprint
from themecast.features.events import day_number
from themecast.features.point_in_time import PointInTimeEvents
from themecast.models.base import ThemeModel
from themecast.models.explain import explain
from themecast.models.files import from_files
from themecast.reports.invented import invented
from themecast.reports.race import races
from themecast.steps.models.outputs import ModelStore, customer_events, purchases_of
from themecast.tables.report import REPORT_LABS
from themecast.workspace import Workspace

Rows = list[dict[str, Any]]

_THEMES = 3


class Labs:
    """`wrote` tells whether anything had to be computed and stored."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self.wrote = workspace, False

    def races(self) -> Rows:
        return self._kept("bandits", None, races)

    def attention(self, store: ModelStore, number: str, as_of: date, customer: str | None) -> Rows:
        """A version's explanations: of a real customer, never stored, and of the invented ones."""
        if not (version := store.history.versions.get(number)):
            return []

        def of_invented() -> Rows:
            model, day = from_files(store.registry.files(version)), version.origin.as_of
            return explained(model, *invented(model.card, day_number(day)), day, {})

        real = []
        if customer is not None:
            timeline, merchants = customer_events(self._workspace, as_of, customer)
            model, title = from_files(store.registry.files(version)), f"Customer {customer.strip()}"
            real = [
                r | {"place": -1} for r in explained(model, [title], timeline, as_of, merchants)
            ]
        return real + self._kept("attention", [number, version.origin], of_invented)

    def _kept(self, lab: str, source: object, compute: Callable[[], Rows]) -> Rows:
        basis = fingerprint([release("themecast"), source])
        kept = self._workspace.collect(REPORT_LABS, ["results"], lab=lab, basis=basis)
        if len(kept):
            return json.loads(kept["results"][0].as_py())
        results = compute()
        row = {"lab": lab, "basis": basis, "results": json.dumps(results)}
        self._workspace.replace_where(REPORT_LABS, {"lab": lab}, REPORT_LABS.rows([row]))
        self.wrote = True
        return results


def explained(
    model: ThemeModel,
    titles: Sequence[str],
    timeline: PointInTimeEvents,
    as_of: date,
    merchants: dict[int, str | None],
) -> Rows:
    """A record for each of the timeline's customers and their likeliest themes."""
    records, day = [], day_number(as_of)
    chances = model.predict(timeline.at(np.arange(len(titles)), day)).next_theme
    for place, title in enumerate(titles):
        for column in np.argsort(-chances[place], kind="stable")[:_THEMES]:
            found = explain(model, timeline, place, day, model.card.vocabulary.names[column])
            purchases = purchases_of(found, timeline.theme_names, merchants)
            for purchase in purchases:
                purchase["days_ago"] = (as_of - purchase.pop("time").date()).days
            records.append(
                {
                    "place": place,
                    "history": title,
                    "theme": found.theme,
                    "probability": found.probability,
                    "probability_in_window": found.probability_in_window,
                    "purchases": purchases,
                }
            )
    return records
