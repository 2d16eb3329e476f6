import pytest

from themecast.config.customers import CustomerSource
from themecast.ingest.customers import candidates, column_name, is_withheld
from themecast.ingest.protected import are_protected_values

ANY = CustomerSource(path="c.csv")


@pytest.mark.parametrize(
    "header",
    [
        "Religion",
        "RELIGIOUS_AFFILIATION",
        "Race",
        "raceCode",
        "Race/Ethnicity",
        "ethnic group",
        "Health status",
        "isPregnant",
        "Disabled",
        "HIV+",
        "Sexual orientation",
        "Union member",
        "Konfession",
        "BMI",
    ],
)
def test_a_protected_attribute_is_withheld_unless_it_is_listed(header):
    listed = CustomerSource(path="c.csv", attributes=["age", header])
    assert is_withheld(ANY, column_name(header)) and not is_withheld(listed, column_name(header))


@pytest.mark.parametrize(
    "name",
    [
        "age",
        "grace_days",
        "trace",
        "archive",
        "sms_disabled",
        "account_health",
        "credit_union",
        "segment",
    ],
)
def test_others_are_not(name):
    assert not is_withheld(ANY, name)


def test_another_name_or_its_values_do_not_hide_one():
    assert is_withheld(CustomerSource(path="c.csv", columns={"group": "Faith"}), "group")
    assert are_protected_values(["White", "Black", "Asian", "Hispanic or Latino", "Other"])
    assert not are_protected_values(["White", "Black", "Gold"])


def test_a_time_zone_is_read_though_other_attributes_are_listed():
    fields = candidates(CustomerSource(path="c.csv", attributes=["Age"]), ["Age", "Time Zone", "x"])
    assert [field.name for field in fields] == ["age", "time_zone"]
