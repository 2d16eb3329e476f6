"""A small simulated bank with late rows and attributes, and models fitted on it once."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.event_shards import event_rows, simulated
from themecast.config.features import Features
from themecast.config.models import Models
from themecast.features.definitions import Retention
from themecast.features.events import day_number
from themecast.features.point_in_time import NEVER, PointInTimeEvents
from themecast.simulation import Bank, customers
from themecast.training.fit import fit
from themecast.training.shards import Shards
from themecast.training.splits import fitting_split

BANK = Bank(customers=200, days=140, rows_per_customer=40)
START, END = day_number(BANK.start), day_number(BANK.end) - 14
SPLIT = fitting_split(START, END, 14, 7)
RETENTION = Retention(length=24)
DEFINITIONS = Features().definitions()
ABC = ("", "a", "b", "c")
_FOLDER = TemporaryDirectory()


def settings(transformer=None, **given):
    small = {"width": 16, "epochs": 1, "examples_per_epoch": 600} | (transformer or {})
    return Models(
        **{"transformer": small, "xgboost": {"trees": 5, "rows": 20_000}, "device": "cpu"} | given
    )


@cache
def rows_and_names():
    """The last customer, `new`, has attributes and no purchase."""
    rows, names = event_rows(simulated(BANK))
    people = customers(BANK).to_pylist()
    people.append(people[0] | {"customer_id": "new"})
    nothing = dict.fromkeys(("time", "theme", "merchant", "mills"), 0) | {
        "known": START,
        "until": NEVER,
    }
    kind = pa.struct({"age": pa.float64(), "segment": pa.string()})
    schema = rows.schema.append(pa.field("attributes", kind))
    versions = [
        nothing
        | {
            "customer_id": p["customer_id"],
            "attributes": {"age": p["age"], "segment": p["segment"]},
        }
        for p in people
    ]
    tables = [rows, pa.Table.from_pylist(versions, schema)]
    return pa.concat_tables(tables, promote_options="default"), names


@cache
def timeline():
    return PointInTimeEvents.from_arrow(*rows_and_names(), RETENTION)


def histories(as_of=END):
    return timeline().at(np.arange(len(timeline())), as_of)


def shards_of(*tables, names=None, end=END):
    paths = tuple(f"{_FOLDER.name}/{uuid4().hex}.parquet" for _ in tables)
    for table, path in zip(tables, paths, strict=True):
        pq.write_table(table, path)
    return Shards(paths, names or rows_and_names()[1], RETENTION, end)


@cache
def shards():
    return shards_of(rows_and_names()[0])


def documented_model():
    """The example of one's own model, as the manual prints it."""
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    return page.partition("## Your own model")[2].split("```python\n")[1].partition("```")[0]


def fitted_own(source, function):
    own = {"file": "mine.py", "function": function, "source": source, "rows": 20_000}
    return fit("mine", shards(), SPLIT, Models(), DEFINITIONS, own=own)


@cache
def fitted(name):
    if name == "own":
        return fitted_own(documented_model(), "logistic")
    conf = settings(
        {"epochs": 2, "examples_per_epoch": 5000}, xgboost={"trees": 30, "rows": 50_000}
    )
    return fit(name, shards(), SPLIT, conf, DEFINITIONS)


def with_column(table, name, values):
    return table.set_column(table.schema.get_field_index(name), name, pa.array(values))


def renumbered(rows, names):
    """The same rows, with the theme ids in reverse."""
    themes = rows["theme"].to_numpy()
    return with_column(rows, "theme", np.where(themes, len(names) - themes, 0)), ("", *names[:0:-1])


def purchase(customer, day, theme, known=None, until=NEVER):
    """A timeline row; themes are numbered as in ABC."""
    facts = {
        "customer_id": customer,
        "time": day * 86_400,
        "theme": theme,
        "merchant": 0,
        "mills": 1000,
    }
    return facts | {"known": known or day + 1, "until": until}


def events_of(*rows):
    return PointInTimeEvents.from_arrow(pa.Table.from_pylist(list(rows)), ABC, RETENTION)
