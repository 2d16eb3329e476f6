"""Nightly features, next-spend predictions and message allocation on Spark and Delta."""

from typing import TYPE_CHECKING, Any

from themecast.errors import ThemecastError

if TYPE_CHECKING:
    from themecast.facade import Themecast

__all__ = ["Themecast", "ThemecastError"]


def __getattr__(name: str) -> Any:
    # On demand, so that workers and `--help` import only what they use.
    if name == "Themecast":
        from themecast.facade import Themecast

        return Themecast
    raise AttributeError(name)
