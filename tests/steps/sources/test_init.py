import pytest

from tests.ingest.helpers import load
from themecast.config.settings import load_settings
from themecast.config.transactions import TransactionSource
from themecast.errors import ThemecastError
from themecast.ingest.files import find_exports
from themecast.ingest.plan import plan_for
from themecast.ingest.transactions import FIELDS
from themecast.ingest.unused import suspects, unused_columns
from themecast.steps.sources.init import init

EXPORT = """Card statement
Booking date;Purchase date;Card holder;Payee;Merchant category;Amount (EUR);Type
18.03.2024;15.03.2024;007;Shop: "A" #1;5411;-1.234,50;online
18.03.2024;16.03.2024;008;Inn;7011;-80,00;chip
"""


def test_the_proposed_settings_load_the_export(tmp_path):
    (tmp_path / "march: 1.csv").write_text(EXPORT)
    init(tmp_path / "project", tmp_path / "march: 1.csv")
    conf = load_settings(tmp_path / "project" / "themecast.yaml")
    [first, _] = load(**conf.transactions.model_dump(exclude_unset=True)).rows
    assert (first["customer_id"], first["amount"], first["theme"]) == ("007", 1234.5, "Groceries")
    assert (first["timestamp"].day, first["known_at"].day, first["merchant"]) == (15, 18, "SHOP A")
    assert conf.transactions.date_format == "DD/MM/YYYY"
    assert "/workspace/" in (tmp_path / "project" / ".gitignore").read_text().splitlines()
    with pytest.raises(ThemecastError, match="exists already"):
        init(tmp_path / "project", tmp_path / "march: 1.csv")


@pytest.mark.parametrize(
    ("sides", "cells", "amounts"),
    [
        ("Debit,Credit", ["5.00,", ",2.00", ",3.00"], [5, -2, -3]),
        ("Credit Amount,Debit Amount", ["-,-5.00", "-,-6.00", "2.00,-"], [5, 6, -2]),
        ("Paid out,Paid in", ["5.00,"], [5]),
    ],
)
def test_separate_debit_and_credit_columns_are_proposed(tmp_path, sides, cells, amounts):
    lines = [f"client,date,mcc,{sides}", *[f"c,2024-03-15,5411,{pair}" for pair in cells]]
    (tmp_path / "a.csv").write_text("\n".join(lines) + "\n")
    init(tmp_path, tmp_path / "a.csv")
    source = load_settings(tmp_path / "themecast.yaml").transactions
    assert "credit" in source.columns
    assert load(**source.model_dump(exclude_unset=True))["amount"] == amounts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("client,date,amount,mcc\nc,03/04/2024,1,5411\n", "date_format"),
        (
            "client,date,amount,mcc\nc,2024-01-01 10:00:00 CST,1,5411\n",
            "line 2: timestamp .*CST",
        ),
        ("client,date,value,mcc\nc,2024-03-04,lots,5411\n", "amount is no number.*lots"),
        ("who,date,amount,mcc\nc,2024-03-04,1,5411\n", "no column 'customer_id'.*'who'"),
    ],
)
def test_what_init_cannot_tell_is_asked(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ThemecastError, match=f"(?s)will not run yet.*{message}"):
        init(tmp_path, tmp_path / "a.csv")
    assert load_settings(tmp_path / "themecast.yaml").transactions.columns["category"] == ("mcc",)


def proposed(tmp_path, header, *rows, answers=()):
    """The source that init writes for these further columns, and what it said."""
    lines = [f"client,date,mcc,{header}", *[f"c,2024-03-15,5411,{row}" for row in rows]]
    (tmp_path / "a.csv").write_text("\n".join(lines) + "\n")
    settings = tmp_path / "themecast.yaml"
    if answers:
        with pytest.raises(ThemecastError, match="will not run yet") as said:
            init(tmp_path, tmp_path / "a.csv")
        for answer in answers:
            with pytest.raises(ThemecastError, match="a question for you"):
                load_settings(settings)
            settings.write_text(settings.read_text().replace("???", answer, 1))
        return load_settings(settings).transactions, str(said.value)
    said = str(init(tmp_path, tmp_path / "a.csv"))
    return load_settings(settings).transactions, said


