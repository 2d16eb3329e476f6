"""Computes declared features from histories."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from runpy import run_path
from typing import Any

import numpy as np

from themecast.errors import ThemecastError
from themecast.features.definitions import Definition, file_digest
from themecast.features.events import MILLS, days_of
from themecast.features.histories import Histories
from themecast.features.ragged import pack
from themecast.features.summary import fading


def evaluate(definitions: Iterable[Definition], histories: Histories) -> dict[str, np.ndarray]:
    """Each feature's values as float64, NaN where there is none.

    A per-theme feature has a value for each record of `histories.themes.values`, and a
    per-customer one for each row.
    """
    windows = _Windows(histories)
    values = {}
    for definition in definitions:
        if not histories.retention.covers(definition):
            raise ThemecastError(
                f"The model reads the feature {definition.name}, which the settings no longer "
                "declare. Declare it again under `features`, or run `themecast train`."
            )
        if definition.has_window:
            values[definition.name] = _in_window(definition, windows.of(definition), histories)
        else:
            values[definition.name] = _from_summary(definition, histories, windows.theme_ages)
    return values


@dataclass(frozen=True)
class _Window:
    """The purchases in a window, each with the group (row, or row and theme) that it counts in."""

    events: np.ndarray
    ages: np.ndarray
    groups: np.ndarray
    size: int

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.groups, minlength=self.size).astype(np.float64)

    @cached_property
    def sums(self) -> np.ndarray:
        return np.bincount(self.groups, self.events["mills"], self.size) / MILLS


class _Windows:
    """Shares the work that several features need."""

    def __init__(self, histories: Histories) -> None:
        self._histories = histories
        self._windows: dict[tuple[str, int], _Window] = {}

    def of(self, definition: Definition) -> _Window:
        key = definition.per, definition.days
        if key not in self._windows:
            widest = self._by_theme if definition.per == "theme" else self._by_customer
            at = np.flatnonzero(widest.ages <= definition.days)
            self._windows[key] = _Window(
                widest.events.take(at), widest.ages[at], widest.groups[at], widest.size
            )
        return self._windows[key]

    @cached_property
    def theme_ages(self) -> np.ndarray:
        themes = self._histories.themes
        return np.repeat(self._histories.as_of, themes.lengths) - themes.values["last_day"]

    @cached_property
    def _by_customer(self) -> _Window:
        histories, events = self._histories, self._histories.events
        ages = np.repeat(histories.as_of, events.lengths) - days_of(events.values)
        at = np.flatnonzero(ages <= histories.retention.days)
        return _Window(events.values.take(at), ages[at], events.rows[at], len(histories))

    @cached_property
    def _by_theme(self) -> _Window:
        window, themes = self._by_customer, self._histories.themes
        pairs = pack(themes.rows, themes.values["theme"])
        groups = np.searchsorted(pairs, pack(window.groups, window.events["theme"]))
        return _Window(window.events, window.ages, groups, len(pairs))


def _in_window(definition: Definition, window: _Window, histories: Histories) -> np.ndarray:
    match definition.kind:
        case "count":
            return window.counts
        case "sum":
            return window.sums
        case "mean":
            return window.sums / np.where(window.counts > 0, window.counts, np.nan)
        case "max":
            largest = np.full(window.size, np.nan)
            np.fmax.at(largest, window.groups, window.events["mills"] / MILLS)
            return largest
        case "distinct_merchants":
            merchants = window.events["merchant"].astype(np.uint32)
            visited = np.unique(pack(window.groups, merchants, 32)[merchants != 0])
            return np.bincount(visited >> 32, minlength=window.size).astype(np.float64)
        case _:
            return _users_own(definition, window, histories)


def _from_summary(definition: Definition, histories: Histories, ages: np.ndarray) -> np.ndarray:
    themes = histories.themes
    if definition.kind == "recency":
        values, total, idle = ages.astype(np.float64), np.fmin, np.nan
    else:
        column = histories.retention.half_lives.index(definition.days)
        values = themes.values["decayed"][:, column] * fading(definition.days)[ages]
        total, idle = np.add, 0.0  # type: ignore[assignment]
    if definition.per == "theme":
        return values
    totals = np.full(len(histories), idle)
    total.at(totals, themes.rows, values)
    return totals


def _users_own(definition: Definition, window: _Window, histories: Histories) -> np.ndarray:
    import pandas as pd

    events = window.events
    purchases = pd.DataFrame(
        {
            "timestamp": events["time"].astype("datetime64[s]"),
            "days_ago": window.ages,
            "theme": np.array(histories.theme_names, object)[events["theme"]],
            "merchant_id": events["merchant"],
            "amount": events["mills"] / MILLS,
        }
    )
    function = _load(definition.function, definition.digest)
    values = np.full(window.size, np.nan)
    if not len(purchases):
        return values
    groups = np.unique(window.groups)
    try:
        result = function(purchases.groupby(window.groups))
        if not (isinstance(result, pd.Series) and np.array_equal(result.index, groups)):
            raise TypeError("it must return a value per group, as purchases.amount.median() does")
        values[groups] = result.to_numpy(np.float64, na_value=np.nan)
    except Exception as error:
        raise ThemecastError(
            f"The feature {definition.name} ({definition.function}) failed: {error!r}."
        ) from error
    return values


@cache
def _load(function: str, digest: str) -> Callable[..., Any]:
    file, _, name = function.rpartition(":")
    try:
        if file_digest(file) == digest:
            return run_path(file)[name]
    except Exception as error:
        raise ThemecastError(f"Cannot load the feature {function}: {error!r}.") from error
    raise ThemecastError(
        f"{file} has changed since the model was trained. Restore it, or run `themecast train`."
    )
