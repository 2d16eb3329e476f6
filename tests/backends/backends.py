"""The places where a night can run, behind one interface."""

import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context
from pathlib import Path
from uuid import uuid4

import yaml

from tests.sample import bank
from themecast import Themecast, cli

QUICK_JVM = {"spark.driver.extraJavaOptions": "-XX:+UseParallelGC -XX:TieredStopAtLevel=1"}


class Folder:
    """The sample's bank in a local folder. Commands run in this process, or in `driver`."""

    def __init__(self, folder, spark=None, driver=None, **settings):
        self.folder, self.spark, self.driver = folder, spark, driver
        self.exports = folder / "exports"
        self.exports.mkdir(parents=True)
        self.settings = {"training": {"models": ["frequency"]}} | settings

    def restore_sample(self):
        """Begin with the two nights that the release stored."""
        bank.unpack(self.folder)
        del self.settings["training"]

    def receive(self, night):
        """The night's exports arrive."""
        self.sources = bank.deliver(self.exports, night)

    def conf(self):
        deliver = {"out": self.place("outbox"), "nightly": True}
        ours = {"workspace": self.place("workspace"), "deliver": deliver}
        return bank.as_plain(self.sources | ours | self.settings)

    def place(self, name):
        return self.folder / name

    def run(self, command, exit_code=0, **options):
        if not self.driver:
            return getattr(Themecast(self.conf(), self.spark), command)(**options)
        (path := self.folder / "themecast.yaml").write_text(yaml.safe_dump(self.conf()))
        assert self.driver(command, "--conf", path, *as_arguments(options)) == exit_code

    def files(self):
        """A local folder with all that is stored, under `workspace` and `outbox`."""
        return self.folder

    def tables(self):
        return bank.tables(self.files() / "workspace")

    def delivered(self):
        """The lines that the sender got, by batch and file."""
        outbox = self.files() / "outbox"
        return {
            str(path.relative_to(outbox)): sorted(path.read_text().splitlines())
            for path in outbox.glob("*/*.csv")
        }

    def traces_of(self, customer):
        """The stored files that name a customer, but for the user's own."""
        found = bank.files_with(self.files(), customer)
        return [name for name in found if not name.startswith(("exports", "outbox"))]

    def close(self):
        pass


class Catalog(Folder):
    """Tables in a schema of this process's Spark, stored outside the workspace."""

    def __init__(self, folder, spark, **settings):
        self.schema = f"bank_{uuid4().hex}"
        super().__init__(folder, spark, schema=f"spark_catalog.{self.schema}", **settings)
        self._tables = folder / "catalog" / "tables"
        spark.sql(f"CREATE SCHEMA {self.schema} LOCATION '{self._tables.as_uri()}'")

    def restore_sample(self):
        super().restore_sample()
        shutil.rmtree(self._tables, ignore_errors=True)
        shutil.move(self.folder / "workspace" / "tables", self._tables)
        for table in self._tables.iterdir():
            name = f"{self.schema}.{table.name}"
            self.spark.sql(f"CREATE TABLE {name} USING delta LOCATION '{table.as_uri()}'")

    def tables(self):
        return bank.tables(self._tables.parent)

    def close(self):
        self.spark.sql(f"DROP SCHEMA {self.schema} CASCADE")


class Bucket(Folder):
    """The workspace, the exports and the outbox on S3."""

    def __init__(self, folder, s3, driver=None, **settings):
        super().__init__(folder, driver=driver, **settings)
        self.s3, self.prefix = s3, uuid4().hex

    def restore_sample(self):
        super().restore_sample()
        self.s3.upload(self.folder / "workspace", f"{self.prefix}/workspace")
        shutil.rmtree(self.folder / "workspace")

    def receive(self, night):
        super().receive(night)
        for file in (*self.exports.glob(f"*-{night}.csv"), self.exports / "people.csv"):
            self.s3.upload(file, f"{self.prefix}/exports/{file.name}")

    def conf(self):
        text = yaml.safe_dump(super().conf(), width=1000)
        return yaml.safe_load(text.replace(str(self.exports), self.place("exports")))

    def place(self, name):
        return self.s3.uri(f"{self.prefix}/{name}")

    def files(self):
        shutil.rmtree(self.folder / "downloaded", ignore_errors=True)
        return self.s3.download(self.prefix, self.folder / "downloaded")


def as_arguments(options):
    """The command line for keywords of `Themecast`'s methods."""
    for name, value in options.items():
        yield from (f"--{name.replace('_', '-')}", value)


@contextmanager
def driver_process(folder, environment):
    """Yields a function that runs a command line, and returns its exit code.

    All run in one process of their own, which so meets what was stored after it first looked.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        pool = ProcessPoolExecutor(1, get_context("spawn"), _enter, (folder, environment))
        stack.callback(pool.shutdown)
        yield lambda *words: pool.submit(_exit_code, list(map(str, words))).result()


def _enter(folder, environment):
    os.chdir(folder)
    os.environ.pop("PYSPARK_GATEWAY_PORT", None)
    os.environ.update(environment)


def _exit_code(words):
    try:
        cli.main(words)
    except SystemExit as stop:
        return stop.code
    finally:
        assert not Path("mlruns").exists()
    return 0


def assert_same_messages(found, wanted):
    """Two backends chose, published and handed over the same."""
    ours, theirs = found.tables(), wanted.tables()
    for name in ("messages", "decisions", "campaigns", "sends", "deliveries", "outcomes"):
        assert _comparable(ours[name]) == _comparable(theirs[name]), name
    for name in ("transactions", "customer_features", "theme_predictions", "model_moves"):
        assert len(ours[name]) == len(theirs[name]), name
    assert found.delivered() == wanted.delivered() != {}


def _comparable(rows):
    """Without the times of writing, and the last digits of probabilities."""
    kept = ({k: _rounded(v) for k, v in sorted(row.items()) if k != "handed_at"} for row in rows)
    return sorted(kept, key=repr)


def _rounded(value):
    if isinstance(value, dict):
        return {name: _rounded(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_rounded, value))
    return round(value, 4) if isinstance(value, float) else value
