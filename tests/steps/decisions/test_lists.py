"""What consent, suppression and unsubscribes say of some customers, with no scores."""

import gzip
from datetime import date
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.allocation.rules.rulebook import Rulebook
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError, TryLaterError
from themecast.ingest.loose_ids import loose, loose_column
from themecast.steps.contacts import list_checks
from themecast.steps.contacts.lists import check_list_sizes, contact_lists, record_lists
from themecast.steps.contacts.unsubscribes import lift
from themecast.steps.learning.learn_outcomes import load_reports
from themecast.steps.sources.ingest import ingest
from themecast.steps.upkeep.forget import forget
from themecast.tables.decisions import MESSAGES
from themecast.tables.lists import UNSUBSCRIBES
from themecast.tables.outcomes import REPORTED_OUTCOMES
from themecast.workspace import Workspace

DAY = date(2025, 3, 10)
BITS = {"email": 1, "push": 2, "sms": 4, "all": 7}
PLAIN = {"consent": "everyone", "campaigns": [{"name": "stay", "theme": "Hotels", "value": 9}]}


def lists_of(workspace, customers, **options):
    """Each named customer's facts, and the notes as one text."""
    book = Rulebook(workspace.conf, load_campaigns(workspace.conf), DAY)
    frame = workspace.spark.createDataFrame([(c,) for c in customers], "customer_id string")
    with workspace.tracking():
        lists = contact_lists(workspace, book, frame, **options)
        rows = [row.asDict() for part in lists.parts for row in part.collect()]
    return {row.pop("customer_id"): row for row in rows}, "\n".join(lists.notes)


def stopped(workspace, customers):
    facts, _ = lists_of(workspace, customers)
    return sorted(customer for customer, row in facts.items() if row["suppressed"] == [""])


def test_a_no_matches_loosely_and_a_yes_exactly(make_workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(list_checks, "_SMALL_BYTES", 100)  # Spark checks the consent list
    (tmp_path / "consent.csv").write_text(
        "customer_id,email,sms,quiet_start,quiet_end\n"
        "0031,yes,yes,,\n31,yes,no,0:00,1:00\n32,yes,yes,,\nxy9,yes,yes,,\n0034,yes,yes,,\n"
    )
    (tmp_path / "stop.csv").write_text('customer_id,campaign\n="034",stay\n\'X Y9,\n340,\n')
    (tmp_path / "strangers.csv").write_text("customer_id\nC-0031\nC-0032\n")
    workspace = make_workspace(
        **PLAIN
        | {"consent": tmp_path / "consent.csv"}
        | {"suppression": [tmp_path / "stop.csv", tmp_path / "strangers.csv"]}
    )

    facts, notes = lists_of(workspace, ["0031", "0032", "0033", "0034", "xy9"])

    assert facts == {
        "0031": {"consent": 0b001, "quiet": 0b11, "suppressed": []},
        "0032": {"consent": 0, "quiet": 0, "suppressed": []},
        "0034": {"consent": 0b101, "quiet": 0, "suppressed": ["stay"]},
        "xy9": {"consent": 0b101, "quiet": 0, "suppressed": [""]},
    }
    assert "Consent (consent.csv): 5 rows, of which 3 match" in notes
    assert "Suppression (stop.csv): 3 rows, of which 2 match" in notes
    assert notes.count("ALERT") == 1 and "Only 0 of the 2 rows of strangers.csv" in notes


def test_random_lists_agree_with_the_rules_applied_one_customer_at_a_time(make_workspace, tmp_path):
    draw = Random(3)
    names = [
        f"{'0' * draw.randrange(3)}{n}{draw.choice(['', 'a', 'A'])}" for n in [*range(1, 99)] * 2
    ]
    customers, forms = sorted(set(names)), ["{}", "{}", "{}", "'{}", '="{}"', "0 {}"]
    consent = [
        (draw.choice(forms), draw.choice(names), draw.choice([*BITS]), draw.random() < 0.85)
        for _ in range(500)
    ]
    stops = [(draw.choice(forms), draw.choice(names)) for _ in range(20)]
    files = {
        "consent": ["customer_id,channel,consent"]
        + [f"{form.format(name)},{channel},{yes}" for form, name, channel, yes in consent],
        "suppression": ["customer_id"] + [form.format(name) for form, name in stops],
    }
    for name, lines in files.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(lines))

    facts, _ = lists_of(
        make_workspace(**PLAIN | {n: tmp_path / f"{n}.csv" for n in files}), customers
    )

    for customer in customers:
        alike = {name for name in names if name.lstrip("0").lower() == customer.lstrip("0").lower()}
        agreed = refused = 0
        for form, name, channel, yes in consent:
            agreed |= BITS[channel] * (yes and form.format(name) == customer)
            refused |= BITS[channel] * (not yes and name in alike)
        is_stopped = any(name in alike for _, name in stops)
        expected = {"consent": agreed & ~refused, "suppressed": [""] * is_stopped}
        assert facts.get(customer, {"consent": 0, "suppressed": []}) == expected


