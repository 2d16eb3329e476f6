"""Settings of `maintain`: how long past days are kept."""

from pydantic import Field

from themecast.config.base import Section


class RetentionSettings(Section):
    """Which past days `maintain` removes, counted back from the latest night."""

    derived_days: int = Field(35, ge=7, le=36_500)
    """The days of features, scores and embeddings that stay; older ones can be built again.
    More stay where uplift, `evaluate-policy` or the report would still read them."""
    decision_days: int | None = Field(None, ge=7, le=36_500)
    """The days of `decisions` and `theme_predictions` that stay. Left out, all of them do.
    `messages`, `campaigns`, `outcomes` and the ingested tables always stay."""
    every_days: int | None = Field(7, ge=1, le=366)
    """How often `nightly` ends with `maintain`; null for never."""
