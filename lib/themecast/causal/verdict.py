"""Says whether an off-policy evaluation can be trusted, and what it shows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from themecast.causal.intervals import Estimate
from themecast.causal.off_policy import Evaluation

MIN_EFFECTIVE_ROWS = 100
MIN_EFFECTIVE_REWARDS = 20
MIN_UNITS = 30
MAX_UNSUPPORTED = 0.01
_STANDARD_ERRORS = 3
"""The mean weight is checked more loosely than at 95%, which would refuse one good log in 20."""

_TITLES = {
    "ips": "IPS",
    "clipped_ips": "Clipped IPS",
    "snips": "Self-normalised IPS",
    "dm": "Direct method",
    "dr": "Doubly robust",
}


@dataclass(frozen=True)
class Overlap:
    """How well the log covers what one policy would do."""

    rows: int
    """Those in which it acts."""
    effective_sample_size: float
    effective_rewards: float
    """The same measure, for the weighted rewards that are not 0."""
    mean_weight: Estimate
    """1 in expectation, less the share of its choices that could never be logged."""
    never_logged: float
    """The share of its choices that are known to have had no chance."""

    @classmethod
    def of(cls, evaluation: Evaluation, policy: int, never_logged: float) -> Overlap:
        sums = evaluation.sums(policy)
        return cls(
            round(float(sums.acts)),
            float(sums.weights**2 / (sums.weights_squared or 1)),
            float(sums.weighted_sizes**2 / (sums.weighted_squared or 1)),
            evaluation.estimate(policy, lambda t: t.weights / t.acts),
            never_logged,
        )

    @property
    def _weights_are_off(self) -> bool:
        chance = _STANDARD_ERRORS * max(self.mean_weight.variance, 0) ** 0.5
        return abs(self.mean_weight.value - 1) > max(chance, MAX_UNSUPPORTED)

    @property
    def unsupported(self) -> float:
        """The share of its choices that the log says nothing about."""
        return max(self.never_logged, 1 - self.mean_weight.value if self._weights_are_off else 0)

    def faults(self, name: str) -> list[str]:
        faults = []
        if self.unsupported > MAX_UNSUPPORTED:
            faults.append(
                f"poor overlap: {self.unsupported:.1%} of what {name} does was never logged"
            )
        elif self._weights_are_off:
            faults.append(
                f"the weights for {name} average {self.mean_weight.value:.3g} and not 1, so the "
                "probabilities are not those of the logged actions"
            )
        if self.rows and not self.effective_sample_size >= MIN_EFFECTIVE_ROWS:
            faults.append(
                f"poor overlap: the effective sample size for {name} is "
                f"{self.effective_sample_size:.0f}, and a verdict needs {MIN_EFFECTIVE_ROWS}"
            )
        elif self.rows and not self.effective_rewards >= MIN_EFFECTIVE_REWARDS:
            faults.append(
                f"the estimate for {name} rests on about {self.effective_rewards:.0f} rewards, "
                f"and a verdict needs {MIN_EFFECTIVE_REWARDS}"
            )
        return faults

    def plain(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "mean_weight": self.mean_weight.plain(),
            "unsupported_share": self.unsupported,
        }


@dataclass(frozen=True)
class Finding:
    """An evaluation as the user sees it. Pairs hold the target's figure, then the other's."""

    evaluation: Evaluation
    names: tuple[str, str]
    never_logged: tuple[float, float]
    estimates: dict[str, Estimate]
    """Of the target."""
    reference: Estimate
    difference: Estimate
    other_faults: Sequence[str] = ()

    @property
    def overlaps(self) -> list[Overlap]:
        return [Overlap.of(self.evaluation, *pair) for pair in enumerate(self.never_logged)]

    @property
    def faults(self) -> list[str]:
        """Why there is no verdict, if there is none."""
        for overlap, name in zip(self.overlaps, self.names, strict=True):
            if faults := overlap.faults(name):
                return faults
        if (units := self.evaluation.moments.count) < MIN_UNITS:
            return [f"the log has {units} customers, and a verdict needs {MIN_UNITS}"]
        return list(self.other_faults)

    @property
    def verdict(self) -> str | None:
        if self.faults:
            return None
        if self.difference.low > 0:
            return "better"
        return "worse" if self.difference.high < 0 else "inconclusive"

    def plus(self, part: Finding) -> Finding:
        """With the difference that another part of the target makes, judged on its own."""
        return replace(
            self,
            estimates={name: own + part.difference for name, own in self.estimates.items()},
            difference=self.difference + part.difference,
            other_faults=[*self.other_faults, *part.faults],
        )

    def plain(self) -> dict[str, Any]:
        overlap = self.overlaps[0]
        return {name: estimate.plain() for name, estimate in self.estimates.items()} | {
            "reference": self.reference.plain(),
            "difference": self.difference.plain(),
            "rows": self.evaluation.stats.rows,
            "clip": self.evaluation.clip,
            "effective_sample_size": overlap.effective_sample_size,
            "overlap": overlap.plain(),
            "verdict": self.verdict,
            "reasons": self.faults,
        }

    def lines(self, spec: str, unit: str = "") -> list[str]:
        """The verdict, and then the figures in this format and currency."""
        (target, other), overlap = self.names, self.overlaps[0]
        headline = {
            None: f"No verdict: {'; '.join(self.faults)}.",
            "better": f"Switch: {target} is better than {other}.",
            "worse": f"Do not switch: {target} is worse than {other}.",
            "inconclusive": f"Inconclusive: the log cannot tell {target} from {other}.",
        }[self.verdict]
        figures = {_TITLES[name]: estimate for name, estimate in self.estimates.items()}
        figures |= {other.capitalize(): self.reference, "Difference": self.difference}
        return [
            headline,
            *(f"  {title:<21}{own:{spec}} {unit}".rstrip() for title, own in figures.items()),
            f"Effective sample size {overlap.effective_sample_size:,.0f} of {overlap.rows:,} rows; "
            f"mean weight {overlap.mean_weight:.2f}; {overlap.unsupported:.1%} never logged.",
        ]
