"""The page, in a real browser."""

import csv
import io
from base64 import b64decode

import pytest

from tests.reports.browser import opened, scrolls_sideways
from tests.reports.night import FORMULA, TAGGED, campaign, load, night
from themecast.reports.page import render

DRAWN = """card => [...card.querySelectorAll('.view:not([hidden]) .chart :is(.point, .js-line)')]
    .map(mark => mark.outerHTML.match(/ (d|transform)="[^"]*"/g)).join()"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    campaigns = [campaign(TAGGED), campaign(FORMULA, 0, status="paused", shortfall=10)]
    path = tmp_path_factory.mktemp("page") / "report.html"
    path.write_text(render(night(campaigns=campaigns, loads=[load(3)])), "utf-8")
    with opened(path, 1280) as page:
        yield page


def card(page, title):
    return page.locator(".card", has=page.locator("h3", has_text=title))


def test_every_chart_is_drawn_and_says_how_to_read_it(page):
    shown = page.locator(".view:visible", has=page.locator(".chart"))

    assert shown.count() == 15
    for view in shown.all():
        assert view.evaluate(DRAWN.replace(".view:not([hidden]) ", ""))
        assert view.locator(".how").inner_text()


def test_every_control_changes_its_chart(page):
    controls = page.locator("select, input").all()

    assert len(controls) == 10
    for control in controls:
        own = control.locator("xpath=ancestor::article")
        before = own.evaluate(DRAWN)
        if control.get_attribute("type") == "range":
            control.press("ArrowLeft")
        else:
            control.select_option("1")
        assert own.evaluate(DRAWN) not in ("", before), own.locator("h3").inner_text()


def test_the_sliders_choose_the_race_that_they_name(page):
    lab = card(page, "Bandit lab")
    lab.get_by_label("delay").fill("3")
    lab.get_by_label("Fatigue cap").fill("0")

    assert lab.locator("label strong").all_inner_texts() == ["9 days", "1 message a day"]
    rows = [row for row in night().races if (row["delay"], row["cap"]) == (9, 1)]
    cells = lab.locator(".view:visible td:nth-child(2)").all_inner_texts()
    assert cells == [f"{row['conversions']:,}" for row in rows]


def test_users_text_stays_text_in_html_labels_and_hovers(page):
    prices = card(page, "one more message")
    prices.scroll_into_view_if_needed()
    bar = prices.locator(".point").first.bounding_box()
    page.mouse.move(bar["x"] + bar["width"] / 2, bar["y"] + bar["height"] / 2)

    assert prices.locator(".hovertext").text_content() == f"{TAGGED}: 3.00"
    assert prices.locator(".ytick").first.text_content() == TAGGED
    assert page.locator(".alerts a").first.text_content() == f"{FORMULA} is paused"
    assert card(page, "by night").locator(".legend li").first.text_content() == TAGGED
    assert page.locator("main :is(img, b, script), svg tspan[style*=bold]").count() == 0


def test_a_download_holds_the_table_and_no_export_holds_a_formula(page):
    with page.expect_download() as started:
        page.locator("[download='campaigns.csv']").click()

    rows = list(csv.DictReader(io.StringIO(started.value.path().read_text("utf-8-sig"))))
    assert [row["Campaign"] for row in rows] == [TAGGED, f"'{FORMULA}"]
    assert rows[0]["Expected value"] == "-0.5"
    for link in page.locator(".download").evaluate_all("links => links.map(link => link.href)"):
        text = b64decode(link.partition(",")[2]).decode("utf-8-sig")
        cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
        assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_the_policy_allows_no_other_source(page):
    policy = page.locator("meta[http-equiv=Content-Security-Policy]").get_attribute("content")

    assert policy.startswith("default-src 'none'; script-src 'sha256-")
    assert "http" not in policy and "*" not in policy and "unsafe-eval" not in policy


def test_a_phone_needs_no_sideways_scroll(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.reload()
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")

    assert not scrolls_sideways(page)
    assert page.locator(".chart:visible .main-svg").first.bounding_box()["width"] < 360
