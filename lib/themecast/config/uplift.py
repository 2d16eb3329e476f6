"""Settings for measuring what the messages earned, and for uplift models."""

from pydantic import Field

from themecast.config.base import Section


class Uplift(Section):
    """The comparison with the holdouts, and the models that learn from it."""

    allocate: bool = True
    """Allocate by uplift once a model beats propensity on held-out customers."""
    every_days: int = Field(7, ge=1, le=366)
    """How often a night measures and refits."""
    history_days: int = Field(180, ge=7, le=3660)
    """The models learn from the decisions of this many days."""
    examples: int = Field(500_000, ge=1_000, le=5_000_000)
    """About the most examples that they learn from. The driver holds them."""
