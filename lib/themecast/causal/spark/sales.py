"""Adds up what each customer spent at a campaign's merchants, and at the theme's others."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, timedelta

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from themecast.causal.intervals import Moments
from themecast.causal.periods import Period
from themecast.causal.sales import SALES, MerchantMarket
from themecast.causal.spark.comparison import own_group
from themecast.causal.spark.lookups import join_few
from themecast.causal.spark.passes import moments_by

_SPANS = (180, 30)


def markets(periods: Sequence[Period], transactions: DataFrame) -> dict[int, MerchantMarket]:
    """For the position of each period that has merchants."""
    names = sorted({name for period in periods for name in period.latest.merchants})
    if not names:
        return {}
    theirs = transactions.where(F.col("merchant").isin(names) & (F.col("amount") > 0))
    purchases: dict[str, dict[str, int]] = defaultdict(dict)
    for merchant, theme, count in theirs.groupBy("merchant", "theme").count().collect():
        purchases[merchant][theme] = count
    return {
        at: MerchantMarket.of(purchases[name] for name in period.latest.merchants)
        for at, period in enumerate(periods)
        if period.latest.merchants
    }


def sales_moments(
    periods: Sequence[Period],
    found: Mapping[int, MerchantMarket],
    members: DataFrame,
    transactions: DataFrame,
    start: date,
) -> dict[tuple[int, bool], Moments]:
    """Of `SALES`, less refunds, and then covariates: by period, and whether it is held out.

    Args:
        members: From `comparison.audiences`.
        start: No message went out before this day, so earlier spend may serve as a covariate.
    """
    facts = [
        (at, p.stop, bool(p.latest.holdout), [*p.latest.merchants], [*m.themes], [*m.main])
        for at, m in found.items()
        if m.themes and (p := periods[at])
    ]
    if not facts:
        return {}
    ddl = "period int, stop date, has_own boolean, merchants array<string>, themes array<string>"
    members = join_few(members, f"{ddl}, main array<string>", facts)
    members = members.withColumn("group", own_group()).where(F.col("group").isNotNull())
    day = F.to_date("timestamp")
    spent = transactions.where(
        F.col("theme").isin(sorted({theme for m in found.values() for theme in m.themes}))
        & day.between(start - timedelta(max(_SPANS)), max(period.stop for period in periods))
    ).select("customer_id", "theme", "merchant", day.alias("day"), F.col("amount").cast("double"))

    is_own = F.coalesce(F.array_contains("merchants", F.col("merchant")), F.lit(False))
    whose = dict(
        zip(SALES, (is_own, ~is_own & F.array_contains("main", F.col("theme"))), strict=True)
    )
    day, age = F.col("day"), F.datediff(F.lit(start), "day")
    during, days = (day >= F.col("entered")) & (day < F.col("stop")), F.datediff("stop", "entered")
    terms = {name: F.when(is_its & during, F.col("amount")) for name, is_its in whose.items()}
    terms |= {
        f"{name}_{span}": F.when(is_its & age.between(1, span), F.col("amount") * days)
        for span in _SPANS
        for name, is_its in whose.items()
    }
    customers = (
        members.withColumn("theme", F.explode("themes"))
        .join(spent, ["customer_id", "theme"], "left")
        .groupBy("customer_id", "group")
        .agg(*(F.sum(term).alias(name) for name, term in terms.items()), F.max(days).alias("days"))
    )
    groups = moments_by(customers.sortWithinPartitions("group"), F.col("group"), [*terms, "days"])
    return {(group // 2, bool(group % 2)): moments for group, moments in groups.items()}
