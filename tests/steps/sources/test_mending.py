import random
from collections import Counter
from datetime import date

import pytest

from tests.steps.sources.test_ingest import WITH_IDS, fates, finish_night, interrupt, save, stored
from themecast.errors import ThemecastError
from themecast.steps.features.events import changed_since, standing_purchases
from themecast.steps.sources import ingest_writes
from themecast.steps.sources.ingest import ingest
from themecast.steps.sources.loader import Loader
from themecast.tables.ingest import REJECTED_ROWS, SUPERSEDED_TRANSACTIONS, TRANSACTIONS
from themecast.workspace import Workspace

PLAIN = "customer_id,timestamp,category,amount"
thorough = pytest.mark.thorough


@pytest.fixture
def exports(tmp_path):
    (tmp_path / "exports").mkdir()
    return tmp_path / "exports"


def row(amount, day=15, *more, customer="007"):
    return ",".join([customer, f"2024-03-{day:02}", "7011", str(amount), *more])


def amounts(workspace):
    return [amount for (amount,) in stored(workspace, "amount")]


def seen_on(workspace, day):
    """The amounts that a run as of this day of March sees."""
    start = workspace.start_of(date(2024, 3, day))
    tables = TRANSACTIONS, SUPERSEDED_TRANSACTIONS
    rows = [one for table in tables for one in workspace.collect(table).to_pylist()]
    return sorted(
        one["amount"]
        for one in rows
        if one["known_at"] < start and (one.get("superseded_at") or start) >= start
    )


def test_an_undone_file_goes_but_for_rows_that_another_has(make_workspace, exports):
    workspace = make_workspace(transactions=exports)
    save(exports / "a.csv", row(1), row(2), row(2), header=PLAIN)
    save(exports / "b.csv", row(2), row(3), header=PLAIN)
    ingest(workspace)
    finish_night(workspace, date(2024, 3, 20))

    (exports / "b.csv").rename(away := exports.parent / "b.csv")
    with pytest.raises(ThemecastError, match=r"b\.csv may have some of the same rows"):
        ingest(workspace, undo="a.csv")
    away.rename(exports / "b.csv")
    assert ingest(workspace, undo="a.csv").counts["taken_back"] == 2
    assert stored(workspace, "amount", "known_at") == [(2, 15), (3, 15)]
    assert (seen_on(workspace, 20), seen_on(workspace, 21)) == ([1, 2, 2, 3], [2, 3])

    (exports / "old").mkdir()
    for name in ("a.csv", "b.csv"):
        (exports / name).rename(exports / "old" / name)
    idle = Workspace(workspace.conf)
    assert "Left out since --undo: a.csv" in str(result := ingest(idle))
    assert not result.changed and "spark" not in vars(idle)
    (exports / "old").rename(exports.parent / "archive")
    assert not ingest(idle).changed
    with pytest.raises(ThemecastError, match="no file to read"):
        ingest(make_workspace(transactions=exports.parent / "mistyped"))
    with pytest.raises(ThemecastError, match=r"No transactions are stored from a\.csv"):
        ingest(workspace, undo="a.csv")


@thorough
def test_undoing_a_file_restores_what_it_corrected_or_reversed(make_workspace, exports):
    workspace, header = make_workspace(transactions=exports), f"{PLAIN},transaction_id,status"
    first = [row(n, 15, name, "posted") for n, name in ((1, "x"), (2, "y"), (3, ""), (3, ""))]
    save(exports / "a.csv", *first, header=header)
    ingest(workspace)
    finish_night(workspace, date(2024, 3, 18))
    later = row(9, 15, "x", "posted"), row(2, 15, "y", "Void"), row(3, 15, "", "reversed")
    save(exports / "b.csv", *later, header=header)
    assert ingest(workspace).counts["reversed"] == 2
    assert amounts(workspace) == [3, 9]
    assert {one.amount: one.known_at.day for one in standing_purchases(workspace).collect()} == {
        3: 15,
        9: 15,
    }
    save(exports / "c.csv", *first, header=header)
    assert fates(ingest(workspace)) == [4, 0, 0, 4, 0]  # an old export revives nothing

    finish_night(workspace, date(2024, 3, 20))
    ingest(workspace, undo=exports / "b.csv")
    assert amounts(workspace) == [1, 2, 3, 3]
    assert [seen_on(workspace, day) for day in (18, 20, 21)] == [[1, 2, 3, 3], [3, 9], [1, 2, 3, 3]]


