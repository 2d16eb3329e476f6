"""Rows of the wrong width, second headers, trailers, and files that were caught half-written."""

import json
from decimal import Decimal
from functools import partial

import pandas as pd
import pytest

from tests.ingest.helpers import HEADER, load, rows_of
from themecast.config.sources import Source
from themecast.errors import ThemecastError
from themecast.ingest import endings
from themecast.ingest.damage import DamagedFileError
from themecast.ingest.fields import Field
from themecast.ingest.files import find_exports
from themecast.ingest.plan import plan_for
from themecast.ingest.profiling import profile, run_here, total
from themecast.ingest.transactions import FIELDS
from themecast.ingest.unread import notes

ROWS = ["a,2024-03-15,10.50,5411,x", "b,2024-03-16,20.25,5411,y", "c,2024-03-17,-5.00,5411,z"]


def profiled(path, **settings):
    source = Source(path=path, **settings)
    return profile([plan_for(export, source, FIELDS) for export in find_exports(source)], run_here)


@pytest.mark.parametrize("end", ["", ","], ids=["plain", "trailing separators"])
@pytest.mark.parametrize(
    ("last", "usual", "shifted"),
    [
        ("balance", "900.00", "b,2024-03-15,Inn7011,3.00,897.00"),
        ("note", "", "b,2024-03-15,Inn,7011,2,003.00,"),
        ("note", "", "b,2024-03-15,Inn, Ltd,7011,3.00,"),
        ("note", "", "b,2024-03-15,Inn7011,3.00,"),
        ("note", "ok", "b,2024-03-15,Inn, Ltd,7011,3.00,ok"),
    ],
)
def test_a_row_whose_cells_shifted_is_rejected(read, last, usual, shifted, end):
    good, header = f"a,2024-03-15,Shop,5411,1.00,{usual}{end}", "customer_id,timestamp,merchant"
    loaded = read(
        good, shifted + end, good, header=f"{header},category,amount,{last}", max_rejected=1
    )
    assert loaded["amount"] == [1, 1]
    assert "line 3: the row has" in loaded.faults[0]


def test_a_blank_last_cell_far_down_still_shows_that_a_row_may_have_shifted(read):
    lines = [f"{ROWS[0]},ok"] * 60 + [f"{ROWS[0]},", "b,2024-03-15,1,200.00,5411,x,"]
    assert read(*lines, header=f"{HEADER},note", max_rejected=1).counts["rejected"] == 1


@pytest.mark.parametrize("ends", [",,,,", "---,", ",---", "-,,,", "--,-", ",-,,", "-,-,"])
def test_a_trailing_separator_is_no_fault(read, ends):
    header, *lines = (x + end.strip("-") for x, end in zip([HEADER, *ROWS], ends, strict=True))
    assert read(*lines, header=header)["customer_id"] == ["a", "b", "c"]


def test_a_column_that_no_row_has_is_no_fault(read):
    assert read(*ROWS, header=f"{HEADER},note").counts["good"] == 3
    assert read(ROWS[0], header=f"{HEADER},note", max_rejected=1).counts["rejected"] == 1


@pytest.mark.parametrize("rows", [2, 70])
@pytest.mark.parametrize(
    "second", [f"{HEADER},currency", "customer_id,timestamp,category,amount,merchant"]
)
def test_a_second_header_with_other_columns_is_refused(read, rows, second):
    with pytest.raises(ThemecastError, match=rf"line {rows + 2} is a second"):
        read(*[ROWS[0]] * rows, second, "d,2024-03-18,1,2,x", max_rejected=1)


def test_rows_above_the_only_header_are_refused(read, tmp_path):
    with pytest.raises(ThemecastError, match=r"line 1 looks like a row.*header in line 3"):
        read(ROWS[1], HEADER, ROWS[2], header=ROWS[0])
    (tmp_path / "map.csv").write_text("Books,Reading\ncategory,theme\nFuel,Cars\n")
    with pytest.raises(ThemecastError, match="line 1 looks like a row"):
        rows_of(
            Source(path=tmp_path / "map.csv"), [Field("category", required=True), Field("theme")]
        )


def test_a_customer_is_no_total(tmp_path):
    (tmp_path / "a.csv").write_text("customer_id,age\nSUM01,1\nJo Sum,2\n7-SUM,3\nGrand Total,6\n")
    rows = rows_of(Source(path=tmp_path), [Field("customer_id", "id", required=True), Field("age")])
    assert [row["age"] for row in rows] == ["1", "2", "3"]


def test_a_purchase_at_a_shop_called_total_is_no_total(read):
    assert read(ROWS[0], "b,,1.00,5541,TOTAL", max_rejected=1).counts["rejected"] == 1


TRAILERS = [
    *("TRL,000003", "TRL000003", "T,3,25.75", "TRAILER,2024-03-18,3,35.75", "EOF|3", "3 rows"),
    *("(3 rows affected)", "Record count: 3", "Total,,25.75,,", "TOTAL,3,25.75,,", "T,3,2575"),
    *("TRL,20240318,3,25.75,", "Total,2024-03-18,25.75,,", "9,3,25.75", "Total amount,25.75"),
    *("Rows: 3,Total: 25.75", "TRL,20240318,0003,0001", "Grand Total,,$25.75,16233,"),
]


@pytest.mark.parametrize("block_bytes", [40, 1000])
@pytest.mark.parametrize("trailer", TRAILERS)
def test_a_trailer_is_skipped_and_shows_a_lost_row(read, trailer, block_bytes):
    loaded = read(*ROWS, trailer, "", block_bytes=block_bytes)
    assert (loaded.counts["good"], loaded.counts["rejected"]) == (3, 0)
    with pytest.raises(DamagedFileError, match=r"line 4: the trailer.*`trailers: "):
        read(*ROWS[1:], trailer, block_bytes=block_bytes)
    assert read(*ROWS[1:], trailer, trailers="unchecked").counts["good"] == 2


