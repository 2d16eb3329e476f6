import csv
import gzip
import io
import json
from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ingest.helpers import HEADER, load
from themecast.errors import ThemecastError

ROWS = [
    ["007", datetime(2024, 3, 15, 10, 20), 1234.5, 742, "Café, Zoë"],
    ["C02", datetime(2024, 3, 16), -1.234, 5411, 'The "Shop"'],
    ["C02", datetime(2024, 4, 2), 4.5, 7011, "Inn"],
]
FRAME = pd.DataFrame(ROWS, columns=HEADER.split(","))
TEXT = FRAME.to_csv(index=False)


def facts(loaded):
    times = [moment.replace(tzinfo=None) for moment in loaded["timestamp"]]
    amounts, codes = map(float, loaded["amount"]), map(int, loaded["category"])
    rows = zip(loaded["customer_id"], times, amounts, codes, loaded["merchant_raw"], strict=True)
    return [list(row) for row in rows]


def excel(frame, **options):
    content = io.BytesIO()
    frame.to_excel(content, index=False, **options)
    return content.getvalue()


SAVED = {
    "plain.csv": TEXT.encode(),
    "BOM and CRLF.CSV": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac [1].csv": TEXT.replace("\n", "\r").encode(),
    "packed.csv.GZ": gzip.compress(TEXT.encode()),
    "tabs.tsv": FRAME.to_csv(index=False, sep="\t").encode(),
    "german.csv": FRAME.to_csv(index=False, sep=";", decimal=",").encode(),
    "titled.csv": f"sep=,\nCard export; March\n\n{TEXT}\n,,,,\nTotal,,1237.77\n".encode(),
    "spaced.csv": TEXT.replace(',"', ', "').replace("customer_id", " Customer ID ").encode(),
    "reversed.csv": FRAME.iloc[:, ::-1].assign(note="x").to_csv(index=False).encode(),
    "joined.csv": TEXT.replace("\nC02", f"\n{HEADER}\nC02", 1).encode(),
    "float codes.csv": FRAME.astype({"category": float}).to_csv(index=False).encode(),
    "book.xlsx": excel(FRAME, startrow=2, startcol=1),
    "columns.parquet": FRAME.astype({"merchant": "category"}).to_parquet(),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True, date_format="iso").encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_to_save_a_file_gives_the_same_rows(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    loaded = load(tmp_path / name)
    assert facts(loaded) == ROWS
    assert loaded["theme"] == ["Pets", "Groceries", "Hotels"]
    assert loaded["category"][0] == "0742"


def test_monthly_files_may_rename_and_reorder_their_columns(tmp_path):
    folder = tmp_path / "exports [new]"
    folder.mkdir()
    FRAME[:1].to_csv(folder / "01.csv", index=False)
    FRAME[1:].rename(columns={"amount": "Sum (net)"}).iloc[:, ::-1].to_csv(folder / "02.csv")
    (folder / "README.md").write_text("not data")
    (folder / "~$01.xlsx").write_text("a lock file")
    (folder / "workspace/tables/runs/_delta_log").mkdir(parents=True)
    for name in ("_delta_log/0.json", "part.parquet"):
        (folder / "workspace/tables/runs" / name).write_text("ours")
    for place in (folder, folder / "0*.csv"):
        assert facts(load(place, columns={"amount": ["amount", "sum net"]})) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_not_guessed(tmp_path, encoding):
    path = tmp_path / "export.csv"
    path.write_bytes(TEXT.encode(encoding))
    with pytest.raises(ThemecastError, match=r"export\.csv is not UTF-8 text.*`encoding`"):
        load(path)
    assert facts(load(path, encoding=encoding)) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", TEXT.replace("amount", "amout").encode(), "no column 'amount'. Did you mean"),
        ("a.csv", TEXT.replace("merchant", "Amount").encode(), "two columns named"),
        ("a.csv", (TEXT + TEXT[-35:] * 9000).encode() + b"\xff", "is not UTF-8"),
        ("a.csv.gz", gzip.compress(TEXT.encode())[:-12], "damaged or cut short"),
        ("a.xlsx", b"<html>", "is no workbook"),
        ("a.parquet", b"PAR1", "is not Parquet"),
        ("a.json", json.dumps([{"a": 1}], indent=1).encode(), "is not JSON Lines"),
        ("a.zip", b"PK", "Unzip it"),
        ("a.pdf", b"%PDF", "no file to read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_gets_a_message(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ThemecastError, match=message):
        load(tmp_path)


def test_two_sheets_with_the_columns_need_a_choice(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        FRAME[:1].to_excel(book, sheet_name="March")
        FRAME[1:].to_excel(book, sheet_name="April")
    with pytest.raises(ThemecastError, match="'April', 'March' all have the columns"):
        load(path)
    assert facts(load(path, sheet="april")) == ROWS[1:]


@given(
    merchants=st.lists(st.text('ab ,;"\n', max_size=8), min_size=1, max_size=30),
    block_bytes=st.integers(60, 400),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_cells_match_the_csv_module_wherever_blocks_are_cut(
    tmp_path, merchants, block_bytes, quoting
):
    text, lines = io.StringIO(f"{HEADER}\n"), []
    text.seek(0, io.SEEK_END)
    for name in merchants:
        lines.append(text.getvalue().count("\n") + 1)
        csv.writer(text, quoting=quoting).writerow(["c", "2024-03-15", 1, 5411, name])
    (tmp_path / "a.csv").write_text(text.getvalue(), newline="")
    loaded = load(tmp_path / "a.csv", block_bytes=block_bytes)
    assert loaded["merchant_raw"] == [name.strip() or None for name in merchants]
    assert loaded["line"] == lines
