"""Rolling time splits. Days are counted from 1970 in the configured time zone."""

from dataclasses import dataclass
from datetime import date, timedelta

from themecast.errors import ThemecastError

_EPOCH = date(1970, 1, 1)


def day_number(day: date) -> int:
    """Days since 1970."""
    return (day - _EPOCH).days


def day_date(number: int) -> date:
    """The inverse of `day_number`."""
    return _EPOCH + timedelta(days=int(number))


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
            f"Too little history to train: there are {max(days, 0)} days of transactions before "
            f"{day_date(end)}, and {needed} are needed. Load older transactions or use a later day."
        )
    held_out = max(window_days, min(validation_days, days // 4))
    return Split(start=first_day, train_end=end - held_out, end=end)
