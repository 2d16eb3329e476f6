"""Rolling time splits. Days are counted from 1970 in the configured time zone."""

from dataclasses import dataclass

from themecast.errors import ThemecastError
from themecast.features.events import day_date

WEEK = 7


@dataclass(frozen=True)
class Split:
    """The days that one fit may use: start < train_end < end.

    Training cutoffs and their labels lie in [start, train_end). Validation cutoffs and their
    labels lie in [train_end, end). Histories may reach back before `start`. No row from `end`
    on is used at all.
    """

    start: int
    train_end: int
    end: int


def fitting_split(first_day: int, end: int, validation_days: int, window_days: int) -> Split:
    """Split [first_day, end), giving validation its days or a quarter of a short history.

    Each side needs one whole window of labels, and training a day of history before it.
    """
    days, needed = end - first_day, 2 * window_days + 1
    if days < needed:
        raise ThemecastError(
            f"Too little history to train. Fitting needs {needed} days of purchases before "
            f"{day_date(end)}, where the days held out for judging begin, and has {max(days, 0)}. "
            "Load older transactions, or use a later day."
        )
    held_out = max(window_days, min(validation_days, days // 4))
    return Split(start=first_day, train_end=end - held_out, end=end)


def horizon(window_days: int) -> int:
    """How many days after a cutoff it takes to judge both of a model's probabilities."""
    return max(WEEK, window_days)


def held_out_cutoffs(end: int, weeks: int, window_days: int) -> list[int]:
    """The latest weekly cutoffs that can be judged with the days before `end`, oldest first."""
    return [end - horizon(window_days) - WEEK * week for week in reversed(range(weeks))]
