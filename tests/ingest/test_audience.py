import pytest

from themecast.config.campaigns import Campaign
from themecast.config.settings import load_settings
from themecast.steps.contacts.audience_lists import AudienceLists
from themecast.workspace import Workspace


@pytest.fixture
def read(tmp_path):
    def read(text, **settings):
        (tmp_path / "vip.csv").write_text(text)
        campaign = Campaign(name="a", value=1, audience={"path": tmp_path / "vip.csv"} | settings)
        workspace = Workspace(load_settings({"workspace": tmp_path / "w"}), spark=pytest.fail)
        return AudienceLists(workspace, [campaign])

    return read


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("customer_id\n1\n2\n", {}),
        ("Best customers\n\nCustomer\n1\n2\n", {}),
        ("Best customers\nName;Customer ID;Visits;Note\nNo;1;1;n/a\nAda;2;7;\n", {}),
        ("customer_id,vip\n1,yes\n2,no\n", {"other_columns": "vip"}),
        ("customer_id,left\n1,\n2,no\n3,yes\n", {"opt_outs": "left"}),
    ],
)
def test_titles_and_other_columns_add_nobody(read, text, settings):
    lists = read(text, **settings)

    assert not lists.faults
    assert [rows.total() for rows in lists.rows.values()] == [2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("name\nAda\n", "no column 'customer_id'"),
        ("customer_id,vip\n1,yes\n2,no\n", "who is not meant: 'vip'"),
        ("customer_id,cell\n1,Test\n2,Control\n", "who is not meant: 'cell'"),
        ("customer_id,campaign\n1,a\n2,\n", "line 3: the row names no campaign"),
        ("customer_id\n1.23457E+15\n", "line 2"),
    ],
)
def test_a_list_in_doubt_is_a_fault_of_its_campaign(read, text, cause):
    [fault] = read(text).faults

    assert fault.startswith("Campaign 'a': its `audience` cannot be read.")
    assert cause in fault
