"""A daemon for Spark's Python workers, which kill their own executor just after writing a file.

That happens once for each kind of file, so Spark's retry meets what the lost attempt left.
"""

import os
from pathlib import Path

import psutil
from pyspark.daemon import manager

MARKS = Path(os.environ["THEMECAST_TEST_MARKS"])


def die_once(kind):
    try:
        (MARKS / kind).touch(exist_ok=False)
    except FileExistsError:
        return
    executor = psutil.Process().parent().parent()
    assert any("CoarseGrainedExecutorBackend" in word for word in executor.cmdline())
    executor.kill()
    os._exit(1)


def replace(draft, target, usual=Path.replace):
    done = usual(draft, target)
    if "customer_features" in Path(target).parts:
        die_once("bucket")
    if "scratch" in Path(target).parts and Path(target).suffix == ".parquet":
        die_once("scratch")
    return done


if __name__ == "__main__":
    Path.replace = replace
    manager()
