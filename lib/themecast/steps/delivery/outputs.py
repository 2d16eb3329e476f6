"""What other stages may use of the deliveries: their batches, and the check of their settings."""

from themecast.steps.delivery.batches import batches
from themecast.steps.delivery.deliver import check_delivery

__all__ = ["batches", "check_delivery"]
