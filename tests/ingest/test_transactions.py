from decimal import Decimal

import pyarrow as pa
import pytest

from tests.ingest.helpers import HEADER
from themecast.errors import ThemecastError
from themecast.ingest import ids
from themecast.ingest.records import from_batches

GOOD = "c,2024-03-15,5.00,5411,shop"
CARD = "4111111111111111"


def test_every_row_is_good_rejected_or_skipped(read):
    loaded = read(
        GOOD,
        "",
        ",,99.00,,",
        "c Total,,12.00,,",
        ",2024-03-15,1,5411,x",
        "c,2024-02-30,1,5411,TOTAL",
        "c,2024-03-15,lots,5411,x",
        "c,2024-03-15,1,5411,Shop, The",
        "c,2024-03-15,1",
        '1.23457E+15,2024-03-15,1,5411,12" pizza',
        'c,2024-03-15,1,5411,"open',
        GOOD,
        max_rejected=1,
    )
    assert loaded.counts == {"read": 12, "good": 2, "rejected": 7, "skipped": 3}
    assert sorted(fault.split(", line ")[1] for fault in loaded.faults) == [
        "10: the row has fewer cells than the header",
        "11: customer_id was rounded by a spreadsheet; export it as text",
        "12: a quote is never closed",
        "6: customer_id has no value",
        "7: timestamp is no date from 1970 to 2099 ('2024-02-30')",
        "8: amount is no number ('lots')",
        "9: the row has more cells than the header",
    ]


def test_one_reject_in_a_hundred_passes_and_more_stop_the_load(read):
    assert read(*[GOOD] * 99, "c,never,1,5411,x").counts["rejected"] == 1
    with pytest.raises(ThemecastError, match=r"(?s)1 of 99 rows.*nothing was loaded.*line 100"):
        read(*[GOOD] * 98, "c,never,1,5411,x")


@pytest.mark.parametrize("card", [CARD, "4111 1111 1111 1111", "3782-822463-10005"])
def test_card_numbers_are_refused_and_never_echoed(read, card):
    line = f"{card},2024-03-15,1,5411,x"
    with pytest.raises(ThemecastError, match="full card numbers") as refusal:
        read(line, max_rejected=1)
    one_among_many = read(GOOD, GOOD, line, f"c,{card},1,5411,x", max_rejected=1)
    assert one_among_many["customer_id"] == ["c", "c"]
    assert card[-7:] not in f"{refusal.value} {one_among_many.faults}"
    assert read(line, ids_are_tokens=True)["customer_id"] == [card]


def test_sixteen_digit_ids_load_though_one_in_ten_passes_for_a_card(read):
    customers = [str(int(CARD) + n) for n in range(30)]
    assert read(*[f"{c},2024-03-15,1,5411,x" for c in customers])["customer_id"] == customers


def test_ids_keep_leading_zeros_and_lose_a_spreadsheets_formatting(read):
    lines = [f"{c},2024-03-15,1,5411,x" for c in ("007", "7.0", '"1,007"', "7.000")]
    assert read(*lines)["customer_id"] == ["007", "7", "1007", "7.000"]


def test_negative_spending_is_refused_until_it_is_declared(read):
    lines = [f"c,2024-03-15,{amount},5411,x" for amount in (-5, -6, 2)]
    with pytest.raises(ThemecastError, match="spending: negative"):
        read(*lines)
    assert read(*lines, spending="negative")["amount"] == [5, 6, -2]


def test_a_direction_column_gives_the_sign(read):
    loaded = read(f"{GOOD},Debit", f"{GOOD},CR", header=f"{HEADER},direction")
    assert loaded["amount"] == [5, -5]


@pytest.mark.parametrize(("sign", "spending"), [("", None), ("-", "negative")])
def test_a_credit_column_holds_refunds(read, sign, spending):
    cells = [(f"{sign}5", ""), (f"{sign}6", "0.00"), ("", "1"), ("0", "-2"), ("-", "3 €")]
    cells += [("", ""), (f"{sign}7", "4"), ("", "some")]
    lines = [f"c,2024-03-15,{debit},5411,x,{credit}" for debit, credit in cells]
    loaded = read(*lines, header=f"{HEADER},Credit", spending=spending, max_rejected=1)
    assert loaded["amount"] == [5, 6, -1, -2, -3]
    assert loaded["currency"][-1] == "EUR"
    assert sorted(fault.split(", line ")[1] for fault in loaded.faults) == [
        "7: amount has no value",
        "8: amount and credit both have a value ('4')",
        "9: credit is no number ('some')",
    ]


@pytest.mark.parametrize(
    ("header", "lines"),
    [
        (f"{HEADER},currency", [f"{GOOD},usd", f"{GOOD},EUR"]),
        (HEADER, [GOOD.replace("5.00", "$5"), GOOD.replace("5.00", "5 €")]),
    ],
)
def test_mixed_currencies_are_refused_or_converted(read, header, lines):
    with pytest.raises(ThemecastError, match="mixed currencies"):
        read(*lines, header=header)
    with pytest.raises(ThemecastError, match="line 3: currency EUR is not USD"):
        read(*lines, header=header, currency="USD")
    loaded = read(*lines, header=header, currency="USD", exchange_rates={"eur": 1.1})
    assert loaded["amount"] == [5, Decimal("5.5")]
    assert (loaded["currency"], loaded["converted_from"]) == (["USD"] * 2, [None, "5 EUR"])


def test_known_at_is_never_before_the_purchase(read):
    loaded = read(f"{GOOD},2024-03-18", f"{GOOD},2024-03-01", header=f"{HEADER},known_at")
    assert [moment.day for moment in loaded["known_at"]] == [18, 15]


@pytest.mark.parametrize(("second", "repeats"), [("42", True), ("042", False)])
def test_a_repeated_id_is_found_among_ids_of_other_lengths(second, repeats):
    columns = [str(n) for n in range(5000)], ["an id that is a good deal longer", second]
    chunks = from_batches(pa.record_batch({"transaction_id": column}) for column in columns)
    buckets = pa.Table.from_batches(ids.hash_buckets(None, ("", 0), chunks))
    gathered = buckets.group_by("bucket").aggregate([("hashes", "list")])
    batches = gathered.rename_columns(["bucket", "hashes"]).to_batches()
    assert bool(list(ids.repeats_in(iter(batches)))) == repeats
