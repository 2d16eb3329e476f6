"""The same whole nights on every backend, which must give the same messages as a folder."""

import csv
from contextlib import ExitStack

import pytest

from tests.backends.backends import (
    QUICK_JVM,
    Bucket,
    Catalog,
    Folder,
    assert_same_messages,
    driver_process,
)
from tests.sample.bank import FIRST, LOWEST, SECOND, THIRD

slow = pytest.mark.slow
SLOW = [pytest.param(name, marks=slow) for name in ("s3", "connect")]


def night_after_the_release(backend):
    backend.restore_sample()
    backend.receive(THIRD)
    backend.run("nightly", as_of=THIRD)
    return backend


def first_nights(backend):
    for night in (FIRST, SECOND):
        backend.receive(night)
        backend.run("nightly", as_of=night)
    backend.run("nightly", as_of=SECOND)  # again, which must send nothing twice
    return backend


@pytest.fixture(scope="module")
def after_the_release(spark, tmp_path_factory):
    return night_after_the_release(Folder(tmp_path_factory.mktemp("released"), spark))


@pytest.fixture(scope="module")
def from_nothing(spark, tmp_path_factory):
    return first_nights(Folder(tmp_path_factory.mktemp("new"), spark))


@pytest.fixture(scope="module")
def drivers(tmp_path_factory):
    """A process for each backend that needs a Spark of its own, kept for both of its tests."""
    started = {}

    def driver(name, environment):
        if name not in started:
            process = driver_process(tmp_path_factory.mktemp(name), environment)
            started[name] = stack.enter_context(process)
        return started[name]

    with ExitStack() as stack:
        yield driver


@pytest.fixture
def backend(request, spark, drivers, tmp_path):
    name = request.param
    if name == "catalog":
        made = Catalog(tmp_path, spark)
    elif name == "connect":
        made = Folder(tmp_path, driver=drivers(name, {"SPARK_REMOTE": "local[2]"}))
        made.settings["spark"] = QUICK_JVM
    else:
        s3 = request.getfixturevalue("s3")
        driver, settings = drivers(name, s3.environment), QUICK_JVM | s3.spark_settings
        if name == "s3":
            made = Bucket(tmp_path, s3, driver)
        else:  # as on YARN, a path without a scheme is not on the driver's disk
            made = Folder(tmp_path, driver=driver)
            settings["spark.hadoop.fs.defaultFS"] = s3.uri("")
        made.settings["spark"] = settings
    yield made
    made.close()


def test_in_a_folder_the_sender_gets_each_published_message_once(after_the_release):
    published = [row for row in after_the_release.tables()["messages"] if row["as_of"] == THIRD]

    handed_over = [
        (row["message_id"], row["customer_id"], row["campaign"])
        for path in after_the_release.folder.glob("outbox/*/*.csv")
        for row in csv.DictReader(path.read_text().splitlines())
    ]

    wanted = [(row["message_id"], row["customer_id"], row["campaign"]) for row in published]
    assert sorted(handed_over) == sorted(wanted) and len(wanted) > 40


@pytest.mark.parametrize("backend", ["catalog", *SLOW], indirect=True)
def test_a_released_workspace_gets_the_same_next_night(backend, after_the_release):
    assert_same_messages(night_after_the_release(backend), after_the_release)


@slow
@pytest.mark.parametrize("backend", ["catalog", *SLOW, "another default FS"], indirect=True)
def test_first_nights_give_the_same_messages_and_forget_leaves_no_trace(backend, from_nothing):
    assert_same_messages(first_nights(backend), from_nothing)
    assert backend.traces_of(LOWEST)

    backend.run("forget", customer=LOWEST)

    left = backend.traces_of(LOWEST)
    if isinstance(backend, Catalog):  # its log keeps ranges of transaction ids, which hold this id
        left = [name for name in left if "transactions/_delta_log/" not in name]
    assert not left
