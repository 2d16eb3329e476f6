"""Conditions and rules on purchases, against Spark's own SQL and against plain Python."""

import random

import pyarrow as pa
import pytest

from themecast.allocation.audiences.flags import Flags, merged
from themecast.allocation.audiences.matching import HAS_FEATURES, open_campaigns
from themecast.allocation.audiences.predicates import all_of
from themecast.allocation.audiences.purchases import purchase_flags, rule_test
from themecast.allocation.audiences.translation import translate
from themecast.config.campaigns import Campaign
from themecast.config.subjects import Subject

IDLE = {"count_30d": 0.0, "days_since_last": None}
LEAVES = [
    "age > 30",
    "age <= 30.5",
    "age = 0",
    "age BETWEEN -1 AND 40",
    "age NOT BETWEEN 20 AND 30",
    "age IN (30, 41)",
    "age IS NULL",
    "home IS NOT NULL",
    "home <> 'Renter'",
    "home < 'P'",
    "home NOT IN ('Renter', 'Owner')",
    "home IN ('Renter', NULL)",
    "home = 'O\\'Neil'",
    "lower(home) = 'renter'",
    "home LIKE 'R%'",
    "30 < age",
    "count_30d['A'] = 0",
    "count_30d['B'] >= 2",
    "count_30d['Unused'] < 1",
    "count_30d['A'] > count_30d['B']",
    "count_30d['A'] + count_30d['B'] > 2",
    "days_since_last['B'] > 1",
    "days_since_last['A'] IS NULL",
    "int(customer_id) % 3 = 1",
    "(age <> 0 AND 60 / age > 1.5)",
]


def condition(rng, depth=2):
    if not depth or rng.random() < 0.2:
        return rng.choice(LEAVES)
    form = rng.choice(["{} AND {}", "{} OR {}", "({} OR {})", "NOT ({} AND {})"])
    return form.format(condition(rng, depth - 1), condition(rng, depth - 1))


def by_customer(rows):
    return {row.customer_id: sorted(row.meets) for row in rows.collect()}


@pytest.mark.slow
def test_many_conditions_mean_what_they_mean_in_spark(spark):
    rng = random.Random(0)
    people = []
    for n in range(60):
        themes = rng.sample("ABC", rng.randrange(4))
        age = rng.choice([None, float("nan"), -0.0, 20.0, 30.0, 30.5, 41.0])
        home = rng.choice([None, "Renter", "Owner", "O'Neil", "renter"])
        people.append((str(n), age, home, themes, [rng.randrange(4) for _ in themes], n or None))
    rows = spark.createDataFrame(
        people,
        "customer_id string, age double, home string, themes array<string>, n array<int>, k int",
    ).selectExpr("*", *(f"map_from_arrays(themes, n) AS {name}" for name in IDLE))
    conditions = dict(enumerate([*LEAVES, *(condition(rng) for _ in range(100))]))
    absent = "array_except(array('A', 'B', 'Unused'), themes)"
    zeros = f"map_concat(count_30d, map_from_arrays({absent}, array_repeat(0, size({absent}))))"
    filled = rows.selectExpr("* EXCEPT (count_30d)", f"{zeros} AS count_30d")
    tests = ", ".join(
        f"if(k IS NOT NULL AND ({sql}), {at}, NULL)" for at, sql in conditions.items()
    )

    marked = rows.selectExpr("*", f"if(k IS NULL, NULL, true) AS {HAS_FEATURES}")
    found = by_customer(open_campaigns(marked, conditions, {}, IDLE))

    assert found == by_customer(
        filled.selectExpr("customer_id", f"array_compact(array({tests})) AS meets")
    )


@pytest.mark.parametrize(
    ("sql", "is_translated"),
    [
        ("age > 30 AND home IN ('a', 'b') OR NOT count_30d['A'] = 0", True),
        ("pmod(hash(customer_id), 50) = 7", True),
        ("age > 0 AND 60 / age > 2", False),  # it would divide by zero
        ("rand() < 0.1", False),  # two campaigns would share one draw
        ("home = 5", False),
        ("home = 'it''s'", False),
    ],
)
def test_only_what_is_sure_to_mean_the_same_is_translated(sql, is_translated):
    def types_of(operands):
        return ["string" if operand == "home" else "double" for operand in operands]

    assert (sql in translate([sql, f"{sql} AND age > 1"], types_of, IDLE).rules) == is_translated


def test_rules_on_purchases_agree_with_counting_by_hand(spark):
    rng = random.Random(1)
    ages = [1, 29, 30, 31, 89, 90, 91, 400, 401]
    bought = [
        (
            str(rng.randrange(40)),
            rng.choice("AB"),
            rng.choice(["SHOP", "INN", None]),
            rng.choice(ages),
        )
        for _ in range(220)
    ]
    named = {"B": Subject(("B",)), "both": Subject(("A", "B")), "inn": Subject((), ("INN",))}

    def days(customer, wanted, within=10**6):
        own = (row for row in bought if row[0] == customer and {*row[1:3]} & {*wanted})
        return {age for *_, age in own if age <= within}

    rules = {
        "new": lambda c: not days(c, "A"),
        "loyal": lambda c: len(days(c, "A", 90)) >= 3,
        "loyal to both": lambda c: len(days(c, "AB", 90)) >= 3,
        "new to inn or lapsed for 30 days": lambda c: (
            not days(c, ["INN"]) or (days(c, "A") and not days(c, "A", 30))
        ),
        "bought B in the last 400 days; not bought it in the last 1 day": lambda c: (
            days(c, "B", 400) and not days(c, "A", 1)
        ),
        "bought inn on 2 days in the last 31 days": lambda c: len(days(c, ["INN"], 31)) >= 2,
        **{
            f"bought it in the last {n} days": lambda c, n=n: days(c, "A", n) for n in range(25, 95)
        },
    }
    flags = Flags()
    campaigns = [Campaign(name="a", theme="A", value=1, audience=words) for words in rules]
    tests = {
        at: all_of([rule_test(rule, c.about, named, flags) for rule in c.audience_rules])
        for at, c in enumerate(campaigns)
    }
    purchases = spark.createDataFrame(
        pa.table(list(zip(*bought, strict=True)), ["customer_id", "theme", "merchant", "age"])
    )
    everyone = spark.range(42, numPartitions=1).selectExpr("string(id) AS customer_id")
    rows = everyone.join(merged(purchase_flags(purchases, flags)), "customer_id", "left")

    assert by_customer(open_campaigns(rows, {}, tests, {})) == {
        str(n): [at for at, holds in enumerate(rules.values()) if holds(str(n))] for n in range(42)
    }
