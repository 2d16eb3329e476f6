"""Joins scores and lists into a row of `FACTS` per customer."""

from collections.abc import Sequence
from functools import reduce

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from themecast.allocation.rules.facts import FACTS
from themecast.allocation.rules.rulebook import Rulebook
from themecast.config.campaigns import Campaign
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.protected import is_protected_name
from themecast.ingest.text import mask


def gather(
    scores: DataFrame, scored: Sequence[str], parts: Sequence[DataFrame], book: Rulebook
) -> DataFrame:
    """A row for each scored customer, which `with_past` makes one of `FACTS`.

    Args:
        scores: `probabilities` for the subjects in `scored`; other subjects score 0.
        parts: At most a row per customer, with other columns of `FACTS`.
    """
    joined = reduce(lambda rows, part: rows.join(part, "customer_id", "left"), parts, scores)
    given = {name: F.col(name) for name in joined.columns}
    everyone = (1 << len(book.channels)) - 1 if book.conf.consent == "everyone" else 0
    by_subject = [
        F.col("probabilities")[scored.index(t)] if t in scored else F.lit(0) for t in book.subjects
    ]
    columns = given | {
        "identity": F.xxhash64("customer_id"),
        "probabilities": F.array(*by_subject),
        "consent": F.coalesce(given.get("consent", F.lit(None)), F.lit(everyone)),
        "quiet": F.coalesce(given.get("quiet", F.lit(None)), F.lit(0)),
    }
    if "fails" in given:  # a customer without features meets no condition
        columns["fails"] = F.coalesce("fails", F.lit([c.name for c in conditional(book)]))
    if "meets" in given:
        columns["meets"] = F.coalesce("meets", F.array())
    if "suppressed" in given:
        columns["suppressed"] = F.coalesce("suppressed", F.array())
    # Spark hands runs of null lists to Python in quadratic time, so absent ones stay absent.
    fields = [field for field in from_arrow_schema(FACTS) if field.name in columns]
    return joined.select([columns[f.name].cast(f.dataType).alias(f.name) for f in fields])


def conditional(book: Rulebook) -> list[Campaign]:
    return [c for c in book.campaigns if c.eligibility and c.runs_on(book.as_of)]


def failed_conditions(customers: DataFrame, book: Rulebook) -> DataFrame:
    """The campaigns whose condition each customer does not meet. Null is not met."""
    customers = _with_day(customers, book)
    names = [F.when(_condition(customers, c), None).otherwise(c.name) for c in conditional(book)]
    meets = [F.when(_condition(customers, c), book.campaigns.index(c)) for c in conditional(book)]
    return customers.select(
        "customer_id",
        F.array_compact(F.array(*names)).alias("fails"),
        F.array_compact(F.array(*meets)).alias("meets"),
    )


def blame_condition(customers: DataFrame, book: Rulebook) -> None:
    """After a failed job: raise if the cause is a condition that fails on some customer."""
    for campaign in conditional(book):
        try:
            _with_day(customers, book).where(F.expr(campaign.eligibility)).count()
        except PySparkException as error:
            raise ThemecastError(
                f"Campaign {campaign.name!r}: its eligibility fails for some customers "
                f"({error.getCondition()}). Compare text with text and numbers with numbers, and "
                "use try_cast or try_divide where a value may not suit."
            ) from None


def _with_day(customers: DataFrame, book: Rulebook) -> DataFrame:
    return customers.withColumn("as_of", F.lit(book.as_of))


def _condition(customers: DataFrame, campaign: Campaign) -> Column:
    try:
        condition = F.expr(campaign.eligibility)
        # Spark Connect analyses only when asked. A filter alone would find dropped columns too.
        _ = customers.where(condition).select(condition).schema
    except AnalysisException as error:
        cause = mask(str(error).strip().splitlines()[0].split(" SQLSTATE")[0])
        if unknown := (error.getMessageParameters() or {}).get("objectName", "").strip("`"):
            hint = did_you_mean(unknown, customers.columns)
            cause = f"There is no {unknown!r}.{hint} There are {', '.join(customers.columns)}."
            if is_protected_name(unknown.casefold()):
                cause += " A protected attribute is usable only if `customers.attributes` lists it."
        raise ThemecastError(
            f"Campaign {campaign.name!r}: its eligibility, `{campaign.eligibility}`, is not a SQL "
            f"condition that can run. {cause}"
        ) from None
    return condition
