import json
from functools import partial

import pytest

from themecast.config.transactions import TransactionSource
from themecast.errors import ThemecastError
from themecast.ingest.files import find_exports
from themecast.ingest.labels import Labeller
from themecast.ingest.overlaps import check_read_alike, how_read
from themecast.ingest.plan import plan_for
from themecast.ingest.profiling import profile, run_here
from themecast.ingest.transactions import FIELDS, Feed

HEADER = "customer_id,timestamp,amount,category,shop,note,posted,ref,ccy"


@pytest.fixture
def profiled(tmp_path):
    def profile_file(name, day=15, header=HEADER, spending=None, **columns):
        (tmp_path / name).write_text(f"{header}\nc,2024-03-{day},5,5411,A,B,2024-03-20,7,USD\n")
        source = TransactionSource(path=tmp_path / name, columns=columns, spending=spending)
        plans = [plan_for(export, source, FIELDS) for export in find_exports(source)]
        return profile(
            plans, partial(run_here, inspect=Feed(source, Labeller.of("builtin")).inspect)
        )

    return profile_file


def as_stored(files):
    return [("a.csv", json.loads(json.dumps(how_read(found)))) for found in files]


@pytest.mark.parametrize(
    ("before", "after", "setting"),
    [
        ({}, {"merchant": "shop"}, "columns.merchant"),
        ({"merchant": "shop"}, {}, "columns.merchant"),
        ({"merchant": "shop"}, {"merchant": "note"}, "columns.merchant"),
        ({}, {"known_at": "posted"}, "columns.known_at"),
        ({"known_at": "timestamp"}, {"known_at": "posted"}, "columns.known_at"),
        ({}, {"transaction_id": "ref"}, "columns.transaction_id"),
        ({}, {"spending": "negative"}, "spending"),
    ],
)
def test_files_read_otherwise_are_refused_only_where_they_overlap(profiled, before, after, setting):
    first, second = profiled("a.csv", **before), profiled("b.csv", **after)
    with pytest.raises(ThemecastError, match=rf"b\.csv .* stored from a\.csv.* another {setting}"):
        check_read_alike(second, as_stored(first))
    with pytest.raises(ThemecastError, match=rf"b\.csv .*a\.csv.* another {setting}"):
        check_read_alike(first + second, [])
    check_read_alike(profiled("c.csv", day=16, **after), as_stored(first))


def test_changes_that_leave_rows_equal_are_accepted(profiled):
    stored = as_stored(profiled("a.csv", merchant="shop"))
    renamed = HEADER.replace("shop", "vendor")
    check_read_alike(profiled("b.csv", header=renamed, merchant=["shop", "vendor"]), stored)
    check_read_alike(
        profiled("b.csv", merchant="shop", currency="ccy", spending="positive"), stored
    )
