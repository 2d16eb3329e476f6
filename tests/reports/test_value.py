import pytest

from tests.reports.night import CONF, measured, night, uplift
from themecast.reports import charts, sending, tonight, value
from themecast.reports.page import sections


@pytest.mark.parametrize(
    ("row", "colour", "words"),
    [
        (measured(None, 100), charts.TEAL, "leaves 80 EUR (40 to 120), which is a clear gain"),
        (measured(None, 100, rewards=50), charts.GREY, "not clearly a gain or a loss"),
        (
            measured(None, 100, rewards=130),
            charts.RED,
            "-50 EUR (-90 to -10), which is a clear loss",
        ),
        (uplift(None, 50), charts.GREY, "leaves 30 (-10 to 70), which is not clearly"),
    ],
)
def test_only_a_gain_after_costs_and_rewards_is_green(row, colour, words):
    (view,) = value.section(night(uplift=[row])).panels[0].views

    assert view.charts[0].figure["data"][0]["marker"]["color"] == [colour]
    assert words in view.text


def test_an_offer_or_an_arm_is_favoured_only_where_its_row_says_so():
    sure = [arm | {"favoured": True} for arm in night().arms]
    clear, unclear = value.section(night()).panels[1].views

    assert "earns most" in clear.text
    assert unclear.text.startswith("No offer is clearly best")
    assert "Favoured" not in sending.section(night()).panels[0].views[0].text
    assert "Favoured" in sending.section(night(arms=sure)).panels[0].views[0].text


def test_every_amount_has_its_currency():
    facts = night(conf=CONF.model_copy(update={"currency": "EUR"}))
    views = [view for s in sections(facts)[:2] for panel in s.panels for view in panel.views]
    titles = [title for view in views if view.grid for title in view.grid.columns]
    titles += [chart.caption for view in views for chart in view.charts]
    amounts = [
        t for t in titles if any(w in t.lower() for w in ("value", "cost", "budget", "price"))
    ]
    _, expected, added, _ = tonight.figures(facts)

    assert len(amounts) > 10 and all(title.endswith("(EUR)") for title in amounts)
    assert (expected.value, added.value) == ("55 EUR", "80 EUR")
    assert expected.note.endswith("effects are assumed")
