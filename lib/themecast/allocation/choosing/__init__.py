"""Applies the response model to a block of customers, and keeps a sample for it to learn from."""

from themecast.allocation.choosing.deliveries import Deliveries, deliveries
from themecast.allocation.choosing.effects import Chances, chances
from themecast.allocation.choosing.evidence import evidence

__all__ = ["Chances", "Deliveries", "chances", "deliveries", "evidence"]
