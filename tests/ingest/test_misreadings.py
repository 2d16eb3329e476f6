"""Exports whose money or times are easily misread, each as a bank might send it."""

import pytest

from tests.ingest.helpers import HEADER, load
from tests.steps.sources.test_init import amounts, proposed
from themecast.config.transactions import TransactionSource
from themecast.errors import ThemecastError
from themecast.ingest.files import find_exports
from themecast.ingest.labels import Labeller
from themecast.ingest.plan import plan_for
from themecast.ingest.profiling import profile, run_here
from themecast.ingest.transactions import FIELDS, Feed
from themecast.ingest.watched import check_watched, watched_fields

ROW = "a,2024-03-15,10.50,5411,x"
MARKED = [
    ("status", "Success", "true", "false"),
    ("status", "Settled", "Y", "N"),
    ("status", "Action Code", "000", "116"),
    ("status", "Errors?", "", "Bad PIN"),
    ("status", "Disposition", "APPR", "DECL"),
    ("status", "Etat", "Accepté", "Refusé"),
    ("direction", "Refund", "N", "Y"),
    ("direction", "Refund?", "0", "1"),
    ("direction", "Ind", "", "CR"),
    ("direction", "Tipo", "Compra", "Estorno"),
    ("direction", "Processing Code", "000000", "200000"),
]


def written(tmp_path, *lines):
    (tmp_path / "a.csv").write_text("\n".join(lines) + "\n")
    return tmp_path / "a.csv"


@pytest.mark.parametrize(("role", "column", "usual", "odd"), MARKED)
def test_a_flag_or_a_code_is_asked_about_and_stops_a_load(tmp_path, role, column, usual, odd):
    path = written(tmp_path, f"{HEADER},{column}", f"{ROW},{usual}", f"{ROW},{odd}")
    source = TransactionSource(path=path)
    [export] = find_exports(source)
    plan = plan_for(export, source, [*FIELDS, *watched_fields([plan_for(export, source, FIELDS)])])
    inspect = Feed(source, Labeller.of("builtin")).inspect
    with pytest.raises(ThemecastError, match=f"add `{role}: "):
        check_watched(profile([plan], lambda plans: run_here(plans, inspect)), source)
    with pytest.raises(ThemecastError, match=f"columns.{role}: "):
        proposed(tmp_path, f"amount,{column}", f"5,{usual}", f"6,{odd}")


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("Purchase Amount,Refund Amount", ["5.00,0", "0,2.00"], [5, -2]),
        ("Charges,Refunds", ["5.00,", ",2.00"], [5, -2]),
        ("Amount,Refund Amount", ["5.00,0", "6.00,2.00"], [5, 6]),
        ("Amount,Memo", ["5.00,incoming", "6.00,lunch"], [5, 6]),
    ],
)
def test_a_column_of_refunds_is_read_where_they_have_their_own_rows(
    tmp_path, header, rows, expected
):
    assert amounts(proposed(tmp_path, header, *rows)[0]) == expected


def test_a_column_with_one_zone_is_the_feeds_zone(tmp_path):
    source, _ = proposed(tmp_path, "amount,Time,Time Zone", "5,10:00,Asia/Tokyo")
    assert source.timezone == "Asia/Tokyo"


def test_a_foreign_unit_among_bare_amounts_needs_a_rate(tmp_path):
    path = written(tmp_path, HEADER, ROW, ROW, "b,2024-03-15,9000 JPY,5411,x")
    with pytest.raises(ThemecastError, match="1 amounts are in JPY and 2 name no currency"):
        load(path)
    assert load(path, currency="EUR", exchange_rates={"JPY": 0.01})["amount"] == [10.5, 10.5, 90]
    assert len(load(written(tmp_path, HEADER, "b,2024-03-15,$9,5411,x", ROW, ROW)).rows) == 3


def test_a_split_amount_does_not_pass_for_a_trailing_separator(tmp_path):
    path = written(tmp_path, HEADER, ROW, f"{ROW},", "b,2024-03-15,2,300.00,7011,", ROW)
    loaded = load(path, max_rejected=0.5)
    assert loaded["amount"] == [10.5] * 3
    assert "line 4: the row has more cells" in loaded.faults[0]


def test_a_second_header_in_other_words_refuses_the_file(tmp_path):
    second = ["Client,Date,MCC,Value,Shop", "b,2024-03-16,5411,5.00,y"]
    with pytest.raises(ThemecastError, match="line 202 is a second header"):
        load(written(tmp_path, HEADER, *[ROW] * 200, *second))


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("Hour", ["9", "17"], ["09:00", "17:00"]),
        ("Hour", ["9", "1730"], ["00:09", "17:30"]),
        ("Uhrzeit", ["09:30 Uhr", "9:45 Uhr"], ["09:30", "09:45"]),
    ],
)
def test_hours_of_the_day(tmp_path, column, cells, expected):
    path = written(tmp_path, f"{HEADER},{column}", *[f"{ROW},{cell}" for cell in cells])
    times = load(path, columns={"timestamp": f"timestamp + {column}"})["timestamp"]
    assert [f"{time:%H:%M}" for time in times] == expected


@pytest.mark.parametrize("last", ["Total Debits,,10.50,,", "CTL,1,10.50"])
def test_more_kinds_of_last_line_are_skipped(tmp_path, last):
    assert load(written(tmp_path, HEADER, ROW, last)).counts["skipped"] == 1
