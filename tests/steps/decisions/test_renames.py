"""A campaign keeps its past under a new name, declared or not."""

from datetime import timedelta

import pytest

from tests.allocation.world import DAY, campaign, night, rulebook
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.summary import campaign_rows
from themecast.steps.decisions.decide_record import publish
from themecast.steps.decisions.decide_spend import spent
from themecast.steps.history.renames import with_former_names
from themecast.workspace import Workspace

STAY = campaign("stay", theme="Hotels", cost=1, budget=500, end=DAY + timedelta(9), quota=3)
DINE = campaign("dine", theme="Restaurants")


@pytest.fixture
def decided(tmp_path):
    """Publishes the next day. Returns each campaign's names, what is spent, and the notes."""
    days = iter(DAY + timedelta(n) for n in range(9))

    def decide(*campaigns):
        book = rulebook(list(campaigns), next(days), workspace=tmp_path)
        workspace = Workspace(book.conf, pytest.fail)
        named, notes = with_former_names(workspace, book.as_of, book.campaigns)
        book = Rulebook(book.conf, named, book.as_of)
        planned = night(book, [[0.5] * len(book.subjects)] * 5)
        rows = campaign_rows(planned.night, planned.totals, "test", [])
        publish(workspace, book.as_of, planned, rows)
        return [c.all_names for c in named], spent(workspace, book), notes

    return decide


def test_an_undeclared_rename_carries_over_with_an_alert_and_is_remembered(decided):
    decided(STAY, DINE)

    names, used, notes = decided(DINE, STAY | {"name": "rest", "value": 11})

    assert (names, used) == ([("dine",), ("stay", "rest")], {"rest": 3})
    assert len(notes) == 1 and "rest is taken for stay" in notes[0]
    assert decided(STAY | {"name": "rest"}) == ([("stay", "rest")], {"rest": 6}, [])
    third = STAY | {"name": "sleep", "formerly": "rest"}
    assert decided(third) == ([("stay", "rest", "sleep")], {"sleep": 9}, [])
    assert decided(STAY)[:2] == ([("stay", "rest", "sleep", "stay")], {"stay": 12})


def test_each_of_two_renamed_campaigns_follows_the_one_that_it_is_most_like(decided):
    cheap = campaign("cheap", theme="Hotels", value=2)
    decided(STAY, cheap)

    names, _, _ = decided(cheap | {"name": "x"}, STAY | {"name": "y"})

    assert names == [("cheap", "x"), ("stay", "y")]


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ([STAY | {"end": DAY}], [STAY | {"name": "new"}]),
        ([STAY], [STAY | {"name": "new", "theme": "Airlines"}]),
        ([STAY], [STAY | {"name": "new"}, STAY | {"end": DAY}]),
        ([STAY, STAY | {"name": "new"}], [STAY | {"name": "new"}]),
    ],
    ids=["ended", "another theme", "still listed", "ran side by side"],
)
def test_a_new_campaign_is_no_rename(decided, first, then):
    decided(*first)

    names, _, notes = decided(*then)

    assert names[0] == ("new",) and not any("ALERT" in note for note in notes)
    assert bool(notes) == (first[0]["end"] == DAY)
