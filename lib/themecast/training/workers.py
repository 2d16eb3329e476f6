"""A process's place among those that train together."""

from typing import NamedTuple


class Worker(NamedTuple):
    rank: int = 0
    of: int = 1
