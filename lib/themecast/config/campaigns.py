"""A campaign and its rules."""

import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeAlias

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    SerializerFunctionWrapHandler,
    StringConstraints,
    Tag,
    TypeAdapter,
    model_serializer,
    model_validator,
)

from themecast.config.audiences import Audience, AudienceSource, PurchaseRule
from themecast.config.base import Listed, Name, Names, Section, Share, listed, no_flag
from themecast.config.sources import Source
from themecast.config.spend_shares import SpendShare, or_share
from themecast.config.subjects import Subject

MAX_CAMPAIGNS = 1_000
MAX_OFFERS = 8
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def _weekday(given: str) -> int:
    word = given.strip(" .").casefold().removesuffix("s")
    for at, day in enumerate(WEEKDAYS):
        if len(word) >= 3 and day.casefold().startswith(word):
            return at
    raise ValueError(
        f"{given.strip()!r} is no day of the week. Write English names, such as Friday, Sat or "
        "Mon-Thu."
    )


def _weekdays(given: Any) -> tuple[str, ...]:
    days: set[int] = set()
    for part in re.split(r"[,;|/&\n]| and ", ",".join(map(str, listed(given)))):
        if part.strip():
            ends = [_weekday(day) for day in re.split(r"[-–]| to ", part, maxsplit=1)]
            days |= {(ends[0] + later) % 7 for later in range((ends[-1] - ends[0]) % 7 + 1)}
    return tuple(WEEKDAYS[day] for day in sorted(days))


def one_or_several(given: Any) -> str | tuple[str, ...] | None:
    """Names as `theme` and `merchant` hold them."""
    names = tuple(dict.fromkeys(_NAMES.validate_python(() if given is None else given)))
    return names[0] if len(names) == 1 else names or None


_NAMES: TypeAdapter[tuple[str, ...]] = TypeAdapter(
    Names, config=ConfigDict(coerce_numbers_to_str=True)
)
OneOrSeveral = Annotated[str | tuple[str, ...] | None, BeforeValidator(one_or_several)]
"""A list of one name is kept as that name, and an empty one as None."""
Count = Annotated[int, BeforeValidator(no_flag), Field(ge=0, le=10**12)]
Days = Annotated[int, BeforeValidator(no_flag), Field(ge=0, le=36_500)]
Money = Annotated[Decimal, Field(ge=0, le=10**12)]
Price = Annotated[Money, Field(decimal_places=6)]
if TYPE_CHECKING:
    Value: TypeAlias = Decimal | SpendShare
    Reward: TypeAlias = Decimal | SpendShare
else:
    Value, Reward = or_share(Money), or_share(Price)


class Offer(Section):
    """One creative or incentive of a campaign. It may be written as its name alone."""

    name: Name
    """What `messages` carries for the sender."""
    cost: Price | None = None
    """What a message costs. Left out, the campaign's."""
    reward: Reward | None = None
    """What is paid for each conversion. Left out, the campaign's."""
    fields: dict[Name, str] = Field(default_factory=dict)
    """Text for the sender, added to the campaign's `fields`."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str | int) else given


@dataclass(frozen=True)
class ResolvedOffer:
    """An offer with what it takes from its campaign filled in."""

    name: str
    cost: Decimal
    """Without the channel's cost."""
    reward: Decimal | SpendShare
    fields: dict[str, str]


