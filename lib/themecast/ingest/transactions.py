"""The checks and columns that are particular to card transactions. No Spark."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.transactions import TransactionSource
from themecast.ingest.fields import Field
from themecast.ingest.labels import Labeller, tidy_codes
from themecast.ingest.numbers import currency_code, same_currency
from themecast.ingest.plan import Block, Plan
from themecast.ingest.records import Records
from themecast.ingest.rows import Rows
from themecast.ingest.text import NO_TEXT, by_value, flags, key, mask, tidy, tidy_ids
from themecast.ingest.themes import UNKNOWN
from themecast.ingest.times import INSTANT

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
        ("export", pa.int32()),
        ("line", pa.int64()),
    ]
)
WEEK = 7 * 86_400 * 1_000_000
"""In microseconds. The tally names each week that has a row by its number since 1970."""
_LARGEST_AMOUNT = 1e12
DIRECTIONS = {
    **dict.fromkeys(("d", "dr", "db", "dbit", "debit", "purchase", "sale", "charge", "out"), 1),
    **dict.fromkeys(("c", "cr", "crdt", "credit", "refund", "return", "reversal", "in"), -1),
}


@dataclass(frozen=True)
class Feed:
    """What the workers need in order to check and label transactions."""

    source: TransactionSource
    labeller: Labeller
    not_before: datetime | None = None
    """The known-at time of older rows that state none."""

    def inspect(self, rows: Rows) -> None:
        """Tally what decides whether the load goes ahead, and what it must be compared with."""
        checked, tally = self._checked(rows), rows.tally
        themes = self.labeller.theme_names(checked["category"], checked["merchant_raw"])
        tally.count_values("themes", themes)
        unknown = checked["category"].filter(pc.equal(themes, UNKNOWN))
        tally.count_values("unknown", unknown.fill_null("(blank)"))
        tally.count_values("currencies", checked["currency"])
        amounts, ids = checked["amount"].to_numpy(), checked["transaction_id"]
        tally.counts["rows"].update(
            good=len(checked),
            purchases=int((amounts > 0).sum()),
            # Those in a credit column say nothing about the sign of spending.
            refunds=int(((amounts < 0) & ~flags(checked["is_credit"])).sum()),
            with_id=len(ids) - ids.null_count,
            without_known_at=checked["stated_known_at"].null_count,
        )
        times = {name: checked[name].cast(pa.int64()) for name in ("timestamp", "stated_known_at")}
        weeks = np.unique(times["timestamp"].to_numpy() // WEEK)
        tally.counts["weeks"].update(map(str, weeks.tolist()))
        for name, column in (times | {"transaction_id": ids}).items():
            low, high = pc.min_max(column).as_py().values()
            if low is not None:
                tally.spans[name] = low, high

    def accepted(
        self, numbers: Mapping[str, int], plan: Plan, block: Block, chunks: Iterator[Records]
    ) -> Iterator[pa.RecordBatch]:
        """The good rows as ACCEPTED, with the number of their export."""
        for records in chunks:
            checked = self._checked(Rows(records, plan))
            happened, stated = checked["timestamp"], checked["stated_known_at"]
            known = pc.coalesce(stated, pa.scalar(self.not_before, INSTANT))
            thousandths = pa.array(np.rint(checked["amount"].to_numpy() * 1000).astype(np.int64))
            columns = {
                **dict(zip(checked.schema.names, checked.columns, strict=True)),
                **self.labeller.labels(checked["category"], checked["merchant_raw"]),
                "known_at": pc.if_else(flags(pc.greater(known, happened)), known, happened),
                "amount": thousandths.cast(pa.decimal128(19, 0)).view(pa.decimal128(18, 3)),
                "export": np.full(len(checked), numbers[plan.export.name], np.int32),
                "line": pc.add(checked["line"], plan.lines_before.get(block, 0)),
            }
            yield pa.record_batch([columns[name] for name in ACCEPTED.names], schema=ACCEPTED)

    def check(self, rows: Rows) -> None:
        self._checked(rows)

    def _checked(self, rows: Rows) -> pa.RecordBatch:
        """Reject and skip what only transactions would; returns the good rows."""
        values, cells = rows.values, rows.records.cells
        if values["customer_id"].null_count and values["timestamp"].null_count:
            dated = pc.match_substring_regex(tidy(cells["timestamp"]), r"\d")
            is_whole = ~np.isin(np.arange(len(dated)), list(rows.records.malformed))
            rows.skip(rows.is_blank("customer_id") & ~flags(dated) & is_whole)
        ids = values["transaction_id"]
        if "transaction_id" in cells:
            ids, rounded = tidy_ids(cells["transaction_id"])
            rows.reject(rounded, "transaction_id was rounded by a spreadsheet; export it as text")
            if placeholders := self.source.placeholder_ids:
                ids = pc.if_else(pc.is_in(ids, pa.array(placeholders)), NO_TEXT, ids)
        if "known_at" in cells and values["known_at"].null_count:
            # It would come again once posted, and without an id it would then count twice.
            pending = flags(values["known_at"].is_null()) & flags(ids.is_null())
            rows.reject(pending, "known_at has no value")
        amounts, is_credit = _with_credits(rows, self._signed(rows))
        currency, rates = self._currencies(rows)
        rows.reject(np.abs(amounts * rates) >= _LARGEST_AMOUNT, "amount is too large", "amount")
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
            "category": tidy_codes(values["category"]),
            "merchant_raw": values["merchant"],
            "transaction_id": ids,
            "line": rows.records.lines,
        }
        batch, good = pa.record_batch(checked), rows.good
        return batch if good.all() else batch.filter(good)

    def _signed(self, rows: Rows) -> np.ndarray:
        """Amounts with spending positive."""
        amounts = rows.values["amount"].to_numpy(zero_copy_only=False)
        if "direction" not in rows.records.cells:
            return -amounts if self.source.spending == "negative" else amounts
        signs = by_value(
            rows.values["direction"],
            lambda found: pa.array([DIRECTIONS.get(key(w)) for w in found.to_pylist()], "int8"),
        )
        rows.reject(flags(signs.is_null()), "direction is neither debit nor credit", "direction")
        return np.abs(amounts) * signs.fill_null(1).to_numpy()

    def _currencies(self, rows: Rows) -> tuple[pa.Array, np.ndarray]:
        """Each row's own currency, and its rate to the one that is stored."""
        named = pc.coalesce(rows.values["currency"], *rows.units.values())
        currency = by_value(
            named, lambda found: pa.array(map(currency_code, found.to_pylist()), "string")
        )
        home, given = self.source.currency, self.source.exchange_rates
        rates = np.ones(len(currency))
        for code in pc.unique(currency).drop_null().to_pylist() if home else ():
            if home and not same_currency(code, home):
                in_it = flags(pc.equal(currency, code))
                rates[in_it] = given.get(code, 1)
                reason = f"currency {mask(code)[:10]} is not {home} and not in `exchange_rates`"
                rows.reject(in_it & (code not in given), reason)
        return currency, rates


def _with_credits(rows: Rows, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The amounts with the credit column's as refunds, whatever their sign, and where those are."""
    if "credit" not in rows.records.cells:
        return amounts, np.zeros(len(amounts), bool)
    refunds = -np.abs(rows.values["credit"].fill_null(0).to_numpy())
    amounts = np.nan_to_num(amounts)
    is_credit = (refunds < 0) & (amounts != refunds)  # a signed amount may say the same
    rows.reject(is_credit & (amounts != 0), "amount and credit both have a value", "credit")
    return np.where(is_credit, refunds, amounts), is_credit
