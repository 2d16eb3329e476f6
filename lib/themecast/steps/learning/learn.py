"""`themecast learn`: credit outcomes to messages, and fit the day's response model on them."""

from datetime import date

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.bandits.learning import learn_from
from themecast.bandits.summary import arm_rows, favoured_lines, lag_rows
from themecast.config.settings import Settings
from themecast.digests import fingerprint
from themecast.errors import ThemecastError, did_you_mean
from themecast.response.policy import label_of, learn_response, selected
from themecast.response.sample import MAX_TRIALS, bandit_log
from themecast.response.summary import arm_figures
from themecast.response.trials import Trials
from themecast.steps.base import StepResult, step
from themecast.steps.history.outputs import with_former_names
from themecast.steps.learning import learn_outcomes, past_campaigns
from themecast.steps.learning.learn_trials import read_trials
from themecast.steps.learning.records import LearnRecord
from themecast.steps.learning.upgrade import upgrade_sends
from themecast.tables.learning import ARMS, BANDIT_MODELS, LAG_CURVES
from themecast.workspace import Workspace

_SETTINGS = {"bandits", "outcomes", "channels", "send_windows", "allocation"}


@step("learn")
def learn(workspace: Workspace, as_of: date) -> StepResult:
    """Update `outcomes`, and write the day's `lag_curves`, `arms` and `bandit_models`."""
    conf = workspace.conf
    check_names(conf)
    campaigns = with_former_names(workspace, as_of, load_campaigns(conf)).campaigns
    has_reports = learn_outcomes.has_reports(workspace, as_of)
    loaded = learn_outcomes.load_reports(workspace) if has_reports else []
    loaded += past_campaigns.load(workspace, campaigns, as_of)
    decided = [run for run in workspace.runs.of("decide") if run.as_of and run.as_of < as_of]
    now = learn_outcomes.progress(workspace)
    # Deliveries are left out, or a night's own `deliver` would make its rerun learn again.
    sources = now.model_dump(exclude={"until", "delivers"}) | {"decides": len(decided)}
    settings = conf.model_dump(include=_SETTINGS, exclude={"outcomes": {"path"}})
    menu = [(label_of(c), [offer.name for offer in c.all_offers]) for c in campaigns]
    settings |= {"policies": conf.bandits.policies, "window": conf.models.window_days}
    cache_key = fingerprint([sources, settings, menu, past_campaigns.version(workspace)])
    done, last = workspace.runs.latest(LearnRecord, as_of), workspace.runs.latest(LearnRecord)
    same_rules = last and last.record.progress.rules == now.rules
    if done and same_rules and not loaded and workspace.runs.is_current(done, cache_key):
        return StepResult.repeat(done)

    upgrade_sends(workspace, as_of)
    progress = learn_outcomes.update_outcomes(workspace, as_of)
    trials = read_trials(workspace, as_of, conf.bandits.memory_days, MAX_TRIALS)
    past = past_campaigns.trials(workspace, campaigns, as_of)
    model = learn_response(Trials.join(trials, past), conf, campaigns, as_of)
    log = bandit_log(trials, conf, as_of)
    learned = learn_from(log, conf, as_of)
    bandits = selected(learned.bandits, conf)
    by_model = {n: f for n, f in arm_figures(model, trials, conf).items() if n not in bandits}
    arms = arm_rows(learned, conf.bandits.floor, by_model)
    fitted = {"response": model.to_bytes()} | {
        n: bandit.to_bytes() for n, bandit in bandits.items()
    }
    models = [{"bandit": name, "model": stored} for name, stored in fitted.items()]
    for table, rows in ((LAG_CURVES, lag_rows(learned)), (ARMS, arms), (BANDIT_MODELS, models)):
        workspace.replace_day(table, as_of, table.rows(rows))

    counts = {"sends": len(log), "successes": len(log) - log["lag"].null_count}
    lines = [*loaded, _count_line(counts, conf.bandits.reward), *favoured_lines(arms)]
    values = "measured" if model.is_measured else "assumed"
    record = LearnRecord(cache_key=cache_key, progress=progress, values=values)
    return StepResult(lines, counts, record.details())


def _count_line(counts: dict[str, int], reward: str) -> str:
    if not counts["sends"]:
        return "No earlier messages to learn from."
    return "{successes:,} of {sends:,} sampled messages have a {} so far.".format(reward, **counts)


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
    faults = []
    for place, entry in entries:
        for kind, names in known.items():
            if (name := entry.get(kind)) is not None and str(name) not in names:
                hint = did_you_mean(str(name), names) or f" There are: {', '.join(names[:20])}."
                faults.append(f"`{place}` names the unknown {kind} {name!r}.{hint}")
    if faults:
        raise ThemecastError("\n".join(faults))
