"""The arithmetic of a value or reward that may be a share of spend."""

from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from themecast.config.spend_shares import SpendShare


class PaymentTerms(NamedTuple):
    """A value or reward as `fixed + min(share × spend, ceiling)`. Each may be an array."""

    fixed: Any
    share: Any
    ceiling: Any

    @classmethod
    def of(cls, payment: Decimal | SpendShare | str | None) -> "PaymentTerms":
        """From a setting, or from its text in `campaigns.rules`."""
        if isinstance(payment, str) and "%" in payment:
            payment = SpendShare.parse(payment)
        if isinstance(payment, SpendShare):
            return cls(0.0, float(payment.share), float(payment.ceiling or np.inf))
        return cls(float(payment or 0), 0.0, np.inf)

    def paid(self, spend: ArrayLike) -> np.ndarray:
        """For a customer who has spent this much."""
        return self.fixed + np.minimum(np.multiply(self.share, spend), self.ceiling)

    def expected(self, mean_spend: ArrayLike) -> np.ndarray:
        """For a customer who converts, and then spends this much on average.

        Their spend is taken as exponential, so the ceiling bites before the mean reaches it.
        """
        uncapped = np.multiply(self.share, mean_spend)
        return self.fixed - uncapped * np.expm1(-self.ceiling / np.maximum(uncapped, 1e-9))
