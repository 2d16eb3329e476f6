import pytest

from themecast.config.settings import load_settings
from themecast.config.themes import SENSITIVE_CLASSES
from themecast.errors import ThemecastError


def allowed_classes(given):
    return load_settings({"workspace": "w", "sensitive_themes": given}).sensitive_themes


def test_sensitive_themes_ignore_letter_case():
    assert allowed_classes("Allow") == SENSITIVE_CLASSES
    assert allowed_classes("EXCLUDE") == ()
    assert allowed_classes(["Legal", "health"]) == ("health", "legal")
    with pytest.raises(ThemecastError, match="'exclude' is no sensitive class"):
        allowed_classes(["exclude", "health"])