@settings(max_examples=2)
@given(st.lists(st.text("0aZ9 '\"=.-ßıİςé\xa0", max_size=6), min_size=200, max_size=200))
def test_spark_and_python_loosen_an_id_alike(spark, ids):
    rows = spark.createDataFrame([(name,) for name in ids], "id string")

    assert [row[0] for row in rows.select(loose_column("id")).collect()] == list(map(loose, ids))


def test_the_time_zone_is_that_of_consent_or_else_of_customers(make_workspace, tmp_path):
    (tmp_path / "consent.csv").write_text(
        "customer_id,tz\nboth,Asia/Tokyo\nmoved,\nblank,\nodd,\ntwo,UTC\ntwo,Asia/Tokyo\n"
    )
    (tmp_path / "people.csv").write_text(
        "customer_id,known_at,Time Zone\nboth,2024-01-01,Mars\nodd,2024-01-01,Mars\n"
        "moved,2024-06-01,america/los angeles\nmoved,2024-01-01,UTC+1\nblank,2024-01-01,N/A\n"
    )
    (tmp_path / "cards.csv").write_text(
        "customer_id,timestamp,amount,category\na,2025-03-01,5,7011\n"
    )
    sources = {"consent": "consent.csv", "customers": "people.csv", "transactions": "cards.csv"}
    workspace = make_workspace(**PLAIN | {name: tmp_path / file for name, file in sources.items()})
    ingest(workspace)

    facts, notes = lists_of(workspace, ["both", "moved", "blank", "odd", "two"])

    assert {name: (row["timezone"], row["suppressed"]) for name, row in facts.items()} == {
        "both": ("Asia/Tokyo", []),
        "moved": ("America/Los_Angeles", []),
        "blank": (None, []),
        "odd": (None, [""]),
        "two": (None, [""]),
    }
    assert "ALERT: For 2 customers, the time zone" in notes

    said = str(forget(workspace, ["BOTH"]))

    assert "NOT ERASED" in said and "'both'" in said
    assert "both" not in str(workspace.runs.latest("forget").summary)
    assert stopped(workspace, ["both", "moved"]) == ["both"]


def test_unsubscribes_stop_messages_before_learn_has_run_and_until_they_are_lifted(
    make_workspace, tmp_path
):
    report, everyone = tmp_path / "sender.csv", ["007", "b", "c", "d", "e", "f", "g", "h"]
    report.write_text(
        "customer_id,message_id,event,date\n"
        "7,,Unsubscribed,2025-03-08 10:00\n"
        "their-key,m-b,spam report,2025-03-08\n"
        "h,m-b,unsubscribe,2025-03-08\n"  # two customers in one row
        "c,,Abgemeldet,\n"
        "d,,Pausiert,2025-03-08\n"
        "e,,unsubscribe,2025-03-07 10:00\ne,,lift,2025-03-08 10:00\n"
        "f,,unsubscribe,2025-03-08\nf,,lift,2025-03-08 10:00\nF,,lift,2025-03-09\n"
        "g,,click,2025-03-08\n"
        ",theirs,unsubscribe,2025-03-08\n"
    )
    workspace = make_workspace(**PLAIN, outcomes=report)
    sent = [{"message_id": f"m-{name}", "customer_id": name} for name in "bh"]
    workspace.replace_day(MESSAGES, DAY, MESSAGES.rows(sent))

    facts, notes = lists_of(workspace, everyone)

    assert sorted(c for c, row in facts.items() if row["suppressed"]) == ["007", *"bcdfh"]
    assert "'Abgemeldet' (1), 'Pausiert' (1)" in notes and "1 named no customer" in notes
    assert not workspace.exists(UNSUBSCRIBES)  # without the lock, nothing is written

    assert lift(workspace, ["007", "b", "e", "g"]).counts == {"customers": 2}
    report.write_text("customer_id,event,date\nb,unsubscribe,2025-03-09 08:00\n")
    kinds = {"abgemeldet": "unsubscribe", "pausiert": "ignore"}

    mapped = make_workspace(**PLAIN, outcomes={"path": report, "kinds": kinds})

    assert stopped(mapped, everyone) == [*"bcfh"]
    assert not workspace.has_rows(UNSUBSCRIBES, customer_id="their-key")


