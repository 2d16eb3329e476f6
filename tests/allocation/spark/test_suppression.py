import pyarrow as pa
import pytest

from tests.allocation.world import bundles, campaign, night, rulebook
from themecast.allocation.spark.suppression import FIELDS, CampaignCells, known_names
from themecast.config.lists import SuppressionSource
from themecast.errors import ThemecastError
from themecast.ingest.files import find_exports
from themecast.ingest.plan import plan_for
from themecast.ingest.survey import run_here, survey

NAMES = ["hotel-cashback", "all-inclusive", "eat, drink"]
CELLS = CampaignCells([*NAMES, "ended"], {"Hotel offer": "Hotel Cashback", "lost": "nowhere"})


def test_each_cell_closes_the_campaigns_that_it_means():
    every = [None, "NULL", "n/a", "#N/A", "*", "-", ";", "ALL", "All campaigns", "ended; *"]
    left_open = {cell: [] for cell in every} | {
        "Hotel Cashback": NAMES[1:],
        "All Inclusive": [NAMES[0], NAMES[2]],
        "Eat, drink": NAMES[:2],
        "hotel_cashback; all-inclusive;": NAMES[2:],
        "ended": NAMES,
        "hotel-offer": NAMES[1:],
    }
    ids = [str(row) for row in range(len(left_open))]

    [rows] = CELLS.resolve([pa.record_batch({"customer_id": ids, "campaign": list(left_open)})])

    suppressed = {int(customer): [] for customer in ids}
    for row in rows.to_pylist():
        suppressed[int(row["customer_id"])].append(row["campaign"])
    book = rulebook([campaign(name) for name in NAMES], caps={"per_day": 3})
    planned = night(book, [[0.5] * 3] * len(ids), suppressed=suppressed)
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
def test_an_unknown_campaign_is_refused_with_its_line(tmp_path, cell, message):
    (tmp_path / "stop.csv").write_text(f"customer_id,campaign\na,ended\nb,{cell}\nc,\n")
    source = SuppressionSource(path=tmp_path / "stop.csv")
    plans = [plan_for(export, source, FIELDS) for export in find_exports(source)]

    [found] = survey(plans, lambda pending: run_here(pending, CELLS.inspect))

    with pytest.raises(ThemecastError, match=message):
        found.refuse_any_rejection()
