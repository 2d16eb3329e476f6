"""Settings for measuring what the messages earned, and for uplift models."""

from pydantic import Field

from themecast.config.base import Section


class Uplift(Section):
    """The comparison with the holdouts, and the models that learn from it."""

    allocate: bool | None = None
    """Left out, by the response model. true: by a T- or DR-learner that wins. false: by score."""
    effect: float = Field(0.05, gt=0, le=1)
    """`uplift` says how long until an effect of this many conversions per message would show."""
    every_days: int = Field(7, ge=1, le=366)
    """How often a night measures and refits."""
    history_days: int = Field(180, ge=7, le=3660)
    """The T- and DR-learners learn from the sends of this many days."""
    examples: int = Field(500_000, ge=1_000, le=5_000_000)
    """About the most examples that they learn from. The driver holds them."""
