"""Servers for tests: they listen on loopback, and end when the block or their parent does."""

import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil

_GUARD = """
import os, signal, subprocess, sys, threading
def end_group():
    os.killpg(0, signal.SIGKILL)
threading.Thread(target=lambda: (sys.stdin.read(), end_group()), daemon=True).start()
sys.exit(subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL))
"""
"""Runs a command, and kills its process group when the pipe from the parent closes."""


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, what, seconds=180, process=None):
    """Returns the condition's first true value. Fails at once if `process` has ended."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if process and process.poll() is not None:
            raise RuntimeError(f"The process exited with {process.returncode} before {what}.")
        if time.monotonic() > deadline:
            raise TimeoutError(f"{seconds} s passed before {what}.")
        time.sleep(0.1)
    return found


@contextmanager
def running(command, log, **options):
    """A process whose output is appended to the file `log`. No child of it outlives the block."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _GUARD, *map(str, command)],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        kill(process)


def family(process):
    """A process from `running`, and all that it has started."""
    with suppress(psutil.NoSuchProcess):
        if process.poll() is None:
            parent = psutil.Process(process.pid)
            return [parent, *parent.children(recursive=True)]
    return []


def kill(process):
    """SIGKILL for the whole family, as when a machine is lost."""
    for member in family(process):
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.stdin.close()
    process.wait()
