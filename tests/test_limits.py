"""Each stated limit: what is at it works, and what is past it is refused by file, limit and fix."""

import gzip
import json
import zipfile
from collections import Counter

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from tests.ingest.helpers import HEADER, load
from themecast.allocation.rules.catalogue import load_campaigns
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.ingest import workbooks
from themecast.ingest.labels import Labeller
from themecast.ingest.themes import read_map

ROW = "c,2024-03-15,1,7011,"
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


def names(count):
    return [f"n{n}" for n in range(count)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 1_000_000, "1,000,000 bytes at most. Move"),
        ("spark: " + "[" * 5_000, "nest 20 deep at most. Check"),
        (ALIASES, "200,000 values at most.* Move"),
        (ALIASES + "*a9 : x", "a key is no plain name"),
        (f"channels: {names(17)}", "channels: .* 16 entries at most. Remove"),
        (f"send_windows: {dict.fromkeys(names(49), '08:00-09:00')}", "48 entries"),
        (f"bandits: {{context: {names(31)}}}", "30 entries"),
        (f"bandits: {{slate: {{placements: {names(7)}}}}}", "6 entries"),
        (f"features: {{extra: {[{'type': 'recency'}] * 101}}}", "100 entries"),
        ("models: {max_themes: 5001}", "max_themes: .* 5000"),
    ],
    ids=lambda text: text[:20],
)
def test_settings(tmp_path, text, message):
    (tmp_path / "bank.yaml").write_text(f"workspace: w\n{text}")

    with pytest.raises(ThemecastError, match=f"bank.yaml.*{message}"):
        load_settings(tmp_path / "bank.yaml")


@pytest.mark.parametrize("name", ["offers.csv", "offers.yaml"])
def test_campaigns(tmp_path, name):
    def loaded(count):
        listed = [{"name": name, "theme": "Hotels", "value": 1} for name in names(count)]
        lines = ["name,theme,value", *(f"{name},Hotels,1" for name in names(count))]
        (tmp_path / name).write_text("\n".join(lines) if "csv" in name else yaml.dump(listed))
        return load_campaigns(load_settings({"workspace": "w", "campaigns": tmp_path / name}))

    assert len(loaded(1000)) == 1000
    with pytest.raises(ThemecastError, match=f"{name}: there are 1,001 .* between 1 and 1,000"):
        loaded(1001)


def test_themes():
    assert len(Labeller.of("as_given").with_ids([""], Counter(names(65_000))).known) == 65_001
    with pytest.raises(ThemecastError, match=r"over 65,000 themes.*columns.category"):
        Labeller.of("as_given").with_ids([""], Counter(names(65_001)))


@pytest.mark.parametrize(
    ("cell", "rows"), [("x", 100_001), ("x" * 30_000, 400)], ids=["rows", "bytes"]
)
def test_a_small_table_that_unpacks_to_a_large_one(tmp_path, cell, rows):
    text = "category,theme\n" + f"7011,{cell}\n" * rows
    (tmp_path / "map.csv.gz").write_bytes(gzip.compress(text.encode(), 1))

    with pytest.raises(ThemecastError, match=r"map.csv.gz has over 10 MB or 100,000 rows.*Check"):
        read_map(str(tmp_path / "map.csv.gz"))


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_a_row_with_a_cell_past_the_limit_is_rejected(tmp_path, kind):
    lines, path = [ROW + "é" * n for n in (32_767, 32_768)], tmp_path / f"cards.{kind}"
    rows = [dict(zip(HEADER.split(","), line.split(","), strict=True)) for line in lines]
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        lines = [HEADER, *lines] if kind == "csv" else [json.dumps(row) for row in rows]
        path.write_text("\n".join(lines), "utf-8")

    loaded = load(path, max_rejected=0.5)

    assert (loaded.counts["good"], loaded.counts["rejected"]) == (1, 1)
    assert path.name in loaded.faults[0] and "over 32,767 characters" in loaded.faults[0]


def test_an_endless_line_in_a_small_gzipped_file(tmp_path):
    endless = gzip.compress(b"x" * 10**7, 1) * 100
    (tmp_path / "cards.csv.gz").write_bytes(gzip.compress(f"{HEADER}\n{ROW}".encode()) + endless)

    with pytest.raises(ThemecastError, match=r"csv.gz has a line of over 10,000,000 .* Export"):
        load(tmp_path / "cards.csv.gz")


def test_columns(tmp_path):
    def loaded(count):
        others = names(count - 5)
        (tmp_path / "cards.csv").write_text(
            "\n".join(",".join([start, *others]) for start in (HEADER, ROW))
        )
        return load(tmp_path / "cards.csv")

    assert loaded(2_000).counts["good"] == 1
    with pytest.raises(ThemecastError, match=r"cards.csv has over 2,000 columns.*Export only"):
        loaded(2_001)


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for line in (HEADER, ROW):
        book.active.append(line.split(","))
    return book


def test_a_stray_cell_far_from_the_table_but_not_a_formatted_blank(tmp_path, book):
    book.active["XFD1048576"].number_format = "0.00"
    book.save(tmp_path / "cards.xlsx")
    assert load(tmp_path / "cards.xlsx").counts["good"] == 1

    book.active["XFD1048576"] = "oops"
    book.save(tmp_path / "cards.xlsx")
    with pytest.raises(ThemecastError, match=r"xlsx .* XFD and row 1,048,576.* 50,000,000.*Delete"):
        load(tmp_path / "cards.xlsx")


def test_a_workbook_that_is_large_on_disk(tmp_path):
    with (tmp_path / "cards.xlsx").open("wb") as file:
        file.truncate(100_000_001)

    with pytest.raises(ThemecastError, match=r"cards.xlsx is over 100 MB.*CSV"):
        load(tmp_path / "cards.xlsx")


@pytest.mark.parametrize(
    ("stated", "message"),
    [(workbooks.MAX_UNPACKED_BYTES, "unpacks to over 1,000 MB.*CSV"), (10, "is damaged")],
)
def test_a_zip_bomb_whether_or_not_it_admits_its_size(tmp_path, book, stated, message):
    book.save(tmp_path / "cards.xlsx")
    with zipfile.ZipFile(tmp_path / "cards.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", " " * 10**6)
        archive.filelist[-1].file_size = stated

    with pytest.raises(ThemecastError, match=f"cards.xlsx {message}"):
        load(tmp_path / "cards.xlsx")
