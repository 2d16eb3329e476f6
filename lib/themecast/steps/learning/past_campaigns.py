"""Loads the campaigns that ran before themecast, as trials that give learning a head start."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.campaigns import Campaign
from themecast.config.past_campaigns import PastCampaigns
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.files import named
from themecast.ingest.past_campaigns import FIELDS, SCHEMA, PastRows
from themecast.ingest.text import key, mask
from themecast.response.policy import label, label_of
from themecast.response.sample import trials_of
from themecast.response.trials import Trials
from themecast.runtime.remote import frame_of
from themecast.steps.sources.outputs import Loader, latest_customer_load, latest_load, theme_names
from themecast.tables.learning import PAST_SENDS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MAX_ROWS = 60_000
"""About the most that are kept, shared evenly among the campaigns and their two groups."""
MAX_CAMPAIGNS = 500
_AGE = 21
"""However old, they count at first as sends of this many days ago, and fade from then on."""
_SOURCE = "past_campaigns"
_WINDOWS = {"window_days", "windows", "late_days"}
_PLAN = pa.schema(
    {
        "campaign": "string",
        "theme": "string",
        "group": "bool",
        "ours": "string",
        "share": "double",
        "window": "int32",
    }
)


def load(workspace: Workspace, campaigns: Sequence[Campaign], as_of: date) -> list[str]:
    """Write `past_sends` again if the source has changed, or more of its outcomes are known."""
    source, conf = workspace.conf.past_campaigns, workspace.conf
    if source is None:
        return []
    loads, settings = Loader(workspace, _SOURCE), source.model_dump(exclude={"path"})
    facts = loads.finished[-1]["facts"] if loads.finished else {}
    until = as_of - timedelta(conf.outcomes.late_days)
    is_due = facts.get("until", "") < min(facts.get("complete_on", ""), until.isoformat())
    stamp: list[object] = [settings, sorted(map(label_of, campaigns)), bool(latest_load(workspace))]
    stamp += [
        conf.outcomes.model_dump(include=_WINDOWS),
        conf.customers and conf.customers.attributes,
    ]
    stamp += [bool(latest_customer_load(workspace))]
    exports = loads.exports(source, stamp)
    if not exports or not (
        loads.new_among(exports) or is_due or facts.get("files") != len(exports)
    ):
        return []  # with every file archived, what was loaded stays
    from pyspark.sql import functions as F
    from pyspark.sql.pandas.types import from_arrow_schema

    from themecast.ingest.scan import scan
    from themecast.steps.learning.past_trials import described

    reader = PastRows(source)
    profiled = loads.profile(exports, source, FIELDS, reader.inspect)
    for found in profiled:
        found.refuse_any_rejection()
    rows = scan(workspace.spark, [f.plan for f in profiled], reader.read, from_arrow_schema(SCHEMA))
    rows = rows.withColumn("day", F.to_date("date")).fillna("", "theme")
    totals = (
        F.count("*").alias("rows"),
        F.count("converted").alias("told"),
        F.max("day").alias("last"),
    )
    groups = (
        rows.groupBy("campaign", "theme", "group")
        .agg(*totals)
        .limit(2 * MAX_CAMPAIGNS + 1)
        .toArrow()
    )
    if len(groups) > 2 * MAX_CAMPAIGNS:
        raise ThemecastError(
            f"{named(exports)} has over {MAX_CAMPAIGNS} campaigns, the limit. Check the `campaign` "
            "column, or keep the latest."
        )
    plan, left_out = _plan(workspace, source, campaigns, groups.to_pylist())
    kept = described(workspace, _sample(workspace, rows, plan, until), until).toArrow()
    last = pc.max(groups["last"]).as_py() or until
    complete_on = last + timedelta(conf.outcomes.longest_window + 1)
    facts = {
        "files": len(exports),
        "until": until.isoformat(),
        "complete_on": complete_on.isoformat(),
    }
    loads.begin(profiled, [dict(facts) for _ in profiled])
    workspace.overwrite(PAST_SENDS, kept)
    loads.finish()
    read = pc.sum(groups["rows"], min_count=0).as_py()
    lines = [f"Read {read:,} rows of past campaigns from {named(exports)}; {len(kept):,} are kept."]
    return lines + [
        f"Left out, as {why}: {_shown(names)}." for why, names in left_out.items() if names
    ]


def version(workspace: Workspace) -> int:
    return Loader(workspace, _SOURCE).latest if workspace.conf.past_campaigns else 0


def trials(workspace: Workspace, campaigns: Sequence[Campaign], as_of: date) -> Trials:
    """Those whose outcomes were complete when the day began."""
    if not version(workspace):
        return Trials.of({}, sent=[])
    rows = workspace.collect(PAST_SENDS).filter(pc.field("known_on") <= as_of)
    rows = rows.sort_by(
        [(name, "ascending") for name in ("as_of", "customer_id", "campaign", "sent")]
    )
    ours = {key(name): label_of(c) for c in campaigns for name in c.all_names}
    pairs = zip(rows["campaign"].to_pylist(), rows["theme"].to_pylist(), strict=True)
    names = [ours.get(key(name)) or label(name, theme) for name, theme in pairs]
    columns = {name: rows[name] for name in ("as_of", "sent", "context", "attributes")} | {
        "campaign": pa.array(names, pa.string()),
        "scored_by": pa.array([f"past {name}" for name in names], pa.string()),
        "window": np.zeros(len(rows), int),
        "converted": pa.array(np.zeros(len(rows), int), mask=~rows["converted"].to_numpy()),
    }
    found = trials_of(pa.table(columns), as_of)
    first = min((run.as_of for run in workspace.runs.of("decide") if run.as_of), default=as_of)
    return found.with_columns(age=found["age"].clip(max=_AGE + max((as_of - first).days, 0)))


def _plan(
    workspace: Workspace,
    source: PastCampaigns,
    campaigns: Sequence[Campaign],
    groups: list[dict[str, Any]],
) -> tuple[list[dict[str, Any]], dict[str, set[str]]]:
    """The groups that can be learnt from, and the campaigns that cannot, by the reason."""
    names = {key(group["campaign"]): group["campaign"] for group in groups}
    for name in () if isinstance(source.randomised, bool) else source.randomised:
        if key(name) not in names:
            raise ThemecastError(
                f"`past_campaigns.randomised` names {name!r}, which is not in the source."
                + did_you_mean(name, map(mask, names.values()))
            )
    randomised = source.randomised
    chosen = set(names if randomised is True else map(key, randomised or ()))
    sides = {(key(group["campaign"]), group["group"]) for group in groups}
    ours = {key(name): c for c in campaigns for name in c.all_names}
    themes = {key(name): name for name in theme_names(workspace)[1:]}
    plan, left_out = list[dict[str, Any]](), dict[str, set[str]]()
    for group in groups:
        name, campaign = key(group["campaign"]), ours.get(key(group["campaign"]))
        its_own = campaign.themes[0] if campaign and len(campaign.themes) == 1 else ""
        theme = themes.get(key(group["theme"] or its_own))
        faults = {
            "not randomised, which proves no effect": name not in chosen,
            "without both a sent and a held-out group": (name, not group["group"]) not in sides,
            "without `converted`, or a `theme` that is in the transactions": not (
                theme or any(g["told"] for g in groups if key(g["campaign"]) == name)
            ),
        }
        if why := next((why for why, applies in faults.items() if applies), None):
            left_out.setdefault(why, set()).add(group["campaign"])
        else:
            window = workspace.conf.outcomes.window(campaign.name if campaign else "")
            plan.append(group | {"ours": theme, "window": window})
    return [g | {"share": MAX_ROWS / len(plan) / g["rows"]} for g in plan], left_out


def _sample(
    workspace: Workspace, rows: DataFrame, plan: list[dict[str, Any]], until: date
) -> DataFrame:
    """One row per customer, campaign and day whose window had closed by `until`."""
    from pyspark.sql import functions as F

    wanted = frame_of(workspace.spark, pa.Table.from_pylist(plan, _PLAN))
    luck = F.pmod(F.xxhash64("customer_id", "day"), F.lit(2**30)) / 2**30
    rows = rows.join(F.broadcast(wanted), ["campaign", "theme", "group"])
    rows = rows.where((luck < F.col("share")) & (F.date_add("day", F.col("window")) < until))
    return rows.groupBy("customer_id", "campaign", F.col("day").alias("as_of"), "window").agg(
        F.max("ours").alias("theme"),
        F.max("group").alias("sent"),
        F.max("converted").alias("converted"),
        F.max("score").alias("score"),
    )


def _shown(names: set[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(repr(mask(name)[:40]) for name in sorted(names)[:5]) + more
