"""A block's rows of the table `decisions`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.allocation.night import Choice
from themecast.allocation.rules.facts import Facts
from themecast.allocation.rules.pairs import in_order_of
from themecast.allocation.rules.reasons import Reason
from themecast.allocation.rules.screening import Screening

MOST_IN_ARRAYS = 200
"""Up to this many campaigns, a row has arrays by position. Past it, it has `open_campaigns`."""
_FROM_HOLDOUT = list(Reason)[list(Reason).index(Reason.HOLDOUT) :]
_WAS_OPEN = np.isin(np.arange(max(Reason) + 1), [Reason.SENT, *_FROM_HOLDOUT])
"""By reason: whether the campaign was open to the customer, holdouts aside."""
_FIELDS = {
    "score": pa.float32(),
    "uplift": pa.float32(),
    "reason": pa.int8(),
    "expected_value": pa.float32(),
}


def decision_rows(
    facts: Facts,
    screening: Screening,
    choice: Choice,
    reasons: np.ndarray,
    messages: pa.Table,
    policy_version: str,
) -> pa.Table:
    """Without `as_of`. The reasons are (pairs,)."""
    block, delivery = screening.block, choice.option_propensities.copy()
    rows = block.rows[choice.chosen]
    sizes = np.bincount(rows, None, len(facts))
    chances = pc.multiply(messages["timing_propensity"], messages["slot_propensity"])
    np.multiply.at(delivery, rows, chances.to_numpy())
    was_open = facts.pairs.rows[_WAS_OPEN.take(reasons)]
    layout = _as_arrays if len(facts.book.campaigns) <= MOST_IN_ARRAYS else _as_map
    by_campaign = layout(facts, screening, reasons)
    return pa.table(
        {
            "customer_id": facts.table["customer_id"],
            "eligible": np.bincount(was_open, None, len(facts)) > 0,
            "bundle": _lists(messages["campaign"].combine_chunks(), sizes),
            "channels": _lists(messages["channel"].combine_chunks(), sizes),
            "send_windows": _lists(messages["send_window"].combine_chunks(), sizes),
            "propensity": choice.propensities,
            "delivery_propensity": delivery,
            "context": _contexts(facts, sizes > 0),
            "explored": choice.explored & (block.row_max(block.values) > 0),
            "holdout": facts.holdout,
            "campaign_holdouts": by_campaign["campaign_holdouts"],
            "cap": block.cap.astype(np.int32),
            "messages_last_week": facts.messages_last_week.astype(np.int32),
            **{name: by_campaign[name] for name in ("scores", "uplifts", "reasons")},
            "model_version": facts.table["model_version"],
            "is_fallback": facts.table["is_fallback"],
            "policy_version": pa.repeat(policy_version, len(facts)),
            **{name: by_campaign[name] for name in ("expected_values", "open_campaigns")},
        }
    )


def _as_arrays(facts: Facts, screening: Screening, reasons: np.ndarray) -> dict[str, pa.Array]:
    book, pairs, best = facts.book, facts.pairs, screening.best
    count, everyone = len(book.campaigns), np.arange(len(facts))

    def by_position(amounts: np.ndarray, absent: np.ndarray | float) -> np.ndarray:
        table = np.empty((count, len(facts)), amounts.dtype)
        if len(pairs) < table.size:
            table[:] = absent
        for at, its, rows in pairs.by_campaign():
            table[at, rows] = amounts[its]
        return table.T.ravel()

    runs = (book.running & book.weekdays).T[:, facts.days.weekdays]
    absent = np.where(runs, np.int8(Reason.ELIGIBILITY), np.int8(Reason.NOT_RUNNING))
    columns = {
        "scores": pa.array(np.array([facts.scores_of(at) for at in range(count)]).T.ravel()),
        "uplifts": pa.array(by_position(best.uplifts, 0)),
        "reasons": pa.array(by_position(reasons, absent)),
        "expected_values": _finite(by_position(best.values, -np.inf)),
    }
    held = np.array([facts.held_out_of(at, everyone) for at in range(count)]).T
    return {name: _lists(items, np.full(len(facts), count)) for name, items in columns.items()} | {
        "campaign_holdouts": _names(facts, *np.nonzero(held)),
        "open_campaigns": pa.nulls(len(facts), pa.map_(pa.int32(), pa.struct(_FIELDS))),
    }


def _as_map(facts: Facts, screening: Screening, reasons: np.ndarray) -> dict[str, pa.Array]:
    pairs, best = facts.pairs, screening.best
    order = in_order_of(pairs.rows)
    fields = facts.scores[order], best.uplifts[order], reasons[order], _finite(best.values[order])
    held = order[facts.campaign_holdouts[order]]
    return {f"{name}s": pa.nulls(len(facts), pa.list_(kind)) for name, kind in _FIELDS.items()} | {
        "campaign_holdouts": _names(facts, pairs.rows[held], pairs.campaigns[held]),
        "open_campaigns": pa.MapArray.from_arrays(
            _offsets(np.bincount(pairs.rows, None, len(facts))),
            pairs.campaigns[order].astype(np.int32),
            pa.StructArray.from_arrays(fields, list(_FIELDS)),
        ),
    }


def _finite(values: np.ndarray) -> pa.Array:
    return pa.array(values, mask=np.isinf(values))


def _names(facts: Facts, rows: np.ndarray, campaigns: np.ndarray) -> pa.Array:
    """Each customer's campaigns, from pairs in order of customer."""
    return _lists(pa.array(facts.book.names).take(campaigns), np.bincount(rows, None, len(facts)))


def _contexts(facts: Facts, reached: np.ndarray) -> pa.Array:
    """A map for each customer; empty for those without a message."""
    values = np.column_stack(list(facts.context.values()))[reached]
    names = pa.array(list(facts.context)).take(np.indices(values.shape)[1].ravel())
    return pa.MapArray.from_arrays(_offsets(reached * values.shape[1]), names, values.ravel())


def _lists(items: pa.Array, sizes: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(_offsets(sizes), items)


def _offsets(sizes: np.ndarray) -> np.ndarray:
    return np.append(0, sizes.cumsum()).astype(np.int32)
