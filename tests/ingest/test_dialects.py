"""Known rows, written in random dialects and damaged at random: the same rows, or a refusal."""

import csv
import gzip
import io
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.ingest.helpers import load, rows_of
from tests.ingest.test_strict import FIELDS, Strict
from themecast.errors import ThemecastError

ZONE = "Asia/Tokyo"
NAMES = ["customer_id", "timestamp", "amount", "category", "merchant"]
PURCHASES = st.lists(
    st.tuples(
        st.sampled_from(["007", "7", "SUM1", "T", "99", "Li Total", "Zoë"]),
        st.integers(0, 10**6).map(
            lambda n: datetime(2023, 1, 1, tzinfo=UTC) + timedelta(minutes=n)
        ),
        st.integers(1, 10**7).map(lambda cents: Decimal(cents) / 100),
        st.sampled_from(["5411", "7011"]),
        st.sampled_from(["Inn", "TOTAL", "A, B; C|D", 'The "1"', "two\nlines", "Café", "7", None]),
    ),
    min_size=3,
    max_size=8,
)


@dataclass
class Dialect:
    delimiter: str
    quoting: int
    line_end: str
    encoding: str
    order: list[str]
    decimal: str
    groups: bool
    day: str
    clock: str
    splits_time: bool
    ends: tuple[bool, bool]
    """Whether the header, and the rows, end in a separator."""
    title: str
    trailer: bool
    gzipped: bool
    block_bytes: int

    def cells(self, purchase):
        customer, moment, amount, category, merchant = purchase
        local = moment.astimezone(ZoneInfo(ZONE))
        day, clock = local.strftime(self.day), local.strftime(self.clock)
        named = dict(
            zip(NAMES, [customer, day, self.money(amount), category, merchant], strict=True)
        )
        if not self.splits_time:
            named["timestamp"] += f" {clock}"
        return [(named | {"balance": "12", "note": "", "at": clock})[name] for name in self.order]

    def money(self, amount):
        text = f"{amount:,.2f}" if self.groups else f"{amount:.2f}"
        return text.translate(str.maketrans(",.", ".,")) if self.decimal == "," else text

    def line(self, cells, ends=False):
        text = io.StringIO()
        csv.writer(text, delimiter=self.delimiter, quoting=self.quoting).writerow(cells)
        return text.getvalue().removesuffix("\r\n") + self.delimiter * ends

    def lines(self, purchases):
        """The header, the rows, and the trailer if there is one."""
        trailer = ["TRL", len(purchases), self.money(sum(purchase[2] for purchase in purchases))]
        rows = [self.line(self.cells(purchase), self.ends[1]) for purchase in purchases]
        return [self.line(self.order, self.ends[0]), *rows, *[self.line(trailer)] * self.trailer]

    def content(self, lines):
        text = "".join(line + self.line_end for line in [*filter(None, [self.title]), *lines])
        return (
            gzip.compress(text.encode(self.encoding))
            if self.gzipped
            else text.encode(self.encoding)
        )

    def read(self, folder, content):
        path = folder / ("a.csv.gz" if self.gzipped else "a.csv")
        path.write_bytes(content)
        loaded = load(
            path,
            block_bytes=self.block_bytes,
            own_zone=ZONE,
            encoding=self.encoding,
            date_format=self.day,
            columns={"timestamp": "timestamp + at"} if self.splits_time else {},
            max_rejected=1,
        )
        names = [*NAMES[:4], "merchant_raw"]
        return [tuple(row[name] for name in names) for row in loaded.rows], loaded.counts[
            "rejected"
        ]


DIALECTS = st.builds(
    Dialect,
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    order=st.permutations([*NAMES, "balance", "note", "at"]),
    decimal=st.sampled_from(".,"),
    day=st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%Y%m%d"]),
    clock=st.sampled_from(["%H:%M", "%I:%M:%S %p", "%H:%M:%S%z", "%H:%M %Z"]),
    title=st.sampled_from(["", "Cards; all, 2023"]),
    block_bytes=st.sampled_from([150, 1 << 20]),
)


@settings(max_examples=60)
@given(PURCHASES, DIALECTS)
def test_every_dialect_gives_the_same_rows(tmp_path, purchases, dialect):
    content = dialect.content(dialect.lines(purchases))
    assert dialect.read(tmp_path, content) == (purchases, 0)


@settings(max_examples=120)
@given(PURCHASES, DIALECTS, st.sampled_from(["add", "drop", "quote", "join", "header"]), st.data())
def test_a_damaged_line_gives_no_wrong_row_and_loses_none_in_silence(
    tmp_path, purchases, dialect, damage, data
):
    lines = dialect.lines(purchases)
    number = data.draw(st.integers(1, len(purchases) - 1))
    cells, ends = dialect.cells(purchases[number - 1]), dialect.ends[1]
    at = data.draw(st.integers(0, len(cells) - 2))
    if damage == "add":
        lines[number] = dialect.line([*cells[:at], "1", *cells[at:]], ends)
    elif damage == "drop":
        merged = f"{cells[at] or ''}{cells[at + 1] or ''}"
        lines[number] = dialect.line([*cells[:at], merged, *cells[at + 2 :]], ends)
    elif damage == "quote":
        # Before a quoted cell of free text, it only ends up in that text.
        assume(lines[number][0] != '"' or dialect.order[0] not in ("merchant", "category"))
        lines[number] = f'"{lines[number]}'
    elif damage == "join":
        lines[number : number + 2] = [lines[number] + lines[number + 1]]
    else:
        lines.insert(number + 1, dialect.line(dialect.order[::-1]))
    try:
        rows, rejected = dialect.read(tmp_path, dialect.content(lines))
    except ThemecastError:
        return
    assert all(rows.count(row) <= purchases.count(row) for row in rows)
    assert rows == purchases or rejected


@settings(max_examples=100)
@given(PURCHASES, DIALECTS, st.data())
def test_a_cut_file_has_at_most_its_unended_last_row_wrong(tmp_path, purchases, dialect, data):
    content = dialect.content(dialect.lines(purchases))
    cut, padding = data.draw(st.integers(0, len(content))), data.draw(st.sampled_from([0, 64]))
    try:
        rows, _ = dialect.read(tmp_path, content[:cut] + bytes(padding))
    except ThemecastError:
        return
    assert rows[:-1] == purchases[: max(len(rows) - 1, 0)]
    assert rows == purchases or not (dialect.gzipped or padding)


@settings(max_examples=100)
@given(
    st.lists(
        st.sampled_from(
            ["007", "SUM1", "Total", "T", "TRL", "9", "End", "3 Rows Ltd", "Rows", "x"]
        ),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from([["customer_id"], ["customer_id", "ok"], ["ok", "customer_id"]]),
    st.sampled_from(["", "0", "1", "yes", "T"]),
    st.sampled_from(",;\t|"),
    st.lists(st.integers(0, 6), max_size=2),
)
def test_a_list_loses_no_id_wherever_its_header_is(tmp_path, ids, order, other, delimiter, headers):
    lines = [delimiter.join({"customer_id": x, "ok": other}[name] for name in order) for x in ids]
    for at in headers:
        lines.insert(at, delimiter.join(order))
    (tmp_path / "list.dat").write_text("\n".join(lines))
    try:
        rows = rows_of(Strict(path=tmp_path), FIELDS)
    except ThemecastError:
        assert headers != [0]
    else:
        assert [row["customer_id"] for row in rows] == ids
