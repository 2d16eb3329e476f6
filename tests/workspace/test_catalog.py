"""Staged copies must never show anything but what the catalog's tables hold."""

import shutil
from datetime import date

import pytest

from themecast.runtime.catalog import Catalog
from themecast.tables import Column, Table

COLUMNS = (Column("as_of", "date", ""), Column("customer_id", "string", ""))
DAILY = Table("daily", "", COLUMNS, partition_by=("as_of",))
BOOKS = Table("books", "", (COLUMNS[0], Column("note", "string", "")))
MONDAY, TUESDAY = date(2025, 3, 3), date(2025, 3, 4)


@pytest.fixture
def workspace(make_workspace, spark):
    yield make_workspace(schema="staging_test")
    spark.sql("DROP SCHEMA IF EXISTS staging_test CASCADE")


def write(workspace, day, text):
    workspace.replace_day(DAILY, day, DAILY.rows([{"customer_id": text}]))
    workspace.replace_day(BOOKS, day, BOOKS.rows([{"note": text}]))


def seen(workspace):
    """The texts, which every way of reading must agree on."""
    with workspace.locked():
        found = [workspace.collect(table).columns[1].to_pylist() for table in (DAILY, BOOKS)]
        found.append([row.customer_id for row in workspace.read(DAILY).collect()])
    found.append(workspace.collect(BOOKS)["note"].to_pylist())
    assert all(sorted(texts) == sorted(found[0]) for texts in found)
    return sorted(found[0])


@pytest.mark.slow
def test_copies_serve_reads_until_the_table_changes(workspace, spark, monkeypatch):
    with workspace.locked():
        write(workspace, MONDAY, "a")
        write(workspace, TUESDAY, "b")
    spark.sql("OPTIMIZE staging_test.books")
    with monkeypatch.context() as patch:
        patch.setattr(Catalog, "read", None)
        with workspace.locked():
            write(workspace, TUESDAY, "c")
        assert seen(workspace) == ["a", "c"]

    for name in ("daily", "books"):
        spark.sql(f"DELETE FROM staging_test.{name} WHERE as_of = '{MONDAY}'")
    assert seen(workspace) == ["c"]

    for name in ("daily", "books"):
        shutil.rmtree(workspace.folder / "staged/staging_test" / name)
    with workspace.locked():
        write(workspace, TUESDAY, "d")
    assert seen(workspace) == ["d"]


@pytest.mark.slow
def test_after_a_failed_commit_no_later_one_is_made(workspace, monkeypatch):
    def fail_once(catalog, table, *arguments, **options):
        monkeypatch.undo()
        raise OSError("gone")

    with workspace.locked():
        write(workspace, MONDAY, "a")
    monkeypatch.setattr(Catalog, "write", fail_once)

    with pytest.raises(OSError, match="gone"), workspace.locked():
        write(workspace, TUESDAY, "b")

    assert seen(workspace) == ["a"]


@pytest.mark.slow
@pytest.mark.parametrize("in_catalog", [False, True])
def test_rows_are_counted_though_a_compaction_follows(workspace, make_workspace, spark, in_catalog):
    workspace = workspace if in_catalog else make_workspace()
    rows = spark.range(3, numPartitions=3).selectExpr("date'2025-03-03' AS as_of", "'x' AS note")
    settings = {"enabled": "true", "minNumFiles": "2"}
    for name, value in settings.items():
        spark.conf.set(f"spark.databricks.delta.autoCompact.{name}", value)
    try:
        commit = workspace.append(BOOKS, rows)
    finally:
        for name in settings:
            spark.conf.unset(f"spark.databricks.delta.autoCompact.{name}")

    assert (commit.version, commit.rows) == (1, 3)
