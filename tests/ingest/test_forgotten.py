import json

import pyarrow as pa
import pytest

from themecast.config.settings import load_settings
from themecast.ingest.forgotten import GONE, Forgotten, digest
from themecast.steps.sources.forgotten import forgotten_in, without_forgotten
from themecast.steps.upkeep.forget import forget
from themecast.tables.runs import FORGOTTEN_CUSTOMERS
from themecast.workspace import Workspace

SAME = ["00451", "451", "0000451", "'00451", '="451"', "00 451", "kx7", "KX7", "0Kx 7"]
OTHERS = ["4510", "45", "1451", "KX07", "KX-7", None]


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(load_settings({"workspace": tmp_path}), spark=pytest.fail)
    forget(workspace, ["00451", "KX7"])
    return workspace


def test_a_forgotten_id_is_known_in_any_spelling(workspace):
    found = forgotten_in(workspace).among(pa.array(SAME + OTHERS))

    assert found.tolist() == [True] * len(SAME) + [False] * len(OTHERS)


def test_so_is_one_that_was_stored_with_its_exact_digest_alone():
    ids = ["00451", "KX7", "Mixed Case"]
    rows = [{"salt": "s", "digest": digest("s", name), "length": len(name)} for name in ids]

    found = Forgotten.stored(FORGOTTEN_CUSTOMERS.rows(rows)).among(pa.array(ids + SAME + OTHERS))

    assert found.tolist() == [True] * len(ids + SAME) + [False] * len(OTHERS)


@pytest.mark.parametrize(
    ("rule", "is_kept"),
    [
        ("customer_id IN ('00450','00451')", False),
        ("CUSTOMER_ID<>451 AND age > 3", False),
        ("lower(customer_id) = 'kx7'", False),
        ('referrer = "00451"', False),
        ("spend_30d['Hotels'] > 451", True),
        ("customer_id = '4510'", True),
    ],
)
def test_a_rule_that_names_a_forgotten_customer_is_not_stored_again(workspace, rule, is_kept):
    [row] = without_forgotten(workspace, [{"rules": json.dumps({"eligibility": rule})}])

    assert json.loads(row["rules"]) == {"eligibility": rule if is_kept else GONE}
