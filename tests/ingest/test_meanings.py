from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ingest.helpers import HEADER
from themecast.config.transactions import TransactionSource
from themecast.errors import ThemecastError
from themecast.ingest.blocks import read_all
from themecast.ingest.files import find_exports
from themecast.ingest.guards import check_load
from themecast.ingest.labels import Labeller
from themecast.ingest.meanings import negative_debits
from themecast.ingest.plan import plan_for
from themecast.ingest.profiling import profile, run_here
from themecast.ingest.transactions import FIELDS, Feed
from themecast.ingest.watched import watched_fields


def line(amount, *more):
    return ",".join(["c,2024-03-15", str(amount), "5411,shop", *more])


@pytest.fixture(scope="module")
def amounts(tmp_path_factory):
    """What is stored of a file with one more column, once its signs and columns were judged."""
    path = tmp_path_factory.mktemp("meanings") / "export.csv"

    def read(column, rows, earlier=(), header=HEADER, **settings):
        path.write_text("\n".join([f"{header},{column}", *(line(*row) for row in rows), ""]))
        source = TransactionSource(path=path, **settings)
        [export], feed = find_exports(source), Feed(source, Labeller.of("builtin"))
        fields = [*FIELDS, *watched_fields([plan_for(export, source, FIELDS)])]
        profiled = profile(
            [plan_for(export, source, fields)], partial(run_here, inspect=feed.inspect)
        )
        check_load(profiled, source, None)
        feed = replace(feed, negative_debits=negative_debits(profiled, earlier, source.spending))
        plan = profiled[0].plan
        batches = feed.accepted({export.name: 0}, plan, ("", 0), read_all(plan))
        return [amount for batch in batches for amount in batch["amount"].to_pylist()]

    return read


def test_only_completed_rows_are_purchases(read):
    words = "Settled", "PENDING", "Declined - no funds", "cancelled", "00", "05"
    lines = [line(n, word) for n, word in enumerate(words, 1)] + [line("", "failed")]
    own = {"00": "completed", "05": "declined"}
    loaded = read(*lines, header=f"{HEADER},Status", statuses=own)
    assert (loaded["amount"], loaded.counts["skipped"]) == ([1, 5], 5)


@pytest.mark.parametrize(("word", "fix"), [("refunded", "under `statuses`"), ("", '"": completed')])
def test_an_unknown_status_is_rejected_until_it_is_mapped(read, word, fix):
    load = partial(read, line(1, word), header=f"{HEADER},status")
    with pytest.raises(ThemecastError, match=fix):
        load()
    assert load(statuses={word: "completed"})["amount"] == [1]
    assert load(columns={"status": []})["amount"] == [1]


def test_direction_words_can_be_mapped(amounts):
    rows = [(1, "1"), (2, "-1"), (3, "Transfer"), (4, "Haben")]
    with pytest.raises(ThemecastError, match="under `directions`"):
        amounts("direction", rows)
    own = {1: "debit", -1: "credit", "TRANSFER": "ignore"}
    assert amounts("direction", rows, directions=own) == [1, -2, -4]


@given(
    st.lists(st.sampled_from(["refund", "reversal", "purchase"]), max_size=8),
    st.sampled_from([(1, 1), (1, -1), (-1, 1)]),
)
def test_each_way_of_signing_gives_the_same_amounts(amounts, kinds, signs):
    debit, credit = signs
    written = {"purchase": (debit, "D"), "reversal": (-debit, "D"), "refund": (credit, "C")}
    kinds = ["purchase"] * (kinds.count("reversal") + 1) + kinds
    rows = [(n * written[kind][0], written[kind][1]) for n, kind in enumerate(kinds, 1)]
    expected = [n if kind == "purchase" else -n for n, kind in enumerate(kinds, 1)]
    assert amounts("direction", rows) == expected


def test_a_file_with_few_debits_is_signed_like_its_feed(amounts):
    assert amounts("direction", [(-8, "D")], earlier=[{"positive_debits": 50}]) == [-8]
    assert amounts("direction", [(8, "D")], earlier=[{"negative_debits": 50}]) == [-8]
    assert amounts("direction", [(8, "D"), (-8, "D")]) == [8, -8]


def test_cr_and_dr_keep_their_meaning(read, amounts):
    lines = line(-1), line("2.00 CR"), line("3.00 DR"), line(4)
    assert read(*lines, spending="negative")["amount"] == [1, -2, 3, -4]
    with pytest.raises(ThemecastError, match="sign and the direction disagree"):
        amounts("direction", [("2.00 CR", "D")])


@pytest.mark.parametrize(
    ("column", "kind", "usual", "odd", "mapped"),
    [
        ("State", "status", "APPROVED", "DENIED", [1, 1]),
        ("Dr/Cr", "direction", "Dr", "Cr", [1, 1, -2]),
        ("Ccy", "currency", "EUR", "JPY", [1, 1, 1]),
    ],
)
def test_an_unread_column_stops_a_load_only_where_it_would_change_the_money(
    amounts, column, kind, usual, odd, mapped
):
    rows = [(1, usual), (1, usual), (2, odd)]
    assert amounts(column, rows[:2]) == [1, 1]
    with pytest.raises(ThemecastError, match=f"{column!r} is not read.*`{kind}: "):
        amounts(column, rows)
    assert amounts(column, rows, columns={kind: []}) == [1, 1, 2]
    rates = {"currency": "EUR", "exchange_rates": {"JPY": 0.5}}
    assert amounts(column, rows, columns={kind: column}, **rates) == mapped


def test_a_billed_amount_is_in_one_currency_whatever_was_paid(amounts):
    header, columns = HEADER.replace("amount", "Billed Amount"), {"amount": "Billed Amount"}
    assert amounts("Ccy", [(1, "EUR"), (2, "JPY")], header=header, columns=columns) == [1, 2]


def test_a_currency_that_is_named_only_where_foreign_is_not_added_to_the_rest(amounts):
    rows = [(1, ""), (200, "JPY")]
    with pytest.raises(ThemecastError, match="1 amounts are in JPY and 1 name no currency"):
        amounts("currency", rows)
    assert amounts("currency", rows, currency="EUR", exchange_rates={"JPY": 0.01}) == [1, 2]
    with pytest.raises(ThemecastError, match="not that of the `currency` column"):
        amounts("currency", [("200 JPY", "EUR")])


def test_card_numbers_are_masked_and_ids_stay_distinct(read):
    cards = "4012888888881881", "5555555555554444"
    lines = [f"c,2024-03-15,1,{card},TOP UP {card},{card}/1" for card in cards]
    loaded = read(*lines, header=f"{HEADER},transaction_id")
    assert not any(card[:10] in str(loaded.rows) for card in cards)
    assert len(set(loaded["transaction_id"])) == 2


@pytest.mark.parametrize(
    ("column", "usual", "odd"), [("Response Code", "00", "51"), ("Is Refund", "", "Y")]
)
def test_an_unread_column_of_unknown_codes_stops_a_load_where_they_differ(
    amounts, column, usual, odd
):
    assert amounts(column, [(1, usual), (2, usual)]) == [1, 2]
    with pytest.raises(ThemecastError, match=f"{column!r} is not read, but tells rows apart"):
        amounts(column, [(1, usual), (2, odd)])
