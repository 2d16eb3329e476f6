"""Settings for the lists of consent and suppression."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from themecast.config.base import Listed
from themecast.config.campaigns import Name, Names
from themecast.config.sources import Source


class ConsentSource(Source):
    """Who has agreed to be contacted, by channel."""

    listed_means_yes: bool = False
    """Being listed is consent, though the list has other columns and none of yes or no."""
    other_channels: Names = ()
    """Channels in the list that themecast does not use, such as `post`."""
    other_columns: Names = ()
    """Columns that seem to bear on consent but do not, such as `consent_date`."""


class SuppressionSource(Source):
    """Customers who get no message, or none from the campaign named beside them."""

    COLUMNS = ("customer_id", "campaign")

    other_campaigns: Names = ()
    """Campaigns in the list that themecast does not run. Their rows stop no message."""
    renamed: dict[Name, Name] = Field(default_factory=dict)
    """Old name: current name, for campaigns that the list still has under an old one."""


def _consent_form(given: Any) -> str:
    return "[everyone]" if given == "everyone" else "[list]"


def _plain_consent(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("write `everyone`, or the path of a list of those who have agreed.")
    return "everyone" if isinstance(given, str) and given.casefold() == "everyone" else given


Consent = Annotated[
    Annotated[Literal["everyone"], Tag("[everyone]")] | Annotated[ConsentSource, Tag("[list]")],
    Discriminator(_consent_form),
    BeforeValidator(_plain_consent),
]
Suppression = Listed[SuppressionSource]
