"""A workspace's settings, and a Spark session that starts when first needed."""

from __future__ import annotations

import os
from datetime import UTC, date, datetime, time
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from themecast.config.base import is_uri
from themecast.config.settings import Settings
from themecast.runtime import s3
from themecast.runtime.files import StoragePath, mounted
from themecast.workspace.session import require_catalog, require_spark_4, start_spark

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_LARGE_BYTES = 250_000_000


class Compute:
    def __init__(self, conf: Settings, spark: SparkSession | None) -> None:
        self.conf, self._given_spark = conf, spark
        place = mounted(conf.workspace or "")
        self.folder = Path(place) if place and not is_uri(place) else None
        """The workspace as a local folder, where it is one."""
        self.incoming_bytes = 0
        """The size of the files that are about to be loaded, which Spark is started to suit."""
        self._refresh_settings()

    @property
    def root(self) -> StoragePath | None:
        """The workspace, on whatever storage. A catalog may have none."""
        return StoragePath.of(self.conf.workspace) if self.conf.workspace else None

    @property
    def spark(self) -> SparkSession:
        return self._session

    def start_of(self, day: date) -> datetime:
        """The instant at which a day begins in the configured zone."""
        return datetime.combine(day, time(), ZoneInfo(self.conf.timezone)).astimezone(UTC)

    def partitions(self, load: float) -> int:
        """How many tasks to split a job into that would fill `load` tasks' memory."""
        setting = self.spark.conf.get("spark.sql.shuffle.partitions") or ""
        slots = int(setting) if setting.isdigit() else 200  # Databricks says "auto"
        return ceil(load / slots) * slots if load > slots else max(1, min(slots, ceil(load * 20)))

    @cached_property
    def _session(self) -> SparkSession:
        # Looking for repeats in a large load shuffles it, at twenty times its size if unpacked.
        packed = {"spark.shuffle.compress": "true"} if self.incoming_bytes > _LARGE_BYTES else {}
        spark = self._given_spark or start_spark(
            packed | self.conf.spark,
            small=bool(self.folder or self._has_own_s3_settings) and self._is_small(),
        )
        require_spark_4(spark.version)
        if self.conf.catalog_schema and not self._given_spark:
            require_catalog(spark, self.conf.catalog_schema)
        spark.conf.set("spark.sql.session.timeZone", self.conf.timezone)
        return spark

    def _is_small(self) -> bool:
        """Whether this run asks little of the JVM."""
        return False

    def _refresh_settings(self) -> None:
        """A notebook may have changed the session's zone, or renewed its keys."""
        s3.use_settings(self._hadoop_setting)
        if "_session" in vars(self):
            self._session.conf.set("spark.sql.session.timeZone", self.conf.timezone)

    @property
    def _has_own_s3_settings(self) -> bool:
        """Whether `spark:` says all about S3, so that no session need be started and asked."""
        joins = self._given_spark or {"PYSPARK_GATEWAY_PORT", "SPARK_REMOTE"} & set(os.environ)
        return not joins and any(key.startswith("spark.hadoop.fs.s3a.") for key in self.conf.spark)

    def _hadoop_setting(self, name: str) -> str | None:
        given = self.conf.spark.get(f"spark.hadoop.{name}")
        if given is not None or self._has_own_s3_settings:
            return None if given is None else str(given)
        spark = self._session
        found = spark.conf.get(name, None) or spark.conf.get(f"spark.hadoop.{name}", None)
        # No public call reads core-site.xml, and Spark Connect has none at all.
        context = getattr(spark, "_jsc", None)
        return found or (context and context.hadoopConfiguration().get(name))
