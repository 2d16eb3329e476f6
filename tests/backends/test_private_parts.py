"""PySpark's private names that we use. Its versions are pinned to those that pass this."""

from pathlib import Path

import pyspark


def test_pyspark_still_has_them(spark):
    from pyspark.find_spark_home import _find_spark_home
    from pyspark.sql.connect.client import DefaultChannelBuilder

    pyspark.SparkContext._ensure_initialized(conf=pyspark.SparkConf(False))
    class_path = pyspark.SparkContext._jvm.System.getProperty("java.class.path")
    context = spark.sparkContext._jsc.sc()
    profile = context.resourceProfileManager().defaultResourceProfile()

    assert str(Path(_find_spark_home(), "jars")) in class_path
    assert context.isLocal() and context.maxNumConcurrentTasks(profile) == 2
    assert DefaultChannelBuilder("sc://127.0.0.1:1/;user_id=a").endpoint == "127.0.0.1:1"
