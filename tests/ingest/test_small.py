from datetime import date

import pandas as pd
import pytest

from themecast.config.sources import Source
from themecast.errors import ThemecastError
from themecast.ingest.fields import Field
from themecast.ingest.lists import read_list
from themecast.ingest.small import read_small_table

FIELDS = [
    Field("name", required=True),
    Field("quota", "integer"),
    Field("share", "number"),
    Field("start", "date", spellings=("from",)),
]


def test_typed_cells_with_their_places(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("Plan\nName;Quota;Share;From\na;1.200;5%;31.01.2024\n\nb;;0,5;\n")
    assert [(row.place, row.values) for row in read_small_table(path, FIELDS)] == [
        (
            f"{path}, line 3",
            {"name": "a", "quota": 1200, "share": 0.05, "start": date(2024, 1, 31)},
        ),
        (f"{path}, line 5", {"name": "b", "share": 0.5}),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,quota\na,2.5\n", r"line 2: quota is no whole number \('2\.5'\)"),
        ("name,quota\na,#N/A\n", "line 2: quota is no whole number"),
        ("name,quota\n,2\n", "line 2: name has no value"),
        ("name,qouta\na,2\n", "unknown column 'qouta'.*Did you mean 'quota'"),
    ],
)
def test_any_bad_cell_is_an_error(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(ThemecastError, match=message):
        read_small_table(tmp_path / "t.csv", FIELDS, others="refuse")


def test_a_broken_formula_is_no_blank(tmp_path):
    pd.DataFrame({"name": ["a"], "quota": ["#DIV/0!"]}).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(ThemecastError, match="row 2: quota is no whole number"):
        read_small_table(tmp_path / "t.xlsx", FIELDS)


def test_a_list_is_read_whole_or_refused(spark, tmp_path):
    fields = [Field("customer_id", "id", required=True), Field("email"), Field("sms")]
    source = Source(path=(path := tmp_path / "consent.csv"))
    path.write_text("Customer ID,Email\n007,yes\n\n8.0,\nTotal,2\n")
    assert read_list(spark, source, fields).collect() == [("007", "yes", None), ("8", None, None)]
    path.write_text("Customer ID,Email\n007,yes\n,no\n")
    with pytest.raises(ThemecastError, match="line 3: customer_id has no value"):
        read_list(spark, source, fields)


def test_one_error_names_every_bad_cell_of_every_file(tmp_path):
    (tmp_path / "a.csv").write_text("name,quota,share,colour\na,-,x,red\n,1.5,none,\nok,0500,,\n")
    (tmp_path / "b.csv").write_text("name,quota,from\nb,1.000,never\n")
    with pytest.raises(ThemecastError) as refusal:
        read_small_table(tmp_path, FIELDS, others="refuse")
    lines = str(refusal.value).splitlines()
    for fault in [
        *("line 2: quota may mean 0", "line 2: share is no number", "line 3: name has no value"),
        *("line 3: quota is no whole", "line 3: share may mean 0", "unknown column 'colour'"),
        *("line 2: '1.000' is ambiguous", "b.csv, line 2: start is no date"),
    ]:
        assert sum(fault in line for line in lines) == 1, fault

    faults = []
    rows = read_small_table(tmp_path, FIELDS, others="refuse", faults=faults)
    assert faults == lines and [row.values for row in rows] == [{"name": "ok", "quota": 500}]


def test_text_stays_as_typed(tmp_path):
    names = ["00123", "10.50", "1e3", "no", "-", "Total"]
    (tmp_path / "t.csv").write_text("name,quota\n" + "".join(f'{x},"1,000"\n' for x in names))
    rows = read_small_table(tmp_path, FIELDS)
    assert [row.values for row in rows] == [{"name": name, "quota": 1000} for name in names]
