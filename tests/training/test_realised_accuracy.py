import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.models import bank
from tests.reports.oracle import realised
from themecast.training.realised_accuracy import judge_night
from themecast.training.replay import prediction_rows

NIGHT, LATER = bank.END, bank.END + 10


def known(as_of):
    return bank.timeline().customer_ids, bank.histories(as_of)


def published(model, top):
    prediction = model.predict(bank.histories(NIGHT))
    names, ids = model.card.vocabulary.names, bank.timeline().customer_ids
    rows = prediction_rows(NIGHT, ids, names, prediction).to_pandas()
    rows["rank"] = rows.groupby("customer_id").probability.rank("first", ascending=False)
    return rows.astype({"rank": int}).query("rank <= @top").sample(frac=1, random_state=0)


def judged(model, top, later=LATER):
    rows = pa.table(published(model, top))
    return judge_night(model.card, rows, known(NIGHT), known(later), late_days=3)


def purchases():
    rows, names = bank.rows_and_names()
    cards = rows.to_pandas().query("theme > 0")
    days = {"day": cards.time // 86_400, "known": cards.known}
    themes = [names[theme] for theme in cards.theme]
    return pd.DataFrame({"customer_id": cards.customer_id, "theme": themes, **days})


@pytest.mark.parametrize("top", [1, 5])
def test_the_champions_figures_are_those_counted_by_hand(top):
    model = bank.fitted("transformer")

    champion, baseline = judged(model, top)

    expected = realised(published(model, top), purchases(), NIGHT, LATER)
    assert ("top3" in champion) == (top >= 3)
    for name in expected.keys() & champion.keys():
        assert champion[name] == pytest.approx(expected[name], abs=1e-5), name
    assert champion["top1_gain"] == pytest.approx(champion["top1"] - baseline["top1"])
    assert champion["top1_gain_low"] < champion["top1_gain"] < champion["top1_gain_high"]


def test_the_baseline_is_as_good_as_a_trained_frequency_model():
    trained, baseline = judged(bank.fitted("frequency"), 5)

    assert baseline["top3"] == pytest.approx(trained["top3"], abs=0.03)
    assert np.sum(baseline["expected"]) == pytest.approx(np.sum(trained["expected"]), rel=0.1)


def test_a_window_that_the_feed_does_not_cover_is_not_judged():
    assert judged(bank.fitted("frequency"), 5, later=NIGHT + 6) == []
