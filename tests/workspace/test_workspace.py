from dataclasses import replace
from datetime import date
from decimal import Decimal

import pytest
from deltalake import DeltaTable

from themecast.errors import ThemecastError
from themecast.steps.base import StepResult, step
from themecast.tables import Column, Table
from themecast.tables.runs import RUNS
from themecast.tables.schema import arrow_type

NOTES = Table(
    "notes",
    "One row per note.",
    (
        Column("as_of", "date", "The day"),
        Column("text", "string", "The note"),
        Column("price", "decimal(18,2)", "Its price"),
    ),
    partition_by=("as_of",),
)
MONDAY, TUESDAY = date(2025, 3, 3), date(2025, 3, 4)


@step("note")
def note(workspace, as_of, text, by_spark):
    workspace.collect(NOTES)
    rows = NOTES.rows([{"text": text, "price": Decimal("1.50")}])
    if by_spark:
        rows = workspace.spark.createDataFrame(rows)
    return StepResult([text], {"notes": workspace.replace_day(NOTES, as_of, rows).rows})


@pytest.mark.parametrize("in_catalog", [False, True])
def test_a_rerun_replaces_its_own_day_and_is_recorded(make_workspace, in_catalog, request):
    workspace = make_workspace(**{"schema": "notes_test"} if in_catalog else {})
    request.addfinalizer(lambda: workspace.spark.sql("DROP SCHEMA IF EXISTS notes_test CASCADE"))

    note(workspace, MONDAY, "first", by_spark=True)
    note(workspace, TUESDAY, "second", by_spark=False)
    note(workspace, TUESDAY, "third", by_spark=False)

    assert sorted(workspace.collect(NOTES)["text"].to_pylist()) == ["first", "third"]
    assert [row.text for row in workspace.read_day(NOTES, TUESDAY).collect()] == ["third"]
    run = workspace.runs.latest("note", TUESDAY)
    assert (run.inputs, run.outputs, run.counts) == ({"notes": 1}, {"notes": 2}, {"notes": 1})
    assert workspace.runs.last_day("note", before=TUESDAY) == MONDAY

    wider = replace(NOTES, columns=(*NOTES.columns, Column("pages", "int", "Its length")))
    with workspace.locked():  # a catalog's answers are remembered, but not past a change
        assert len(workspace.collect(NOTES, as_of=slice(MONDAY, TUESDAY))) == 1
        assert workspace.collect(wider)["pages"].to_pylist() == [None, None]
        assert not workspace.has_rows(wider, pages=2)
        assert [row.pages for row in workspace.read_day(wider, MONDAY).collect()] == [None]
        workspace.replace_day(wider, TUESDAY, wider.rows([{"pages": 2}]))
        name = workspace.sql_name(wider)
        assert workspace.collect(wider).sort_by("as_of")["pages"].to_pylist() == [None, 2]
        workspace.spark.sql(f"DELETE FROM {name} WHERE as_of = '{MONDAY}'")
        assert workspace.collect(wider)["pages"].to_pylist() == [2]


@pytest.mark.parametrize("how", ["arrow", "spark", "files"])
def test_a_column_that_is_declared_later_reads_as_null_until_a_write_adds_it(make_workspace, how):
    workspace = make_workspace()
    note(workspace, MONDAY, "first", by_spark=False)
    reworded = (replace(column, comment="In other words") for column in NOTES.columns)
    wider = replace(NOTES, columns=(*reworded, Column("pages", "int", "Its length")))
    rows = wider.rows([{"pages": 2}]).drop_columns("as_of")
    if how == "files":
        (file := workspace.scratch_folder() / "0.parquet").write_table(rows)
        rows = [file]
    elif how == "spark":
        rows = workspace.spark.createDataFrame(rows)
        assert [row.pages for row in workspace.read(wider).collect()] == [None]

    workspace.replace_day(wider, TUESDAY, rows)

    stored = (
        DeltaTable(workspace.folder / "tables/notes")
        .to_pyarrow_dataset()
        .to_table()
        .sort_by("as_of")
    )
    assert stored["pages"].to_pylist() == [None, 2]


def test_columns_carry_comments_whoever_writes_them(make_workspace):
    workspace = make_workspace()

    note(workspace, MONDAY, "first", by_spark=True)

    for table in (NOTES, RUNS):
        fields = DeltaTable(workspace.folder / "tables" / table.name).schema().fields
        assert [f.metadata["comment"] for f in fields] == [c.comment for c in table.columns]


def test_a_newer_format_is_refused_before_any_write(make_workspace):
    workspace = make_workspace()
    workspace.append(RUNS, RUNS.rows([{"format_version": 99}]))

    with pytest.raises(ThemecastError, match="format 99"):
        note(workspace, MONDAY, "first", by_spark=False)
    assert not workspace.exists(NOTES)


def test_types_are_parsed_as_spark_parses_them(spark):
    sql = "map<string,array<struct<a:decimal(9,2), b: timestamp>>>"

    by_spark = spark.createDataFrame([], f"x {sql}").toArrow().schema.field("x").type

    assert arrow_type(sql) == by_spark
