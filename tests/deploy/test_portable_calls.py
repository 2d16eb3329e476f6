"""Spark Connect has no SparkContext, RDD or JVM handle, and serverless compute has no cache."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[2]
BANNED = {
    *("sparkContext", "SparkContext", "rdd", "_jvm", "_jsc", "_jdf", "_jsparkSession"),
    *("cache", "cacheTable", "persist", "unpersist", "checkpoint", "localCheckpoint"),
}
CLASSIC_ONLY = {
    "lib/themecast/training/distributed.py",  # barrier tasks and xgboost.spark
    "lib/themecast/workspace/session.py",  # starts the JVM
}


def banned_in(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and node.attr in BANNED:
            yield node.attr
        elif isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "delta":
            yield node.module
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("pyspark"):
            yield from BANNED.intersection(alias.name for alias in node.names)


def test_only_the_named_files_use_what_spark_connect_lacks():
    files = (path for top in ("lib", "jobs", "notebooks") for path in (ROOT / top).rglob("*.py"))
    found = {path.relative_to(ROOT).as_posix(): set(banned_in(path.read_text())) for path in files}

    assert {name for name, uses in found.items() if uses} == CLASSIC_ONLY