@thorough
def test_a_reload_changes_only_what_reads_otherwise_even_if_cut_off(
    make_workspace, exports, monkeypatch
):
    def opened(rate):
        rates = {"currency": "EUR", "exchange_rates": {"JPY": rate}}
        return make_workspace(transactions={"path": exports, **rates})

    header = f"{PLAIN},currency,known_at"
    lines = row(5, 15, "EUR", "2024-03-16"), row(100, 15, "JPY", "2024-03-16")
    save(exports / "a.csv", *lines, lines[0], header=header)
    ingest(workspace := opened(1))
    finish_night(workspace, date(2024, 3, 20))
    for owner, name in ((Loader, "write_rejections"), (ingest_writes, "purge_taken_back")):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(owner, name, interrupt)
            ingest(opened(0.01), reload=True)
        ingest(workspace := opened(0.01))
        assert amounts(workspace) == ([5, 5, 100] if owner is Loader else [1, 5, 5])
    assert stored(workspace, "amount", "known_at") == [(1, 20), (5, 16), (5, 16)]
    assert stored(workspace, "amount", table=SUPERSEDED_TRANSACTIONS) == [(100,)]
    assert (seen_on(workspace, 20), seen_on(workspace, 21)) == ([5, 5, 100], [1, 5, 5])
    assert min(time.day for (time,) in changed_since(workspace, 1).collect()) == 15


@thorough
def test_an_overwritten_file_keeps_its_earlier_days_and_a_grown_one_goes_whole(
    make_workspace, exports
):
    workspace = make_workspace(transactions=exports)
    for day, grown in ((1, [row(7, 7)]), (2, [row(7, 7), row(8, 8)])):
        save(exports / "today.csv", row(day, day), header=PLAIN)
        save(exports / "all.csv", *grown, header=PLAIN)
        ingest(workspace)
    assert "today.csv held other rows" in str(ingest(workspace, reload=True))
    assert amounts(workspace) == [1, 2, 7, 8]
    ingest(workspace, undo=["today.csv", "all.csv"])
    assert amounts(workspace) == [1]
    ingest(workspace, reload="all.csv")
    assert amounts(workspace) == [1, 7, 8]


@thorough
def test_a_reload_may_change_the_time_zone_and_keeps_an_archived_correction(
    make_workspace, exports
):
    save(exports / "a.csv", "1,c,2024-03-15,10,5411", "2,c,2024-03-15,20,5411", header=WITH_IDS)
    ingest(make_workspace(transactions=exports))
    ingest(make_workspace(transactions=exports, timezone="Asia/Tokyo"), reload=True)
    workspace = make_workspace(transactions=exports, timezone="Asia/Tokyo")
    assert stored(workspace, "timestamp") == [(14,), (14,)]
    save(exports / "b.csv", "1,c,2024-03-15,11,5411", header=WITH_IDS)
    ingest(workspace)
    (exports / "b.csv").unlink()
    assert "b.csv stay as they were" in str(ingest(workspace, reload=True))
    assert amounts(workspace) == [11, 20]
    ingest(workspace, undo="b.csv")
    assert amounts(workspace) == [10, 20]


