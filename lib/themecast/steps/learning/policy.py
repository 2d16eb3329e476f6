"""What has been learned by a day, as `decide` applies it."""

from dataclasses import replace
from datetime import date, timedelta

from themecast.allocation.rules.rulebook import Rulebook
from themecast.bandits.bandit import Bandit
from themecast.bandits.learning import priors_for
from themecast.response.model import ResponseModel
from themecast.response.policy import ResponsePolicy, selected
from themecast.response.summary import basis_line
from themecast.steps.learning.uplift_learners import learner_for
from themecast.tables.learning import BANDIT_MODELS
from themecast.workspace import Workspace


def policy_for(workspace: Workspace, book: Rulebook) -> tuple[ResponsePolicy, list[str]]:
    """What was last learned for the day or before, or else the priors; and notes that say which."""
    conf, as_of = book.conf, book.as_of
    day = workspace.runs.last_day("learn", before=as_of + timedelta(1))
    rows = workspace.collect(BANDIT_MODELS, as_of=day).to_pylist() if day else []
    stored = {row["bandit"]: row["model"] for row in rows}
    priors = priors_for(conf, as_of)
    learned = {
        name: Bandit.from_bytes(stored[name]).with_arms(prior.arms)
        for name, prior in priors.items()
        if name in stored
    }
    if "response" in stored:
        policy = ResponsePolicy(
            ResponseModel.from_bytes(stored["response"]), selected(priors | learned, conf)
        )
    else:  # bandits that learned before there was a response model know more than its prior
        policy = ResponsePolicy.assumed(conf, book.campaigns, as_of)
        policy = replace(policy, bandits={**policy.bandits, **learned})

    note = basis_line(policy.model, [c for c in book.campaigns if c.runs_on(as_of)])
    if conf.uplift.allocate is False:
        note = "Values are assumed, not incremental: every conversion counts as the message's"
    elif conf.uplift.allocate and (found := learner_for(workspace, as_of)):
        policy = replace(policy, learner=found[0])
        note = f"Values are incremental and measured, by the {found[0].learner.name} of {found[1]}"
    return policy, [note, *_staleness(day, as_of)]


def _staleness(day: date | None, as_of: date) -> list[str]:
    if day is None or day == as_of:
        return []
    return [f"Outcomes were last learned for {day}. Run `themecast learn` before `decide`."]
