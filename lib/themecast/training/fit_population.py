"""Counts what everyone bought on each day, how long rows take to post, and whose holidays show."""

from __future__ import annotations

import logging

import numpy as np

from themecast.features.events import day_date, day_number
from themecast.features.point_in_time import NEVER
from themecast.models.population import MAX_LAG, PopulationCounts, daily_buyers
from themecast.models.vocabulary import Vocabulary
from themecast.training.shards import Shards

log = logging.getLogger(__name__)

_MAX_DAYS = 6 * 366
_STRAY_SHARE = 0.002
"""Of the purchases: the first ones, which exports date long before their real start."""
_POSTING_DAYS = 120
"""Posting speed is measured on the purchases of this many latest days."""
_PRIOR_ROWS = 50
"""A theme's posting speed is drawn toward everyone's by this many purchases."""
_NEIGHBOURS = (-21, -14, -7, 7, 14, 21)
_LEAST_EVIDENCE = 6.0
"""Standard errors by which holidays must be quiet. By chance, the best country gets about 3."""
_SUREST = 4.0
"""The most standard errors that one day counts for, so that Christmas does not decide alone."""
_QUIET = 0.85
_MAD_TO_DEVIATION = 1.48
_DAYS_AHEAD = 3 * 366
_MARKETS = (
    "AE", "AR", "AT", "AU", "BE", "BR", "CA", "CH", "CL", "CN", "CO", "CZ", "DE", "DK", "EG", "ES",
    "FI", "FR", "GB-ENG", "GR", "HK", "HU", "ID", "IE", "IL", "IN", "IT", "JP", "KR", "MX", "MY",
    "NG", "NL", "NO", "NZ", "PH", "PL", "PT", "RO", "SA", "SE", "SG", "TH", "TR", "US", "VN", "ZA",
)  # fmt: skip
"""The calendars among which `auto` chooses. With all 250, a small country's would fit by chance."""


def fit_population(shards: Shards, vocabulary: Vocabulary, country: str) -> PopulationCounts:
    """`country` is the setting `models.holidays`."""
    days, width = range(max(shards.end - _MAX_DAYS, 0), shards.end), len(vocabulary)
    buyers = np.zeros((len(days), width), np.float32)
    lags = np.zeros((_POSTING_DAYS, MAX_LAG + 1, width), np.float32)
    for number in range(len(shards)):
        timeline = shards.timeline(number)
        final, columns = timeline.until == NEVER, vocabulary.columns(timeline.theme_names)
        buyers += daily_buyers(timeline.events.where(final), columns, width, days)
        age, lag = shards.end - 1 - timeline.days, timeline.known - timeline.days - 1
        at = final & (age < _POSTING_DAYS) & (lag <= MAX_LAG)
        np.add.at(lags, (age[at], lag[at], columns[timeline.events.values["theme"][at]]), 1)
    totals = buyers.sum(axis=1, dtype=np.float64)
    first = int(np.searchsorted(totals.cumsum(), _STRAY_SHARE * totals.sum()))
    if country == "auto":
        country = country_of(days[first:], totals[first:])
    holidays = np.zeros(0, np.int64)
    if country != "none":
        log.info("Using the public holidays of %s", country)
        holidays = holidays_of(country, range(days[first], days.stop + _DAYS_AHEAD))
    return PopulationCounts(days[first], buyers[first:], posted_shares(lags), holidays)


def posted_shares(lags: np.ndarray) -> np.ndarray:
    """(lags, themes) shares posted, from (ages, lags, themes) counts of the rows known so far.

    This is the chain ladder: the growth from one lag to the next is measured on the days that
    are old enough to have shown it.
    """
    known = lags.cumsum(axis=1, dtype=np.float64)
    posted = np.ones(lags.shape[1:])
    for lag in range(lags.shape[1] - 1, 0, -1):
        before, after = known[lag:, lag - 1].sum(axis=0), known[lag:, lag].sum(axis=0)
        usual = (before.sum() + 1e-3) / (after.sum() + 1e-3)
        posted[lag - 1] = posted[lag] * (before + _PRIOR_ROWS * usual) / (after + _PRIOR_ROWS)
    return posted.astype(np.float32)


def holidays_of(country: str, days: range) -> np.ndarray:
    """The public holidays in those days' years. `country` is a code such as US or GB-SCT."""
    from holidays import country_holidays

    country, _, region = country.partition("-")
    years = range(day_date(days[0]).year, day_date(days[-1]).year + 1)
    dates = country_holidays(country, region or None, years)
    return np.array(sorted(map(day_number, dates)), np.int64)


def country_of(days: range, totals: np.ndarray) -> str:
    """The country whose holidays best explain the quiet ones of these days, or `none`."""
    if len(days) < 2 * max(_NEIGHBOURS):
        return "none"
    at = np.arange(len(days))[:, None] + np.array(_NEIGHBOURS)
    around = np.where((at >= 0) & (at < len(days)), totals[at.clip(0, len(days) - 1)], np.nan)
    usual = np.nanmedian(around, axis=1)
    dips = (usual - totals) / np.sqrt(usual + 1)
    dips /= max(_MAD_TO_DEVIATION * float(np.median(np.abs(dips))), 1)
    if dips.max() < _SUREST:
        return "none"

    def evidence(country: str) -> float:
        its = holidays_of(country, days)
        its = its[(its >= days.start) & (its < days.stop)]
        its = its[np.unique((its + 3) // 7, return_index=True)[1]] - days.start  # one in a week
        # One or two quiet days, such as an outage, are a holiday somewhere.
        if (totals[its] < _QUIET * usual[its]).sum() < max(3, len(its) / 2):
            return 0.0
        return float(dips[its].clip(-_SUREST, _SUREST).sum() / np.sqrt(len(its)))

    strongest, country = max((evidence(country), country) for country in _MARKETS)
    return country if strongest >= _LEAST_EVIDENCE else "none"