@pytest.mark.parametrize("trailer", ["T,3,26.75", "T,3,2675", "Total,3,26,,"])
def test_a_right_count_excuses_no_wrong_total(read, trailer):
    with pytest.raises(DamagedFileError, match=r"total is 2.*add up to 25\.75"):
        read(*ROWS, trailer)


def test_a_trailer_may_count_the_header_and_itself(read):
    with pytest.raises(DamagedFileError, match="`trailers: lines`"):
        read(*ROWS, "TRL,5")
    assert read(*ROWS, "TRL,5", trailers="lines").counts["good"] == 3


def test_joined_files_and_subtotals_each_answer_for_their_own_rows(read):
    assert read(*ROWS, "TRL,3", HEADER, ROWS[0], "Total,,10.50,,", "TRL,1").counts["good"] == 4
    assert read(ROWS[0], "Total,,99.00,,", *ROWS[1:], "Total,,25.75,,").counts["good"] == 3
    with pytest.raises(DamagedFileError, match="line 4"):
        read(*ROWS[1:], "TRL,3", HEADER, ROWS[0], "TRL,1")


def test_a_total_may_be_net_of_a_direction_column(read):
    lines = ["a,2024-03-15,10.00,5411,x,debit", "a,2024-03-15,3.00,5411,x,credit", "TRL,2,7.00"]
    assert read(*lines, header=f"{HEADER},direction")["amount"] == [10, -3]


def test_a_record_type_column_tells_the_trailer(read):
    lines = [f"01,{row}" for row in ROWS]
    assert read(*lines, "99,3,25.75,,,", header=f"type,{HEADER}").counts["good"] == 3
    assert read(*ROWS, "99,2024-03-15", max_rejected=1).counts["rejected"] == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    ("later", "line"), [("{}5\n", 3), ("{}", None), ("{}\r\nmore", None), ("x{}5\n", None)]
)
def test_only_a_last_line_that_has_grown_was_cut(tmp_path, encoding, later, line):
    path, text = tmp_path / "a.csv", f"{HEADER}\n{ROWS[0]}\nb,2024-03-16,1,5411,y"
    path.write_bytes(text.encode(encoding))
    mark = json.loads(json.dumps(endings.open_end(*profiled(path, encoding=encoding))))
    path.write_bytes(later.format(text).encode(encoding))
    assert endings.cut_line(*find_exports(Source(path=path)), mark) == line

    path.write_bytes(f"{text}\n".encode(encoding))
    assert endings.open_end(*profiled(path, encoding=encoding)) is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_growing_file_is_read_as_far_as_it_was_listed(tmp_path, encoding):
    write = partial((tmp_path / "a.csv").write_text, encoding=encoding)
    write("\n".join([HEADER, ROWS[0], ""]))
    source = Source(path=tmp_path, encoding=encoding)
    plan = plan_for(*find_exports(source), source, FIELDS)
    write("\n".join([HEADER, *ROWS]))
    assert total(profile([plan], run_here), "read") == 1


def test_a_json_key_that_the_head_lacks_is_read(tmp_path):
    row = {"customer_id": "a", "timestamp": "2024-03-15", "amount": 1, "category": "5411"}
    lines = [json.dumps(row)] * 4000 + [json.dumps(row | {"merchant": "Inn"})]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    assert load(tmp_path)["merchant_raw"][-2:] == [None, "Inn"]


def test_what_is_passed_over_is_named_until_the_settings_name_it(tmp_path):
    (tmp_path / "a.csv").write_text("\n".join(["Cards, March", HEADER, *ROWS]))
    (tmp_path / "b.dat").write_text("\n".join([HEADER, *ROWS]))
    with pd.ExcelWriter(tmp_path / "c.xlsx") as book:
        pd.read_csv(tmp_path / "b.dat").to_excel(book, sheet_name="Rows", index=False)
        pd.DataFrame({"about": ["cards"]}).to_excel(book, sheet_name="Notes")
    lines = notes(Source(path=tmp_path), profiled(tmp_path))
    for line, name in zip(lines, ["b.dat", "'Notes' in c.xlsx", "line 1 of a.csv"], strict=True):
        assert line.startswith("Passed over 1") and name in line
    named = {"unread_files": "*.dat", "unread_sheets": "notes", "unread_rows": "Cards*"}
    assert notes(Source(path=tmp_path, **named), profiled(tmp_path, **named)) == []


@pytest.mark.parametrize("place", ["", "*", "c#1 [a].csv", "c#1 [a]*", "c?1*.csv"])
def test_paths_may_hold_hashes_and_brackets(tmp_path, place):
    folder = tmp_path / "#in [2024] 50%25"
    folder.mkdir()
    (folder / "c#1 [a].csv").write_text("\n".join([HEADER, ROWS[0]]))
    assert load(folder / place)["amount"] == [Decimal("10.5")]


def test_a_bad_row_that_starts_like_a_trailer_is_rejected(read):
    numbered = [f"{n},{ROWS[0]}" for n in range(9)]
    bad = ["9,a,never,1.00,5411,x", "99,a", "TRL Ltd,a,2024-03-15,lots,5411,x"]
    counts = read(*numbered, *bad, header=f",{HEADER}", max_rejected=1).counts
    assert (counts["good"], counts["rejected"]) == (9, 3)
