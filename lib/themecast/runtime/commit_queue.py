"""Commits that a thread makes in order, while the run that staged them goes on with its work.

A killed run has made a prefix of them, as it would have without the thread.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class CommitQueue:
    """Once a commit has failed no later one is made, and `add` and `wait` raise its error."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._last: Future[None] | None = None
        self._last_of: dict[str, Future[None]] = {}

    def add(self, table: str, commit: Callable[[], None]) -> None:
        previous = self._last
        if previous and previous.done():
            previous.result()

        def in_turn() -> None:
            if previous:
                previous.result()
            commit()

        self._last = self._last_of[table] = self._thread.submit(in_turn)

    def wait(self, table: str | None = None) -> None:
        """For that table's commits, or else for all."""
        if last := self._last_of.get(table) if table else self._last:
            last.result()

    def close(self) -> None:
        """Finish the commit that has begun, and drop the rest."""
        self._thread.shutdown(cancel_futures=True)
