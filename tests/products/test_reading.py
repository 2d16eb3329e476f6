"""Holdings files as people save them, read without Spark."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from themecast.config.products import HoldingsSource
from themecast.errors import ThemecastError
from themecast.ingest import holdings
from themecast.ingest.blocks import read_all
from themecast.ingest.files import find_exports
from themecast.ingest.months import as_days
from themecast.ingest.plan import plan_for
from themecast.ingest.profiling import profile, run_here
from themecast.ingest.times import parse_times

MAY = date(2016, 5, 1)
SANTANDER = """\
"fecha_dato","ncodpers","sexo","age","ind_nuevo","antiguedad","nomprov","renta","segmento",\
"ind_ahor_fin_ult1","ind_cco_fin_ult1","ind_nomina_ult1","ind_recibo_ult1"
2016-05-28,  15889,V, 56, 0,    255,"RIOJA, LA",326124.9,01 - TOP,1,1, 0,1
2016-05-28,1170544,H, NA, 1,-999999,MADRID,         NA,,0,0,NA,0
"""


@pytest.fixture
def read(tmp_path):
    def rows(text, **settings):
        (tmp_path / "h.csv").write_text(text)
        source = HoldingsSource.model_validate({"path": tmp_path / "h.csv", **settings})
        (export,) = find_exports(source)

        def profiled(fields, inspect):
            return profile([plan_for(export, source, fields)], lambda p: run_here(p, inspect))

        first = plan_for(export, source, holdings.base_fields(source))
        checked = holdings.check(source, [first], profiled, [])
        reader = holdings.HoldingsReader(checked.names, holdings.attribute_kinds(source))
        plan = checked.profiled[0].plan
        found = pa.Table.from_batches(reader({export.name: 0}, plan, ("", 0), read_all(plan)))
        return found.drop_columns("export").to_pylist(), checked

    return rows


def products_of(rows):
    return sorted((row["customer_id"], name) for row in rows for name in row["products"])


def test_the_santander_file_is_read_as_it_is(read):
    rows, _ = read(SANTANDER, preset="santander")

    assert [list(row.values()) for row in rows] == [
        ["15889", MAY, ["ind_cco_fin_ult1", "ind_recibo_ult1"], 56, 255, 326124.9, "01 - TOP"],
        ["1170544", MAY, [], None, None, None, None],
    ]


@pytest.mark.parametrize(
    "text",
    [
        "customer_id,month,product\n007,2016-05,Card\n007,2016-05,Loan\n8,2016-05,Card\n9,2016-05,\n",
        "Product;Month;Customer ID\nCard;May 2016;007\nLoan;May-16;007\n card ;05/2016;8\n",
        "customer_id,month,product,held\n007,201605,Card,1\n007,201605,Loan,Y\n8,201605,Card,1\n"
        "8,201605,Loan,0\n",
        "customer_id,month,Card,Loan,branch\n007,31/05/2016,1,1.0,a\n8,31/05/2016,1,0,b\n",
        "Report\n\ncustomer_id,month,Card,Loan\n007,2016M05,x,x\n8,2016M05,x,\nTotal,,2,1\n",
    ],
)
def test_long_and_wide_files_say_the_same(read, text):
    rows, _ = read(text, **({"products": ["card", "LOAN"]} if "Total" in text else {}))

    assert products_of(rows) == [("007", "Card"), ("007", "Loan"), ("8", "Card")]
    assert {row["month"] for row in rows} == {MAY}


def test_bad_rows_are_rejected_and_other_columns_are_named(read):
    good = "".join(f"{n},2016-05,1,{n + 2}\n" for n in range(20))
    text = f"customer_id,month,Card,children\n{good}20,2016-13,1,0\n21,2016-05,maybe,0\n"

    rows, checked = read(text, max_rejected=0.1)

    assert len(rows) == 20 and checked.left_out == ["children"]
    first, second = checked.profiled[0].rejections()
    assert "line 22: month is no month" in first and "line 23: holds card is no 0, 1" in second


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("customer_id,month,item\n1,2016-05,Card\n", {}, "has no column 'product'"),
        ("customer_id,month,product\n1,01/05/2016,Card\n", {}, "is ambiguous"),
        ("customer_id,month,product\n1,soon,Card\n", {}, "holdings.max_rejected"),
        ("customer_id,month,Card\n1,2016-05,1\n", {"products": ["Card", "Lone"]}, "'Lone'"),
        (
            "customer_id,month,product\n" + "".join(f"1,2016-05,p{n}\n" for n in range(201)),
            {},
            "the limit is 200",
        ),
    ],
    ids=["no product", "ambiguous", "rejected", "misspelt", "too many"],
)
def test_a_file_that_cannot_be_trusted_is_refused(read, text, settings, message):
    with pytest.raises(ThemecastError, match=message):
        read(text, **settings)


def test_a_month_stored_as_midnight_in_utc_stays_that_month_further_west():
    cells = as_days(pa.array([datetime(2016, 5, 1, tzinfo=UTC)]))

    (instant,) = parse_times(cells, "America/Chicago").values.to_pylist()

    assert instant == datetime(2016, 5, 1, 5, tzinfo=UTC)
