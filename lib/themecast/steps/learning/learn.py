"""`themecast learn`: credit outcomes to messages, and fit the day's bandits on them."""

import logging
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.bandits.bandit import Bandit
from themecast.bandits.learning import LOG, MAX_EXAMPLES, features_of, learn_from, priors_for
from themecast.bandits.sends import DRAWS, log_of
from themecast.bandits.summary import arm_rows, lag_rows, summary_lines
from themecast.config.settings import Settings
from themecast.digests import fingerprint
from themecast.errors import ThemecastError, did_you_mean
from themecast.steps.base import StepResult, step
from themecast.steps.decisions.decide_record import half_replaced_days
from themecast.steps.learning import learn_outcomes
from themecast.workspace import Workspace
from themecast.workspace.tables.decisions import CAMPAIGNS
from themecast.workspace.tables.learning import ARMS, BANDIT_MODELS, LAG_CURVES, SENDS
from themecast.workspace.tables.outcomes import OUTCOMES

log = logging.getLogger(__name__)

_SETTINGS = {"bandits", "outcomes", "channels", "send_windows", "allocation"}


@step("learn")
def learn(workspace: Workspace, as_of: date) -> StepResult:
    """Update `outcomes`, and write the day's `lag_curves`, `arms` and `bandit_models`."""
    conf = workspace.conf
    check_names(conf)
    has_reports = learn_outcomes.has_reports(workspace, as_of)
    loaded = learn_outcomes.load_reports(workspace) if has_reports else []
    decided = [run for run in workspace.runs.of("decide") if run.as_of and run.as_of < as_of]
    sources = learn_outcomes.progress(workspace) | {"decides": len(decided)}
    settings = conf.model_dump(include=_SETTINGS, exclude={"outcomes": {"path"}})
    basis = fingerprint([sources, settings])
    done, last = workspace.runs.latest("learn", as_of), workspace.runs.latest("learn")
    same_rules = last and last.details["progress"]["rules"] == sources["rules"]
    if done and same_rules and done.details["basis"] == basis:
        return StepResult.repeat(done)

    progress = learn_outcomes.update_outcomes(workspace, as_of)
    sends = _send_log(workspace, as_of)
    learned = learn_from(sends, conf, as_of)
    models = [{"bandit": name, "model": b.to_bytes()} for name, b in learned.bandits.items()]
    arms, lags = arm_rows(learned, conf.bandits.floor), lag_rows(learned)
    for table, rows in ((LAG_CURVES, lags), (ARMS, arms), (BANDIT_MODELS, models)):
        workspace.replace_day(table, as_of, table.rows(rows))
    counts = {
        "sends": pc.sum(sends["sends"], min_count=0).as_py(),
        "successes": pc.sum(sends["sends"].filter(sends["lag"].is_valid()), min_count=0).as_py(),
    }
    lines = [*loaded, *summary_lines(counts, arms, conf.bandits.reward)]
    return StepResult(lines, counts, {"basis": basis, "progress": progress})


def bandits_for(workspace: Workspace, as_of: date) -> tuple[dict[str, Bandit], list[str]]:
    """The bandits last learned for that day or before, or else their priors; and any note."""
    priors = priors_for(workspace.conf, as_of)
    day = workspace.runs.last_day("learn", before=as_of + timedelta(1))
    rows = workspace.collect(BANDIT_MODELS, as_of=day).to_pylist() if day else []
    stored = {row["bandit"]: Bandit.from_bytes(row["model"]) for row in rows}
    bandits = {
        name: stored.get(name, prior).with_arms(prior.arms) for name, prior in priors.items()
    }
    note = f"The bandits last learned for {day}. Run `themecast learn` before `decide`."
    return bandits, [note] if day and day < as_of else []


def check_names(conf: Settings) -> None:
    """Refuse settings that name a campaign, channel, window or slot that there is not."""
    slate, campaigns = conf.bandits.slate, [campaign.name for campaign in load_campaigns(conf)]
    known = {
        "campaign": campaigns,
        "channel": list(conf.channels),
        "send_window": list(conf.send_windows),
        "placement": list(slate.placements),
        "position": [str(at + 1) for at in range(slate.positions)],
    }
    entries = [
        *(("bandits.past", past.model_dump()) for past in conf.bandits.past),
        *(("bandits.slate.forbidden", rule.model_dump()) for rule in slate.forbidden),
        *(("outcomes.windows", {"campaign": name}) for name in conf.outcomes.windows),
    ]
    for place, entry in entries:
        for kind, names in known.items():
            if (name := entry.get(kind)) is not None and str(name) not in names:
                hint = did_you_mean(str(name), names) or f" There are: {', '.join(names[:20])}."
                raise ThemecastError(f"`{place}` names the unknown {kind} {name!r}.{hint}")


def _send_log(workspace: Workspace, as_of: date) -> pa.Table:
    """The sends within memory. Single ones are capped; the rest are counted by their kind."""
    conf, first = workspace.conf, as_of - timedelta(workspace.conf.bandits.memory_days)
    days = workspace.collect(CAMPAIGNS, ["as_of", "sent"]).to_pylist()
    unsure = half_replaced_days(workspace)
    days = [row for row in days if row["as_of"] not in unsure]
    sent = sum(row["sent"] for row in days if first <= row["as_of"] < as_of)
    if not sent:
        return LOG.empty_table()
    from pyspark.sql import functions as F

    from themecast.outcomes.credit import rewarded

    log.info("Learning from %s sends", f"{sent:,}")
    draws = min(DRAWS * MAX_EXAMPLES // sent + 1, DRAWS)
    sends = workspace.collect(SENDS, as_of=slice(first, as_of), draw=slice(0, draws))
    sends = sends.filter(~pc.field("as_of").isin(pa.array(unsure, pa.date32())))
    rewards = workspace.read(OUTCOMES).where(
        (F.col("kind") == conf.bandits.reward)
        & (F.col("known_at") < workspace.start_of(as_of))
        & (F.col("day") >= first)
        & F.col("message_id").isNotNull()
    )
    return log_of(sends, rewarded(rewards, draws).toArrow(), features_of(conf))
