"""Any policy's log as a table: its columns, their checks, and what they show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.causal.off_policy import Log, Passes, TargetPolicy, evaluate
from themecast.causal.verdict import Finding
from themecast.errors import ThemecastError
from themecast.ingest.fields import Field
from themecast.ingest.rows import Rows
from themecast.ingest.text import key

REQUIRED = tuple(
    Field(name, "number", required=True) for name in ("reward", "propensity", "target_probability")
)
MAX_ACTIONS = 200
_PREDICTIONS = ("predicted_reward", "target_predicted_reward")
_LEAST_PROPENSITY = 1e-12
_LARGEST_REWARD = 1e30
_ROUNDING = 0.02


@dataclass(frozen=True)
class Columns:
    """Which reward model a log allows: its own, one of each action, or only a constant."""

    predicted: bool = False
    actions: tuple[str, ...] = ()
    """Those with a column of the target's chances, without case or punctuation."""

    @classmethod
    def of(cls, name: str, header: Sequence[str]) -> Columns:
        keys, prefix = {key(column) for column in header}, key("target_probability")
        if any(key(column) in keys for column in _PREDICTIONS):
            return cls(predicted=True)
        actions = sorted(k.removeprefix(prefix) for k in keys - {prefix} if k.startswith(prefix))
        if "action" in keys and len(actions) > MAX_ACTIONS:
            raise ThemecastError(
                f"{name} has columns for {len(actions):,} actions, and the limit is "
                f"{MAX_ACTIONS}. Give {' and '.join(_PREDICTIONS)} instead."
            )
        return cls(actions=tuple(actions) if "action" in keys else ())

    @property
    def has_model(self) -> bool:
        return self.predicted or bool(self.actions)

    @property
    def _chances(self) -> list[str]:
        return [f"target_probability_{action}" for action in self.actions]

    @property
    def fields(self) -> list[Field]:
        numbers = _PREDICTIONS if self.predicted else self._chances
        return [
            *REQUIRED,
            Field("customer_id", "id"),
            *[Field("action", required=True)] * bool(self.actions),
            *(Field(name, "number", required=True) for name in numbers),
        ]

    def inspect(self, rows: Rows) -> None:
        """Reject the rows that no estimator can use."""
        table = pa.record_batch(rows.values)

        def reject(name: str, where: np.ndarray, fault: str) -> None:
            rows.reject(where, f"{name} {fault}", name)

        for name in ("propensity", "target_probability", *self._chances):
            chances = _numbers(table, name)
            reject(name, (chances < 0) | (chances > 1 + 1e-9), "is not between 0 and 1")
        is_zero = _numbers(table, "propensity") < _LEAST_PROPENSITY
        reject("propensity", is_zero, "is 0, but the logged action must have had a chance")
        for name in ("reward", *_PREDICTIONS * self.predicted):
            reject(name, np.abs(_numbers(table, name)) > _LARGEST_REWARD, "is too large")
        if self.actions:
            chances = _numbers(table, *self._chances).reshape(len(table), len(self.actions))
            is_short = np.abs(chances.sum(axis=1) - 1) > _ROUNDING
            rows.reject(is_short, "the target_probability_ACTION columns do not add up to 1")
            own = (chances * self._taken(table)).sum(axis=1)
            differs = np.abs(own - _numbers(table, "target_probability")) > _ROUNDING
            reject("target_probability", differs, "differs from the column for its action")

    def log(self, table: pa.RecordBatch) -> Log:
        """From checked rows with a `unit`. The target is compared with the logging policy."""
        logged = wanted = np.ones((len(table), 1))
        if self.predicted:
            logged, wanted = (_numbers(table, name)[:, None] for name in _PREDICTIONS)
        elif self.actions:
            logged = np.column_stack([logged, self._taken(table)])
            wanted = np.column_stack([wanted, _numbers(table, *self._chances)])
        propensities, always = _numbers(table, "propensity").clip(max=1), np.ones(len(table), bool)
        policies = (
            TargetPolicy(_numbers(table, "target_probability"), wanted, always),
            TargetPolicy(propensities, logged, always),
        )
        units = table["unit"].to_numpy()
        return Log(units, _numbers(table, "reward"), propensities, logged, policies)

    def judge(self, passes: Passes, clip: float | None = None) -> Finding:
        evaluation = evaluate(passes, clip=clip, predicted=self.predicted)
        stats, estimates = evaluation.stats, evaluation.estimates(0)
        if not self.has_model:  # a constant says nothing about the target
            del estimates["dm"]
        is_unseen = stats.grams.sum(axis=0).diagonal() == 0
        never_logged = float(stats.wanted[0] @ is_unseen) / stats.rows if self.actions else 0.0
        return Finding(
            evaluation,
            ("the target", "the logging policy"),
            (never_logged, 0.0),
            estimates,
            evaluation.estimates(1)["ips"],
            evaluation.difference,
        )

    def _taken(self, table: pa.RecordBatch) -> np.ndarray:
        """(rows, actions) Boolean."""
        coded = pc.dictionary_encode(table["action"].fill_null(""))
        names = np.array([key(name) for name in coded.dictionary.to_pylist()], str)
        return (names[:, None] == np.array(self.actions))[coded.indices.to_numpy()]


def _numbers(table: pa.RecordBatch, *names: str) -> np.ndarray:
    """(rows,) for one name, or else (rows, names). NaN where there is no value."""
    columns = [table[name].to_numpy(zero_copy_only=False) for name in names]
    return columns[0] if len(names) == 1 else np.column_stack(columns)
