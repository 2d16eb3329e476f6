"""The errors for a file that did not arrive, or not whole."""

from themecast.errors import ThemecastError


class DamagedFileError(ThemecastError):
    """A file is cut short or corrupt. Only a new copy of it can help."""


class EmptyFileError(DamagedFileError):
    """A file has nothing in it, not even a header."""


class NoFileError(ThemecastError):
    """A path, folder or pattern gives no file."""


def damaged(path: str, fault: str = "is damaged or cut short") -> DamagedFileError:
    return DamagedFileError(f"{path} {fault}. Copy or export it again.")
