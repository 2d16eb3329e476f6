import csv
import gzip
import json
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from themecast.errors import ThemecastError
from themecast.steps.out_file import check_out, gather

ROWS = pa.table(
    {
        "customer_id": ["007", '=HYPERLINK("x")', "-1"],
        "@label": ["a,\nb", "-2+3", None],
        "as_of": [date(2025, 3, 1)] * 3,
        "spend": [-1.5, None, 2.0],
        "themes": [["Café", "Bars"], [], None],
        "attributes": [{"age": 30.0, "tier": "+gold"}, None, {"age": None, "tier": "x"}],
    }
)


@pytest.fixture
def parts(tmp_path):
    pq.write_table(ROWS[:2], tmp_path / "1.part")
    pq.write_table(ROWS[2:], tmp_path / "2.part")
    return list(tmp_path.glob("*.part"))


@pytest.mark.parametrize(("name", "opened"), [("a#1 [x].CSV", open), ("a.csv.gz", gzip.open)])
def test_a_csv_name_gets_csv_in_which_text_stays_text(tmp_path, parts, name, opened):
    assert gather(parts, ROWS.schema, tmp_path / name) == 3

    with opened(tmp_path / name, "rt", encoding="utf-8", newline="") as file:
        header, first, second, third = csv.reader(file)
    assert header[1] == "'@label" and header[-2:] == ["attributes.age", "attributes.tier"]
    assert first[:4] == ["007", "a,\nb", "2025-03-01", "-1.5"] and first[5:] == ["30", "'+gold"]
    assert json.loads(first[4]) == ["Café", "Bars"]
    assert second[:2] == ['\'=HYPERLINK("x")', "'-2+3"] and third[:2] == ["-1", ""]


def test_other_names_get_parquet_or_are_refused(tmp_path, parts):
    gather(parts, ROWS.schema, tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == ROWS.to_pylist()
    with pytest.raises(ThemecastError, match=r"writes no \.xlsx files"):
        check_out(tmp_path / "a.xlsx")
