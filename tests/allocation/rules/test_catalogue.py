import re
from datetime import date
from decimal import Decimal

import pytest
import yaml
from openpyxl import Workbook

from tests.allocation.world import PLAIN, campaign
from themecast.allocation.rules.catalogue import load_campaigns
from themecast.allocation.rules.themes import ThemeFinder, themes_in
from themecast.config.campaigns import Campaign
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError

INLINE = [
    {"name": "stay", "theme": "Hotels", "value": 1200.5, "quota": 1500, "cost": 0.05}
    | {"end": date(2025, 3, 31), "channels": ["sms", "email"], "holdout": 0.1}
    | {"not_within": {"notice": 14}, "eligibility": "segment IN ('a', 'b')"},
    {"name": "notice", "mandatory": True},
]
HEADER = ["Campaign", "Theme", "Value", "Daily maximum", "Cost", "End date", "Channels", "Holdout"]
HEADER += ["Not within", "Eligibility", "Mandatory", "Notes"]


def load(campaigns, **settings):
    return load_campaigns(load_settings(PLAIN | {"campaigns": campaigns} | settings))


def test_yaml_csv_and_excel_give_the_same_campaigns_as_the_settings(tmp_path):
    (tmp_path / "list.yaml").write_text(yaml.safe_dump(INLINE))
    (tmp_path / "wrapped.yml").write_text(yaml.safe_dump({"campaigns": INLINE}))
    (tmp_path / "typed.csv").write_text(
        f"Spring plan\r\n\r\n{';'.join(HEADER)}\r\n"
        "stay;Hotels;1.200,50 €;1500;0,05;31.03.2025;SMS, E-mail;10%;Notice: 14 days;"
        "segment IN ('a', 'b');no;ask Legal\r\nnotice;;;;;;;;;;Yes;\r\n;;;;;;;;;;;\r\n",
        encoding="utf-8-sig",
    )
    book = Workbook()
    stay = ["stay", "Hotels", 1200.5, 1500, 0.05, date(2025, 3, 31), "sms; email", 0.1, "notice=14"]
    for row in (HEADER, [*stay, "segment IN ('a', 'b')", False], ["notice", *[None] * 9, True]):
        book.active.append(row)
    book.save(tmp_path / "typed.xlsx")

    assert load(INLINE)[0].cost == Decimal("0.05")
    for name in ("list.yaml", "wrapped.yml", "typed.csv", "typed.xlsx"):
        assert load(tmp_path / name) == load(INLINE), name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,theme,value,qouta\na,T,1,5\n", "unknown column 'qouta'.*Did you mean 'quota'"),
        ("name,theme,value\na,T,1\nb,T,\n", "line 3: campaign 'b' needs a `value`"),
        ("name,theme,value,quota\na,T,1,-5\n", "line 2: quota"),
        ("name,theme,value\na,T,1\nA ,T,2\n", "line 3: the name 'A' repeats 'a'"),
        ("name,theme,value,not_within\na,T,1,soon\n", "line 2: write not_within like"),
        ("name,theme,value,channels\na,T,1,emial\n", "line 2.*Did you mean 'email'"),
        ("name,theme,value\n", "there are 0 campaigns"),
    ],
)
def test_a_fault_in_a_sheet_names_its_place(tmp_path, text, message):
    (tmp_path / "campaigns.csv").write_text(text)

    with pytest.raises(ThemecastError, match=f"campaigns.csv.*{message}"):
        load(tmp_path / "campaigns.csv")


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"budget": 100}, "needs an `end` date"),
        ({"budget": 100, "end": "2025-02-01"}, "needs a `cost` or a `reward`"),
        ({"offer": "a", "offers": ["b"]}, "both an `offer` and `offers`"),
        ({"offers": ["Five", "five"]}, "offers: the name 'five' repeats 'Five'"),
        ({"formerly": "Flights"}, "formerly 'Flights', but that name belongs to 'flights'"),
        ({"weekdays": "Freitag"}, "'Freitag' is no day of the week"),
        ({"weekdays": [5]}, "'5' is no day of the week"),
        ({"minimum": 5, "quota": 4}, "`minimum` above its `quota`"),
        ({"start": "2025-02-01", "end": "2025-01-01"}, "`end` before its `start`"),
        ({"mandatory": True, "holdout": 0.1}, "cannot have a `holdout`"),
        ({"never_with": "flihgts"}, "Did you mean 'flights'"),
        ({"quota": True}, "give a number"),
        ({"holdout": 10}, "less than or equal to 1"),
    ],
)
def test_rules_that_cannot_hold_are_refused(rules, message):
    with pytest.raises(ThemecastError, match=message):
        load([campaign("stay", **rules), campaign("flights")])


