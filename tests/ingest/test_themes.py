from collections import Counter

import iso18245
import pandas as pd
import pyarrow as pa
import pytest

from themecast.config.themes import SENSITIVE_CLASSES
from themecast.errors import ThemecastError
from themecast.ingest.labels import Labeller
from themecast.ingest.merchants import clean_merchants
from themecast.ingest.themes import UNKNOWN, builtin_map, read_map


def test_89_themes_cover_every_published_code_and_sensitive_class():
    themes = builtin_map()
    labels = {themes.label(entry.mcc) for entry in iso18245.get_all_mccs()}
    assert len(themes.themes) == 89
    assert {label.theme for label in labels} == set(themes.themes) - {UNKNOWN}
    assert {label.sensitive for label in labels} == {None, *SENSITIVE_CLASSES}


def test_a_codes_iso_description_has_the_codes_theme():
    label = builtin_map().label
    described = [entry for entry in iso18245.get_all_mccs() if entry.iso_description]
    assert [e.mcc for e in described if label(e.iso_description) != label(e.mcc)] == []


@pytest.mark.parametrize(
    ("category", "theme", "sensitive"),
    [
        ("3000", "Airlines", None),
        ("3499", "Car Rental", None),
        ("3998", "Hotels", None),
        ("742.0", "Pets", None),
        ("5812 - whatever", "Restaurants", None),
        ("Lumber and Building Mat", "Home Improvement", None),
        ("Automatd fuel dispnsers", "Fuel", None),
        ("grocery_pos", "Groceries", None),
        ("Seaview Hotel & Casino", "Hotels", None),
        ("Animal hospitals", "Pets", None),
        ("Online casino", "Gambling", "gambling"),
        ("Church donations", "Religion", "religion"),
        ("0001", UNKNOWN, None),
        ("Zzyzx", UNKNOWN, None),
    ],
)
def test_codes_and_wordings(category, theme, sensitive):
    assert builtin_map().label(category) == (theme, sensitive)


@pytest.mark.parametrize("themes", ["builtin", "as_given", "merchants"])
def test_sensitivity_follows_the_raw_category_whatever_the_themes(read, themes):
    categories = ["Medical supplies", "Legal Fees", "7995", "Hospitality"]
    loaded = read(*[f"c,2024-03-15,1,{c},Church's Chicken" for c in categories], themes=themes)
    assert loaded["sensitive"] == ["health", "legal", "gambling", None]


def test_given_themes_merge_spellings_and_get_ids_commonest_first(read):
    categories = ["Fuel", "Books", " BOOKS ", "Books", "742", "0742", ""]
    loaded = read(*[f"c,2024-03-15,1,{c},x" for c in categories], themes="as_given")
    assert loaded["theme"] == ["Fuel", "Books", "Books", "Books", "0742", "0742", UNKNOWN]
    assert loaded["theme_id"] == [3, 2, 2, 2, 1, 1, 4]


def test_merchants_past_the_last_id_share_the_unknown_one():
    names = [f"t{n:05}" for n in range(70_000)]
    labeller = Labeller.of("merchants").with_ids([""], Counter(names))
    assert (len(labeller.known), labeller.known[-1]) == (60_001, UNKNOWN)


def test_a_users_map_replaces_ours_but_not_what_is_sensitive(read, tmp_path):
    path = tmp_path / "map.csv"
    path.write_text("MCC;Theme\n3000-3999;Trips\n3501;Sleep\n8011;Care\nOur code A;Trips\n")
    categories = ["3010", "3501", "Doctors and physicians", "our code a", "5411"]
    loaded = read(*[f"c,2024-03-15,1,{c},x" for c in categories], themes=path)
    assert loaded["theme"] == ["Trips", "Sleep", "Care", "Trips", UNKNOWN]
    assert loaded["sensitive"] == [None, None, "health", None, None]


def test_a_map_that_contradicts_itself_is_refused(tmp_path):
    (tmp_path / "map.csv").write_text("category,theme,sensitive\n742,Pets,ill\n0742,Vets,\n")
    with pytest.raises(ThemecastError, match=r"line 2: sensitive.*\n.*line 3: '0742' is in both"):
        read_map(str(tmp_path / "map.csv"))


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        ("SQ *Blue Door Cafe", "BLUE DOOR CAFE"),
        ("PAYPAL *ACME 4025550100", "ACME"),
        ("Corner Mart #0042 Tulsa", "CORNER MART"),
        ("CORNER MART STORE 7", "CORNER MART"),
        ("The Corner-Mart, Inc.", "CORNER MART"),
        ("CORNERAIR0012345678901", "CORNERAIR"),
        ("AMZN Mktp US*2K4AB1", "AMAZON"),
        ("7-ELEVEN 33012", "7 ELEVEN"),
        ("MOTEL 6", "MOTEL 6"),
        ("STORE436", "STORE436"),
        ("Shop #12", "SHOP 12"),
        ("IN N OUT", "IN N OUT"),
        ("全家 0123", "全家"),
        ("***", "***"),
    ],
)
def test_merchants_lose_prefixes_and_store_numbers(raw, cleaned):
    assert clean_merchants(pa.array([raw, None])).to_pylist() == [cleaned, None]


def test_a_real_export_is_covered(shared_data):
    export = pd.read_csv(shared_data / "oklahoma_export.csv.gz", usecols=[3, 6], dtype=str)
    rows = export.iloc[:, 1].value_counts()
    unknown = sum(n for name, n in rows.items() if builtin_map().label(name).theme == UNKNOWN)
    assert unknown < len(export) / 10_000
    spellings = export.Vendor[export.Vendor.str.match("WAL-?MART|WM SUPER", case=False)].unique()
    assert len(spellings) > 250
    assert len(clean_merchants(pa.array(spellings)).unique()) == 1


def classes(labeller, *categories):
    labeller = labeller.with_ids([""], Counter())
    names = pa.array(categories)
    return labeller.labels(names, names)["sensitive"].to_pylist()


@pytest.mark.parametrize("themes", ["builtin", "as_given", "merchants"])
@pytest.mark.parametrize(
    ("sensitive", "categories"),
    [
        ("health", ["008011", "mcc_8011", '="8011"', "'8011", "MCC Code: 8011", "Other (8011)"]),
        ("health", ["Family-planning", "SmokingCessation", "PREGNANCYTESTS", "Cold & Flu"]),
        ("gambling", ["M7995", "7995_other", "7995,00", "Scratch cards"]),
        ("religion", ["Halal meat", "Bibles"]),
        (None, ["05411", "MCC_5812", "Family clothing", "Financial planning", "Smoked fish"]),
    ],
)
def test_sensitive_codes_and_wordings_in_other_spellings(themes, sensitive, categories):
    assert classes(Labeller.of(themes), *categories) == [sensitive] * len(categories)


def test_a_cleared_category_alone_loses_its_class_and_its_telling_theme():
    cleared = ["drug store sundries", "Pet medication", "MCC 8043"]
    categories = ["DRUG STORE SUNDRIES", "Pet Medication", "8043", "Drugs", "8042"]
    given, builtin = Labeller.of("as_given", cleared), Labeller.of("builtin", cleared)

    assert classes(given, *categories) == [None, None, None, "health", "health"]
    assert classes(builtin, *categories) == classes(given, *categories)
    assert given.sensitive_class(categories[0]) is None
    themes = builtin.theme_names(pa.array(categories[:3]), pa.nulls(3)).to_pylist()
    assert themes == [UNKNOWN, "Pets", UNKNOWN]
    assert builtin.stamp != Labeller.of("builtin").stamp
