"""Lets one run at a time write to a workspace. Neither kind of lock outlives a killed process."""

from __future__ import annotations

import logging
import random
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Lock, Thread
from time import sleep, time
from typing import TYPE_CHECKING, Protocol
from uuid import uuid4

from filelock import FileLock, Timeout

from themecast.errors import ThemecastError, TryLaterError
from themecast.quoting import quoted
from themecast.runtime.files import StoragePath, mounted

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)

LEASE_SECONDS = 120
_RENEWAL_SECONDS = 20
_TRUSTED_SECONDS = 60
"""How long a renewal counts for its holder. The rest of the lease allows for clocks that differ."""
_ATTEMPTS = 8
_CLAIM = re.compile(r"lease_(?P<expiry>\d+)_(?P<holder>[0-9a-f]{32})")
_BUSY = "Another run is writing to this workspace. Try again when it has finished."


def lock_for(
    workspace: str | None, schema: str | None, spark: Callable[[], SparkSession]
) -> FolderLock | Lease:
    """The lock that lives where the tables do. It reaches nothing until it is taken."""
    if schema:
        return Lease(CatalogClaims(spark, schema))
    if "://" in (place := mounted(str(workspace))):
        return Lease(FileClaims(f"{place.rstrip('/')}/lease"))
    return FolderLock(Path(place))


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


class Claims(Protocol):
    """A set of names, whose listing shows every change that was finished before it began."""

    def names(self) -> list[str]: ...

    def add(self, name: str) -> None: ...

    def remove(self, name: str) -> None: ...


class FileClaims:
    """Empty files in one folder of an object store."""

    def __init__(self, uri: str) -> None:
        self._uri = uri

    def names(self) -> list[str]:
        return [file.name for file in StoragePath.of(self._uri).files()]

    def add(self, name: str) -> None:
        (StoragePath.of(self._uri) / name).write_bytes(b"")

    def remove(self, name: str) -> None:
        (StoragePath.of(self._uri) / name).remove()


class CatalogClaims:
    """Views in a schema. They need no Spark task, so a training on every slot delays none."""

    def __init__(self, spark: Callable[[], SparkSession], schema: str) -> None:
        self._spark, self._schema = spark, ".".join(map(quoted, schema.split(".")))
        self._kind = "VIEW"

    def names(self) -> list[str]:
        try:
            found = self._spark().sql(f"SHOW TABLES IN {self._schema} LIKE 'lease_*'").collect()
        except Exception as error:
            if "SCHEMA_NOT_FOUND" not in str(error):
                raise
            self._spark().sql(f"CREATE SCHEMA IF NOT EXISTS {self._schema}")
            return []
        return [row.tableName for row in found]

    def add(self, name: str) -> None:
        body = "AS SELECT 1 AS held" if self._kind == "VIEW" else "(held INT) USING delta"
        try:
            self._spark().sql(f"CREATE {self._kind} {self._schema}.{name} {body}")
        except Exception as error:
            if self._kind != "VIEW" or not re.search("does not support.* views", str(error)):
                raise
            self._kind = "TABLE"
            self.add(name)

    def remove(self, name: str) -> None:
        self._spark().sql(f"DROP {self._kind} IF EXISTS {self._schema}.{name}")


class Lease:
    """A run adds a claim, named for its expiry, and holds the lease if it then lists no other.

    Of two runs that add theirs at once, at least one lists the other's, and withdraws. The holder
    renews its claim in the background, so that of a killed run soon expires. A new holder removes
    the expired claims, which tells a run that had only stalled that it may no longer write.
    """

    def __init__(self, claims: Claims) -> None:
        self._claims, self._renewing = claims, Lock()
        self._holder, self._claim, self._renewed = "", "", 0.0

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holder, done = uuid4().hex, Event()
        self._acquire()
        renewer = Thread(target=self._keep, args=(done,), daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
            with _failure_logged():
                self._remove_own(self._claims.names())

    def confirm(self) -> None:
        """Raise if this run stalled for so long that another took its place."""
        if time() - self._renewed > _TRUSTED_SECONDS and not self._renew():
            raise TryLaterError(f"This run stalled and lost its turn. {_BUSY}")

    def _acquire(self) -> None:
        for attempt in range(_ATTEMPTS):
            if self._is_taken(time(), self._claims.names()):
                break
            claim, started = self._add()
            if not self._is_taken(started, names := self._claims.names()):
                for expired in set(filter(_CLAIM.fullmatch, names)) - {claim}:
                    self._claims.remove(expired)
                self._claim, self._renewed = claim, started
                return
            self._claims.remove(claim)
            sleep((time() - started + 0.05) * random.SystemRandom().uniform(1, 3 + attempt))
        raise TryLaterError(f"{_BUSY} A killed run holds it for {LEASE_SECONDS // 60} minutes.")

    def _renew(self) -> bool:
        with self._renewing:
            if not self._claim:
                return False
            claim, started = self._add()
            names = self._claims.names()
            # While our claim is unexpired, any other is that of a run that is about to withdraw.
            may_have_expired = time() - self._renewed > _TRUSTED_SECONDS
            if self._claim in names and not (may_have_expired and self._is_taken(started, names)):
                self._claim, self._renewed = claim, started
                names.remove(claim)
            else:
                self._claim, self._renewed = "", 0.0
            self._remove_own(names)
            return bool(self._claim)

    def _add(self) -> tuple[str, float]:
        now = time()
        claim = f"lease_{(now + LEASE_SECONDS) * 1000:.0f}_{self._holder}"
        self._claims.add(claim)
        return claim, now

    def _is_taken(self, now: float, names: list[str]) -> bool:
        """`now` is from before the listing, as a claim may have been renewed since."""
        claims = filter(None, map(_CLAIM.fullmatch, names))
        return any(c["holder"] != self._holder and int(c["expiry"]) > now * 1000 for c in claims)

    def _remove_own(self, names: list[str]) -> None:
        for name in names:
            if name.endswith(self._holder):
                self._claims.remove(name)

    def _keep(self, done: Event) -> None:
        while not done.wait(_RENEWAL_SECONDS):
            with _failure_logged():
                self._renew()


@contextmanager
def _failure_logged() -> Iterator[None]:
    """A failure here must not hide the run's own: `confirm` or the expiry makes up for it."""
    try:
        yield
    except Exception as error:
        log.warning("Could not update the lease: %s", type(error).__name__)
