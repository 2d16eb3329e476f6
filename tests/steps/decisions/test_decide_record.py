"""Publishing and reading back days that were planned on the driver."""

import signal
import subprocess
import sys
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from tests.allocation.world import DAY, campaign, night, rulebook
from themecast.allocation.summary import campaign_rows
from themecast.errors import ThemecastError
from themecast.steps.base import exclusive
from themecast.steps.decisions.decide import decide
from themecast.steps.decisions.decide_record import publish
from themecast.steps.decisions.decide_spend import spent
from themecast.steps.decisions.explain import explain
from themecast.steps.history.plans import published
from themecast.steps.learning.learn import learn
from themecast.tables.decisions import CAMPAIGNS, DECISIONS, MESSAGES
from themecast.tables.learning import SENDS
from themecast.workspace import Workspace

NEXT = DAY + timedelta(1)
PACED = campaign("a", cost=1, budget=100, end=NEXT)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(rulebook([PACED | {"theme": "Hotels"}], workspace=tmp_path).conf)


def send(workspace, messages):
    planned = night(rulebook([PACED | {"quota": messages}]), [0.5] * 9)
    publish(workspace, DAY, planned, campaign_rows(planned.night, planned.totals, "test", []))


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


@pytest.mark.parametrize("after_writes", [1, 2, 3])
def test_a_first_run_that_is_cut_off_publishes_and_spends_nothing(workspace, after_writes):
    send_and_cut(workspace, 5, after_writes)

    assert not workspace.has_rows(MESSAGES)
    assert not published(workspace, DAY)
    assert not spent(workspace, rulebook([PACED], NEXT))
    send(workspace, 3)
    assert counts(workspace) == (3, 3, 3)


KILL = """
import os, signal, sys
from tests.steps.decisions.test_decide_record import Workspace, rulebook, send, PACED

workspace = Workspace(rulebook([PACED], workspace=sys.argv[1]).conf)
write = workspace.replace_day

def write_and_die(table, *arguments):
    write(table, *arguments)
    if table.name == "messages":
        os.kill(os.getpid(), signal.SIGKILL)

workspace.replace_day = write_and_die
with workspace.locked():
    send(workspace, 5)
"""


@pytest.mark.parametrize("after_writes", [1, 2, 3])
def test_the_next_command_clears_a_day_whose_messages_never_came_out(workspace, after_writes):
    send_and_cut(workspace, 5, after_writes)

    with exclusive(workspace):
        assert not any(map(workspace.has_rows, (DECISIONS, SENDS, CAMPAIGNS)))
    assert not workspace.runs.of("decide")


def test_the_next_command_records_a_day_that_was_killed_after_its_messages(workspace):
    root = Path(__file__).parents[3]
    killed = subprocess.run([sys.executable, "-c", KILL, workspace.folder], cwd=root)

    for _ in range(2):
        with exclusive(workspace):
            assert [run.counts["messages"] for run in workspace.runs.of("decide")] == [5]
    assert killed.returncode == -signal.SIGKILL and counts(workspace) == (5, 5, 5)

    send(workspace, 3)  # a --replace that was cut off before its row in `runs`
    with exclusive(workspace):
        assert workspace.runs.latest("decide", DAY).counts["messages"] == 3


def test_nothing_is_learnt_from_a_half_replaced_day(workspace):
    send(workspace, 3)
    send_and_cut(workspace, 5, after_writes=2)
    settings = {"outcomes": workspace.conf.outcomes.model_copy(update={"from_transactions": False})}

    result = learn(Workspace(workspace.conf.model_copy(update=settings), spark=pytest.fail), NEXT)

    assert result.counts["sends"] == 0


@pytest.mark.parametrize(("old", "new"), [(5, 3), (5, 0), (0, 3)])
def test_a_replacement_that_is_cut_off_keeps_messages_and_must_be_finished(workspace, old, new):
    send(workspace, old)

    for after_writes, messages in [(1, old), (2, old), (3, old), (4, new)]:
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

    send_and_cut(workspace, 5, after_writes=4)

    assert spent(workspace, rulebook([PACED], NEXT)) == {"a": Decimal(5)}


def test_moving_a_campaigns_dates_does_not_refill_its_budget(workspace):
    send(workspace, 5)
    later, earlier = PACED | {"start": NEXT}, PACED | {"end": DAY - timedelta(1)}

    assert spent(workspace, rulebook([later], NEXT)) == {"a": 5}
    assert spent(workspace, rulebook([earlier], earlier["end"])) == {"a": 5}
    assert not spent(workspace, rulebook([PACED], DAY))
    assert not spent(workspace, rulebook([later | {"name": "b"}], NEXT))
