"""Settings of the nightly scoring pass."""

from typing import Literal

from pydantic import Field

from themecast.config.base import Section


class Scoring(Section):
    """How customers are scored. Only `top` changes the results."""

    top: int = Field(5, ge=1, le=100)
    """Themes per customer in `theme_predictions`."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """`auto` takes a GPU where the worker has one."""
    batch_size: int | None = Field(None, ge=1)
    """Customers per call of the model. The default suits the device."""
