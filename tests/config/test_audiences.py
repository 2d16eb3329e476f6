"""`audience`, several themes and shares of spend, in the settings and in a sheet alike."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from themecast.allocation.rules.catalogue import load_campaigns, read_catalogue
from themecast.config.campaigns import Campaign
from themecast.config.load import validate
from themecast.config.names import regroup
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError


def campaign(**given):
    return validate(Campaign, {"name": "a", "value": 1} | given, source="settings")


def settings(campaigns):
    return load_settings({"workspace": "w", "campaigns": campaigns})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("New to it", ["new"]),
        ("Lapsed 90 days", ["lapsed for 90 days"]),
        ("new or lapsed for 2 weeks", ["new or lapsed for 14 days"]),
        ("loyal, and new to Booking.com", ["loyal", "new to Booking.com"]),
        (
            "bought Books, Maps or Pens in last 1 day",
            ["bought Books, Maps or Pens in the last 1 day"],
        ),
        ("bought at least 4 times within 60 days", ["bought it on 4 days in the last 60 days"]),
        (
            "never bought Wine; not bought in the past 9 days",
            ["new to Wine", "not bought it in the last 9 days"],
        ),
    ],
)
def test_rules_are_read_as_typed_and_as_stored(typed, meant):
    read = campaign(audience=typed)

    assert list(map(str, read.audience_rules)) == meant
    assert Campaign.model_validate_json(read.model_dump_json()) == read


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        *(({"audience": nothing}, "audience: ") for nothing in (None, "", " ; ", [])),
        ({"audience": "lapsed"}, "is no audience.*lapsed for 90 days"),
        ({"audience": "lapsed for 0 days"}, "needs 1 to 36,500 days"),
        ({"audience": "new; loyal"}, "join the two with `or`"),
        ({"audience": "new", "product": "loan"}, "must name what was bought"),
        ({"theme": "A", "merchant": "B"}, "both a `theme` and a `merchant`"),
    ],
)
def test_an_empty_or_impossible_audience_is_refused(given, cause):
    with pytest.raises(ThemecastError, match=cause):
        campaign(**given)


@pytest.mark.parametrize(
    ("typed", "parts"),
    [
        ("Everyone", []),
        ("loyal, vip.csv", ["loyal", "vip.csv"]),
        ("a.csv, b.xlsx and new and table: crm.vip", ["a.csv", "b.xlsx", "new", "crm.vip"]),
        ("new to Beers/Ales; lists/vip", ["new to Beers/Ales", "lists/vip"]),
        ("new customers.csv", ["new customers.csv"]),
        ("young, rich and famous.csv", ["young, rich and famous.csv"]),
    ],
)
def test_lists_and_rules_are_told_apart(typed, parts):
    def shown(term):
        place = getattr(term, "table", None) or getattr(term, "path", [term])[0]
        return str(place).removeprefix(f"{Path.cwd()}/")

    assert list(map(shown, campaign(audience=typed).audience)) == parts


def test_a_links_credentials_are_not_stored():
    assert "hunter2" not in campaign(audience="s3a://me:hunter2@bucket/a.csv").model_dump_json()


def test_a_sheet_says_what_the_settings_say(tmp_path):
    inline = [
        {"name": "a", "theme": ["Books, Maps", "Pens"], "value": "2%", "reward": "5% up to 10"}
        | {"audience": [str(tmp_path / "vip list.csv"), "loyal", {"table": "crm.vip"}]},
        {"name": "b", "merchant": ["X", "Y"], "value": 0.02, "weekdays": ["Sat", "Sun"]}
        | {"audience": {"path": tmp_path / "b.xlsx", "other_columns": ["name"]}},
    ]
    rows = [
        ["Name", "Themes", "Merchant", "Value", "Reward", "Audience", "Weekdays"],
        ["a", "Books, Maps; Pens", "", "2%", "5% up to 10", "vip list.csv; Loyal; table: crm.vip"],
        ["b", "", "X; Y", 0.02, "", "{path: b.xlsx, other_columns: [name]}", "Sat-Sun"],
    ]
    lines = ("\t".join(map(str, [*row, ""][:7])) for row in rows)
    (tmp_path / "plan.tsv").write_text("\n".join(lines))
    book = Workbook()
    for row in [["Spring plan"], [], *rows]:
        book.active.append(row)
    book.active["D4"], book.active["D4"].number_format = 0.02, "0%"
    book.save(tmp_path / "plan.xlsx")

    for name in ("plan.tsv", "plan.xlsx"):
        assert load_campaigns(settings(tmp_path / name)) == load_campaigns(settings(inline))


def test_a_faulty_cell_hides_no_other_fault_of_its_row(tmp_path):
    (tmp_path / "plan.csv").write_text(
        "name,theme,value,quota,audience,channels\na,T,much,,lpased,emial\nb,T,,-1,,\n"
    )

    faults = "\n".join(read_catalogue(settings(tmp_path / "plan.csv")).faults)

    for words in ("line 2: value", "'lpased'", "'emial'", "line 3: quota", "needs a `value`"):
        assert faults.count(words) == 1


@given(st.lists(st.sampled_from(["A", "B, C", "D or E", "C"]), min_size=1, unique=True))
def test_names_are_told_apart_however_they_were_split(names):
    exists = {"A", "B, C", "D or E", "C"}.__contains__

    for typed in (names, [", ".join(names)], [" or ".join(names)], ", ".join(names).split(", ")):
        assert regroup(typed, exists) == names