def test_rejected_rows_load_after_their_fix_and_no_others(make_workspace, exports):
    given = {"path": exports, "currency": "EUR", "max_rejected": 1}
    lines = row(4, 15, "CHF", "ok"), row(5, 15, "EUR", "??"), row(5, 15, "EUR", "ok")
    save(exports / "a.csv", *lines, row(6, 15, "SEK", "ok"), header=f"{PLAIN},currency,status")
    assert fates(ingest(make_workspace(transactions=given))) == [4, 1, 3, 0, 0]
    given |= {"exchange_rates": {"CHF": 2}, "statuses": {"??": "completed"}, "max_rejected": 0}
    workspace = make_workspace(transactions=given)
    assert fates(ingest(workspace)) == [3, 2, 1, 0, 0]
    assert amounts(workspace) == [5, 5, 8]
    assert stored(workspace, "line", table=REJECTED_ROWS) == [(5,)]
    idle = Workspace(workspace.conf)
    assert not ingest(idle).changed and "spark" not in vars(idle)


@thorough
def test_a_half_written_file_leaves_no_stray_row(make_workspace, exports):
    workspace, whole = make_workspace(transactions=exports), f"{PLAIN}\n{row(1)}\n{row(250)}\n"
    (exports / "a.csv").write_text(whole[:-2])
    ingest(workspace)
    finish_night(workspace, date(2024, 3, 20))
    (exports / "a.csv").write_text(whole + row(3))
    ingest(workspace)
    assert stored(workspace, "amount", "known_at") == [(1, 15), (3, 20), (250, 20)]
    assert seen_on(workspace, 20) == [1, 25]


@thorough
def test_ids_that_lost_their_zeros_are_refused(make_workspace, exports):
    save(exports / "a.csv", *[row(1, customer=f"00{n}") for n in range(1, 5)], header=PLAIN)
    ingest(workspace := make_workspace(transactions=exports))
    save(exports / "b.csv", *[row(1, 16, customer=str(n)) for n in range(1, 6)], header=PLAIN)
    with pytest.raises(ThemecastError, match=r"b\.csv: 4 of its 5 new .* less their leading zeros"):
        ingest(workspace)
    declared = make_workspace(transactions={"path": exports, "zeros_matter": True})
    assert ingest(declared).counts["accepted"] == 5


@thorough
def test_equal_rows_of_files_that_do_not_overlap_all_count(make_workspace, exports):
    workspace = make_workspace(transactions={"path": exports, "files_overlap": False})
    for name in ("am.csv", "pm.csv"):
        save(exports / name, row(3), header=PLAIN)
    ingest(workspace)
    save(exports / "pm.csv", row(3), row(4), header=PLAIN)
    assert fates(ingest(workspace)) == [2, 1, 0, 1, 0]
    assert amounts(workspace) == [3, 3, 4]


def replayed(files):
    """Loading these files in turn gives the fullest count of each row, or its last version."""
    plain, versions = Counter(), {}
    for rows in files:
        plain |= Counter(amount for name, amount in rows if not name)
        for name, amount in rows:
            if name and amount not in versions.setdefault(name, []):
                versions[name].append(amount)
    return sorted([*plain.elements(), *(seen[-1] for seen in versions.values())])


@thorough
def test_any_run_of_loads_undos_and_reloads_equals_loading_what_is_left(make_workspace, exports):
    draw, workspace = random.Random(3), make_workspace(transactions=exports)
    files, nights = {}, {}
    for day, action in enumerate(["d", "c", "b", "-d", "a", "*", "-a", "e", "-c", "*", "-e"], 16):
        if action == "*":
            ingest(workspace, reload=True)
        elif action.startswith("-"):
            ingest(workspace, undo=f"{action[1]}.csv")
            del files[action[1]]
        else:
            rows = [(f"t{n}", 100 * n + draw.randrange(3)) for n in draw.sample(range(1, 200), 130)]
            files[action] = rows + [("", draw.randrange(1, 40)) for _ in range(40)]
            lines = [row(amount, 15, name) for name, amount in files[action]]
            save(exports / f"{action}.csv", *lines, header=f"{PLAIN},transaction_id")
            ingest(workspace)
        assert amounts(workspace) == seen_on(workspace, day) == replayed(files.values()), action
        assert nights == {night: seen_on(workspace, night) for night in nights}, action
        if day >= 17:
            finish_night(workspace, date(2024, 3, day))
            nights[day] = seen_on(workspace, day)
