import errno
import os
import shutil
from types import SimpleNamespace

import pytest

from themecast.errors import FullDiskError, ThemecastError, full_disk_named
from themecast.logs import LogFormat
from themecast.running import Exit, run_command


def wrapped(cause):
    error = RuntimeError("the task failed")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        wrapped(OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))),
        Exception("Job aborted\nCaused by: java.io.IOException: No space left on device\n\tat x"),
    ],
)
def test_a_full_disk_is_named_without_a_traceback(error, capsys):
    def write():
        raise error

    assert run_command("ingest", write, LogFormat.TEXT, verbose=False) == Exit.TRY_LATER
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("Error: A disk is full") and "run the command again" in line


def test_any_crash_on_a_full_disk_is_put_down_to_it_but_no_mistake_is(tmp_path, monkeypatch):
    with pytest.raises(KeyError), full_disk_named(tmp_path):
        raise KeyError
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(FullDiskError, match="The disk that holds"), full_disk_named(tmp_path):
        raise KeyError
    with pytest.raises(ThemecastError, match="no such column"), full_disk_named(tmp_path):
        raise ThemecastError("no such column")
