"""Who gets which messages: contact rules, prices, the exact solver and exploration."""

from themecast.allocation.kernel import allocate

__all__ = ["allocate"]
