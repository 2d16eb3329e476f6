"""Our splitting of CSV beside Arrow's and DuckDB's readers: on a clean file, and on faulty ones.

All give text cells, on one thread, with the delimiter and the header given. Ours is Arrow's
reader with Python's `csv` for the lines that Arrow would refuse or misread. The ratio is to the
fastest of the others, in CPU time.
"""

import argparse
import resource
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import process_time

import duckdb
import pyarrow as pa
import pyarrow.csv

from harness import report
from themecast.config.sources import Source
from themecast.ingest.blocks import read_all
from themecast.ingest.fields import Field
from themecast.ingest.files import find_exports
from themecast.ingest.plan import plan_for

NAMES = ["customer_id", "timestamp", "merchant", "amount"]
GOOD = "c,2024-03-15,Inn,1.50"
Split = tuple[pa.Table, list[int | None]]
"""The rows that were split, and the lines of those that were not."""

# The lines between two good ones, the merchants that they give, and the lines to reject.
CASES = {
    "a cell too many": (["c,2024-03-15,Inn, Ltd,1.50"], [], [3]),
    "a cell too few": (["c,2024-03-15,Inn1.50"], [], [3]),
    "a trailing separator": ([f"{GOOD},"], ["Inn"], []),
    "a shift into a blank": (["c,2024-03-15,Inn,", "c,2024-03-15,Inn,1,200.00,"], ["Inn"], [4]),
    "a shift behind a separator": (["c,2024-03-15,Inn,", "c,2024-03-15,A,B,"], ["Inn"], [4]),
    "a space before a quote": (['c,2024-03-15, "Inn, Ltd",1.50'], ["Inn, Ltd"], []),
    "an inch mark": (['c,2024-03-15,12" pizza,1.50'], ['12" pizza'], []),
    "a line break, then a fault": (['c,2024-03-15,"A', 'B",1.50', "c"], ["A\nB"], [5]),
    "an open quote": (['c,2024-03-15,"Inn,1.50', GOOD], ["Inn"], [3]),
    "mixed line ends": ([f"{GOOD}\r", GOOD], ["Inn", "Inn"], []),
}


def ours(path: Path) -> Split:
    source = Source.model_validate(path)
    plan = plan_for(find_exports(source)[0], source, [Field(name) for name in NAMES])
    parts, rejected = [], []
    for records in read_all(plan):
        part = pa.table(records.cells)
        if records.malformed:
            part = part.filter([at not in records.malformed for at in range(len(part))])
        parts.append(part)
        rejected += [int(records.lines[at]) for at in records.malformed]
    return pa.concat_tables(parts), [*rejected]


def arrow(path: Path) -> Split:
    rejected: list[int | None] = []

    def reject(row: pyarrow.csv.InvalidRow) -> str:
        rejected.append(row.number)
        return "skip"

    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(use_threads=False),
        pyarrow.csv.ParseOptions(newlines_in_values=True, invalid_row_handler=reject),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(NAMES, pa.string())),
    )
    return table, rejected


def duck(path: Path, strict: bool = True) -> Split:
    with duckdb.connect(config={"threads": 1}) as database:
        table = database.sql(
            "FROM read_csv(?, columns = ?, header = true, auto_detect = false, delim = ',', "
            "quote = '\"', escape = '\"', store_rejects = true, strict_mode = ?)",
            params=[str(path), dict.fromkeys(NAMES, "VARCHAR"), strict],
        ).to_arrow_table()
        lines = database.execute("SELECT DISTINCT line FROM reject_errors ORDER BY line").fetchall()
    return table, [line for (line,) in lines]


def lenient_duck(path: Path) -> Split:
    return duck(path, strict=False)


def failures(split: Callable[[Path], Split], path: Path) -> list[str]:
    """The cases in which a reader gives other rows, or names other lines."""
    failed = []
    for name, (lines, merchants, rejected) in CASES.items():
        path.write_text("\n".join([",".join(NAMES), GOOD, *lines, GOOD, ""]), newline="")
        try:
            table, found = split(path)
        except (pa.ArrowInvalid, duckdb.Error):
            failed.append(name)
            continue
        if (table["merchant"].to_pylist(), found) != (["Inn", *merchants, "Inn"], rejected):
            failed.append(name)
    return failed


def cpu_seconds(split: Callable[[Path], Split], path: Path, expected: pa.Table) -> float:
    started = process_time()
    table, _ = split(path)
    seconds = process_time() - started
    if not table.cast(expected.schema).equals(expected):
        raise SystemExit(f"{split.__name__} gave other rows.")
    return round(seconds, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2_000_000, help="rows in the clean file")
    size, readers = parser.parse_args().size, (ours, arrow, duck, lenient_duck)
    rows = [
        (f"{n % 9973:07}", f"2024-03-15 10:{n % 60:02}:00", f"SHOP {n % 811}", f"{n % 9001}.50")
        for n in range(size)
    ]
    expected = pa.table(list(zip(*rows, strict=True)), names=NAMES)
    with tempfile.TemporaryDirectory() as work:
        path = Path(work, "export.csv")
        failed = {split.__name__: failures(split, path) for split in readers}
        path.write_text("".join(",".join(row) + "\n" for row in [NAMES, *rows]))
        seconds = {
            split.__name__: min(cpu_seconds(split, path, expected) for _ in range(3))
            for split in readers
        }
    ratio = min(taken for name, taken in seconds.items() if name != "ours") / seconds["ours"]
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    report(ratio, peak_mb, rows=size, cpu_seconds=seconds, cases=len(CASES), failed=failed)


if __name__ == "__main__":
    main()
