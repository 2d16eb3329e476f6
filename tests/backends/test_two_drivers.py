"""Two drivers on plain S3, with nothing else to coordinate them."""

from contextlib import ExitStack, suppress
from uuid import uuid4

import pytest

from tests.runtime.test_locks import winners
from tests.workspace.test_workspace import MONDAY, NOTES, TUESDAY
from themecast.config.settings import load_settings
from themecast.errors import TryLaterError
from themecast.runtime import locks
from themecast.workspace import Workspace

pytestmark = pytest.mark.slow


@pytest.fixture
def drivers(s3_access):
    conf = {"workspace": s3_access.uri(uuid4().hex), "spark": s3_access.spark_settings}
    first, second = (Workspace(load_settings(conf)) for _ in range(2))
    return first, second


def publish(workspace, day, text):
    """As `decide` does: unless the day is there."""
    if not workspace.has_rows(NOTES, as_of=day):
        workspace.replace_day(NOTES, day, NOTES.rows([{"text": text}]))


def test_of_drivers_that_start_at_once_one_gets_the_lease(s3_access):
    for _ in range(5):
        uri = s3_access.uri(uuid4().hex)
        with ExitStack() as stack:
            assert len(winners([locks.lock_for(uri, None, None) for _ in range(4)], stack)) == 1


@pytest.mark.parametrize("is_first_day", [False, True])
def test_a_driver_that_stalls_just_before_its_commit_cannot_publish_too(
    drivers, monkeypatch, is_first_day
):
    stalled, other = drivers
    if not is_first_day:
        with stalled.locked():
            publish(stalled, MONDAY, "earlier")

    def confirm_and_stall(lease, confirm=locks.Lease.confirm, clock=locks.time):
        confirm(lease)
        monkeypatch.setattr(locks.Lease, "confirm", confirm)
        with monkeypatch.context() as later:  # the stalled run notices no time passing
            later.setattr(locks, "time", lambda: clock() + locks.LEASE_SECONDS + 1)
            with other.locked():
                publish(other, TUESDAY, "the other's")

    with suppress(TryLaterError), stalled.locked():
        monkeypatch.setattr(locks.Lease, "confirm", confirm_and_stall)
        publish(stalled, TUESDAY, "the stalled run's")
        pytest.fail("both published")

    assert other.collect(NOTES, as_of=TUESDAY)["text"].to_pylist() == ["the other's"]


def test_a_long_lived_reader_sees_each_new_day(drivers):
    reader, writer = drivers
    for number, day in enumerate((MONDAY, TUESDAY)):
        assert len(reader.collect(NOTES)) == number
        with writer.locked():
            publish(writer, day, "new")

    assert len(reader.collect(NOTES)) == 2
