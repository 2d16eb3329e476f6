import pyarrow as pa
import pytest

from tests.allocation.world import bundles, campaign, night, rulebook
from tests.ingest.said import CHANNELS, said
from themecast.config.lists import SuppressionSource
from themecast.errors import ThemecastError
from themecast.ingest.loose_ids import loose
from themecast.ingest.suppression import CampaignCells, SuppressionReader, known_names

NAMES = ["hotel-cashback", "all-inclusive", "eat, drink"]
OTHERS = {
    "other_campaigns": "ended",
    "renamed": {"Hotel offer": "Hotel Cashback", "lost": "nowhere"},
}


@pytest.fixture
def stop(tmp_path):
    def write(text, **settings):
        (tmp_path / "stop.csv").write_text(text)
        source = SuppressionSource(path=tmp_path / "stop.csv", **settings)
        return SuppressionReader(source, CHANNELS, NAMES)

    return write


def test_each_cell_closes_the_campaigns_that_it_means(stop):
    every = ["", "NULL", "n/a", "#N/A", "*", "-", ";", "ALL", "All campaigns", "ended; *"]
    left_open = {cell: [] for cell in every} | {
        "Hotel Cashback": NAMES[1:],
        "All Inclusive": [NAMES[0], NAMES[2]],
        "Eat, drink": NAMES[:2],
        "hotel_cashback; all-inclusive;": NAMES[2:],
        "ended": NAMES,
        "hotel-offer": NAMES[1:],
    }
    text = "".join(f'{row},"{cell}"\n' for row, cell in enumerate(left_open))

    rows = said(stop(f"customer_id,campaign\n{text}", **OTHERS), "stopped", "campaigns")

    suppressed = {int(row): [""] if is_stopped else names for row, is_stopped, names in rows}
    book = rulebook([campaign(name) for name in NAMES], caps={"per_day": 3})
    planned = night(book, [[0.5] * 3] * len(rows), suppressed=suppressed)
    assert bundles(planned) == list(left_open.values())


def test_a_cell_that_is_both_a_name_and_a_list_counts_as_both():
    assert sorted(CampaignCells(["a", "b", "ab"]).meaning("a; b")) == ["a", "ab", "b"]


@pytest.mark.parametrize(
    ("current", "known"),
    [(["b"], {"a", "b", "old"}), (["a", "B"], {"a", "b", "B"}), (["a", "new"], {"a", "new"})],
)
def test_a_former_name_is_known_only_if_no_campaign_can_have_taken_its_place(current, known):
    decided = pa.table({"as_of": [1, 1, 2, 2], "campaign": ["old", "b", "a", "b"]})

    assert set(known_names(current, decided)) == known


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("hotel-cashbak", "3: there is no campaign 'hotel-cashbak'. Did you mean 'hotel-cashback'"),
        ("ended; mailer", "no campaign 'mailer'.*other_campaigns"),
        ("lost", "no campaign 'nowhere'"),
        ("Allotments", "no campaign 'Allotments'"),
        ("4111111111111111", r"no campaign '\*{16}'"),
    ],
)
def test_an_unknown_campaign_is_refused_with_its_line(stop, cell, message):
    with pytest.raises(ThemecastError, match=message):
        said(stop(f"customer_id,campaign\na,ended\nb,{cell}\nc,\n", **OTHERS))


def test_ids_that_look_like_totals_are_ids(stop):
    ids = ["TOTAL7", "Sum", "Wei Sum", "19-TOTAL"]

    assert said(stop("\n".join(["customer_id", *ids, ""]))) == [(name,) for name in ids]


def test_a_column_of_flags_is_refused_until_the_settings_say_what_it_is(stop):
    text = "customer_id,no_mail\na,1\nb,0\nc,\n"

    with pytest.raises(ThemecastError, match=r'(?s)opt_outs.*other_columns: \["no_mail"\]'):
        said(stop(text))
    assert said(stop(text, other_columns="no_mail"), "stopped") == [(c, True) for c in "abc"]
    assert said(stop(text, opt_outs="no_mail"), "stopped") == [(c, c == "a") for c in "abc"]
    assert said(stop(text, opt_outs={"push": "no_mail"}), "stopped", "refused") == [
        (c, False, 0b010 * (c == "a")) for c in "abc"
    ]


def test_what_comes_along_unseen_with_a_pasted_id_does_not_defeat_it(stop):
    rows = said(stop("customer_id\n\u202a0701\u202c\n07\u200701\n\u20600701\n07\xad01\n"))

    assert [loose(name) for (name,) in rows] == ["701"] * 4
