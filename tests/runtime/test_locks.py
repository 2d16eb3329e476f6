import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier, Event
from time import sleep

import pytest

from tests.workspace.test_workspace import MONDAY, NOTES, note
from themecast.config.settings import load_settings
from themecast.errors import TryLaterError
from themecast.runtime import locks
from themecast.runtime.locks import CatalogClaims, FileClaims, Lease
from themecast.steps.base import StepResult, step
from themecast.workspace import Workspace

HOLD = """
import sys
from themecast.config.settings import load_settings
from themecast.workspace import Workspace

workspace = Workspace(load_settings({"workspace": sys.argv[1]}))
with workspace.locked():
    (workspace.scratch_folder() / "rows").write_bytes(b"")
    print("held", flush=True)
    input()
"""


@step("look")
def look(workspace, dry_run=False):
    return StepResult([str(workspace.scratch_folder())], changed=False)


def test_a_second_run_is_refused_until_the_first_is_killed(tmp_path):
    workspace = Workspace(load_settings({"workspace": tmp_path}))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], **pipes) as holder:
        assert holder.stdout.readline()

        with pytest.raises(TryLaterError, match="Another run"):
            note(workspace, MONDAY, "first", by_spark=False)
        look(workspace, dry_run=True)
        assert not workspace.exists(NOTES) and any(tmp_path.glob("scratch/*"))
        holder.kill()

    note(workspace, MONDAY, "second", by_spark=False)
    assert workspace.has_rows(NOTES, text="second") and not any(tmp_path.glob("scratch/*"))


def test_a_writer_leaves_a_readers_scratch_files(tmp_path):
    reader, writer = (Workspace(load_settings({"workspace": tmp_path})) for _ in range(2))
    with reader.tracking():
        (file := reader.scratch_folder() / "rows").write_bytes(b"")

        note(writer, MONDAY, "first", by_spark=False)

        assert file.exists()


class Names(set):
    """Claims in memory. Each call takes a moment, so that threads interleave."""

    def names(self):
        sleep(0.001)
        return sorted(self)

    def remove(self, name):
        sleep(0.001)
        self.discard(name)


@pytest.fixture
def pass_time(monkeypatch):
    def move(seconds, clock=locks.time):
        monkeypatch.setattr(locks, "time", lambda: clock() + seconds)

    return move


def winners(leases, stack):
    """Those that get the lease, when all ask at once."""
    start = Barrier(len(leases))

    def enter(lease):
        start.wait()
        try:
            stack.enter_context(lease.held())
        except TryLaterError:
            return None
        return lease

    with ThreadPoolExecutor(len(leases)) as pool:
        return list(filter(None, pool.map(enter, leases)))


def test_of_runs_that_ask_at_once_exactly_one_gets_the_lease(tmp_path):
    for claims in [FileClaims(str(tmp_path)), *(Names() for _ in range(5))]:
        with ExitStack() as stack:
            assert len(winners([Lease(claims) for _ in range(4)], stack)) == 1
        assert not claims.names()


@pytest.mark.parametrize("has_finished", [False, True])
def test_a_stalled_run_may_not_write_once_another_has_had_the_lease(pass_time, has_finished):
    stalled, other = Lease(claims := Names()), Lease(claims)
    with stalled.held(), ExitStack() as stack:
        pass_time(locks.LEASE_SECONDS - 1)
        assert not winners([other], stack)
        pass_time(locks.LEASE_SECONDS + 1)
        assert winners([other], stack)
        if has_finished:
            stack.close()

        for _ in range(2):
            with pytest.raises(TryLaterError, match="lost its turn"):
                stalled.confirm()
        assert len(claims) == (not has_finished)


def test_a_stalled_run_goes_on_if_no_other_came(pass_time):
    lease = Lease(claims := Names())
    with lease.held(), ExitStack() as stack:
        pass_time(10 * locks.LEASE_SECONDS)

        lease.confirm()

        assert len(claims) == 1 and not winners([Lease(claims)], stack)


def test_the_lease_is_renewed_in_the_background_through_an_outage(monkeypatch):
    monkeypatch.setattr(locks, "_RENEWAL_SECONDS", 0.01)
    added, renewed = [], Event()

    class Flaky(Names):
        def add(self, name):
            added.append(name)
            if len(added) == 2:
                raise ConnectionError
            super().add(name)
            if len(added) == 4:
                renewed.set()

    with Lease(claims := Flaky()).held():
        assert renewed.wait(30) and added[0] not in claims


def test_in_a_catalog_one_of_two_runs_wins_and_the_lease_needs_no_task(spark, request, pass_time):
    request.addfinalizer(lambda: spark.sql("DROP SCHEMA IF EXISTS lease_test CASCADE"))
    leases = [Lease(CatalogClaims(lambda: spark, "spark_catalog.lease_test")) for _ in range(2)]
    jobs = spark.sparkContext.statusTracker().getJobIdsForGroup
    before = set(jobs())

    with ExitStack() as stack:
        (winner,) = winners(leases, stack)
        pass_time(locks.LEASE_SECONDS - 1)
        winner.confirm()

    assert set(jobs()) <= before and not spark.sql("SHOW TABLES IN lease_test").collect()
