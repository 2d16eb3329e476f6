"""Finds the SQL conditions that Spark refuses, and the values that their columns hold."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from themecast.allocation.audiences.matching import met_in_spark
from themecast.allocation.audiences.text_values import parse
from themecast.errors import did_you_mean
from themecast.ingest.protected import is_protected_name
from themecast.ingest.text import mask

MAX_VALUES = 100_000
"""The most distinct values that come to the driver, to be searched for typos."""
_MOST_BLAMED = 20


def invalid(customers: DataFrame, conditions: Collection[str]) -> dict[str, str]:
    """Why each condition that is no valid SQL here is not. No job is run."""
    if not conditions or not _refusal(customers, conditions):
        return {}
    errors = {condition: _refusal(customers, [condition]) for condition in conditions}
    return {c: _cause(c, error, customers) for c, error in errors.items() if error}


def _refusal(customers: DataFrame, conditions: Collection[str]) -> AnalysisException | None:
    try:
        tests = F.array(*(F.when(F.expr(condition), 1) for condition in conditions))
        # Spark Connect analyses only when asked. A filter alone would find dropped columns too.
        _ = customers.where(F.size(tests) > 0).select(tests).schema
    except AnalysisException as error:
        return error
    return None


def _cause(condition: str, error: AnalysisException, customers: DataFrame) -> str:
    known = customers.columns
    if unknown := (error.getMessageParameters() or {}).get("objectName", "").strip("`"):
        hint = did_you_mean(unknown, known) or " If it is a value, put it in 'quotes'."
        cause = f"There is no column {unknown!r}.{hint} There are {', '.join(known)}."
        if is_protected_name(unknown.casefold()):
            cause += " A protected attribute is usable only if `customers.attributes` lists it."
        return cause
    if set(condition) & set("‘’“”"):
        return "It has curly quotes. Type straight ones, as in segment = 'student'."
    cause = mask(str(error).strip().splitlines()[0].split(" SQLSTATE")[0])
    if 'THEN 1 END" due to data type mismatch' in cause:  # the wrapping of `_refusal`
        cause = "Its value is not a boolean. Compare it with something, as in age > 30."
    return cause + _columns_of(condition, customers)


def _columns_of(condition: str, customers: DataFrame) -> str:
    """A sentence, with a leading space, on the type of each column that the condition reads."""

    def described(name: str, kind: str) -> str:
        if kind.startswith("map"):
            return f"`{name}` is a number for each theme, as in {name}['THEME']"
        words = {"string": "text", "date": "a date"}
        return (
            f"`{name}` is {words.get(kind, 'a list' if kind.startswith('array') else 'a number')}"
        )

    read = parsed.columns if (parsed := parse(condition)) else ()
    kinds = [described(name, kind) for name, kind in customers.dtypes if name.lower() in read]
    return f" Of its columns, {'; '.join(kinds)}." if kinds else ""


def failing(customers: DataFrame, conditions: Sequence[str]) -> dict[str, str]:
    """Why conditions fail on some customer. Halving finds a few among many in few jobs."""

    def search(some: Sequence[str]) -> Iterator[tuple[str, str]]:
        try:
            customers.agg(F.max(F.size(met_in_spark({c: [0] for c in some})))).collect()
        except PySparkException as error:
            if len(some) > 1:
                yield from search(some[: len(some) // 2])
                yield from search(some[len(some) // 2 :])
                return
            fix = (
                "Compare text with text and numbers with numbers, and use try_cast or try_divide "
                "where a value may not suit."
            )
            yield some[0], f"({error.getCondition()}).{_columns_of(some[0], customers)} {fix}"

    return dict(islice(search(conditions), _MOST_BLAMED)) if conditions else {}


def real_values(customers: DataFrame, texts: Mapping[str, Collection[str]]) -> dict[str, set[str]]:
    """The values of some text columns, in one job.

    Args:
        texts: By column, what it is compared with. Past `MAX_VALUES`, values like these come first.
    """
    pairs = [
        F.struct(F.lit(name).alias("column"), F.col(f"`{name}`").alias("value")) for name in texts
    ]
    rows = customers.select(F.inline(F.array(*pairs))).dropna().distinct()
    wanted = sorted({text.strip().lower() for some in texts.values() for text in some})
    is_alike = F.lower(F.trim("value")).isin(wanted)
    values: dict[str, set[str]] = {name: set() for name in texts}
    for row in rows.orderBy(~is_alike, "value").limit(MAX_VALUES).toArrow().to_pylist():
        values[row["column"]].add(row["value"])
    return values
