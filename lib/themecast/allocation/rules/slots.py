"""Where and when each message goes: the bandits' keyed choice among what the rules leave open.

The solver has already given each message an option, which respects channel capacity and caps.
"""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from themecast import keyed
from themecast.allocation.rules.facts import Facts, bits_of
from themecast.bandits import slates
from themecast.bandits.learning import priors_for
from themecast.config.settings import Settings

SLOT_MINUTES = 30
SLOTS = 24 * 60 // SLOT_MINUTES


@dataclass(frozen=True)
class Slots:
    """(messages,) each."""

    channel: np.ndarray
    window: np.ndarray
    send_at: np.ndarray
    """Seconds since 1970."""
    expires_at: np.ndarray
    timing_propensity: np.ndarray
    place: np.ndarray
    """Among `slates.slots_of`, or `slates.NO_SLOT`."""
    place_propensity: np.ndarray


def open_slots(conf: Settings) -> np.ndarray:
    """(windows, slots) Boolean: the half hours wholly in a window and outside quiet hours."""
    day = range(24 * 60)
    quiet = np.array([bool(conf.quiet_hours and conf.quiet_hours.holds(at)) for at in day])
    inside = np.array([[window.holds(at) for at in day] for window in conf.send_windows.values()])
    return (inside & ~quiet).reshape(-1, SLOTS, SLOT_MINUTES).all(axis=2)


def reachable(facts: Facts) -> np.ndarray:
    """(customers,): whether their own quiet hours leave any time to send."""
    _, slots = _day(facts.book.conf, facts.book.as_of)
    return (slots.any(axis=0) & ~bits_of(facts.table["quiet"].to_numpy(), SLOTS)).any(axis=1)


def choose_slots(facts: Facts, rows: np.ndarray, options: np.ndarray) -> Slots:
    """For the messages given by their customers' rows and their options."""
    book = facts.book
    conf, campaigns = book.conf.bandits, book.campaign_of[options]
    bandits = book.bandits or priors_for(book.conf, book.as_of)
    keys = keyed.bits(facts.keys[rows], keyed.text_keys(book.names)[campaigns])
    context = {name: values[rows] for name, values in facts.context.items()}
    context["score"] = facts.scores[rows, campaigns]

    starts, slots = _day(book.conf, book.as_of)
    awake = ~bits_of(facts.table["quiet"].to_numpy()[rows], SLOTS)
    channels, windows = book.routes[options] & facts.consent[rows], awake @ slots.T
    allowed = np.repeat(channels, len(slots), axis=1) & np.tile(windows, len(book.channels))
    arm, chance = bandits["timing"].choose(context, allowed, keyed.bits("timing", keys), conf.floor)
    channel, window = np.divmod(arm, len(slots))
    permitted = slates.permitted(conf.slate, book.names, book.channels)[campaigns, channel]
    places = slates.fill(
        bandits.get("slate"), rows, context, permitted, keyed.bits("slate", keys), conf.floor
    )

    free = slots[window] & awake
    slot = _pick(free, keyed.uniform("slot", keys))
    minute = (keyed.uniform("minute", keys) * SLOT_MINUTES).astype(int)
    closed = np.pad(
        ~free & (np.arange(SLOTS) > slot[:, None]), [(0, 0), (0, 1)], constant_values=True
    )
    last = closed.argmax(axis=1) - 1
    times = starts[slot] + 60 * minute, starts[last] + 60 * SLOT_MINUTES
    return Slots(channel, window, *times, chance, *places)


def _pick(allowed: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """One allowed column of each row, each as likely as the next."""
    running = allowed.cumsum(axis=1, dtype=np.int16)
    return (running > (draws * running[:, -1]).astype(np.int16)[:, None]).argmax(axis=1)


def _day(conf: Settings, as_of: date) -> tuple[np.ndarray, np.ndarray]:
    """When each slot starts, and the open slots without those that a clock change skips."""
    zone = ZoneInfo(conf.timezone)
    midnight = datetime.combine(as_of, time(), zone)
    starts = [midnight + timedelta(minutes=SLOT_MINUTES * slot) for slot in range(SLOTS)]
    exists = [start.astimezone(UTC).astimezone(zone).time() == start.time() for start in starts]
    return np.array([int(start.timestamp()) for start in starts]), open_slots(conf) & exists
