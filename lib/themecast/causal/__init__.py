"""What messages caused: holdout comparisons, off-policy estimates and uplift models."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from themecast.response.frames import fit_response

__all__ = ["fit_response"]


def __getattr__(name: str) -> Any:
    """Loads pandas and SciPy only for those who use them."""
    if name in __all__:
        from themecast.response import frames

        return getattr(frames, name)
    raise AttributeError(name)
