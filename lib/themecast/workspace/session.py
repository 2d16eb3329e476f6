"""Starts a quiet local Spark session with Delta, or joins the one that is running."""

from __future__ import annotations

import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from themecast.digests import fingerprint
from themecast.errors import NO_SPARK, OutageError, ThemecastError
from themecast.redaction import is_secret, secrets_withheld, without_credentials
from themecast.workspace.class_archive import ClassArchive

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)

CONNECT_SECONDS = 20
_JAVA_OPTIONS = "spark.driver.extraJavaOptions"
# Room from the start spares half a dozen full collections while Spark's classes load.
_JVM = ("-XX:+UseParallelGC", "-XX:MetaspaceSize=384m", "-XX:InitialRAMPercentage=4")
_QUICK_COMPILER = ("-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=128m")

SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    # Our tables have few files; the default of 50 tasks doubles the cost of each write.
    "spark.databricks.delta.snapshotPartitions": "1",
    # VACUUM would list a table's folder in 10,000 tasks.
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "8",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    # At any other value, Spark measures the whole batch again after each row.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    # Recording each expression's line of Python triples the calls to the JVM.
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}

LOOPBACK = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


def start_spark(overrides: Mapping[str, str | bool], *, small: bool = False) -> SparkSession:
    """The running session (a notebook's, a cluster's), or else a new one.

    Args:
        overrides: Spark settings that win over ours in a new session.
        small: The data is small, so the JVM is told to start fast rather than peak high.
    """
    if not find_spec("pyspark"):
        raise ThemecastError(NO_SPARK)
    import pyspark
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    require_spark_4(pyspark.__version__)
    if running := SparkSession.getActiveSession():
        return running
    remote = os.environ.get("SPARK_REMOTE", "")
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ  # spark-submit has started the JVM
    if remote and (is_submitted or not remote.startswith("local")):
        _require_answer(remote)
        return SparkSession.builder.getOrCreate()
    builder = SparkSession.builder.appName("themecast")
    if is_submitted:
        return _submitted(builder, overrides)
    archive = _class_archive(*_require_java())
    log.info("Starting Spark")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings = {**SETTINGS, **local_settings(small), **overrides}
    # Java 17 crashes when an agent or the flight recorder meets archived classes.
    if not re.search(r"-(java)?agent|FlightRecord", f"{settings} {dict(os.environ)}"):
        settings[_JAVA_OPTIONS] = f"{settings[_JAVA_OPTIONS]} {archive.java_option()}"
    if remote:  # as `local[2]`: a Connect server of our own
        del settings["spark.master"], os.environ["SPARK_REMOTE"]
        builder = builder.remote(remote)
    with _jvm_output_hidden(), secrets_withheld(), warnings.catch_warnings():
        # A Connect client sets again, and quotes, what its server was started with.
        warnings.filterwarnings("ignore", "Failed to set spark")
        _launch_without_secrets(settings)
        spark = builder.config(map={**settings}).getOrCreate()
    archive.note(SparkContext._jvm.System.getProperty("java.class.path"))  # type: ignore[union-attr]
    return spark


def require_spark_4(found: str) -> None:
    """Refuse an older Spark by name, before it fails on a call that it lacks."""
    if int(found.partition(".")[0]) < 4:
        raise ThemecastError(
            f"This is Spark {found}, and themecast needs Spark 4.0 or later. Use a newer cluster "
            "(on Databricks, Runtime 17 or later), or install themecast with its `spark` extra."
        )


def _require_answer(remote: str) -> None:
    """PySpark would try a Connect server that is down for ten minutes, in silence."""
    if not remote.startswith("sc://"):
        return
    import grpc
    from pyspark.sql.connect.client import DefaultChannelBuilder

    server = DefaultChannelBuilder(remote)
    with server.toChannel() as channel:
        try:
            grpc.channel_ready_future(channel).result(CONNECT_SECONDS)
        except grpc.FutureTimeoutError:
            raise OutageError(
                f"The Spark Connect server at {server.endpoint} gave no answer in "
                f"{CONNECT_SECONDS} s. Check SPARK_REMOTE, or run the command again later."
            ) from None


def require_catalog(spark: SparkSession, schema: str) -> None:
    """Refuse a schema in Spark's built-in catalog, which forgets its tables when the run ends."""
    from pyspark.sql import is_remote

    catalog = schema.rpartition(".")[0].removeprefix("spark_catalog")
    if is_remote() or (catalog and spark.conf.get(f"spark.sql.catalog.{catalog}", None)):
        return
    if spark.conf.get("spark.sql.catalogImplementation") == "in-memory":
        raise ThemecastError(
            f"`schema: {schema}` needs a catalog that outlives the run, and this Spark has none. "
            "Remove `schema` and set `workspace` to a folder, or configure a metastore."
        )


