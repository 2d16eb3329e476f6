"""What other stages may use of the deliveries: their batches."""

from themecast.steps.delivery.batches import batches

__all__ = ["batches"]
