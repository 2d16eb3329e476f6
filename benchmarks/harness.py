"""What the benchmarks share: a stopwatch that also watches memory, and the closing JSON line."""

import json
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil

FOR_WORKERS = {"spark.executorEnv.PYTHONPATH": str(Path(__file__).parent.absolute())}
"""Spark settings with which workers can import the benchmarks' own modules."""


@dataclass
class Measurement:
    seconds: float = 0.0
    peak_mb: int = 0
    """This process, the JVM and the Python workers together."""
    driver_mb: int = 0
    worker_mb: int = 0
    """The largest Python worker."""


@contextmanager
def measure(label: str) -> Iterator[Measurement]:
    """Time a block, and sample resident memory five times a second."""
    result, done, me = Measurement(), threading.Event(), psutil.Process()

    def sample() -> None:
        with suppress(psutil.Error):
            sizes = [(p.name(), p.memory_info().rss >> 20) for p in [me, *me.children(True)]]
            workers = [size for name, size in sizes[1:] if name.startswith("python")]
            result.peak_mb = max(result.peak_mb, sum(size for _, size in sizes))
            result.driver_mb = max(result.driver_mb, sizes[0][1])
            result.worker_mb = max([result.worker_mb, *workers])

    def watch() -> None:
        while not done.wait(0.2):
            sample()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    started = perf_counter()
    try:
        yield result
    finally:
        result.seconds = round(perf_counter() - started, 3)
        done.set()
        watcher.join()
        sample()
    print(f"{label}: {result.seconds:.2f} s, {result.peak_mb:,} MB", file=sys.stderr, flush=True)


def fastest(label: str, runs: Iterable[Callable[[], object]]) -> Measurement:
    """The quickest of several runs. The first pays for compiling the JVM's code."""
    results = []
    for run in runs:
        with measure(label) as result:
            run()
        results.append(result)
    return min(results, key=lambda result: result.seconds)


def report(ratio: float, peak_mb: int, **figures: Any) -> None:
    """Print the closing line. A ratio above 1 means that we win."""
    print(json.dumps({"ratio": round(ratio, 2), "peak_memory_mb": peak_mb, **figures}))