def test_a_senders_own_key_leads_to_the_customer_and_is_not_stored(make_workspace, tmp_path):
    (tmp_path / "people.csv").write_text("customer_id,CRM key\n1,K-AA\n2,K-BB\n3,K-CC\n")
    (tmp_path / "sender.csv").write_text(
        "customer_id,campaign,kind,date\nk-aa,,unsub,2025-03-08\nK-ZZ,,unsub,2025-03-08\n"
        "3,,unsub,2025-03-08\nK-BB,stay,click,2025-03-08\nK-ZZ,stay,click,2025-03-08\n"
    )
    outcomes = {"path": tmp_path / "sender.csv", "contact_key": "crm_key"}
    workspace = make_workspace(**PLAIN, customers=tmp_path / "people.csv", outcomes=outcomes)

    with workspace.tracking():
        load_reports(workspace)

    assert set(workspace.collect(UNSUBSCRIBES)["customer_id"].to_pylist()) == {"1", "3", None}
    assert workspace.collect(REPORTED_OUTCOMES)["customer_id"].to_pylist() == ["2"]


def ids(count, start=0):
    return "customer_id\n" + "".join(f"c{number}\n" for number in range(start, start + count))


@pytest.fixture
def after_a_night(tmp_path):
    """A workspace without Spark whose last night saw these files, as one list."""

    def open_it(setting, files):
        (tmp_path / "list").mkdir()
        for name, text in files.items():
            (tmp_path / "list" / name).write_text(text)
        given = {"workspace": tmp_path / "workspace", setting: tmp_path / "list"}
        workspace = Workspace(load_settings(PLAIN | given), spark=pytest.fail)
        rows = {name: len(text.splitlines()) - 1 for name, text in files.items()}
        row = {"list": setting, "name": "list", "rows": sum(rows.values()), "files": rows}
        record_lists(workspace, DAY, [row | {"trailers": 0}])
        return workspace

    return open_it


@pytest.mark.parametrize("setting", ["consent", "suppression"])
@pytest.mark.parametrize(
    ("had", "has", "stops"), [(100, 80, False), (100, 79, True), (12, 3, False), (12, 2, True)]
)
def test_a_list_that_lost_over_a_fifth_and_ten_rows_stops_the_night(
    after_a_night, tmp_path, setting, had, has, stops
):
    workspace = after_a_night(setting, {"monday.csv": ids(had)})
    (tmp_path / "list/monday.csv").unlink()
    (tmp_path / "list/tuesday.csv").write_text(ids(has))

    check_list_sizes(workspace, allow_shorter=True)
    if stops:
        with pytest.raises(TryLaterError, match=f"has {has} rows, and had {had} on {DAY}.*--allow"):
            check_list_sizes(workspace)
    else:
        check_list_sizes(workspace)


def test_one_cut_file_is_not_hidden_by_a_large_one_beside_it(after_a_night, tmp_path):
    workspace = after_a_night("suppression", {"all.csv": ids(500), "dead.csv": ids(20, 500)})
    (tmp_path / "list/dead.csv").write_text(ids(0))

    with pytest.raises(TryLaterError, match=r"0 rows in dead\.csv, and had 20"):
        check_list_sizes(workspace)
    (tmp_path / "list/all.csv").write_text(ids(520))
    check_list_sizes(workspace)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", b""),
        ("a.csv", b"customer_id,consent\n"),
        ("a.csv", b"customer_id,consent\na,yes\nb"),
        ("a.csv", b"customer_id,consent\na,yes\n\0\0\0\0\0\0\0\0"),
        ("a.csv.gz", gzip.compress(ids(500).encode())[:-30]),
        ("a.xlsx", b"PK\3\4"),
        (".hidden", b""),
    ],
)
def test_a_damaged_empty_or_vanished_list_is_worth_another_try(
    after_a_night, tmp_path, name, content
):
    workspace = after_a_night("consent", {"a.csv": ids(2)})
    (tmp_path / "list/a.csv").unlink()
    (tmp_path / "list" / name).write_bytes(content)

    with pytest.raises(TryLaterError):
        check_list_sizes(workspace)


def test_a_path_that_never_had_a_list_is_a_mistake_in_the_settings(tmp_path):
    conf = load_settings(PLAIN | {"workspace": tmp_path, "suppression": tmp_path / "typo.csv"})

    with pytest.raises(ThemecastError, match="no file to read") as error:
        check_list_sizes(Workspace(conf, spark=pytest.fail))

    assert not isinstance(error.value, TryLaterError)
