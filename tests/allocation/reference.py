"""Every rule as a plain CP-SAT model, with a variable per customer, campaign and channel."""

from itertools import combinations

from ortools.sat.python import cp_model

SCALE = 10**7


def best_value(book, facts, planned, paused, *, mandatory=False):
    """The optimum, or None if the minimums cannot be met.

    With `mandatory`, of the mandatory campaigns by `urgency`. Otherwise of the others, given the
    plan's mandatory messages. Holdouts are taken from the plan.
    """
    conf, model = book.conf, cp_model.CpModel()
    decisions = {row["customer_id"]: row for row in planned.decisions.to_pylist()}
    placed = {
        (row["customer_id"], row["campaign"], row["channel"])
        for row in planned.messages.to_pylist()
        if row["mandatory"]
    }
    running = [c for c in book.campaigns if c.runs_on(book.as_of) and c.name not in paused]
    running = [c for c in running if c.mandatory or not mandatory]
    everyone, objective = [], []
    for customer in facts.to_pylist():
        name, own = customer["customer_id"], []
        past = [message for message in customer["history"] if message["days"]]
        for campaign in running:
            score = customer["probabilities"][book.subjects.index(campaign.theme)]
            value = score * float(campaign.value) - float(campaign.cost)
            if not _may_get(book, customer, decisions[name], campaign, past, score, value):
                continue
            for at, channel in enumerate(conf.channels):
                if channel in campaign.channels and customer["consent"] >> at & 1:
                    send = model.new_bool_var("")
                    own.append((campaign, channel, send))
                    if mandatory:
                        objective.append(urgency(book, facts, campaign.name) * send)
                    elif campaign.mandatory:
                        model.add(send == ((name, campaign.name, channel) in placed))
                    else:
                        objective.append(round(value * SCALE) * send)
        for (one, _, first), (other, _, second) in combinations(own, 2):
            if _clash(one, other) or _clash(other, one):
                model.add(first + second <= 1)
        _cap(model, [send for *_, send in own], conf.caps, past)
        for channel, limits in conf.channels.items():
            its = [send for _, by, send in own if by == channel]
            _cap(model, its, limits, [message for message in past if message["channel"] == channel])
        everyone += own

    for campaign in running:
        total = sum(send for of, _, send in everyone if of is campaign)
        model.add(total >= campaign.minimum)
        if campaign.quota is not None:
            model.add(total <= campaign.quota)
        if campaign.budget is not None:
            left = max(campaign.budget - book.spent.get(campaign.name, 0), 0)
            model.add(total <= int(left / campaign.cost / ((campaign.end - book.as_of).days + 1)))
    for channel, limits in conf.channels.items():
        if limits.capacity is not None:
            model.add(sum(send for _, by, send in everyone if by == channel) <= limits.capacity)
    model.maximize(sum(objective))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.linearization_level = 1, 2
    status = solver.solve(model)
    assert status in (cp_model.OPTIMAL, cp_model.INFEASIBLE)
    scale = 1 if mandatory else SCALE
    return solver.objective_value / scale if status == cp_model.OPTIMAL else None


def urgency(book, facts, name):
    """A weight by which one mandatory message outweighs all those of lower priority."""
    return (len(facts) + 1) ** (len(book.names) - 1 - book.names.index(name))


def _may_get(book, customer, decision, campaign, past, score, value):
    cooldown = campaign.cooldown_days
    apart = {other.name: other.not_within.get(campaign.name, -1) for other in book.campaigns}
    apart |= {name: max(days, apart[name]) for name, days in campaign.not_within.items()}
    apart[campaign.name] = book.conf.caps.cooldown_days if cooldown is None else cooldown
    return not (
        campaign.name in customer["suppressed"] + decision["campaign_holdouts"]
        or (campaign.eligibility and book.names.index(campaign.name) not in customer["meets"])
        or "" in customer["suppressed"]
        or (campaign.stop_after_conversion and campaign.name in customer["converted"])
        or customer["quiet"] == 2**48 - 1
        or any(abs(m["days"]) <= apart.get(m["campaign"], -1) for m in past)
        or score < campaign.min_score
        or (not campaign.mandatory and (decision["holdout"] or value <= 0))
    )


def _clash(one, other):
    kept_apart = other.name in one.never_with or other.name in one.not_within
    return kept_apart or one.theme == other.theme or set(one.groups) & set(other.groups)


def _cap(model, sends, limits, past):
    if limits.per_day is not None:
        model.add(sum(sends) <= limits.per_day)
    for first in range(-6, 1) if limits.per_week is not None else ():
        used = sum(first <= message["days"] < first + 7 for message in past)
        model.add(sum(sends) <= max(limits.per_week - used, 0))
