import json

import pyarrow as pa
import pytest
from deltalake import DeltaTable
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.readers import assert_other_readers_agree
from tests.sample import bank
from tests.sample.bank import HIGHEST, LOWEST, SECOND, THIRD
from tests.trust.faults import cut_and_resume
from themecast import Themecast
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.ingest.forgotten import GONE, Forgotten
from themecast.runtime.bucket_files import bucket_in
from themecast.steps.base import exclusive
from themecast.steps.upkeep.forget import forget
from themecast.tables.all import TABLES
from themecast.tables.outcomes import OUTCOMES
from themecast.workspace import Workspace

BOTH = [LOWEST, HIGHEST]


def of_others(tables, gone):
    """The rows of the tables about customers, less those of some."""
    return {
        name: [row for row in rows if row["customer_id"] not in gone]
        for name, rows in tables.items()
        if "customer_id" in TABLES[name].customer_columns and name != "rejected_rows"
    }


def traces(folder, customers=BOTH):
    return sorted({path for customer in customers for path in bank.files_with(folder, customer)})


def test_no_byte_names_them_afterwards_nor_after_their_rows_come_again(
    conf, third_night, spark, tmp_path
):
    folder = conf["workspace"]
    for left in (f"scratch/{0:032d}/rows", f"tables/customer_scores/as_of={SECOND}/part.parquet#1"):
        (folder / left).parent.mkdir(parents=True, exist_ok=True)
        (folder / left).write_text(LOWEST)
    before, places = bank.tables(folder), {"/".join(p.split("/")[:2]) for p in traces(folder)}
    assert {f"tables/{name}" for name in ("runs", "loads", "campaigns", "rejected_rows")} < places
    assert any("_delta_log" in path for path in traces(folder))
    cast, gone = Themecast(conf, spark), [*BOTH, before["messages"][0]["customer_id"]]

    result = cast.forget([f" {LOWEST} ", *gone[1:]])

    after = bank.tables(folder)
    assert not traces(folder, gone)
    bank.assert_text_can_be_filtered(folder)
    assert of_others(before, gone) == {name: after[name] for name in of_others(before, gone)}
    assert sorted(row["raw"] == GONE for row in after["rejected_rows"]) == [False, True]
    assert result.counts["decisions"] == 6 and "Model weights" in str(result)
    assert_other_readers_agree(spark, folder, "forget")
    for name in ("customer_features", "customer_scores"):
        assert all(map(bucket_in, DeltaTable(folder / "tables" / name).file_uris()))

    again = bank.cards(bank.FIRST).query("customer_id in @BOTH or timestamp in @BOTH")
    again.to_csv(tmp_path / "again.csv", index=False)
    sources = {"path": [conf["transactions"]["path"], tmp_path / "again.csv"], "max_rejected": 1}
    conf["transactions"] = conf["transactions"] | sources
    night = Themecast(conf, spark).nightly(THIRD)

    assert not traces(folder, gone) and "since" in str(night)
    later, unforgotten = (
        bank.tables(folder),
        of_others(bank.tables(third_night[0]["workspace"]), gone),
    )
    for name in ("transactions", "customers", "reported_outcomes", "theme_predictions"):
        assert len(later[name]) == len(unforgotten[name]), name
    for ours, theirs in zip(later["customer_features"], unforgotten["customer_features"]):  # noqa: B905
        assert ours | {"basis": None} == theirs | {"basis": None}


def small_workspace(folder, customers):
    workspace = Workspace(load_settings({"workspace": folder}), spark=pytest.fail)
    for customer in [*customers, None]:
        workspace.append(OUTCOMES, OUTCOMES.rows([{"customer_id": customer, "day": THIRD}]))
    return workspace


def test_one_that_is_cut_off_anywhere_is_finished_by_the_next_command(tmp_path):
    workspace = small_workspace(tmp_path, [LOWEST, "other"])

    def command():
        with exclusive(workspace):
            if not workspace.has_rows(TABLES["forgotten_customers"]):
                forget(workspace, [LOWEST])

    cuts = list(cut_and_resume(command, tmp_path, lambda kind, table: table != "runs"))

    assert len(cuts) > 8 and not bank.files_with(tmp_path, LOWEST)
    assert set(workspace.collect(OUTCOMES)["customer_id"].to_pylist()) == {"other", None}
    assert "1 week" in json.dumps(DeltaTable(tmp_path / "tables/outcomes").metadata().configuration)


IDS = st.text("ab1'\"\\%_é ;-", min_size=1, max_size=4).map(lambda text: f"<{text}>")


@settings(max_examples=8)
@given(st.sets(IDS, min_size=2, max_size=4))
def test_any_id_erases_its_own_rows_only(tmp_path_factory, customers):
    gone, *others = sorted(customers)
    workspace = small_workspace(tmp_path_factory.mktemp("ids"), customers)

    assert forget(workspace, [gone]).counts["rows"] == 1

    assert set(workspace.collect(OUTCOMES)["customer_id"].to_pylist()) == {*others, None}


def test_an_unknown_id_is_pointed_out_and_touches_nothing_and_a_blank_one_is_refused(tmp_path):
    workspace = small_workspace(tmp_path, ["007"])

    theirs = [tmp_path / name for name in ("checkpoints/mine.pt", "scratch/.DS_Store")]
    for path in theirs:
        path.parent.mkdir()
        path.touch()

    assert "leading zeros" in str(forget(workspace, ["unknown"]))
    assert workspace.version(OUTCOMES) == 1 and all(path.exists() for path in theirs)
    with pytest.raises(ThemecastError, match="blank"):
        forget(workspace, ["007", " "])

    assert workspace.has_rows(OUTCOMES, customer_id="007")


def test_an_id_that_only_an_old_version_has_is_erased_too(tmp_path):
    workspace = small_workspace(tmp_path, [LOWEST])
    workspace.overwrite(OUTCOMES, OUTCOMES.rows([]))

    forget(workspace, [LOWEST])

    assert not bank.files_with(tmp_path, LOWEST)


def test_ids_are_known_whole_and_inside_texts():
    forgotten = Forgotten.of(["12", "SMITH, J"], salt="pepper")

    assert forgotten.among(pa.array(["12", "012", None, "SMITH, J"])).tolist() == [1, 0, 0, 1]
    assert all(map(forgotten.named_in, ["12", "a,12,b", '"SMITH, J",5', "x_12"]))
    assert not any(map(forgotten.named_in, ["112,123", "SMITH, JO", "", None]))


@pytest.mark.thorough
def test_in_a_catalog(spark, tmp_path, request):
    conf = bank.deliver(tmp_path, bank.FIRST) | {"schema": "forget_test"}
    request.addfinalizer(lambda: spark.sql("DROP SCHEMA IF EXISTS forget_test CASCADE"))
    spark.sql(f"CREATE SCHEMA forget_test LOCATION '{tmp_path / 'catalog'}'")
    conf["transactions"] |= {"columns": {"transaction_id": []}}
    cast = Themecast(conf, spark)
    cast.ingest()
    cast.features(bank.FIRST)
    assert traces(tmp_path / "catalog")

    cast.forget(BOTH)

    assert not traces(tmp_path / "catalog")
    assert cast.table("customers").count() == bank.BANK.customers - 2
    assert cast.maintain().counts["merged_files"] > 0