def local_settings(small: bool) -> dict[str, str]:
    """Settings for Spark on this machine alone, reachable from nowhere else."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    jars = os.pathsep.join(delta_jars())
    return LOOPBACK | {
        "spark.master": f"local[{cores}]",
        "spark.driver.memory": "4g",
        "spark.driver.extraClassPath": jars,
        "spark.executor.extraClassPath": jars,
        _JAVA_OPTIONS: " ".join(_JVM + _QUICK_COMPILER * small),
        "spark.sql.shuffle.partitions": str(cores),
        # A shuffle on one machine crosses no network, so packing it only costs time.
        "spark.shuffle.compress": "false",
        "spark.shuffle.checksum.enabled": "false",
        "spark.shuffle.file.buffer": "1m",
        # Workers keep the memory of one batch for the next, rather than fault it in again.
        "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 << 20),
        "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    }


def delta_package() -> str:
    """The Maven coordinates of the Delta build that suits the installed PySpark."""
    spark, delta = ".".join(version("pyspark").split(".")[:2]), version("delta-spark")
    build = "" if delta.startswith("4.0.") else f"_{spark}"
    return f"io.delta:delta-spark{build}_2.13:{delta}"


def delta_jars() -> list[str]:
    """Delta's JARs, fetched once and then kept, so that later starts need no network."""
    given = os.environ.get("THEMECAST_JARS")
    folder = Path(given or cache_folder() / delta_package().replace(":", "_")).absolute()
    if not any(folder.glob("*.jar")):
        _fetch_jars(folder)
    return sorted(str(jar) for jar in folder.glob("*.jar"))


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "themecast")


def _class_archive(java: str, banner: str) -> ClassArchive:
    from pyspark.find_spark_home import _find_spark_home

    jars = [*map(Path, delta_jars()), *sorted(Path(_find_spark_home(), "jars").glob("*.jar"))]
    stamp = fingerprint([banner, [(jar, jar.stat().st_mtime) for jar in jars]])
    return ClassArchive(cache_folder() / f"classes-{stamp}", java)


def _fetch_jars(folder: Path) -> None:
    from pyspark.find_spark_home import _find_spark_home

    log.info("Fetching Delta's JARs (first start only)")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        nothing, kept = Path(work, "nothing.py"), Path(work, "kept")
        nothing.touch()
        kept.mkdir()
        submit = [f"{_find_spark_home()}/bin/spark-submit", "--packages", delta_package()]
        with _jvm_output_hidden():
            subprocess.run([*submit, "--conf", f"spark.jars.ivy={work}", nothing], check=False)
        # The rest are older copies of libraries that Spark ships.
        for jar in Path(work, "jars").glob("io.*.jar"):
            if jar.name.startswith(("io.delta", "io.unitycatalog")):
                jar.rename(kept / jar.name)
        if not any(kept.glob("*delta-spark*")):
            raise ThemecastError(
                f"Could not fetch {delta_package()} from Maven; --verbose shows why. Without "
                "internet access, put Delta's JARs in a folder and name it in THEMECAST_JARS."
            )
        if not any(folder.glob("*.jar")):
            kept.replace(folder)


def _launch_without_secrets(settings: Mapping[str, str | bool]) -> None:
    """Start the JVM ahead of the session, so that no secret is on its command line."""
    from pyspark import SparkConf, SparkContext

    texts = ((name, str(value)) for name, value in settings.items())
    public = [(k, v) for k, v in texts if not is_secret(k) and without_credentials(v) == v]
    if len(public) < len(settings):
        SparkContext._ensure_initialized(conf=SparkConf(False).setAll(public))


def _require_java() -> tuple[str, str]:
    """Its path, and what it says of its version."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    fix = "Install Java 17 (on Debian: apt install openjdk-17-jre-headless), or set JAVA_HOME."
    if not java:
        place = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise ThemecastError(f"Spark needs Java, and there is none {place}. {fix}")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    found = re.search(r'version "(\d+)', banner)
    if not found or int(found[1]) < 17:
        raise ThemecastError(f"Spark needs Java 17 or later, which {java} is not. {fix}")
    return java, banner


def _submitted(builder: SparkSession.Builder, overrides: Mapping[str, str | bool]) -> SparkSession:
    """A session in spark-submit's JVM. What its command line set wins over our defaults."""
    from py4j.protocol import Py4JJavaError
    from pyspark import SparkConf, SparkContext

    SparkContext._ensure_initialized()
    given = dict(SparkConf().getAll())
    is_local = given.get("spark.master", "local").startswith("local")
    ours = SETTINGS | (LOOPBACK if is_local else {})
    if is_local:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if not log.isEnabledFor(logging.DEBUG):
        ours["spark.log.level"] = "ERROR"
    settings = {key: value for key, value in ours.items() if key not in given} | dict(overrides)
    spark = builder.config(map={**settings}).getOrCreate()
    if is_local and "spark.sql.shuffle.partitions" not in given | settings:
        spark.conf.set("spark.sql.shuffle.partitions", spark.sparkContext.defaultParallelism)
    try:
        spark.catalog.currentDatabase()
    except Py4JJavaError as error:
        if "DeltaCatalog" not in str(error):
            raise
        raise ThemecastError(
            f"This Spark has no Delta. Give spark-submit `--packages {delta_package()}`."
        ) from None
    return spark


@contextmanager
def _jvm_output_hidden() -> Iterator[None]:
    """A JVM started in this block writes its log nowhere, unless we log at debug level."""
    if log.isEnabledFor(logging.DEBUG):
        yield
        return
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    sys.stdout.flush()
    try:
        with Path(os.devnull).open("w") as nowhere:
            for stream in saved:
                os.dup2(nowhere.fileno(), stream)
            yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)
