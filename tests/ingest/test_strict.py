"""A strict source: every file, sheet and row is read, named as unread, or refused."""

import gzip
import io
import re

import openpyxl
import pandas as pd
import pytest
import yaml

from tests.ingest.helpers import rows_of
from themecast.config.sources import Source
from themecast.errors import ThemecastError
from themecast.ingest.damage import DamagedFileError, EmptyFileError, NoFileError
from themecast.ingest.fields import Field
from themecast.ingest.files import find_exports
from themecast.ingest.plan import plan_for
from themecast.ingest.unread import notes

FIELDS = (Field("customer_id", "id", required=True), Field("campaign"))
JOB = "0a1b2c3d-0000-4000-8000-123456789abc"


class Strict(Source):
    STRICT = True


def ids(path, **settings):
    return [row["customer_id"] for row in rows_of(Strict(path=path, **settings), FIELDS)]


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def pasted(refusal, setting):
    return yaml.safe_load(re.search(f"`({setting}: .*?)`", str(refusal.value))[1])


@pytest.fixture
def listed(tmp_path):
    def read(text, name="list.csv", **settings):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return ids(tmp_path / name, **settings)

    return read


def test_a_folder_is_read_whatever_the_suffixes(tmp_path):
    for number, name in enumerate(["a.csv", "b.dat", "STOP.0412", "more/c", ".d.csv", "_e.csv"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"customer_id\n{number}\n")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "Thumbs.db").write_bytes(b"\xff")
    for place in (tmp_path, tmp_path / "**"):
        assert sorted(ids(place)) == ["0", "1", "2", "3", "5"]
    assert not notes(Strict(path=tmp_path), [])


@pytest.mark.parametrize("content", [b"Ask the CRM team.\n", b"%PDF\xff\xfe1", b""])
def test_another_file_is_refused_with_the_line_that_passes_it_over(tmp_path, content):
    (tmp_path / "a.csv").write_text("customer_id\n1\n")
    (tmp_path / "about [1].md").write_bytes(content)
    with pytest.raises(ThemecastError) as refusal:
        ids(tmp_path)
    assert ids(tmp_path, **pasted(refusal, "unread_files")) == ["1"]


def test_one_jobs_parts_are_one_export_and_lose_no_row(tmp_path):
    for number, text in enumerate(["", "customer_id\n1\n", "customer_id\n2\n", "3\n4\n"]):
        (tmp_path / f"part-0000{number}-{JOB}-c000.csv").write_text(text)
    assert len(find_exports(Strict(path=tmp_path))) == 1
    assert ids(tmp_path) == ["1", "2", "3", "4"]


def test_every_sheet_is_read_or_named(listed):
    sheets = {"Dead": [["customer_id"], ["1"]], "Out": [["campaign", "Customer ID"], ["x", "2"]]}
    assert listed(workbook(**sheets), "a.xlsx") == ["1", "2"]
    with pytest.raises(ThemecastError, match="besides 'out'") as refusal:
        listed(workbook(**sheets), "a.xlsx", sheet="out")
    assert listed(workbook(**sheets), "a.xlsx", **pasted(refusal, "unread_sheets")) == ["2"]

    sheets["Late ones"] = [["3"], ["4"]]
    with pytest.raises(ThemecastError, match="sheet 'Late ones' has no column") as refusal:
        listed(workbook(**sheets), "a.xlsx")
    assert listed(workbook(**sheets), "a.xlsx", **pasted(refusal, "unread_sheets")) == ["1", "2"]


@pytest.mark.parametrize("name", ["list.csv", "list.xlsx", "list.parquet", "list.jsonl"])
def test_no_id_is_taken_for_a_total_or_a_trailer(listed, name):
    people = ["SUM7", "Ada Total", "total", "T", "99", "END", "Customers", "EOF", "TRL000009"]
    frame = pd.DataFrame({"customer_id": people})
    content = {
        "csv": lambda: frame.to_csv(index=False),
        "xlsx": lambda: workbook(a=[["customer_id"], *zip(people)]),
        "parquet": frame.to_parquet,
        "jsonl": lambda: frame.to_json(orient="records", lines=True),
    }[name.partition(".")[2]]()
    assert listed(content, name) == people


def test_lines_above_the_header_are_rows(listed):
    assert listed("1\n2,fuel\n\ncustomer_id,campaign\n3,\n") == ["1", "2", "3"]
    titled = "sep=,\nAs of 3 May\ncustomer_id\n3\ncustomer_id\n4\n"
    assert listed(titled) == ["As of 3 May", "3", "4"]
    assert listed(titled, unread_rows="as of *") == ["3", "4"]


