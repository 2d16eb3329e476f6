"""Applies the response model to a block of customers, and keeps a sample for it to learn from."""

from themecast.allocation.choosing.deliveries import Deliveries, deliveries
from themecast.allocation.choosing.effects import Chances, chances
from themecast.allocation.choosing.evidence import evidence
from themecast.allocation.choosing.net import net_values

__all__ = ["Chances", "Deliveries", "chances", "deliveries", "evidence", "net_values"]
