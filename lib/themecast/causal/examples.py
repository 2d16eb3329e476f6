"""What uplift models learn from, and how it becomes their input."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from themecast.models import attributes
from themecast.models.attributes import Attribute
from themecast.response.trials import Trials


@dataclass(frozen=True)
class UpliftExamples:
    """A row per day, customer and campaign that was sent, or that a holdout kept back.

    A customer who only lost the day's quota is no control: the message may go out tomorrow.
    """

    customers: np.ndarray
    """(rows,) integers."""
    campaigns: np.ndarray
    """(rows,) text."""
    scores: np.ndarray
    """(rows,): the chance of spending in the campaign's theme, as scored that day."""
    traits: pa.Table | None
    """The customer's attributes and other features, as text or numbers."""
    sent: np.ndarray
    """(rows,) Boolean."""
    converted: np.ndarray
    """(rows,) Boolean: within the campaign's window."""

    def __len__(self) -> int:
        return len(self.customers)

    @classmethod
    def of(cls, trials: Trials) -> UpliftExamples:
        names = trials.rows["campaign"].to_numpy().astype(str)
        traits, converted = (
            pa.table(trials.traits) if trials.traits else None,
            trials["converted"] >= 0,
        )
        return cls(trials["customer"], names, trials["score"], traits, trials["sent"], converted)

    def take(self, rows: np.ndarray) -> UpliftExamples:
        """The rows at these positions."""
        arrays = {name: column[rows] for name, column in vars(self).items() if name != "traits"}
        return UpliftExamples(
            **arrays, traits=None if self.traits is None else self.traits.take(rows)
        )


@dataclass(frozen=True)
class UpliftInputs:
    """The columns that the models read: the campaign, the score, then the traits."""

    campaigns: tuple[str, ...]
    """Ascending."""
    traits: tuple[Attribute, ...]

    @classmethod
    def describing(cls, examples: UpliftExamples) -> UpliftInputs:
        once_each = examples.take(np.unique(examples.customers, return_index=True)[1])
        return cls(
            tuple(np.unique(examples.campaigns).tolist()), attributes.describe(once_each.traits)
        )

    def encode(self, traits: pa.Table | None, rows: int) -> np.ndarray:
        return attributes.encode(self.traits, traits, rows)

    def matrix(self, campaigns: np.ndarray, scores: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        """(rows, columns) float32. `campaigns` holds one name for each row, or one for all."""
        codes = np.broadcast_to(np.searchsorted(self.campaigns, campaigns), len(scores))
        matrix = np.column_stack([codes, scores, encoded]).astype(np.float32)
        matrix[np.isinf(matrix)] = np.nan
        return matrix
