"""Lets one run at a time write to a workspace. Neither kind of lock outlives a killed process."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Lock, Thread
from time import time
from typing import TYPE_CHECKING
from uuid import uuid4

from filelock import FileLock, Timeout

from themecast.errors import ThemecastError, TryLaterError
from themecast.tables.runs import LEASE

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from themecast.runtime.stores import Store

log = logging.getLogger(__name__)

LEASE_SECONDS = 600
_RENEWALS = 10
"""In the length of a lease, so that a busy cluster may miss several."""
_BUSY = "Another run is writing to this workspace. Try again when it has finished."


class FolderLock:
    """The operating system's lock on a file, which it lifts when the process ends."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / ".lock"

    @contextmanager
    def held(self) -> Iterator[None]:
        is_new = not self._path.parent.exists()
        try:
            acquired = FileLock(self._path, blocking=False, fallback_to_soft=False).acquire()
        except Timeout:
            raise TryLaterError(_BUSY) from None
        except OSError as error:
            raise ThemecastError(
                f"Cannot lock {self._path}: {error.strerror}. `workspace` must be a folder that "
                "this user may write to, on a file system that has locks."
            ) from None
        with acquired:
            try:
                yield
            finally:  # a refused first command leaves no folder
                if is_new and list(self._path.parent.iterdir()) == [self._path]:
                    with suppress(OSError):
                        self._path.unlink()
                        self._path.parent.rmdir()

    def confirm(self) -> None:
        """This lock cannot be lost."""


class Lease:
    """The one row of `lease`. Of two runs that update it at once, Delta lets one commit.

    Its holder renews it in the background, so that of a killed run soon expires.
    """

    def __init__(self, store: Store, spark: Callable[[], SparkSession]) -> None:
        self._store, self._spark, self._holder = store, spark, uuid4().hex
        self._renewed, self._turn = 0.0, Lock()

    @contextmanager
    def held(self) -> Iterator[None]:
        if not self._claim():
            raise TryLaterError(f"{_BUSY} A killed run holds it for {LEASE_SECONDS // 60} minutes.")
        done = Event()
        renewer = Thread(target=self._keep, args=(done,), daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
            self._try(lambda: self._update("holder = NULL", self._ours))

    def confirm(self) -> None:
        """Raise if this run stalled for so long that another took its place."""
        if time() - self._renewed > 2 * LEASE_SECONDS / _RENEWALS and not self._renew(self._ours):
            raise TryLaterError(f"This run stalled and lost its turn. {_BUSY}")

    @property
    def _ours(self) -> str:
        return f"holder = '{self._holder}'"

    def _claim(self) -> bool:
        if not self._store.exists(LEASE):
            with _conflict_lost():
                self._store.write(LEASE, LEASE.rows([{}]), "ignore", None)
        return self._renew("holder IS NULL OR expires_at < current_timestamp()")

    def _renew(self, condition: str) -> bool:
        with self._turn:
            started, expiry = time(), f"current_timestamp() + INTERVAL {LEASE_SECONDS} SECONDS"
            if is_ours := self._update(f"{self._ours}, expires_at = {expiry}", condition):
                self._renewed = started
            return is_ours

    def _update(self, assignments: str, condition: str) -> bool:
        statement = f"UPDATE {self._store.sql_name(LEASE)} SET {assignments} WHERE {condition}"
        with _conflict_lost():
            return self._spark().sql(statement).collect()[0][0] > 0
        return False

    def _keep(self, done: Event) -> None:
        while not done.wait(LEASE_SECONDS / _RENEWALS):
            self._try(lambda: self._renew(self._ours))

    @staticmethod
    def _try(update: Callable[[], bool]) -> None:
        """A failure here must not hide the run's own: `confirm` or the expiry makes up for it."""
        try:
            update()
        except Exception as error:
            log.warning("Could not update the lease: %s", type(error).__name__)


@contextmanager
def _conflict_lost() -> Iterator[None]:
    """Pass over a commit that lost to another. Its class differs between Spark's flavours."""
    conflicts = ("DELTA_CONCURRENT", "DELTA_PROTOCOL_CHANGED", "TABLE_OR_VIEW_ALREADY_EXISTS")
    try:
        yield
    except Exception as error:
        if not any(conflict in str(error) for conflict in conflicts):
            raise
