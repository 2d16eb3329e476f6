import hashlib
import random
import uuid

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from themecast.ingest.cards import card_numbers, ids_without_cards, without_cards
from themecast.ingest.text import mask

VISA, AMEX = "4012888888881881", "371449635398431"


def completed(digits):
    """With the check digit of ISO/IEC 7812."""
    total = sum(sum(divmod(int(d) * (2 - at % 2), 10)) for at, d in enumerate(reversed(digits)))
    return digits + str(-total % 10)


def stored(text):
    return without_cards(pa.array([None, text, "short"])).to_pylist()[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"TOP UP {VISA} THANKS", "TOP UP **************** THANKS"),
        (f"REF{AMEX}/2", "REF***************/2"),
        ("TILL 2031 4012 8888 8888 1881 12/29", "TILL 2031 **** **** **** **** 12/29"),
        ("4012.8888.8888.1881", "****.****.****.****"),
        ("é 3714-496353-98431", "é ****-******-*****"),
        (f"000{VISA} and {AMEX}", "000**************** and ***************"),
        ("ORDER 4012888888881882", "ORDER 4012888888881882"),
        (completed("202403150000017"), completed("202403150000017")),
    ],
)
def test_valid_card_numbers_are_starred_and_other_numbers_stay(text, expected):
    assert stored(text) == expected


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.from_regex(r"[45][0-9]{14}", fullmatch=True),
    st.sampled_from(["", " ", "-", ".", " - "]),
    st.text("ab #'é", max_size=5),
    st.from_regex(r"|[a-]|[ -][0-9]{1,2}x", fullmatch=True),
)
def test_no_spelling_of_a_card_survives(digits, gap, before, after):
    card = gap.join(completed(digits)[at : at + 4] for at in range(0, 16, 4))
    text = before + card + after

    assert card not in stored(text) and card not in mask(text)
    assert stored(stored(text)) == stored(text)
    assert card_numbers(pa.array([text, "c1"]))[0].tolist() == [True, False]


def test_masked_ids_stay_distinct_and_are_not_masked_again():
    ids = [f"{VISA}-1", f"{VISA}-2", f"{completed('555555555555444')}-1", "T-9", None]

    masked = ids_without_cards(pa.array(ids))

    assert len(set(masked.to_pylist())) == 5 and masked.to_pylist()[3:] == ids[3:]
    assert masked[0].as_py().startswith("****************-1#")
    assert ids_without_cards(masked) == masked
    assert ids_without_cards(pa.array(ids[1:2]))[0] == masked[1]


def test_uuids_and_hashes_are_never_taken_for_cards():
    rng = random.Random(0)
    ids = [str(uuid.UUID(int=rng.getrandbits(128), version=4)) for _ in range(20_000)]
    hashes = [hashlib.sha256(name.encode()).hexdigest() for name in ids]
    ids = pa.array(ids + hashes[:5000] + [digest[:24] for digest in hashes] + [f"{AMEX}e"])

    assert ids_without_cards(ids) == ids and card_numbers(ids)[1:] == (0, 0)


@pytest.mark.parametrize(
    "wrapped", ['="{}"', "'{}", "00{}", "PAN:{}", "{}_02", "[{}]", "DE-{}-X", "{}01", "77{}"]
)
def test_an_id_is_a_card_number_however_it_is_wrapped(wrapped):
    ids = [wrapped.format(completed(f"4000123456{n:05}")) for n in range(0, 600, 100)]
    is_card, passed, failed = card_numbers(pa.array(ids))
    assert is_card.all() and (passed, failed) == (6, 0)


def test_long_serial_numbers_pass_only_by_chance():
    assert card_numbers(pa.array([f"K{400012345600000000 + n}" for n in range(1000)]))[1] == 100
