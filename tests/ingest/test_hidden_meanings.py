"""Scales, times and rows that hide in another column, a heading or a quote."""

import pytest

from tests.ingest.helpers import HEADER, load
from tests.ingest.test_misreadings import ROW, written
from tests.steps.sources.test_init import amounts, proposed
from themecast.config.transactions import TransactionSource
from themecast.errors import ThemecastError
from themecast.ingest.files import find_exports
from themecast.ingest.labels import Labeller
from themecast.ingest.plan import plan_for
from themecast.ingest.profiling import profile, run_here
from themecast.ingest.transactions import FIELDS, Feed
from themecast.ingest.watched import check_watched, watched_fields


def check_unread(path, **settings):
    source = TransactionSource(path=path, **settings)
    [export] = find_exports(source)
    plan = plan_for(export, source, [*FIELDS, *watched_fields([plan_for(export, source, FIELDS)])])
    inspect = Feed(source, Labeller.of("builtin")).inspect
    check_watched(profile([plan], lambda plans: run_here(plans, inspect)), source)


def times(loaded):
    return [f"{time:%m-%d %H:%M}" for time in loaded["timestamp"]]


@pytest.mark.parametrize("name", ["Amount Cents", "amount_minor", "AMT_PENCE", "amountInCents"])
def test_minor_units_are_scaled_or_refused(tmp_path, name):
    source, _ = proposed(tmp_path, name, "1050", "200", "-7")
    assert list(map(float, amounts(source))) == [10.5, 2, -0.07]
    with pytest.raises(ThemecastError, match="amount_decimals"):
        amounts(source.model_copy(update={"amount_decimals": None}))
    assert amounts(source.model_copy(update={"amount_decimals": 0})) == [1050, 200, -7]


def test_each_currency_has_its_own_minor_unit(tmp_path):
    rows = [f"a,2024-03-15,1000,5411,x,{code}" for code in ("978", "392", "KWD")]
    path = written(tmp_path, f"{HEADER},currency", *rows)
    rates = {"JPY": 0.01, "KWD": 3}
    loaded = load(path, amount_decimals="currency", currency="EUR", exchange_rates=rates)
    assert loaded["amount"] == [10, 10, 3]


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("Time,AM/PM", ["7:30,PM", "12:05,AM", "9:00,"], ["19:30", "00:05", "09:00"]),
        ("Time,Period", ["7,pm", "7,am"], ["19:00", "07:00"]),
        ("Time,Time Zone", ["10:00,Asia/Tokyo", "10:00,EST"], ["01:00", "15:00"]),
        ("Time,Offset", ["10:00,+01:00", "10:00,-05:00"], ["09:00", "15:00"]),
        ("Time,AM/PM,UTC Offset", ["7:30,P,5.5", "7:30,A,-5"], ["14:00", "12:30"]),
    ],
)
def test_a_column_completes_the_time(tmp_path, header, rows, expected):
    source, _ = proposed(tmp_path, f"amount,{header}", *[f"5,{row}" for row in rows])
    assert times(load(**source.model_dump(exclude_unset=True))) == [f"03-15 {x}" for x in expected]
    with pytest.raises(ThemecastError, match=r"would change the time.*add `(am_pm|time_zone): "):
        check_unread(
            source.path,
            columns={
                name: theirs
                for name, theirs in source.columns.items()
                if name not in ("am_pm", "time_zone")
            },
        )


def test_a_zone_moves_only_times_that_state_none(tmp_path):
    cells = ["2024-03-15 10:00", "2024-03-15T10:00Z", "2024-03-15"]
    rows = [f"a,{cell},5,5411,x,CET" for cell in cells]
    path = written(tmp_path, f"{HEADER},TZ", *rows, f"a,{cells[0]},5,5411,x,-300")
    loaded = load(path, columns={"time_zone": "TZ"}, max_rejected=1)
    assert times(loaded) == ["03-15 09:00", "03-15 10:00", "03-15 00:00"]
    assert "line 5: time_zone is unknown" in loaded.faults[0]
    check_unread(path, timezone="Europe/Paris")
    check_unread(path, columns={"time_zone": []})


