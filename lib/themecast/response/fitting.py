"""From trials to a response model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.response import posterior
from themecast.response.censoring import LagCurves
from themecast.response.design import Data, Design
from themecast.response.inputs import (
    OWN,
    RECENT_DAYS,
    SCORE,
    ResponseInputs,
    log_hazard,
    score_columns,
)
from themecast.response.model import DRAWS, ResponseModel
from themecast.response.posterior import Posterior
from themecast.response.terms import ALL, BASE, LIFT, Cell, Level, Prior, Terms, lay_out
from themecast.response.trials import Trials

_FADING = 3
"""In half-lives. Evidence fades slowly, since the drift terms follow what changes."""
_FEWEST_CLICKS = 20
_UNEXPLAINED = 0.3
"""With clicks, the share of each prior deviation that is left for what they do not foretell."""
_IDLE_CLICKS = np.log(0.01)
_MOST_PAIRS, _PAIR_EVIDENCE = 6, 4.0
"""Two traits get a column for their product when its score statistic is this many deviations."""
_HOW = ("offer", "channel", "send_window", "placement", "timing", "route")


@dataclass(frozen=True)
class FitOptions:
    half_life_days: float = np.inf
    late_days: int = 0
    open_cells: Sequence[Cell] = ()
    """What may be sent next, tried or not."""
    seeds: Mapping[Level, float] = field(default_factory=dict)
    """Prior means of some levels' log effects."""