def test_a_sheet_says_offers_fields_weekdays_and_former_names_as_the_settings_do(tmp_path):
    (tmp_path / "campaigns.csv").write_text(
        "name,theme,value,cost,reward,offers,fields,weekdays,formerly\n"
        'stay,STAY,10,0.02,1,"Plain (new), five (Reward: 5.00, cost=0.10; template: 007)",'
        '"subject: Hello, you; link: https://bank.example/a, template: 001",fri-Sun,"a; b"\n'
    )
    five = {"name": "five", "reward": 5, "cost": 0.1, "fields": {"template": "007"}}
    fields = {"subject": "Hello, you", "link": "https://bank.example/a", "template": "001"}
    rules = {"cost": 0.02, "reward": 1, "offers": ["Plain (new)", five], "fields": fields}
    rules |= {"weekdays": ["Sunday", "Saturdays", "FRIDAY"], "formerly": ["a", "b"]}

    [read] = load(tmp_path / "campaigns.csv")

    assert (read,) == load([campaign("stay", **rules)])
    assert [
        (o.name, str(o.cost.normalize()), o.reward, o.fields["template"]) for o in read.all_offers
    ] == [
        ("Plain (new)", "0.02", 1, "001"),
        ("five", "0.1", 5, "007"),
    ]


@pytest.mark.parametrize(
    "cell",
    [
        "five (reward: 5,50)",
        "five (reward: €5)",
        "five (rewrad: 5)",
        "five (reward 5)",
        "five (reward: 5",
        "five: reward=5",
    ],
)
def test_an_offer_whose_money_is_in_doubt_is_refused(tmp_path, cell):
    (tmp_path / "campaigns.csv").write_text(f'name,theme,value,offers\na,T,1,"{cell}"\n', "utf-8")

    with pytest.raises(ThemecastError, match="line 2: write offers like"):
        load(tmp_path / "campaigns.csv")


def test_a_sheet_reports_all_its_faults_at_once(tmp_path):
    (tmp_path / "campaigns.csv").write_text(
        "name,theme,value,channels,weekdays,never_with,quota\n"
        "a,T,,,,,\nb,T,1,emial,,a,\nB,T,1,,,,\nc,T,1,,Fryday,,\nd,T,1,,,,-\ne,T,ten,,,,\n"
    )

    with pytest.raises(ThemecastError) as raised:
        load(tmp_path / "campaigns.csv")

    assert sorted(re.findall(r"line (\d)", str(raised.value))) == list("234567")


def test_priority_comes_before_the_order_of_the_list():
    listed = [campaign("c"), campaign("b", priority=2), campaign("d"), campaign("a", priority=1)]

    assert [c.name for c in load(listed)] == ["a", "b", "c", "d"]


def test_themes_match_in_any_case_also_inside_a_condition():
    finder = ThemeFinder(["Hotels", "Men's Clothing"], forbidden=lambda theme: None)
    condition = """count_30d['hotels'] = 0 AND spend_90d[ "MEN'S CLOTHING" ] > 5"""

    spelt = finder.spell(Campaign(name="a", theme="HOTELS", value=1, eligibility=condition))

    assert spelt.theme == "Hotels"
    assert themes_in(spelt.eligibility) == ["Hotels", "Men's Clothing"]
