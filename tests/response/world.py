"""Trials drawn from known rates, and what a model makes of them."""

import numpy as np
import pyarrow as pa

from themecast.response.fitting import FitOptions, fit_model
from themecast.response.model import MODE, added
from themecast.response.terms import Cell
from themecast.response.trials import Trials

SCORE, WINDOW = 0.1, 7


def cohort(size, lift=0.0, *, age=20, delay=0, clicks=0.0, traits=None, seed=0, **cell):
    """Sends alike, or without a `channel` those held out. `lift` of them convert after `delay`."""
    random = np.random.default_rng([seed, age, size, *repr(cell).encode()])
    own = random.exponential(-WINDOW / np.log1p(-SCORE), size)
    lag = np.minimum(own, np.where(random.random(size) < lift, delay, np.inf))
    name = cell.pop("campaign", "a")
    return Trials.of(
        {name: pa.array(values) for name, values in (traits or {}).items()},
        sent=np.full(size, "channel" in cell),
        score=np.full(size, SCORE),
        window=np.full(size, WINDOW),
        age=np.full(size, age),
        converted=pa.array(lag.clip(0, 99).astype(int), mask=lag >= min(age, WINDOW) + 1),
        clicked=pa.array(np.zeros(size, int), mask=random.random(size) >= clicks),
        **{
            column: [value] * size
            for column, value in ({"campaign": name, "scored_by": name} | cell).items()
        },
        **({"send_window": ["day"] * size} if "channel" in cell else {}),
    )


def together(*cohorts):
    first, *others = cohorts
    return Trials.join(first, together(*others)) if others else first


def fitted(*cohorts, open_cells=()):
    return fit_model(together(*cohorts), FitOptions(14, 3, open_cells), np.random.default_rng(0))


def effect(model, channel, campaign="a", offer="", values=MODE, score=SCORE, **traits):
    """(draws,)."""
    found = model.predict(
        model.encode({name: pa.array([value]) for name, value in traits.items()}, 1),
        np.array([score]),
    )
    lift = found.lift([Cell(campaign, True, campaign, offer, channel, "day")], model.values[values])
    return added(found.unconverted(campaign, model.values[values]), lift[0])[:, 0]
