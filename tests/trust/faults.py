"""Cuts a command off at its writes, and leaves what a write that was killed halfway would."""

import traceback
from collections import Counter
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from uuid import uuid4

import pytest
from mlflow import MlflowClient

import themecast
from themecast.runtime.path_store import PathStore
from themecast.runtime.path_upkeep import PathUpkeep
from themecast.steps.sources import ingest_writes
from themecast.tables import Table

OURS = themecast.__path__[0]
WRITES = {
    PathStore: ["write", "commit"],
    PathUpkeep: ["delete", "erase", "tidy", "purge", "_checkpoint", "_remove_leftovers"],
    ingest_writes: ["_upsert"],
    MlflowClient: [
        *("create_experiment", "create_run", "log_batch", "log_artifacts", "set_terminated"),
        *("create_registered_model", "create_model_version"),
        *("set_registered_model_tag", "set_registered_model_alias"),
    ],
}


class Killed(BaseException):
    """No `except Exception` sees it."""


@contextmanager
def before_each_write(hook):
    """Calls `hook(kind of write, table's name or "")`."""

    def hooked(write):
        @wraps(write)
        def call(*arguments, **options):
            hook(write.__name__, next((a.name for a in arguments if isinstance(a, Table)), ""))
            return write(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, names in WRITES.items():
            for name in names:
                patch.setattr(owner, name, hooked(getattr(owner, name)))
        yield


def tear(workspace, table):
    """Half a data file, and half a commit under each writer's temporary name."""
    log = Path(workspace, "tables", table, "_delta_log")
    log.mkdir(parents=True, exist_ok=True)
    version = max((int(path.name[:20]) + 1 for path in log.glob("[0-9]*.json")), default=0)
    (log.parent / f"part-00000-{uuid4()}-c000.snappy.parquet").write_bytes(b"PAR1\x15\x04")
    for name in (f"{version:020d}.json#1", f".{version:020d}.json.{uuid4()}.tmp"):
        (log / name).write_text('{"add": {"pa')


def cut_and_resume(command, workspace, wanted=lambda kind, table: True):
    """Run a command again and again, killed at one more write each time, until it ends.

    Yields each write at which it was killed. A write is known by the calls that lead to it.
    """
    killed_at, attempt = set(), Counter()

    def hook(kind, table):
        calls = (call for call in traceback.extract_stack() if call.filename.startswith(OURS))
        place = kind, table, *((call.filename, call.lineno) for call in calls)
        attempt[place] += 1
        if wanted(kind, table) and (place, attempt[place]) not in killed_at:
            killed_at.add((place, attempt[place]))
            if table:
                tear(workspace, table)
            raise Killed(kind, table)

    while True:
        attempt.clear()
        try:
            with before_each_write(hook):
                command()
            return
        except Killed as killed:
            yield killed.args