class Campaign(Section):
    """What is offered, to whom it may go, and how many may get it."""

    name: Name
    """Case and punctuation do not count. To rename a campaign, give its old name in `formerly`."""
    formerly: Names = ()
    """Its earlier names, oldest first. Messages, spend, suppression and holdout carry over."""
    theme: OneOrSeveral = None
    """One, a list, or `none`. The score is the chance of spending in any in the scoring window."""
    merchant: OneOrSeveral = None
    """In place of `theme`: one merchant or a list, by their cleaned names."""
    product: Name | None = None
    """In place of `theme`: the score is the chance of acquiring this product within that window."""
    value: Value | None = None
    """What a conversion earns: an amount, or a share of spend such as `2%`."""
    cost: Price = Decimal(0)
    """What a message costs. Its channel's `cost` is added."""
    reward: Reward = Decimal(0)
    """What is paid for each conversion after a message: an amount, or as in `5% up to 10`."""
    offer: Name | None = None
    """What `messages` carries for the sender. Left out, the campaign's name."""
    offers: Annotated[Listed[Offer], Field(max_length=MAX_OFFERS)] = ()
    """In place of `offer`: several, of which each customer gets the one that earns most."""
    fields: dict[Name, str] = Field(default_factory=dict)
    """Text that `deliver` passes to the sender, such as `{template: T17}`."""
    start: date | None = None
    """The first day on which it runs."""
    end: date | None = None
    """The last day on which it runs."""
    weekdays: Annotated[tuple[str, ...], BeforeValidator(_weekdays)] = ()
    """English day names, or a range such as `Mon-Fri`, in the customer's zone. Left out, all."""
    channels: Names = ()
    """Left out, every channel."""
    audience: Audience = ()
    """A file or table of customers, or words such as `new` or `lapsed for 90 days`; or a list."""
    eligibility: Annotated[str, StringConstraints(strip_whitespace=True)] = ""
    """A SQL condition over attributes and features, such as `count_90d['Hotels'] = 0`."""
    min_score: Share = 0.0
    """The lowest score that may get it."""
    quota: Count | None = None
    """The most messages in a day."""
    minimum: Count = 0
    """The fewest messages in a day. A campaign that cannot reach it is paused for the night."""
    budget: Money | None = None
    """For all its costs and rewards. Each day gets an equal share of what is left."""
    cooldown_days: Days | None = None
    """Left out, that of `caps`."""
    stop_after_conversion: bool = True
    """No message once the customer has converted. Turn it off for a recurring offer."""
    groups: Names = ()
    """A customer gets one message a day from each group, as from each theme."""
    never_with: Names = ()
    """Campaigns that a customer may not get on the same day as this one."""
    not_within: dict[Name, Days] = Field(default_factory=dict)
    """Campaign: days. The two are kept more than this many days apart, in either order."""
    holdout: Share = 0.0
    """The share of customers who never get this campaign."""
    mandatory: bool = False
    """Sent before all others, whatever it is worth, and to holdouts too."""
    priority: int | None = None
    """1 comes first; left out, the order of the list. It binds only mandatory campaigns."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        given = {"theme": self.themes, "merchant": self.merchants, "product": self.product}
        about = [name for name, names in given.items() if names]
        of_it = [test for rule in self.audience_rules for test in rule.tests if not test.what]
        kinds = {test.kind for test in of_it if PurchaseRule((test,)) in self.audience}
        faults = {
            "has a `min_score`, so it needs a `theme`, a `merchant` or a `product`": not about
            and self.min_score > 0,
            f"has both a `{'` and a `'.join(about)}`; keep one": len(about) > 1,
            "is about a product, so its `audience` must name what was bought, as in `new to "
            "Hotels`; a holder never gets it anyway": self.product and of_it,
            "is for customers who are `new` and have also bought; join the two with `or`": "new"
            in kinds
            and kinds & {"loyal", "lapsed", "bought"},
            "has a share of spend, so it needs a `theme` or a `merchant`": self.uses_spend
            and not self.about.converts_by_card,
            "needs a `value`": self.value is None and not self.mandatory,
            "has both an `offer` and `offers`; keep one": self.offer and self.offers,
            "has its `end` before its `start`": self.start and self.end and self.end < self.start,
            "has a `minimum` above its `quota`": self.quota is not None
            and self.minimum > self.quota,
            "has a `budget`, so it needs an `end` date": self.budget is not None and not self.end,
            "is mandatory, so it cannot have a `holdout`": self.mandatory and self.holdout,
        }
        if found := [fault for fault, applies in faults.items() if applies]:
            raise ValueError(f"campaign {self.name!r} {'; it '.join(found)}.")
        return self

    @model_serializer(mode="wrap")
    def _without_empty_audience(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """What is written can be read again, though an empty `audience` is refused."""
        written: dict[str, Any] = handler(self)
        return {name: v for name, v in written.items() if v or name not in ("audience", "merchant")}

    @property
    def about(self) -> Subject:
        names = ("theme", "merchant", "product", "mandatory")
        return Subject.of({name: getattr(self, name) for name in names})

    @property
    def themes(self) -> tuple[str, ...]:
        return self.about.themes

    @property
    def merchants(self) -> tuple[str, ...]:
        return self.about.merchants

    @property
    def subject(self) -> str | None:
        return self.about.name

    @property
    def audience_rules(self) -> tuple[PurchaseRule, ...]:
        """A customer must meet all of them."""
        return tuple(term for term in self.audience if isinstance(term, PurchaseRule))

    @property
    def audience_lists(self) -> tuple[AudienceSource, ...]:
        """A customer must be on one of them, if there are any."""
        return tuple(term for term in self.audience if isinstance(term, AudienceSource))

    @property
    def is_targeted(self) -> bool:
        """Whether it is open to some customers only."""
        return bool(self.audience or self.eligibility)

    @property
    def uses_spend(self) -> bool:
        """Whether its value or a reward is a share of spend."""
        payments = (self.value, *(offer.reward for offer in self.all_offers))
        return any(isinstance(payment, SpendShare) for payment in payments)

    @property
    def all_names(self) -> tuple[str, ...]:
        """Its names, oldest first. The first one keys its holdout and its message ids."""
        return (*self.formerly, self.name)

    @property
    def all_offers(self) -> tuple[ResolvedOffer, ...]:
        """Never empty: a campaign without `offers` has one."""
        return tuple(
            ResolvedOffer(
                offer.name,
                self.cost if offer.cost is None else offer.cost,
                self.reward if offer.reward is None else offer.reward,
                self.fields | offer.fields,
            )
            for offer in self.offers or [Offer(name=self.offer or self.name)]
        )

    def allows_weekday(self, weekday: int) -> bool:
        """0 is Monday."""
        return not self.weekdays or WEEKDAYS[weekday] in self.weekdays

    def runs_on(self, day: date) -> bool:
        """Whether the day is within its dates, whatever its weekdays."""
        return (self.start or day) <= day <= (self.end or day)


class CampaignFile(Source):
    """A YAML, CSV or Excel file of campaigns."""

    COLUMNS = tuple(Campaign.model_fields)


def _form(given: Any) -> str:
    is_file = isinstance(given, str | Path | CampaignFile) or (
        isinstance(given, dict) and "path" in given
    )
    return "[file]" if is_file else "[list]"


Campaigns = Annotated[
    Annotated[Listed[Campaign], Tag("[list]")] | Annotated[CampaignFile, Tag("[file]")],
    Discriminator(_form),
]
