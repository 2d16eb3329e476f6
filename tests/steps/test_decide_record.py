"""Publishing and reading back days that were planned on the driver."""

from datetime import timedelta
from decimal import Decimal

import pytest

from tests.allocation.world import DAY, campaign, night, rulebook
from themecast.allocation.summary import campaign_rows
from themecast.errors import ThemecastError
from themecast.steps.decide import decide
from themecast.steps.decide_record import publish, published, spent
from themecast.steps.explain import explain
from themecast.workspace import Workspace
from themecast.workspace.tables.decisions import DECISIONS, MESSAGES

NEXT = DAY + timedelta(1)
PACED = campaign("a", cost=1, budget=100, end=NEXT)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(rulebook([PACED | {"theme": "Hotels"}], workspace=tmp_path).conf)


def send(workspace, messages):
    planned = night(rulebook([PACED | {"quota": messages}]), [0.5] * 9)
    publish(workspace, DAY, planned, campaign_rows(planned.night, planned.tally, "test", []))


def send_and_cut(workspace, messages, after_writes):
    write, left = workspace.replace_day, [None] * after_writes

    def cut(*arguments):
        if not left:
            raise KeyboardInterrupt
        left.pop()
        write(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workspace, "replace_day", cut)
        with pytest.raises(KeyboardInterrupt):
            send(workspace, messages)


def counts(workspace):
    """The day's messages, by each of the three tables."""
    bundles = workspace.collect(DECISIONS)["bundle"].to_pylist()
    [row] = published(workspace, DAY)
    return len(workspace.collect(MESSAGES)), sum(map(len, bundles)), row["sent"]


@pytest.mark.parametrize("after_writes", [1, 2])
def test_a_first_run_that_is_cut_off_publishes_and_spends_nothing(workspace, after_writes):
    send_and_cut(workspace, 5, after_writes)

    assert not workspace.has_rows(MESSAGES)
    assert not published(workspace, DAY)
    assert not spent(workspace, rulebook([PACED], NEXT))
    send(workspace, 3)
    assert counts(workspace) == (3, 3, 3)


@pytest.mark.parametrize(("old", "new"), [(5, 3), (5, 0), (0, 3)])
def test_a_replacement_that_is_cut_off_keeps_messages_and_must_be_finished(workspace, old, new):
    send(workspace, old)

    for after_writes, messages in [(1, old), (2, old), (3, new)]:
        send_and_cut(workspace, new, after_writes)

        assert len(workspace.collect(MESSAGES)) == messages
        with pytest.raises(ThemecastError, match=f"cut off.*--as-of {DAY} --replace"):
            decide(workspace, DAY)
        with pytest.raises(ThemecastError, match="cut off"):
            explain(workspace, DAY, "c0")
    send(workspace, new)
    assert counts(workspace) == (new, new, new)


def test_a_half_replaced_day_has_spent_what_its_messages_cost(make_workspace):
    workspace = make_workspace()
    send(workspace, 3)

    send_and_cut(workspace, 5, after_writes=3)

    assert spent(workspace, rulebook([PACED], NEXT)) == {"a": Decimal(5)}


def test_moving_a_campaigns_dates_does_not_refill_its_budget(workspace):
    send(workspace, 5)
    later, earlier = PACED | {"start": NEXT}, PACED | {"end": DAY - timedelta(1)}

    assert spent(workspace, rulebook([later], NEXT)) == {"a": 5}
    assert spent(workspace, rulebook([earlier], earlier["end"])) == {"a": 5}
    assert not spent(workspace, rulebook([PACED], DAY))
    assert not spent(workspace, rulebook([later | {"name": "b"}], NEXT))