def test_a_column_without_a_heading_goes_by_its_place(tmp_path):
    header = "customer_id,timestamp,amount,,category,"
    rows = ["a,2024-03-15,5,DR,5411,", "a,2024-03-15,6,DR,5411", header, "a,2024-03-15,2,CR,5411,"]
    path = written(tmp_path, header, *rows)
    assert load(path, columns={"direction": "column 4"})["amount"] == [5, 6, -2]
    with pytest.raises(ThemecastError, match="add `direction: 'column 4'`"):
        check_unread(written(tmp_path, header, rows[0], rows[-1]))
    source, _ = proposed(tmp_path, "amount,", "5,DR", "2,CR", answers=["column 5"])
    assert amounts(source) == [5, -2]


@pytest.mark.parametrize(
    ("column", "cells", "asked", "refused"),
    [("State", "AD", "columns.status", "status"), ("Unit", ["392", "978"], "mixed", "currency")],
)
def test_short_codes_stop_a_load(tmp_path, column, cells, asked, refused):
    with pytest.raises(ThemecastError, match=f"add `{refused}: "):
        check_unread(written(tmp_path, f"{HEADER},{column}", *[f"{ROW},{x}" for x in cells]))
    with pytest.raises(ThemecastError, match=asked):
        proposed(tmp_path, f"amount,{column}", *[f"5,{cell}" for cell in cells])


def test_a_column_named_charged_may_be_the_billed_amount(tmp_path):
    source, _ = proposed(tmp_path, "Amount,Charged", "4000,25", "7,7", answers=["Charged"])
    assert amounts(source) == [25, 7]


def test_columns_that_only_resemble_these_raise_no_question(tmp_path):
    header = "Cost Center Amount,State,Unit,Zone,Charged,"
    source, said = proposed(tmp_path, header, "5,AL,101,North,1,", "6,DE,978,WEST,0,")
    assert amounts(source) == [5, 6]
    assert 'Left out: "State", "Unit", "Zone", "Charged".' in said


@pytest.mark.parametrize("date_format", ["%Y-%d-%m", "YYYY-DD-MM HH:mm"])
def test_a_day_that_follows_the_year_is_not_read_as_iso(tmp_path, date_format):
    cells = ["2024-05-03T10:00:00", "2024-05-03 10:00", "2024/05/03T10:00Z", "20240503T100000"]
    path = written(tmp_path, HEADER, *[f"a,{cell},5,5411,x" for cell in cells])
    assert times(load(path, date_format=date_format)) == ["03-05 10:00"] * 4


@pytest.mark.parametrize("between", [0, 3])
def test_two_stray_quotes_hide_no_rows(tmp_path, between):
    rows = ['b,2024-03-15,1,5411,"Big', *[ROW] * between, 'c,2024-03-16,2.25,5411,Pizza 12"']
    loaded = load(written(tmp_path, HEADER, *rows), max_rejected=1)
    assert loaded["amount"] == [10.5] * between + [2.25]
    assert "line 2: a stray quote" in loaded.faults[0]


def test_an_address_on_two_lines_is_one_cell(tmp_path):
    path = written(tmp_path, HEADER, 'b,2024-03-15,1,5411,"Inn', 'Unit 4, 12, High St, Ely, UK"')
    assert load(path).counts == {"read": 1, "good": 1, "rejected": 0, "skipped": 0}


def test_a_count_that_touches_its_letter_is_checked(tmp_path):
    assert load(written(tmp_path, HEADER, ROW, ROW, ROW, "T000000003")).counts["skipped"] == 1
    with pytest.raises(ThemecastError, match="counts 3 rows, and there are 2"):
        load(written(tmp_path, HEADER, ROW, ROW, "T000000003"))
    ids = written(tmp_path, HEADER, "T000000001,2024-03-15,1,5411,x", "T000000001")
    assert load(ids, max_rejected=1).counts["rejected"] == 1
