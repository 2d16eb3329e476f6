"""The checks and columns that are particular to card transactions. No Spark."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.transactions import TransactionSource
from themecast.ingest.amounts import currencies, in_whole_units, signed, with_credits
from themecast.ingest.cards import ids_without_cards, without_cards
from themecast.ingest.feed_end import DAY
from themecast.ingest.fields import Field
from themecast.ingest.ids import id_hashes
from themecast.ingest.labels import Labeller, tidy_codes
from themecast.ingest.meanings import is_word, read_statuses
from themecast.ingest.plan import Block, ReadPlan
from themecast.ingest.records import Records
from themecast.ingest.rows import Rows
from themecast.ingest.text import NO_TEXT, by_value, flags, tidy, tidy_ids
from themecast.ingest.themes import UNKNOWN
from themecast.ingest.time_marks import MARKS, read_marks
from themecast.ingest.times import INSTANT
from themecast.ingest.watched import watch

FIELDS = (
    Field("customer_id", "id", required=True),
    Field("timestamp", "time", required=True),
    Field("amount", "money", required=True, unless="credit"),
    Field("category", spellings=("category",), is_mapped=True),
    Field("merchant"),
    Field("transaction_id"),
    Field("known_at", "time"),
    Field("currency"),
    Field("direction"),
    Field("credit", "money"),
    Field("status"),
    *(Field(name, is_mapped=True) for name in MARKS),
)
ACCEPTED = pa.schema(
    [
        ("customer_id", pa.string()),
        ("timestamp", INSTANT),
        ("known_at", INSTANT),
        ("stated_known_at", INSTANT),
        ("amount", pa.decimal128(18, 3)),
        ("currency", pa.string()),
        ("converted_from", pa.string()),
        ("category", pa.string()),
        ("merchant_raw", pa.string()),
        ("transaction_id", pa.string()),
        ("theme", pa.string()),
        ("theme_id", pa.int32()),
        ("sensitive", pa.string()),
        ("merchant", pa.string()),
        ("merchant_id", pa.int32()),
        ("status", pa.string()),
        ("export", pa.int32()),
        ("line", pa.int64()),
    ]
)
ID_COLUMNS = ("customer_id", "transaction_id")
WEEK = 7 * DAY
"""In microseconds. `ParseStats` counts weeks by their number since 1970."""
_QUARTER_HOUR = DAY // 96
_LARGEST_AMOUNT = 1e12


@dataclass(frozen=True)
class Feed:
    """What the workers need in order to check and label transactions."""

    source: TransactionSource
    labeller: Labeller
    not_before: datetime | None = None
    """The known-at time of older rows that state none."""
    negative_debits: frozenset[str] = frozenset()
    """The exports that have a direction column and write their debits with a minus."""
    has_cards_in_ids: bool = True
    """False once the first pass has found no card number in an id, so later ones skip that."""
    with_reversals: bool = False
    """Whether `accepted` also gives the rows that may cancel a purchase, with their `status`."""
    hashes_ids: bool = False
    """Whether `inspect` keeps a hash of each id, which spares a pass in search of repeats."""

    def inspect(self, rows: Rows) -> None:
        """Count what decides whether the load goes ahead, and what it must be compared with."""
        read, stats = self._checked(rows), rows.stats
        checked = _completed(read)
        stats.count_values("sensitive", self.labeller.sensitive_categories(checked["category"]))
        merchants = checked["merchant_raw"]
        merchants = without_cards(merchants) if self.labeller.mode == "merchants" else merchants
        themes = self.labeller.theme_names(checked["category"], merchants)
        stats.count_values("themes", themes)
        unknown = checked["category"].filter(pc.equal(themes, UNKNOWN))
        stats.count_values("unknown", unknown.fill_null("(blank)"))
        stats.count_values("currencies", checked["currency"])
        amounts, ids = checked["amount"].to_numpy(), read["transaction_id"]
        stats.counts["rows"].update(
            good=len(checked),
            purchases=int((amounts > 0).sum()),
            # Those in a credit column say nothing about the sign of spending.
            refunds=int(((amounts < 0) & ~flags(checked["is_credit"])).sum()),
            with_id=len(ids) - ids.null_count,
            without_id=ids.null_count,
            reversals=len(read) - len(checked),
            without_known_at=checked["stated_known_at"].null_count,
        )
        if self.hashes_ids:
            stats.id_hashes.append(id_hashes(ids.drop_null()))
        times = {name: read[name].cast(pa.int64()) for name in ("timestamp", "stated_known_at")}
        _count_days(rows, *times.values())
        for name, column in (times | {"transaction_id": ids} | _id_lengths(checked)).items():
            low, high = pc.min_max(column).as_py().values()
            if low is not None:
                stats.spans[name] = low, high

    def accepted(
        self, numbers: Mapping[str, int], plan: ReadPlan, block: Block, chunks: Iterator[Records]
    ) -> Iterator[pa.RecordBatch]:
        """The good rows as ACCEPTED, with the number of their export."""
        for records in chunks:
            checked = self._checked(Rows(records, plan))
            checked = checked if self.with_reversals else _completed(checked)
            happened, stated = checked["timestamp"], checked["stated_known_at"]
            known = pc.coalesce(stated, pa.scalar(self.not_before, INSTANT))
            thousandths = pa.array(np.rint(checked["amount"].to_numpy() * 1000).astype(np.int64))
            merchants = without_cards(checked["merchant_raw"])
            columns = {
                **dict(zip(checked.schema.names, checked.columns, strict=True)),
                **self.labeller.labels(checked["category"], merchants),
                "merchant_raw": merchants,
                "known_at": pc.if_else(flags(pc.greater(known, happened)), known, happened),
                "amount": thousandths.cast(pa.decimal128(19, 0)).view(pa.decimal128(18, 3)),
                "export": np.full(len(checked), numbers[plan.export.name], np.int32),
                "line": pc.add(checked["line"], plan.lines_before.get(block, 0)),
            }
            yield pa.record_batch([columns[name] for name in ACCEPTED.names], schema=ACCEPTED)

    def check(self, rows: Rows) -> None:
        self._checked(rows)

    def _checked(self, rows: Rows) -> pa.RecordBatch:
        """Reject and skip what only transactions would; returns the good rows and reversals."""
        values, cells = rows.values, rows.records.cells
        if values["customer_id"].null_count and values["timestamp"].null_count:
            dated = pc.match_substring_regex(tidy(cells["timestamp"]), r"\d")
            is_whole = ~np.isin(np.arange(len(dated)), list(rows.records.malformed))
            rows.skip(rows.is_blank("customer_id") & ~flags(dated) & is_whole)
        read_marks(rows)
        ids = values["transaction_id"]
        if "transaction_id" in cells:
            ids, rounded = tidy_ids(cells["transaction_id"])
            rows.reject(rounded, "transaction_id was rounded by a spreadsheet; export it as text")
            if placeholders := self.source.placeholder_ids:
                ids = pc.if_else(pc.is_in(ids, pa.array(placeholders)), NO_TEXT, ids)
            if self.has_cards_in_ids:
                given, ids = ids, ids_without_cards(ids)
                rows.stats.counts["rows"]["cards_in_ids"] += not ids.equals(given)
        statuses = read_statuses(rows, self.source.statuses)
        if "known_at" in cells and values["known_at"].null_count:
            # It would come again once posted, and without an id it would then count twice.
            pending = flags(values["known_at"].is_null()) & flags(ids.is_null())
            rows.reject(pending, "known_at has no value")
        amounts = signed(rows, self.source, rows.plan.export.name in self.negative_debits)
        amounts, is_credit = with_credits(rows, amounts)
        currency, rates = currencies(rows, self.source)
        amounts = in_whole_units(amounts, currency, self.source)
        rows.reject(np.abs(amounts * rates) >= _LARGEST_AMOUNT, "amount is too large", "amount")
        watch(rows, amounts, self.source)
        converted_from = pa.nulls(len(amounts), pa.string())
        if self.source.currency:
            if (rates != 1).any():
                text = pa.array(amounts, mask=rates == 1).cast(pa.string())
                converted_from = pc.binary_join_element_wise(text, currency, " ")
            currency = pa.repeat(self.source.currency, len(amounts))
        checked = {
            "customer_id": values["customer_id"],
            "timestamp": values["timestamp"],
            "stated_known_at": values["known_at"],
            "amount": amounts * rates,
            "is_credit": is_credit,
            "currency": currency,
            "converted_from": converted_from,
            "category": by_value(tidy_codes(values["category"]), without_cards),
            "merchant_raw": values["merchant"],
            "status": statuses,
            "transaction_id": ids,
            "line": rows.records.lines,
        }
        batch, kept = pa.record_batch(checked), _leave_out(rows, statuses, ids)
        return batch if kept.all() else batch.filter(kept)


def _count_days(rows: Rows, happened: pa.Array, stated: pa.Array) -> None:
    """Count the weeks in which rows happened, the days they were known on, and clock times."""
    moments, stats = happened.to_numpy(), rows.stats
    stats.counts["weeks"].update(map(str, pc.unique(moments // WEEK).to_pylist()))
    days = np.maximum(moments, stated.fill_null(0).to_numpy()) // DAY
    stats.counts["days"].update({str(day): n for day, n in _counts(days)})
    # Dates alone give one time of day, or two with summer time.
    clock = np.unique(moments[:1000] % DAY)
    stats.counts["rows"]["with_time"] += len(clock) > 2 or bool((clock % _QUARTER_HOUR).any())


def _counts(values: np.ndarray) -> Iterator[tuple[int, int]]:
    found = pc.value_counts(pa.array(values))
    return zip(found.field(0).to_pylist(), found.field(1).to_pylist(), strict=True)


def _id_lengths(checked: pa.RecordBatch) -> dict[str, pa.Array]:
    """The lengths of the numeric ids, with and without a leading zero."""
    found = {}
    for name in ID_COLUMNS:
        ids = checked[name]
        lengths, is_number = pc.binary_length(ids), pc.ascii_is_decimal(ids)
        is_padded = pc.starts_with(ids, "0")
        found[f"padded {name} length"] = lengths.filter(pc.and_(is_number, is_padded))
        found[f"plain {name} length"] = lengths.filter(pc.and_not(is_number, is_padded))
    return found


def _completed(checked: pa.RecordBatch) -> pa.RecordBatch:
    statuses = checked["status"]
    return checked if statuses.null_count == len(checked) else checked.filter(statuses.is_null())


def _leave_out(rows: Rows, statuses: pa.Array, ids: pa.Array) -> np.ndarray:
    """Skip the rows that are not completed. Marks the good ones, and those that may cancel one."""
    if statuses.null_count == len(statuses):
        return rows.good
    has_id, is_reversed = flags(ids.is_valid()), is_word(statuses, "reversed")
    cancels = rows.good & (is_reversed | (is_word(statuses, "declined") & has_id))
    # A reversal that cannot be read stays rejected: its purchase would go on counting.
    is_left_out = flags(statuses.is_valid()) & (rows.good | rows.rejected & ~(is_reversed & has_id))
    rows.stats.count_values("left_out", statuses.filter(is_left_out))
    rows.skip(is_left_out)
    return rows.good | cancels
