"""A channel's lag curve: the share of its outcomes that is known so many days after the send."""

import numpy as np

_PRIOR_OUTCOMES = 0.5
_PRIOR_DECAY = 0.75**10
"""Before any evidence, the last lag brings this much of what the first does."""
_SMALLEST = 1e-9


def chain_ladder(arrivals: np.ndarray, draws: int, random: np.random.Generator) -> np.ndarray:
    """(draws, lags) curves from the posterior; each rises to 1.

    The step at lag k is judged only by the sends that are old enough to show it: of their
    outcomes up to lag k, the share that came at k has a Beta posterior.

    Args:
        arrivals: (ages, lags) outcomes. Row a holds the sends that can show the lags 0 to a.
    """
    ages, lags = arrivals.shape
    old_enough = np.arange(ages)[:, None] >= np.arange(lags)
    prior = np.geomspace(1, _PRIOR_DECAY, lags)
    arrivals = np.vstack([arrivals, _PRIOR_OUTCOMES * prior / prior.sum()])
    old_enough = np.vstack([old_enough, np.ones(lags, bool)])
    at = (arrivals * old_enough).sum(axis=0)
    before = ((arrivals.cumsum(axis=1) - arrivals) * old_enough).sum(axis=0)
    earlier = random.beta(before[1:], at[1:] + _SMALLEST, (draws, lags - 1))
    curves = np.cumprod(earlier[:, ::-1], axis=1)[:, ::-1]
    return np.maximum(np.column_stack([curves, np.ones(draws)]), _SMALLEST)


def in_light_of_totals(
    curves: np.ndarray,
    sends: np.ndarray,
    successes: np.ndarray,
    usual_rate: float,
    random: np.random.Generator,
) -> np.ndarray:
    """The curves, resampled by how well each explains the number of outcomes so far.

    A chain ladder sees only when outcomes came. That a channel has had none yet, where others
    have many, is evidence too: that it is slow.

    Args:
        sends: (arms, lags) by the last lag that they can show.
        successes: (arms,).
        usual_rate: The mean of each arm's exponential prior.
    """
    trials = curves @ sends.T + _SMALLEST
    evidence = successes * np.log(trials) - (successes + 1) * np.log(trials + 1 / usual_rate)
    fit = evidence.sum(axis=1)
    weights = np.exp(fit - fit.max())
    return curves[random.choice(len(curves), len(curves), p=weights / weights.sum())]