def test_a_list_without_a_header_keeps_its_first_row(listed):
    with pytest.raises(ThemecastError, match="no column 'customer_id'") as refusal:
        listed("1\n2\n")
    assert listed("1\n2\n", **pasted(refusal, "header")) == ["1", "2"]
    assert listed("x;1\n;2\n", header=["campaign", "customer_id"]) == ["1", "2"]
    assert listed(workbook(a=[[1], [2]]), "a.xlsx", header="customer_id") == ["1", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("customer_id,campaign\n1,a\ncampaign,customer_id\nb,2\n", "line 3 is a second header"),
        ("customer_id\n1\ncampaign,customer_id\nb,2\n", "line 1 is a header, and line 3"),
        ("customer_id,note\n1,a\n,2\n", "line 3: customer_id has no value"),
        ("customer_id\n1\n2;3\n", "line 3: customer_id holds several"),
        ('customer_id\n"1\n2"\n', "line 2: customer_id holds several"),
        ("1,x\ncustomer_id\n2\n", "line 1: a cell has no heading"),
        ("customer_id\n1\n2,3\n", "line 3: the row has more cells"),
        ("customer_id,\n" + "1,\n" * 60 + "2,3\n", "line 62: a cell has no heading"),
    ],
)
def test_a_row_that_would_lose_an_id_is_refused(listed, text, message):
    with pytest.raises(ThemecastError, match=message) as refusal:
        listed(text)
    assert not isinstance(refusal.value, DamagedFileError)


def test_a_column_without_a_heading_gets_a_name(tmp_path):
    (tmp_path / "a.csv").write_text("customer_id,\n1,no\n")
    source = Strict(path=tmp_path)
    assert plan_for(*find_exports(source), source, FIELDS).layout.header[1] == "column 2"


def test_a_key_that_only_later_lines_have_is_refused(listed):
    with pytest.raises(ThemecastError, match="'withdrawn' only in its later lines"):
        listed('{"customer_id": 1}\n' * 20_000 + '{"customer_id": 2, "withdrawn": 1}', "a.jsonl")


@pytest.mark.parametrize("trailer", ["TRL,000003", "Total: 3", "3 rows", "Record count,3"])
def test_a_trailer_is_checked(listed, trailer):
    assert listed(f"customer_id\n1\n2\n3\n{trailer}\n") == ["1", "2", "3"]
    with pytest.raises(
        DamagedFileError, match="line 4: the trailer counts 3 rows, and there are 2"
    ):
        listed(f"customer_id\n1\n2\n{trailer}\n")


WHOLE = "customer_id,campaign\n1,café\n2,café\n".encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", WHOLE[:6]),
        ("a.csv", WHOLE[:-2]),
        ("a.csv", WHOLE[:-7]),
        ("a.csv", WHOLE[:-8] + bytes(8)),
        ("a.csv", WHOLE + bytes(4096) + b"3,x\n"),
        ("a.csv.gz", gzip.compress(WHOLE)[:-9]),
        ("a.xlsx", workbook(a=[["customer_id"], [1]])[:-200]),
        ("a.parquet", pd.DataFrame({"customer_id": [1]}).to_parquet()[:-20]),
        ("a.jsonl", b'{"customer_id": 1}\n{"customer_'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_cut_file_is_damaged(listed, name, content):
    with pytest.raises(DamagedFileError, match=name) as refusal:
        listed(content, name)
    assert not isinstance(refusal.value, EmptyFileError)


def test_empty_and_missing_files_have_errors_of_their_own(listed, tmp_path):
    for name, content in [("a.csv", ""), ("a.csv", "\ufeff \n"), ("a.csv.gz", gzip.compress(b""))]:
        with pytest.raises(EmptyFileError):
            listed(content, name)
    with pytest.raises(NoFileError):
        ids(tmp_path / "gone.csv")
    assert listed("customer_id\n") == []


@pytest.mark.parametrize("other", ["9", "99", "T", "Total", "customer", "Transactions", "EOF"])
def test_no_cell_of_another_column_makes_a_row_a_trailer_or_a_header(listed, other):
    assert listed(f"why,customer_id\n{other},0012\n{other},ab\n") == ["0012", "ab"]
    assert listed(f"customer_id,why\nTRL-7,{other}\nab,{other}\n") == ["TRL-7", "ab"]


def test_a_trailers_count_is_no_id(listed):
    assert listed("record,customer_id\nD,7\nD,8\nT,2\n") == ["7", "8"]


def test_a_quote_within_an_id_is_part_of_it_and_one_at_its_end_is_stray(tmp_path):
    (tmp_path / "a.csv").write_text('customer_id\n"12""a"\n')
    assert ids(tmp_path) == ['12"a']
    (tmp_path / "a.csv").write_text('customer_id\n12"\n')
    with pytest.raises(ThemecastError, match="stray quote"):
        ids(tmp_path)


def test_a_formula_without_its_result_does_not_pass_for_a_blank(tmp_path):
    book = openpyxl.Workbook()
    for cell in ("customer_id", "0701", '="0702"'):
        book.active.append([cell])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ThemecastError, match="formula without its result, in cell A3"):
        ids(tmp_path)
