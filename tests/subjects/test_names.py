import pytest

from themecast.allocation.rules.themes import ThemeFinder
from themecast.config.campaigns import Campaign
from themecast.errors import ThemecastError
from themecast.subjects.names import Merchant, MerchantFinder

PLAIN = ("TARGET", "HOME DEPOT", "BARNES AND NOBLE", "AMAZON", "OFFICEMAX", "HILTON HOTELS")
MERCHANTS = MerchantFinder(
    [
        Merchant("WALMART", 100, 5, "health"),
        Merchant("WALGREENS", 100, 90, "health"),
        Merchant("7 ELEVEN", 10, has_branches=True),
        *(Merchant(name, 10) for name in PLAIN),
    ]
)
THEMES = ThemeFinder(
    ["Hotels", "Airlines", "Books, Periodicals", "Pharmacies"], {"Pharmacies": "health"}.get
)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["Wal-Mart #0123", "the home depot"], ["WALMART", "HOME DEPOT"]),
        (["Walmart, Target"], ["WALMART", "TARGET"]),
        (["Amazon.com or Barnes and Noble"], ["AMAZON", "BARNES AND NOBLE"]),
        (["Amazon, Inc."], ["AMAZON"]),
        (["7-Eleven"], ["7 ELEVEN"]),
        (["Office Max"], ["OFFICEMAX"]),
    ],
)
def test_merchants_are_found_as_people_write_them(written, meant):
    assert MERCHANTS.spell(written, "It") == meant


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("Targit", "at which nobody has spent. Did you mean 'TARGET'?"),
        ("Hilton", "Did you mean 'HILTON HOTELS'?"),
        ("Walmart, Targit", "Did you mean 'TARGET'?"),
        ("7-Eleven #4410", "it is '7 ELEVEN', with all its branches"),
        ("Walgreens", "90% are sensitive (health)"),
        ("Target; Walgreens #7", "`sensitive_themes: [health]`"),
    ],
)
def test_a_mistyped_or_sensitive_merchant_is_refused(written, words):
    with pytest.raises(ThemecastError) as refusal:
        MERCHANTS.spell([written], "It")

    assert words in str(refusal.value)


def test_a_sensitive_merchant_is_never_suggested():
    with pytest.raises(ThemecastError) as refusal:
        MERCHANTS.spell(["Walgreen"], "It")

    assert "WALGREENS" not in str(refusal.value)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["hotels", "AIRLINES", "Hotels"], ("Airlines", "Hotels")),
        ("Hotels, Airlines", ("Airlines", "Hotels")),
        (["Books", "Periodicals"], ("Books, Periodicals",)),
        ("None", ()),
    ],
)
def test_a_list_of_themes_is_spelt_as_the_themes_are(written, meant):
    assert THEMES.spell(Campaign(name="a", theme=written, value=1)).themes == meant


def test_a_sensitive_theme_cannot_hide_in_a_list():
    with pytest.raises(ThemecastError, match="sensitive"):
        THEMES.spell(Campaign(name="a", theme=["Hotels", "pharmacies"], value=1))
