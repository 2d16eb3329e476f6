"""What a list's rows say, read without Spark."""

from functools import partial

from themecast.ingest.blocks import read_all
from themecast.ingest.files import find_exports
from themecast.ingest.plan import plan_for
from themecast.ingest.profiling import profile, run_here
from themecast.ingest.rows import Rows

CHANNELS = ["email", "push", "sms"]


def said(reader, *columns):
    """The id and these columns of each row's statement."""
    exports = reader.choose(find_exports(reader.source))
    plans = [plan_for(export, reader.source, reader.fields) for export in exports]
    reader.check(plans)
    rows, schema = [], reader.schema(plans)
    for found in profile(plans, partial(run_here, inspect=reader.inspect)):
        found.refuse_any_rejection()
        for records in read_all(found.plan):
            rows += reader.batch(Rows(records, found.plan), schema).to_pylist()
    return [tuple(row[name] for name in ("customer_id", *columns)) for row in rows]
