"""The promotion gate: compares challengers with the champion on the same held-out cases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from themecast.config.models import BASELINES
from themecast.config.training import Gate
from themecast.evaluation.metric_sums import MetricEstimate, MetricSums
from themecast.evaluation.report import TITLES
from themecast.training.history import Move, Version


@dataclass(frozen=True)
class Contender:
    """A version and how it did on the gate's cases."""

    version: Version
    metric_sums: MetricSums

    def value(self, metric: str) -> float:
        return self.metric_sums.estimate(metric).value


@dataclass(frozen=True)
class Verdict:
    """Whether a challenger may replace the champion, and why."""

    passes: bool
    reason: str
    gain: float | None = None
    inside_gate: bool = False


def judge(challenger: Contender, champion: Contender | None, gate: Gate) -> Verdict:
    """Apply the rules in order. "Clearly" means that the paired 95% interval excludes zero."""
    if not _is_measured(challenger, gate):
        return Verdict(False, "its figures on the gate's rows are not finite")
    if champion is None:
        return Verdict(True, f"log loss {challenger.value('log_loss'):.4f} and no champion to beat")
    if not _is_measured(champion, gate):
        return Verdict(True, "the champion's figures on the gate's rows are not finite")

    lead, log_loss, brier = (
        challenger.metric_sums.gain_over(champion.metric_sums, metric)
        for metric in (gate.metric, "log_loss", "window_brier")
    )
    # A lead of exactly the margin counts, whichever way the subtraction rounds.
    inside = round(abs(lead.value), 12) < gate.margin
    recipe, own = challenger.version.origin.recipe, champion.version.origin.recipe
    on_metric = f"{_lead(TITLES[gate.metric], lead)}, and the margin is {gate.margin:g}"
    on_log_loss = _lead("log loss", log_loss)
    if brier.high < 0:
        passes, reason = False, f"clearly worse in the window: {_lead('Brier score', brier, 6)}"
    elif recipe == own:
        passes, reason = log_loss.value >= 0, f"the champion's recipe, retrained: {on_log_loss}"
    elif own.model in BASELINES and log_loss.low > 0:
        passes, reason, inside = True, f"a clear win over a baseline: {on_log_loss}", False
    else:
        passes, reason = lead.value > 0 and not inside, f"a new recipe: {on_metric}"
    return Verdict(passes, reason, lead.value, inside)


def run_gate(
    challengers: Sequence[Contender], champion: Contender | None, gate: Gate, as_of: date
) -> list[Move]:
    """A move per challenger, worst log loss first. Of those that pass, the best is promoted."""
    ranked = sorted(challengers, key=_log_loss)
    moves: list[Move] = []
    winner = None
    for challenger in ranked:
        verdict = judge(challenger, champion, gate)
        if verdict.passes and winner:
            reason = f"log loss {_log_loss(challenger):.4f}, behind {winner.version}"
            verdict = replace(verdict, passes=False, reason=reason)
        elif verdict.passes:
            winner = challenger
        moves.append(
            Move(
                as_of,
                "promote" if verdict.passes else "reject",
                challenger.version.number,
                champion.version.number if champion else None,
                verdict.reason,
                verdict.gain,
                verdict.inside_gate if challenger is ranked[0] else None,
            )
        )
    return moves[::-1]


def _log_loss(contender: Contender) -> float:
    value = contender.value("log_loss")
    return value if math.isfinite(value) else math.inf


def _is_measured(contender: Contender, gate: Gate) -> bool:
    metrics = (gate.metric, "log_loss", "window_brier")
    return all(math.isfinite(contender.value(metric)) for metric in metrics)


def _lead(title: str, gain: MetricEstimate, digits: int = 4) -> str:
    sign, word = (1, "better") if gain.value >= 0 else (-1, "worse")
    low, high = sorted((sign * gain.low, sign * gain.high))
    return f"{title} {word} by {abs(gain.value):.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"
