import pytest

from themecast.allocation.audiences.text_values import judge, parse

VALUES = {
    "home": {"Renter", "Homeowner", "Probable Renter"},
    "band": {"25-34", "Zone A", "DK", "A+", "Northeast", "Active", "Yes"},
    "mixed": {"Gold", "GOLD"},
    "themes": {"Hotels"},
}


def verdicts(condition):
    found = parse(condition).comparisons
    judged = (judge(each, VALUES[each.column], [c.text for c in found]) for each in found)
    return list(filter(None, judged))


@pytest.mark.parametrize(
    ("condition", "meant"),
    [
        ("home <> 'renter'", "Renter"),
        ('HOME != "RENTER"', "Renter"),
        ("'Rentr' = home", "Renter"),
        ("home = 'Renter '", "Renter"),
        ("age > 1 AND NOT (home <=> 'Retner')", "Renter"),
        ("home NOT IN ('Renter', 'Home owner')", "Homeowner"),
        ("home IN ('probable_renter')", "Probable Renter"),
        ("home IS DISTINCT FROM 'Renters'", "Renter"),
        ("coalesce(home, 'none') <> 'renter'", "Renter"),
        ("lower(trim(home)) = 'Renter'", "renter"),
        ("home NOT LIKE 'rent%'", "Renter"),
        ("CASE home WHEN 'renter' THEN false ELSE true END", "Renter"),
        ("band = 'Yse'", "Yes"),
        ("NOT array_contains(themes, 'hotels')", "Hotels"),
        ("element_at(count_30d, 'Hotles') = 0", "Hotels"),
        ("count_30d.hotels > 0", "Hotels"),
    ],
)
def test_another_case_or_a_typo_is_a_mistake(condition, meant):
    [(is_mistake, words)] = verdicts(condition)

    assert is_mistake
    assert words.endswith(f"Did you mean {meant!r}?")


@pytest.mark.parametrize("text", ["35-44", "25-35", "Zone B", "DE", "A-", "Northwest", "Inactive"])
def test_another_absent_value_is_a_warning_that_names_its_column(text):
    [(is_mistake, words)] = verdicts(f"band <> '{text}'")

    assert not is_mistake
    assert f"`band` with '{text}'" in words


@pytest.mark.parametrize("condition", ["mixed <> 'Gold'", "home IN ('Renter', 'renter')"])
def test_two_spellings_in_the_data_or_in_the_condition_are_a_warning(condition):
    assert [verdict.is_mistake for verdict in verdicts(condition)] == [False]


@pytest.mark.parametrize(
    "condition",
    [
        "home <> 'Renter' -- not 'renter'",
        "upper(home) = 'RENTER'",
        "home ILIKE 'renter' OR home LIKE '%Rent_r'",
        "coalesce(home, 'none') = 'none'",
        "mixed IN ('Gold', 'GOLD')",
        "customer_id IN (SELECT id FROM crm WHERE home = 'x')",
    ],
)
def test_real_values_pass(condition):
    assert not verdicts(condition)
