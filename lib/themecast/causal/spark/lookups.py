"""Joins rows to the few that the driver holds."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F


def join_few(
    rows: DataFrame, ddl: str, few: Sequence[tuple[Any, ...]], keys: int = 1, how: str = "inner"
) -> DataFrame:
    """A join on the first `keys` columns of `ddl`, parted by a comma and a space.

    Through Arrow, it starts no Python worker.
    """
    names = [column.split()[0] for column in ddl.split(", ")]
    table = pa.table({name: [row[at] for row in few] for at, name in enumerate(names)})
    small = F.broadcast(rows.sparkSession.createDataFrame(table, ddl))
    return rows.join(small, names[:keys], how)
