"""A sender is played over many nights, and what each person received is held against every rule.

An operator reruns, replaces and renames at random, customers opt out late, and runs are killed.
"""

import random
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import pyarrow.parquet as pq
import pytest

from tests.steps.delivery.sender import breaches, take
from tests.trust.faults import Killed, before_each_write
from themecast import simulation
from themecast.config.settings import load_settings
from themecast.steps.decisions.decide import decide
from themecast.steps.delivery.deliver import deliver
from themecast.steps.nightly import nightly
from themecast.tables.decisions import MESSAGES
from themecast.tables.delivery import DELIVERIES, WITHHELD_MESSAGES
from themecast.workspace import Workspace

BANK = simulation.Bank(customers=80, days=90, rows_per_customer=40)
THEMES = {"dine": "Restaurants", "lunch": "Restaurants", "shop": "Groceries", "fuel": "Fuel"}
LIMITS = {"per_day": 2, "per_week": 4, "cooldown": 1, "sms_per_week": 1}


class Play:
    """The bank's operator, its customers and its sender."""

    def __init__(self, spark, folder, seed, nights, *, reads_messages):
        self.spark, self.folder, self.random = spark, folder, random.Random(seed)
        self.days = [BANK.end - timedelta(n) for n in reversed(range(nights))]
        self.reads_messages, self.budget = reads_messages, 12 * nights
        cards = simulation.transactions(BANK)
        pq.write_table(cards, folder / "cards.parquet")
        self.people = sorted(set(cards["customer_id"].to_pylist()))
        self.campaigns = {
            name: {"name": name, "theme": theme, "value": 9, "quota": 30}
            | {"stop_after_conversion": False}
            for name, theme in THEMES.items()
        }
        self.campaigns["shop"] |= {"cost": 1, "value": 50, "budget": self.budget}
        self.campaigns["shop"] |= {"end": self.days[-1]}
        self.said_no = {"consent": set(), "suppression": {self.people[0]}, "unsubscribe": set()}
        self.received, self.to_those_who_said_no = [], []
        self.write_lists(self.days[0])

    @property
    def workspace(self):
        conf = {
            "workspace": self.folder / "workspace",
            "transactions": {"path": self.folder / "cards.parquet", "allow_stale": True},
            "training": {"models": ["frequency"], "retrain_days": 365},
            "report": {"nightly": False},
            "consent": self.folder / "consent.csv",
            "suppression": self.folder / "suppression.csv",
            "outcomes": {"path": self.folder / "outcomes"},
            "caps": {"per_day": 2, "per_week": 4, "cooldown_days": 1},
            "channels": {"email": {}, "sms": {"per_week": 1}},
            "campaigns": list(self.campaigns.values()),
        }
        return Workspace(load_settings(conf), self.spark)

    def write_lists(self, day):
        withdrawn, suppressed, unsubscribed = self.said_no.values()
        answers = [f"{who},{'no' if who in withdrawn else 'yes'}" for who in self.people]
        events = [f"{who},dine,unsubscribe,{day} 07:00" for who in sorted(unsubscribed)]
        files = {
            "consent.csv": ["customer_id,consent", *answers],
            "suppression.csv": ["customer_id", *sorted(suppressed)],
            f"outcomes/{len(unsubscribed)}.csv": ["customer_id,campaign,kind,timestamp", *events],
        }
        (self.folder / "outcomes").mkdir(exist_ok=True)
        for name, lines in files.items():
            (self.folder / name).write_text("\n".join(lines) + "\n")

    def night(self, day):
        nightly(self.workspace, day)

    def opt_out(self, day):
        for listed in self.said_no.values():
            listed.update(self.random.sample(self.people, 1 + 6 // len(self.days)))
        self.write_lists(day)

    def rename(self, day):
        campaign = self.campaigns[self.random.choice(["shop", "fuel"])]
        if self.random.random() < 0.5:
            campaign["formerly"] = [campaign["name"]]
        campaign["name"] += "-again"

    def replace(self, day):
        for campaign in self.campaigns.values():
            campaign |= {"value": self.random.choice([3, 50]), "quota": self.random.randint(10, 70)}
        self.campaigns["shop"]["min_score"] = self.random.choice([0, 0.3])
        self.killed(lambda: decide(self.workspace, day, replace=True), chance=0.3)
        self.listen(day)
        decide(self.workspace, day, replace=True)

    def hand_over(self, day, until=None):
        def run():
            deliver(self.workspace, day, out=self.folder / "out", until=until)

        if not self.reads_messages:
            if self.killed(run, chance=0.4):
                self.listen(day)
                self.opt_out(day)
            run()

    def hand_over_some(self, day):
        self.hand_over(day, f"{self.random.randint(9, 19)}:00")

    def killed(self, command, chance):
        """Whether the command was run, and killed at some write."""
        if self.random.random() >= chance:
            return False
        writes = [None] * self.random.randrange(7)

        def hook(kind, table):
            if not writes:
                raise Killed
            writes.pop()

        with suppress(Killed), before_each_write(hook):
            command()
        return True

    def listen(self, day):
        """Send whatever is new: a batch's files, or else the rows of `messages` not seen before."""
        rows = take(self.folder / "out")
        if self.reads_messages:
            seen = {message["message_id"] for message in self.received}
            stored = self.workspace.collect(MESSAGES, as_of=day).to_pylist()
            rows = [m | {"send_at": str(m["send_at"])} for m in stored]
            rows = [message for message in rows if message["message_id"] not in seen]
        no = set().union(*self.said_no.values())
        self.to_those_who_said_no += [row for row in rows if row["customer_id"] in no]
        self.received += [r | {"day": day, "campaign": r["campaign"].split("-")[0]} for r in rows]

    def run(self, moves_of):
        for day in self.days:
            for move in (self.night, *moves_of(day), self.hand_over):
                move(day)
                self.listen(day)

    def check(self):
        assert not breaches(self.received, **LIMITS, theme_of=THEMES)
        assert not self.to_those_who_said_no
        by_campaign = Counter(message["campaign"] for message in self.received)
        assert 0 < by_campaign["shop"] <= self.budget
        assert len(self.received) > 15 * len(self.days)
        if not self.reads_messages:
            handed, withheld, planned = (
                set(self.workspace.collect(table)["message_id"].to_pylist())
                for table in (DELIVERIES, WITHHELD_MESSAGES, MESSAGES)
            )
            got = {message["message_id"] for message in self.received}
            assert handed >= got >= planned - withheld - handed and not got & withheld
            assert len(handed - got) < 5 * len(self.days)  # withheld after a kill


def test_two_nights_with_a_late_opt_out_a_rename_and_a_replacement(spark, tmp_path):
    play = Play(spark, tmp_path, seed=1, nights=2, reads_messages=False)
    play.killed = lambda command, chance: False
    first = [play.hand_over_some, play.opt_out, play.replace]

    play.run(lambda day: [] if day == play.days[-1] else [*first, play.rename])

    play.check()


@pytest.mark.thorough
@pytest.mark.parametrize("reads_messages", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_nine_nights_of_anything(spark, tmp_path, seed, reads_messages):
    play = Play(spark, tmp_path, seed, nights=9, reads_messages=reads_messages)
    moves = [play.night, play.opt_out, play.rename, play.replace, play.replace]
    moves += [play.hand_over, play.hand_over_some, play.hand_over_some]

    play.run(lambda day: play.random.sample(moves, 3))

    play.check()