def fit_model(trials: Trials, options: FitOptions, random: np.random.Generator) -> ResponseModel:
    """With no trials, the prior."""
    trials, cells, starts = _by_cell(trials)
    inputs = ResponseInputs.fit(trials)
    converted = np.diff(np.append(0, (trials["converted"] >= 0).cumsum())[starts])
    counted = [*zip(cells, converted, strict=True), *((cell, 0) for cell in options.open_cells)]

    def attempt(inputs: ResponseInputs) -> tuple[ResponseModel, Data, Posterior | None]:
        terms, prior = lay_out(counted, inputs, options.seeds)
        data = _data(trials, cells, starts, inputs, options)
        noise = random.standard_normal((2, len(prior.mean), DRAWS // 2))
        noise = np.concatenate([noise, -noise], axis=2)
        if not len(trials):
            values = _with_draws(prior.mean, prior.deviation[:, None] * noise[0])
            return ResponseModel(inputs, terms, values), data, None
        clicks = _clicks(trials, data, terms, prior, noise[1])
        for its, _ in clicks.values():
            shrunk = np.where(its & (prior.group >= 0), _UNEXPLAINED, 1)
            prior = replace(prior, deviation=shrunk * prior.deviation)
        found = posterior.fit(data, terms, prior)
        values = _with_draws(found.mode, found.covariance.spread(noise[0]))
        for column, (its, effects) in clicks.items():
            values[:, its] += values[:, _common(terms, column)] * effects
        return ResponseModel(inputs, terms, values), data, found

    model, data, found = attempt(inputs)
    if found and (pairs := _telling_pairs(data.columns[len(OWN) :], inputs, found)):
        model = attempt(replace(inputs, pairs=pairs))[0]
    return replace(model, evidence=_evidence(trials))


def _by_cell(trials: Trials) -> tuple[Trials, list[Cell], np.ndarray]:
    """The trials sorted by cell, the cells, and where each starts."""
    names = [trials.rows[n] if n == "sent" else trials.rows[n].fill_null("") for n in Cell._fields]
    codes = np.zeros(len(trials), np.int64)
    for column in names:
        levels = pc.unique(column).sort()
        codes = codes * len(levels) + pc.index_in(column, levels).to_numpy()
    order = np.argsort(codes, kind="stable")
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    cells = map(Cell, *(column.take(order[starts]).to_pylist() for column in names))
    return trials.take(order), list(cells), np.append(starts, len(trials))


def _data(
    trials: Trials,
    cells: Sequence[Cell],
    starts: np.ndarray,
    inputs: ResponseInputs,
    options: FitOptions,
) -> Data:
    age, window, offset = trials["age"], trials["window"], log_hazard(trials["score"])
    channel = np.unique([cell.channel for cell in cells], return_inverse=True)[1]
    own = LagCurves.assumed(np.zeros(len(trials), int), window, options.late_days, decay=0)
    caused = LagCurves.assumed(channel.repeat(np.diff(starts)), window, options.late_days, decay=2)
    columns = np.zeros((len(OWN) + len(inputs.groups), len(trials)), np.float32)
    columns[: len(SCORE)] = score_columns(offset)
    columns[OWN.index("position")] = np.maximum(trials["position"] - 1, 0)
    columns[OWN.index("drift")] = 2 - 2 * 0.5 ** (age / options.half_life_days)
    columns[OWN.index("pending")] = (1 - caused.known(age)) ** 2
    columns[OWN.index("day") : len(OWN)] = np.arange(RECENT_DAYS)[:, None] == age
    columns[len(OWN) :] = inputs.encode(trials.traits, len(trials))
    # Outcomes are watched for the day itself and `window` more, so that late sends get their due.
    offset += np.log1p(1 / np.where(window > 0, window, np.inf))
    weight = (0.5 ** (age / (_FADING * options.half_life_days))).astype(np.float32)
    lag = trials["converted"]
    return Data(cells, starts, columns, offset, trials["sent"], weight, age, lag, (own, caused))


def _clicks(
    trials: Trials, data: Data, terms: Terms, prior: Prior, noise: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Fit the same terms to clicks, and fill in the two columns that say what clicks predict.

    Conversions then decide how much those columns count, so clicks that lead nowhere count for
    nothing. Returns, for each column, its parameters and their (draws, parameters) departures
    from the prior.
    """
    clicked = trials["clicked"]
    if (clicked >= 0).sum() < _FEWEST_CLICKS:
        return {}
    is_level = (terms.level == terms.levels.index(ALL)) & (terms.column == OWN.index("one"))
    is_own = np.isin(terms.column, [OWN.index("clicks of who"), OWN.index("clicks of how")])
    keep = ((terms.side == LIFT) & ~is_own) | is_level
    # Past campaigns carry no clicks, which is not to say that they had none.
    has_clicks = data.sent & np.asarray(trials.rows["send_window"].is_valid())
    found = posterior.fit(
        replace(
            data,
            offset=np.full(len(trials), _IDLE_CLICKS, np.float32),
            weight=data.weight * has_clicks,
            lag=clicked,
            curves=(data.curves[LIFT], data.curves[LIFT]),
        ),
        terms.take(keep),
        prior.take(keep),
    )
    values = np.zeros((DRAWS + 1, len(keep)), np.float32)
    values[:, keep] = _with_draws(
        found.mode - prior.mean[keep], found.covariance.spread(noise[keep])
    )
    is_how = terms.of_factors(*_HOW) | (terms.column == OWN.index("position"))
    parts, design = {}, Design(data, terms)
    for column, its in {"clicks of who": ~is_how, "clicks of how": is_how}.items():
        its = its & keep & ~is_level
        parts[column] = its, values[:, its]
        data.columns[OWN.index(column)] = design.log_rates(values[0] * its)[LIFT]
    return parts


def _telling_pairs(
    columns: np.ndarray, inputs: ResponseInputs, found: Posterior
) -> tuple[tuple[int, int], ...]:
    """The pairs of traits' columns whose products the model most clearly lacks."""
    slopes = (columns * found.slopes.astype(np.float32)) @ columns.T
    squares = columns**2
    # The observed variance guards against a few conversions in a rare pair of values.
    spread = np.maximum(*((squares * w) @ squares.T for w in (found.information, found.slopes**2)))
    strength, pairs = np.triu(np.abs(slopes) / np.sqrt(spread + 1e-9)), []
    for one, other in zip(*np.nonzero(strength > _PAIR_EVIDENCE), strict=True):
        if inputs.sources[one] != inputs.sources[other]:
            pairs.append((int(one), int(other)))
    return tuple(sorted(pairs, key=lambda pair: -strength[pair])[:_MOST_PAIRS])


def _with_draws(mode: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    return np.vstack([mode, mode + deviations.T]).astype(np.float32)


def _common(terms: Terms, column: str) -> np.ndarray:
    is_common = (terms.level == terms.levels.index(ALL)) & (terms.side != BASE)
    return is_common & (terms.column == OWN.index(column))


def _evidence(trials: Trials) -> dict[str, list[int]]:
    sent, converted = trials["sent"], trials["converted"] >= 0
    counts = {"sent": sent, "held": ~sent, "converted": converted}
    table = pa.table({"campaign": trials.rows["campaign"].fill_null("")} | counts)
    sums = table.group_by("campaign").aggregate([(name, "sum") for name in counts])
    rows = sums.sort_by("campaign").to_pylist()
    return {row["campaign"]: [row[f"{name}_sum"] for name in counts] for row in rows}
