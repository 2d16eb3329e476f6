"""The page of a plan."""

import csv
import io
import re
from base64 import b64decode
from dataclasses import replace
from datetime import timedelta

import pytest

from tests.allocation.world import DAY
from tests.planning.scenarios import recurring, scenario
from tests.reports.browser import opened, scrolls_sideways
from tests.reports.night import FORMULA, TAGGED
from themecast.planning.forecast import forecast
from themecast.reports.plan import PlanPage


@pytest.fixture(scope="module")
def page():
    campaigns = [
        recurring(TAGGED, theme="A", quota=10, cost=0.5),
        recurring(FORMULA, theme="B", reward=1, budget=3, end=DAY + timedelta(1)),
        recurring("choosy", min_score=1),
    ]
    return PlanPage(forecast(scenario(campaigns, 100, 2), 8), "EUR", 100, 8, False, ["A note"])


def test_the_summary_gives_the_period_the_currency_and_what_needs_attention(page):
    text = "\n".join(page.lines())

    assert text.startswith("Forecast for 10 March to 11 March 2025")
    assert f"{TAGGED}: 20 messages for 10.00 EUR, adding" in text
    assert "20% more buys 4 messages for 2.00 EUR" in text
    assert "choosy sends nothing. What stops the last customers: the score is below" in text
    assert "The best split of 8.00 EUR over 2 days" in text


def test_a_download_has_each_range_in_columns_and_starts_no_formula(page):
    found = re.search(r'plan-campaigns.csv" href="data:text/csv;base64,([^"]+)', page.html())

    rows = list(csv.DictReader(io.StringIO(b64decode(found[1]).decode("utf-8-sig"))))

    assert [row["Campaign"] for row in rows] == [TAGGED, f"'{FORMULA}", "choosy"]
    assert float(rows[0]["Value added (EUR), low"]) == page.forecast.campaigns[0]["value_low"]


@pytest.mark.slow
def test_a_thousand_campaigns_fit_a_phone_and_paper(page, tmp_path):
    def many(rows):
        own = [row for row in rows if row["campaign"] == TAGGED]
        return [row | {"campaign": f"{TAGGED} {at}"} for at in range(1_000) for row in own]

    tables = ("campaigns", "campaign_days", "curves", "split")
    large = replace(page.forecast, **{name: many(vars(page.forecast)[name]) for name in tables})
    (path := tmp_path / "plan.html").write_text(replace(page, forecast=large).html(), "utf-8")

    with opened(path, 390) as shown:
        assert not scrolls_sideways(shown)
        assert shown.locator("#campaigns tbody tr").count() == 1_000
        shown.locator("#more select").select_option("49")
        assert shown.locator("#more .view:visible .chart").count() == 1
        assert shown.locator("#more .view:visible .js-line").count() == 2  # a curve and a marker
        shown.set_viewport_size({"width": 718, "height": 900})
        shown.emulate_media(media="print")
        assert not scrolls_sideways(shown)
