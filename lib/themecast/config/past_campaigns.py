"""Settings for the campaigns that ran before themecast."""

from pydantic import Field

from themecast.config.base import Name, Names
from themecast.config.sources import Source


class PastCampaigns(Source):
    """A row for each customer who was sent a campaign, or held out of it."""

    COLUMNS = ("customer_id", "campaign", "date", "group", "theme", "converted", "score")

    randomised: bool | Names
    """Whether chance alone decided who was held out; or the campaigns of which that is true."""
    groups: dict[Name, bool] = Field(default_factory=dict)
    """Your own words in `group`: true for those who were sent it, false for those held out."""