def amounts(source):
    return load(**source.model_dump(exclude_unset=True))["amount"]


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("amount,Dr/Cr", ["5,DR", "2,CR"], [5, -2]),
        ("amount,S/H", ["5,S", "6,S", "2,H"], [5, 6, -2]),
        ("amount,Kind", ["5,Purchase", "2,Refund"], [5, -2]),
        ("amount,Type", ["5,Debit", "-2,Credit"], [5, -2]),
        ("amount,Outcome", ["5,Approved", "900,Declined"], [5]),
        ("amount,x", ["5,settled", "900,voided"], [5]),
        ("amount,State,Country", ["5,OK,IN", "6,TX,IN"], [5, 6]),
        ("Balance amount,Fee amount,Net amount", ["900,1,5"], [5]),
        ("Amount,Currency,Billing Amount", ["4000,JPY,25", "7,EUR,7"], [25, 7]),
        ("Amount,Currency,Amount (GBP)", ["4000,JPY,21"], [21]),
        ("Foreign amount,Foreign currency,Amount", ["4000,JPY,25", ",,7"], [25, 7]),
        ("Orig Amt,Orig Ccy,Bill Amt,Bill Ccy", ["4000,JPY,25,EUR", "8,USD,7,EUR"], [25, 7]),
    ],
)
def test_what_is_sure_is_mapped(tmp_path, header, rows, expected):
    source, _ = proposed(tmp_path, header, *rows)

    assert amounts(source) == expected
    assert unused_columns([plan_for(find_exports(source)[0], source, FIELDS)]) == []


@pytest.mark.parametrize(
    ("header", "rows", "answers", "expected"),
    [
        ("amount,Type", ["5,Debit", "6,Debit", "7,Credit"], ["[]"], [5, 6, 7]),
        ("amount,Card type", ["5,Credit"], ["[]"], [5]),
        ("amount,Type", ["5,P", "6,R"], ["[]"], [5, 6]),
        ("amount,Entry", ["5,Card purchase", "6,Card refund"], ["[]"], [5, 6]),
        ("amount,Response code", ["5,00", "6,51"], ["[]"], [5, 6]),
        ("amount,Status", ["5,Posted", "6,Held back"], ["pending"], [5]),
        ("amount,Type", ["5,Sale", "6,Sale", "90,Payment", "2,Return"], ["ignore"], [5, 6, -2]),
        ("Amount,Local amount,Ccy", ["25,4000,JPY"], ["Amount", "[]"], [25]),
        ("Amount,Original currency", ["25,JPY", "7,EUR"], ["[]"], [25, 7]),
    ],
)
def test_the_settings_do_not_load_until_a_doubt_is_answered(
    tmp_path, header, rows, answers, expected
):
    source, _ = proposed(tmp_path, header, *rows, answers=answers)
    assert amounts(source) == expected


def test_every_column_that_is_left_out_is_listed(tmp_path):
    _, said = proposed(tmp_path, "amount,Branch,Marital status", "5,7,single")

    assert 'Left out: "Branch", "Marital status".' in said
    assert '"Marital status"' in (tmp_path / "themecast.yaml").read_text()


def test_ingest_names_unused_columns_that_may_change_the_money(tmp_path):
    header = "customer_id,timestamp,amount,category,Auth result,Ind,Unit,Branch"
    rows = ["c,2024-03-15,5,5411,00,D,EUR,C", "c,2024-03-15,5,5411,05,C,JPY,C"]
    (tmp_path / "a.csv").write_text("\n".join([header, *rows]))

    def found(**columns):
        source = TransactionSource(path=tmp_path / "a.csv", columns=columns)
        return suspects(plan_for(find_exports(source)[0], source, FIELDS))

    assert found() == [("Auth result", "status"), ("Ind", "direction"), ("Unit", "currency")]
    assert found(status=[], direction="Ind") == [("Unit", "currency")]


@pytest.mark.parametrize(("name", "clock"), [("Time", "19:30:05"), ("Txn time (UTC)", "193005")])
def test_a_time_of_day_is_joined_to_its_date(tmp_path, name, clock):
    source, _ = proposed(tmp_path, f"amount,{name}", f"5,{clock}")

    [moment] = load(**source.model_dump(exclude_unset=True))["timestamp"]
    assert f"{moment:%d %H:%M:%S}" == "15 19:30:05"
    assert source.timezone == ("UTC" if "UTC" in name else None)


def test_in_a_folder_that_cannot_hold_tables_it_asks_for_another(tmp_path):
    (folder := tmp_path / "#2 [new]").mkdir()

    source, said = proposed(folder, "amount", "5", answers=["/elsewhere"])

    assert "holds [ ]" in said and amounts(source) == [5]


def test_blank_rows_and_totals_raise_no_question(tmp_path):
    lines = ["client,date,mcc,amount,Status", "c,2024-03-15,5411,5,Posted", ",,,,", "Total,,,5,"]
    (tmp_path / "a.csv").write_text("\n".join(lines) + "\n\n")
    init(tmp_path, tmp_path / "a.csv")
    assert amounts(load_settings(tmp_path / "themecast.yaml").transactions) == [5]
