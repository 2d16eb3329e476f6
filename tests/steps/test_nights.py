"""Which days count as nights, by the record in `runs` alone."""

from datetime import UTC, date, datetime, time, timedelta

import pytest

from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.runtime.runs import Run
from themecast.steps.decisions.decide import decide
from themecast.steps.features.features import features
from themecast.steps.nightly import nightly
from themecast.steps.nights import is_backfill, latest_night, missed_alert, today
from themecast.workspace import Workspace

DAY = date(2025, 3, 10)


@pytest.fixture
def workspace(tmp_path):
    campaigns = [{"name": "stay", "theme": "Hotels", "value": 1}]
    conf = {"workspace": tmp_path, "consent": "everyone", "campaigns": campaigns}
    return Workspace(load_settings(conf), spark=pytest.fail)


def after(days):
    return DAY + timedelta(days)


def run_night(workspace, day, past_feed=0, on=None):
    finished = datetime.combine(on, time(4), UTC) if on else datetime.now(UTC)
    for step, details in {"score": {"days_past_feed": past_feed}, "decide": {}}.items():
        workspace.runs.record(Run(step, day, finished, 0, {}, {}, {}, [], details))


@pytest.mark.parametrize("command", [nightly, decide, features])
def test_a_day_after_tomorrow_is_refused(workspace, command):
    with pytest.raises(ThemecastError, match="later than tomorrow"):
        command(workspace, today(workspace) + timedelta(2))


@pytest.mark.parametrize("command", [nightly, decide])
def test_unsent_needs_replace(workspace, command):
    with pytest.raises(ThemecastError, match="goes with --replace"):
        command(workspace, DAY, unsent=True)


def test_a_skipped_day_is_a_backfill(workspace):
    run_night(workspace, DAY)
    run_night(workspace, after(2))

    assert is_backfill(workspace, after(1), -1)
    assert not is_backfill(workspace, DAY, -2) and not is_backfill(workspace, after(3), 0)


@pytest.mark.parametrize(("ahead", "on"), [(20, None), (400, None), (20, DAY)])
def test_a_mistaken_day_turns_no_later_night_into_a_backfill(workspace, ahead, on):
    run_night(workspace, DAY)
    run_night(workspace, after(ahead), 0 if on else ahead, on)

    for day in map(after, range(1, 19)):
        assert not is_backfill(workspace, day, -1)
        run_night(workspace, day)
        assert latest_night(workspace) == day


def test_the_day_on_whose_eve_the_feed_ends_is_a_night_unless_it_is_over(workspace):
    run_night(workspace, after(2), past_feed=2)
    assert not is_backfill(workspace, DAY, 0)

    run_night(workspace, after(1), past_feed=1, on=after(1))
    assert is_backfill(workspace, DAY, 0)


def test_tomorrow_does_not_make_today_a_backfill(workspace):
    run_night(workspace, today(workspace) + timedelta(1))

    assert not is_backfill(workspace, today(workspace), -1)


def test_nightly_runs_on_a_monthly_feed_count(workspace):
    for day in range(20):
        run_night(workspace, after(day), past_feed=day)

    assert latest_night(workspace) == after(19)


def test_missed_nights_are_named(workspace):
    assert not missed_alert(workspace, DAY)
    run_night(workspace, DAY)

    assert not missed_alert(workspace, after(1))
    assert "night of 2025-03-11 was missed" in missed_alert(workspace, after(2))[0]
    assert "3 nights were missed, from 2025-03-11 to" in missed_alert(workspace, after(4))[0]
