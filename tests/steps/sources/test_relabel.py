"""Rows that an earlier version stored are judged by today's rules."""

import json

from tests.steps.sources.test_ingest import WITH_IDS, fates, save, stored
from themecast.steps.sources.ingest import ingest, labelling
from themecast.tables.ingest import LOADS, TRANSACTIONS

CARD = "4012888888881881"
ROWS = [f"{CARD}-1,c,2024-03-15,9,Family planning", f"{CARD}-2,c,2024-03-16,5,Drug sundries"]


def as_stored_earlier(workspace, change):
    """With each row changed, and the loads as they were before they named their rules."""
    rows = [row | change(row) for row in workspace.collect(TRANSACTIONS).to_pylist()]
    ids, loads = sorted(row["transaction_id"] for row in rows), workspace.collect(LOADS).to_pylist()
    for entry in loads:
        facts = json.loads(entry["facts"]) | {"labelling": "earlier"}
        facts.pop("rules", None)
        facts.setdefault("spans", {})["transaction_id"] = [ids[0], ids[-1]]
        entry["facts"] = json.dumps(facts)
    workspace.overwrite(TRANSACTIONS, TRANSACTIONS.rows(rows))
    workspace.overwrite(LOADS, LOADS.rows(loads))


def test_unmasked_rows_are_masked_and_still_repeats_and_classes_follow_the_rules(
    make_workspace, tmp_path
):
    given = {"transactions": tmp_path / "*.csv", "themes": "as_given"}
    workspace = make_workspace(**given)
    save(tmp_path / "a.csv", *ROWS, header=WITH_IDS)
    said = str(ingest(workspace))
    assert "2 rows are kept out" in said and "as health" in said and "'Drug sundries' (1)" in said
    masked = stored(workspace, "transaction_id")

    as_stored_earlier(
        workspace, lambda row: {"transaction_id": f"{CARD}-{row['timestamp'].day - 14}"}
    )
    save(tmp_path / "b.csv", *ROWS, header=WITH_IDS)

    assert fates(ingest(workspace)) == [2, 0, 0, 2, 0]
    assert stored(workspace, "transaction_id") == masked
    assert CARD not in str(masked) + str(workspace.collect(LOADS).to_pylist())
    assert labelling(workspace) == "earlier"  # no label has changed, so the champion still fits

    as_stored_earlier(workspace, lambda row: {"sensitive": None})
    workspace = make_workspace(**given, not_sensitive=["DRUG SUNDRIES"])
    ingest(workspace)

    assert stored(workspace, "category", "sensitive") == [
        ("Drug sundries", None),
        ("Family planning", "health"),
    ]
    assert labelling(workspace) != "earlier" and not ingest(workspace).changed
