"""Settings for handing messages to the sender."""

from themecast.config.base import Section


class Delivery(Section):
    """Where `deliver` writes, and which columns."""
