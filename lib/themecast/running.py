"""Runs one command for a terminal or a scheduler: its log, its result and its exit code."""

import io
import logging
import sys
import traceback
from collections.abc import Callable
from enum import IntEnum

from themecast import logs
from themecast.errors import ThemecastError, TryLaterError, failures_named
from themecast.logs import LogFormat
from themecast.redaction import redact


class Exit(IntEnum):
    """A crash and a mistake have the codes that Python and the argument parser give them."""

    SUCCESS = 0
    CRASH = 1
    MISTAKE = 2
    TRY_LATER = 75  # EX_TEMPFAIL


def run_command(name: str, run: Callable[[], object], log_format: LogFormat, verbose: bool) -> Exit:
    """Print what `run` returns, or why it failed. With JSON logs, either is one object."""
    logs.configure(log_format, verbose)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the locale lacks must not fail a run
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with failures_named():
            result = run()
    except Exception as error:
        code = _exit_code(error)
        traced = error if verbose or code == Exit.CRASH else None
        if log_format == LogFormat.JSON:
            fields = {"event": "failed", "command": name, "exit_code": code}
            fields["error"] = type(error).__name__
            logs.events.error("%s", error, exc_info=traced, extra={"fields": fields})
        elif traced:
            print(redact("".join(traceback.format_exception(error))), end="", file=sys.stderr)
        else:
            print(f"Error: {error}", file=sys.stderr)
        return code
    is_text = log_format == LogFormat.TEXT or isinstance(result, str)
    print(result if is_text else _as_json(name, result))
    return Exit.SUCCESS


def _exit_code(error: Exception) -> Exit:
    if isinstance(error, TryLaterError):
        return Exit.TRY_LATER
    return Exit.MISTAKE if isinstance(error, ThemecastError) else Exit.CRASH


def _as_json(name: str, result: object) -> str:
    fields = {"event": "result", "command": name, "exit_code": Exit.SUCCESS}
    fields |= {part: getattr(result, part) for part in ("seconds", "counts", "changed")}
    record = logging.makeLogRecord({"levelname": "INFO", "msg": str(result), "fields": fields})
    return logs.JsonFormatter().format(record)
