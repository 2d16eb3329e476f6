"""Settings for the lists of consent and suppression."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from themecast.config.base import Listed, Name, Names, Share
from themecast.config.sources import Source


def _for_all_channels(given: Any) -> Any:
    return given if isinstance(given, dict) else {"all": given}


ColumnsByChannel = Annotated[dict[Name, Names], BeforeValidator(_for_all_channels)]
"""Columns that bear on every channel, or `channel: columns`."""


class ListSource(Source):
    """A list of which every row, column, sheet and file is read, or named here as unread."""

    STRICT = True

    other_columns: Listed[str] = ()
    """Columns that are not read, such as `joined`. Any other unread column is refused."""
    opt_outs: ColumnsByChannel = Field(default_factory=dict)
    """Columns in which a yes means no messages, such as `[DNC]` or `{email: Do not email}`."""
    words: dict[str, bool] = Field(default_factory=dict)
    """Your own words for yes and no, such as `{ja: yes, nein: no}`."""
    min_matched: Share = 0.5
    """The night alerts when a smaller share of the rows matches a customer."""


class ConsentSource(ListSource):
    """Who has agreed to be contacted, by channel."""

    listed_means_yes: bool = False
    """Being listed is consent, though the list has other columns and none of yes or no."""
    other_channels: Names = ()
    """Channels in the list that themecast does not use, such as `post`."""
    withdrawals: ColumnsByChannel = Field(default_factory=dict)
    """Columns in which any date means that consent was withdrawn, such as `[withdrawn_at]`."""
    files: Literal["parts", "latest"] | None = None
    """With several files: they are `parts` of one list, or the `latest` by the date in its name."""


class SuppressionSource(ListSource):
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
