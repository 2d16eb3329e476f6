"""A sender that takes what `deliver` writes, and checks what each person received."""

import csv
import json
import shutil
from collections import Counter
from datetime import datetime
from hashlib import sha256
from itertools import combinations


def take(out):
    """The rows of every batch that has a manifest, which is then removed, as by a real sender."""
    rows = []
    for path in sorted(out.glob("*/manifest.json")):
        manifest = json.loads(path.read_text())
        assert {p.name for p in path.parent.iterdir()} == {
            "manifest.json",
            *(file["name"] for file in manifest["files"]),
        }
        for file in manifest["files"]:
            content = path.with_name(file["name"])
            assert sha256(content.read_bytes()).hexdigest() == file["sha256"]
            with content.open(newline="", encoding="utf-8") as text:
                found = list(csv.DictReader(text))
            assert len(found) == file["rows"]
            rows += found
        shutil.rmtree(path.parent)
    return rows


def breaches(received, *, per_day, per_week, cooldown, sms_per_week, theme_of):
    """The rules that these messages break. Each has `day` and a lasting name as `campaign`."""
    broken = Counter()
    broken["twice"] = len(received) - len({message["message_id"] for message in received})
    people = {}
    for message in received:
        people.setdefault(message["customer_id"], []).append(message)
        broken["quiet hours"] += not 8 <= datetime.fromisoformat(message["send_at"]).hour < 21
    for messages in people.values():
        for first in {message["day"] for message in messages}:
            week = [m for m in messages if 0 <= (m["day"] - first).days < 7]
            broken["daily cap"] += sum(m["day"] == first for m in week) > per_day
            broken["weekly cap"] += len(week) > per_week
            broken["sms cap"] += sum(m["channel"] == "sms" for m in week) > sms_per_week
        for one, other in combinations(messages, 2):
            apart = abs((one["day"] - other["day"]).days)
            broken["cool-down"] += one["campaign"] == other["campaign"] and apart <= cooldown
            is_alike = theme_of[one["campaign"]] == theme_of[other["campaign"]]
            broken["one per theme"] += is_alike and not apart
    return +broken
