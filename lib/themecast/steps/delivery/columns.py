"""The sender's columns: those of `messages`, campaigns' fields, customers' own, and constants."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from themecast.config.campaigns import Campaign
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.text import key
from themecast.runtime.remote import frame_of
from themecast.steps.contacts.outputs import contact_columns
from themecast.tables.decisions import CAMPAIGNS, MESSAGES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_USUAL = (
    *("message_id", "customer_id", "campaign", "offer", "channel", "send_at", "expires_at"),
    *("send_window", "placement", "position"),
)


@dataclass(frozen=True)
class SenderColumn:
    header: str
    kind: Literal["message", "fields", "customer", "constant"]
    name: str
    """Of the message's column, the field or the customers' column; or the constant's text."""
    held_in: str
    """The column that `with_sender_columns` keeps it in."""


def sender_columns(workspace: Workspace, campaigns: Sequence[Campaign]) -> list[SenderColumn]:
    """What the settings ask for, checked without Spark. `message_id` is always among them."""
    conf, names = workspace.conf.deliver, MESSAGES.arrow_schema.names
    fields = list(dict.fromkeys(n for c in campaigns for o in c.all_offers for n in o.fields))
    wanted = conf.columns or {
        **{name: (name,) for name in _USUAL},
        **{f"fields.{name}": (name,) for name in fields},
    }
    if not wanted.get("message_id"):
        wanted = {**wanted, "message_id": ("message_id",)}
    columns: list[SenderColumn] = []
    for at, (ours, headers) in enumerate(wanted.items()):
        kind, _, name = ours.partition(".")
        if kind == "customer" and name:
            if not workspace.conf.customers:
                raise _fault(f"{ours} comes from `customers`, which the settings lack. Add it.")
            columns += [SenderColumn(header, "customer", name, f"_{at}") for header in headers]
        elif kind == "fields" and name in fields:
            columns += [SenderColumn(header, "fields", name, f"_{at}") for header in headers]
        elif ours in names:
            columns += [SenderColumn(header, "message", ours, ours) for header in headers]
        else:
            known = [*names, *(f"fields.{field}" for field in fields)]
            hint = did_you_mean(ours, known) or f" Ours are {', '.join(known)} and customer.NAME."
            raise _fault(f"unknown column {ours!r}; write `ours: theirs`.{hint}")
    for at, (header, text) in enumerate(conf.constants.items()):
        columns.append(SenderColumn(header, "constant", text, f"_constant{at}"))
    header, count = Counter(column.header.casefold() for column in columns).most_common(1)[0]
    if count > 1:
        raise _fault(f"two columns would be named {header!r}. Give one of them another name.")
    return columns


def decided_campaigns(
    workspace: Workspace, as_of: date, current: Sequence[Campaign]
) -> list[Campaign]:
    """Those that the day's messages may name: as they were set then, and last as they are now."""
    rules = workspace.collect(CAMPAIGNS, ["rules"], as_of=as_of)["rules"].to_pylist()
    return [*map(Campaign.model_validate_json, rules), *current]


def with_sender_columns(
    workspace: Workspace,
    messages: DataFrame,
    columns: Sequence[SenderColumn],
    campaigns: Sequence[Campaign],
) -> DataFrame:
    """The messages, with each column's `held_in`. A campaign's latest fields count."""
    from pyspark.sql import functions as F

    def held(kind: str) -> dict[str, str]:
        return {column.held_in: column.name for column in columns if column.kind == kind}

    if fields := held("fields"):
        by_offer = F.broadcast(frame_of(workspace.spark, _fields(campaigns, fields)))
        messages = messages.join(by_offer, ["campaign", "offer"], "left")
    if own := held("customer"):
        messages = messages.join(contact_columns(workspace, own), "customer_id", "left")
    constants = {name: F.lit(text) for name, text in held("constant").items()}
    return messages.withColumns(constants) if constants else messages


def _fields(campaigns: Sequence[Campaign], wanted: dict[str, str]) -> pa.Table:
    """A row per campaign and offer, under any spelling that a message may have."""
    now = {key(name): campaign for campaign in campaigns for name in campaign.all_names}
    rows = {}
    for campaign in campaigns:
        latest = now[key(campaign.name)]
        offers = {offer.name: offer.fields for offer in latest.all_offers}
        for offer in campaign.all_offers:
            given = offers.get(offer.name, offer.fields | latest.fields)
            values = {held_in: given.get(name) for held_in, name in wanted.items()}
            rows[campaign.name, offer.name] = values
    schema = pa.schema(dict.fromkeys(["campaign", "offer", *wanted], pa.string()))
    named = ({"campaign": name, "offer": offer} | values for (name, offer), values in rows.items())
    return pa.Table.from_pylist(list(named), schema)


def _fault(text: str) -> ThemecastError:
    return ThemecastError(f"settings: deliver.columns: {text}")
