import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.workspace.test_workspace import MONDAY, NOTES, note
from themecast.config.settings import load_settings
from themecast.errors import TryLaterError
from themecast.runtime import locks
from themecast.steps.base import StepResult, step
from themecast.workspace import Workspace

HOLD = """
import sys
from themecast.config.settings import load_settings
from themecast.workspace import Workspace

workspace = Workspace(load_settings({"workspace": sys.argv[1]}))
with workspace.locked():
    print(workspace.scratch_dir(), flush=True)
    input()
"""


@step("look")
def look(workspace, dry_run=False):
    return StepResult([str(workspace.scratch_dir())], changed=False)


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
        folder = reader.scratch_dir()

        note(writer, MONDAY, "first", by_spark=False)

        assert folder.exists()


def test_in_a_catalog_one_of_two_runs_wins_and_a_stalled_one_may_not_write(
    make_workspace, spark, request, monkeypatch
):
    runs = [make_workspace(schema="lease_test") for _ in range(2)]
    request.addfinalizer(lambda: spark.sql("DROP SCHEMA IF EXISTS lease_test CASCADE"))
    with runs[0].locked():
        pass

    def enter(workspace):
        try:
            stack.enter_context(workspace.locked())
        except TryLaterError:
            return False
        return True

    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        assert sorted(pool.map(enter, runs)) == [False, True]
        loser, winner = sorted(runs, key=lambda workspace: workspace.is_locked)
        assert not enter(loser)

        spark.sql("UPDATE lease_test.lease SET expires_at = current_timestamp()")
        assert enter(loser)
        later = locks.time() + locks.LEASE_SECONDS
        monkeypatch.setattr(locks, "time", lambda: later)
        with pytest.raises(TryLaterError, match="lost its turn"):
            note(winner, MONDAY, "first", by_spark=False)
        assert not loser.exists(NOTES)
