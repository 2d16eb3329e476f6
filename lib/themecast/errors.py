"""The error that users are meant to read."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from pathlib import Path

from themecast.redaction import redact

NO_SPARK = "PySpark is missing. Install themecast with its `spark` extra."
_NO_ROOM = re.compile(
    "No space left on device|Disk quota exceeded|File too large|database or disk is full"
)
"""The system's words, which Spark, Arrow and delta-rs pass on as text, and SQLite's."""
_LEAST_ROOM = 1 << 16


class ThemecastError(Exception):
    """A problem that the user can fix. The message names the place, the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class TryLaterError(ThemecastError):
    """A problem that may pass by itself, such as a late feed or another run in progress."""


class FullDiskError(TryLaterError):
    """A write failed for want of room."""


@contextmanager
def full_disk_named(folder: Path | None = None) -> Iterator[None]:
    """Raise a failure for want of room as FullDiskError, whichever library met it.

    Args:
        folder: The workspace. If it has no room, that is taken for the cause of any crash.
    """
    try:
        yield
    except FullDiskError:
        raise
    except Exception as error:
        is_full = False
        with suppress(OSError):
            is_full = folder is not None and shutil.disk_usage(folder).free < _LEAST_ROOM
        said = _NO_ROOM.search("\n".join(map(str, _causes(error))))
        if not said and (isinstance(error, ThemecastError) or not is_full):
            raise
        places = f"{folder or 'the workspace'}, any --out, and the temporary folder (TMPDIR)"
        where = f"The disk that holds {folder} is full" if is_full else "A disk is full"
        cause = f" ({said[0]})" if said else ""
        room = "there" if is_full else f"for {places}"
        raise FullDiskError(
            f"{where}{cause}. What was finished before stands. Make room {room}, and run the "
            "command again. `themecast maintain` removes old days and versions."
        ) from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, naming the closest choice; empty when none is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    closest = get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[closest[0]]!r}?" if closest else ""
