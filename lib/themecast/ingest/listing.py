"""Lists the files in a folder or under a pattern, and matches names against the settings'."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

import fsspec
from fsspec.utils import glob_translate

_HIDDEN = re.compile(
    r"(?i)(^|/)(\.|~\$|(_delta_log|_temporary|_spark_metadata|__MACOSX)/|(thumbs.db|desktop.ini)$)"
)
_IN_WORKSPACE = re.compile(r"(.*/)tables/\w+/_delta_log/")


def list_files(files: fsspec.AbstractFileSystem, place: str) -> Iterator[tuple[str, Any, bool]]:
    """The path and details of each file that is not hidden, and whether `_` sets it aside."""
    base = PurePosixPath(place)
    while base != base.parent and not files.isdir(str(base)):
        base = base.parent
    pattern = str(PurePosixPath(place).relative_to(base)) if str(base) != place else "**"
    if not re.search(r"[*?\[]", pattern):
        return
    depth = None if "**" in pattern else pattern.count("/") + 1
    # Brackets are a set of characters, or else part of a name, as in `cards [2024]*.csv`.
    spellings = {pattern, pattern.replace("[", "[[]")}
    wanted = re.compile("|".join(map(glob_translate, spellings)), re.IGNORECASE)
    listing = files.find(str(base), maxdepth=depth, detail=True)
    # A workspace may lie among the exports; its own files are none.
    homes = {found[1] for found in map(_IN_WORKSPACE.match, listing) if found} - {f"{base}/"}
    for path, details in listing.items():
        below = PurePosixPath(path).relative_to(base)
        is_hidden = _HIDDEN.search(str(below)) or path.startswith(tuple(homes))
        if not is_hidden and wanted.match(str(below)):
            yield path, details, any(part.startswith("_") for part in below.parts)


def is_named(path: str, names: Sequence[str]) -> bool:
    """Whether a sheet's name, or the end of a path, is among the names. Case is ignored."""
    return bool(names) and bool(re.search(f"(?i)(^|/){any_of(names)}$", path.strip()))


def any_of(names: Sequence[str]) -> str:
    """A regular expression for names in which `*` stands for any text."""
    escaped = (".*".join(map(re.escape, name.strip().split("*"))) for name in names)
    return f"(?:{'|'.join(escaped)})"
