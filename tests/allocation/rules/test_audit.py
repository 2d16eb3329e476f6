"""A plan made under loose rules is audited under stricter ones."""

from dataclasses import replace
from datetime import timedelta

import pyarrow as pa
import pytest

from tests.allocation.world import DAY, campaign, facts, night, rulebook, sent
from themecast.allocation.rules.audit import check_customers, check_totals
from themecast.allocation.rules.facts import Facts
from themecast.errors import ThemecastError

LOOSE = {"channels": ["sms", "email"], "send_windows": {"noon": "12:00-13:00"}}
SCORES = [[0.5, 0.5]]


@pytest.fixture(scope="module")
def planned():
    return night(
        rulebook([campaign("a", channels="sms", cost=1), campaign("b", channels="sms")], **LOOSE),
        SCORES,
    )


@pytest.mark.parametrize(
    ("rule", "of_a", "policy", "fact"),
    [
        (None, {}, {}, {"history": [sent("a", 0), sent("a", -8), sent("b", 8)]}),
        ("dates", {"end": DAY - timedelta(1)}, {}, {}),
        ("channels", {"channels": "email"}, {}, {}),
        ("minimum score", {"min_score": 0.6}, {}, {}),
        ("cost", {"value": 1.9}, {}, {}),
        ("price", {"cost": 0.9}, {}, {}),
        ("price", {"reward": 0.1}, {}, {}),
        ("price", {"offer": "another"}, {}, {}),
        ("price", {}, {"channels": {"sms": {"cost": 0.01}}}, {}),
        ("weekdays", {"weekdays": "Tue-Sun"}, {}, {}),
        ("send day", {}, {"allocation": {"ready_hour": 13}}, {}),
        ("send window", {}, {}, {"timezone": "Europe/Berlin"}),
        ("cool-down", {"formerly": "old"}, {}, {"history": [sent("Old", -7)]}),
        ("quota", {"quota": 0}, {}, {}),
        ("minimum", {"minimum": 2}, {}, {}),
        ("budget", {"budget": 1.9, "end": DAY + timedelta(1)}, {}, {}),
        ("never_with", {"never_with": "b"}, {}, {}),
        ("not_within", {"not_within": {"b": 0}}, {}, {}),
        ("daily cap", {}, {"caps": {"per_day": 1}}, {}),
        ("weekly cap", {}, {"caps": {"per_week": 2}}, {"history": [sent("gone", 6)]}),
        ("daily cap of sms", {}, {"channels": {"sms": {"per_day": 1}}}, {}),
        ("weekly cap of sms", {}, {"channels": {"sms": {"per_week": 1}}}, {}),
        ("channel capacity", {}, {"channels": {"sms": {"capacity": 1}}}, {}),
        ("quiet hours", {}, {"quiet_hours": "11:00-14:00"}, {}),
        ("send window", {}, {"send_windows": {"noon": "13:00-14:00"}}, {}),
        ("quiet hours", {}, {}, {"quiet": 0b11 << 24}),
        ("consent", {}, {}, {"consent": 0b10}),
        ("eligibility", {"eligibility": "age > 30"}, {}, {"meets": [1]}),
        (None, {"eligibility": "age > 30"}, {}, {"meets": [0]}),
        ("suppression", {}, {}, {"suppressed": [""]}),
        ("suppression", {}, {}, {"suppressed": ["B"]}),
        ("converted", {}, {}, {"converted": ["a"]}),
        ("cool-down", {}, {}, {"history": [sent("a", -7)]}),
    ],
)
def test_each_broken_rule_is_found(planned, rule, of_a, policy, fact):
    book = rulebook([campaign("a", **{"cost": 1} | of_a), campaign("b")], **LOOSE | policy)
    known = facts(book, SCORES, **{name: {0: value} for name, value in fact.items()})

    found = check_customers(planned.messages, planned.decisions, known, book)
    found += check_totals(
        planned.totals.by_campaign, planned.totals.by_channel, {"a": 1}, book, set()
    )

    assert list(found) == ([rule] if rule else [])


@pytest.mark.parametrize(
    ("rule", "shared"), [("one per theme", {"theme": "T"}), ("one per group", {"groups": "g"})]
)
def test_two_messages_of_one_kind_are_found(planned, rule, shared):
    book = rulebook([campaign("a", cost=1, **shared), campaign("b", **shared)], **LOOSE)
    known = facts(book, [[0.5] * len(book.subjects)])

    assert list(check_customers(planned.messages, planned.decisions, known, book)) == [rule]


def test_messages_to_holdouts_are_found(planned):
    book = planned.night.book
    held_out = pa.table({"holdout": [True], "campaign_holdouts": [["b"]], "uplifts": SCORES})

    found = check_customers(
        planned.messages, held_out, Facts(facts(book, SCORES), book).table, book
    )

    assert found == {"holdout": 2, "campaign holdout": 1}


def test_a_plan_with_a_breach_is_refused(planned):
    stricter = rulebook([campaign("a", quota=0), campaign("b")], **LOOSE)

    with pytest.raises(ThemecastError, match=r"quota \(1\). Nothing was published"):
        replace(planned, night=replace(planned.night, book=stricter))
