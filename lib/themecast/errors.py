"""The errors that users are meant to read, and the failures of libraries that become them."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from pathlib import Path
from traceback import walk_tb

from themecast.redaction import redact

NO_SPARK = "PySpark is missing. Install themecast with its `spark` extra."
_MISSING = {
    "pyspark": NO_SPARK,
    "xgboost": "XGBoost is missing. Install themecast with its `xgboost` extra.",
}
_NO_ROOM = re.compile(
    "No space left on device|Disk quota exceeded|File too large|database or disk is full"
)
"""The system's words, which Spark, Arrow and delta-rs pass on as text, and SQLite's."""
_LEAST_ROOM = 1 << 16

# Errors cross from Java, Rust, C++ and workers as text, so that is what tells them apart.
_REFUSED = re.compile(
    r"AWS Error (ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|NO_SUCH_BUCKET)"
    r"|InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|NoSuchBucket|NoAuthWithAWSException"
    r"|lacked the necessary privileges|Status Code: 40[13]|authentication failed"
    r"|StatusCode\.(UNAUTHENTICATED|PERMISSION_DENIED)|CERTIFICATE_VERIFY_FAILED|curlCode: 60"
)
_UNAVAILABLE = re.compile(
    r"Connection (refused|reset|aborted|timed out)|(Connect|Read) timed out|SocketTimeoutException"
    r"|Could not connect to (meta store|server|the endpoint)|Connect call failed"
    r"|No route to host|Network is unreachable|Temporary failure in name resolution"
    r"|AWS Error (NETWORK_CONNECTION|SLOW_DOWN|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|THROTTLING)"
    r"|AWS Error REQUEST_TIMEOUT|error sending request|Unable to execute HTTP request|SlowDown"
    r"|(Status Code:|HTTP status) (429|50[0234])|too many (429|50[0234]) error responses"
    r"|Too Many Requests|Bad Gateway|Service Unavailable|Gateway Time-?out"
    r"|TEMPORARILY_UNAVAILABLE|REQUEST_LIMIT_EXCEEDED|StatusCode\.UNAVAILABLE|RETRIES_EXCEEDED"
    r"|INVALID_HANDLE\.SESSION_\w+|Max retries exceeded|database is locked"
    r"|Another instance of Derby"
)
_SERVICES = {
    "Object storage": r"AWS Error|S3 error|S3Exception|fs\.s3a\.|_delta_log",
    "The metastore": r"(?i)meta ?store",
    "The Spark Connect server": r"StatusCode\.|RETRIES_EXCEEDED|INVALID_HANDLE",
}


class ThemecastError(Exception):
    """A problem that the user can fix. The message names the place, the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class TryLaterError(ThemecastError):
    """A problem that may pass by itself, such as a late feed or another run in progress."""


class FullDiskError(TryLaterError):
    """A write failed for want of room."""


class OutageError(TryLaterError):
    """A service could not be reached, or asked for time."""


@contextmanager
def failures_named(folder: Path | None = None) -> Iterator[None]:
    """Give a full disk, an outage, refused credentials or a missing extra our own error."""
    with outages_named(), full_disk_named(folder):
        try:
            yield
        except ModuleNotFoundError as error:  # steps import these late, and in many places
            if (package := str(error.name).partition(".")[0]) not in _MISSING:
                raise
            raise ThemecastError(_MISSING[package]) from None


@contextmanager
def outages_named() -> Iterator[None]:
    """Raise an outage as OutageError, and a service's refusal as ThemecastError."""
    try:
        yield
    except TryLaterError:
        raise
    except Exception as error:
        causes = [cause for cause in _causes(error) if not isinstance(cause, ThemecastError)]
        text, is_ours = "\n".join(map(str, causes)), isinstance(error, ThemecastError)
        refused, unavailable = _REFUSED.search(text), _UNAVAILABLE.search(text)
        if (refused and is_ours) or not (refused or unavailable) or any(map(_lost_jvm, causes)):
            raise
        service = next((s for s, sign in _SERVICES.items() if re.search(sign, text)), "A server")
        if refused:
            raise ThemecastError(
                f"{service} refused this run ({refused[0]}). Check its address, the credentials "
                "and what they permit. --verbose shows the whole answer."
            ) from error
        assert unavailable
        what = str(error).rstrip(".") if is_ours else f"{service} is unavailable ({unavailable[0]})"
        raise OutageError(
            f"{what}. This may pass: what was finished stands, so run the command again later."
        ) from error


def _lost_jvm(error: BaseException) -> bool:
    """Py4J's connection is refused when our own JVM has died, which is a crash."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    return isinstance(error, ConnectionError) and any(
        frame.f_globals.get("__package__") == "py4j" for frame in frames
    )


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
