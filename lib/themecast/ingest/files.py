"""Finds the exports that a source names, without opening them."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from gzip import BadGzipFile
from pathlib import PurePosixPath
from typing import IO, Any, Literal
from zlib import error as ZlibError

import fsspec
from fsspec.utils import glob_translate

from themecast.config.base import is_uri
from themecast.config.sources import Source
from themecast.errors import ThemecastError

Format = Literal["csv", "jsonl", "excel", "parquet", "delta", "table"]

_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
_HIDDEN = (".", "_", "~$")
_IN_WORKSPACE = re.compile(r"(.*/)tables/\w+/_delta_log/")
_PART = re.compile(r"(?:/[^/=]+=[^/]*)*/part-\d{5,}-([0-9a-f-]{36}|tid-\d+)[^/]*$")


@dataclass(frozen=True)
class Export:
    """One file, one table, or the part files that one Spark job wrote."""

    name: str
    format: Format
    paths: tuple[str, ...] = ()
    stamp: str | None = None
    """Changes when the content does. Only Spark can tell for a catalog table."""
    sizes: tuple[int, ...] = ()
    """The bytes in each of `paths`."""

    @property
    def size(self) -> int:
        return sum(self.sizes)


def find_exports(source: Source) -> list[Export]:
    """The source's exports, in the order of their names."""
    if source.table:
        return [Export(source.table, "table")]
    found = {export.name: export for place in source.path for export in _exports_at(place)}
    return [found[name] for name in sorted(found)]


def filesystem(place: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system that holds a path or URI, and the path within it."""
    try:
        return fsspec.core.url_to_fs(re.sub("^dbfs:/+", "/dbfs/", place))
    except (ImportError, ValueError) as error:
        raise ThemecastError(
            f"Cannot list files on {place.partition(':')[0]}: storage ({error}). "
            "Install its fsspec package, or name a catalog `table` or a mounted path."
        ) from None


@contextmanager
def open_file(path: str) -> Iterator[IO[bytes]]:
    """A file's bytes, gunzipped where its name says so."""
    files, inner = filesystem(path)
    try:
        with files.open(
            inner, "rb", compression="gzip" if path.lower().endswith(".gz") else None
        ) as stream:
            yield stream
    except (BadGzipFile, ZlibError, EOFError):
        raise ThemecastError(f"{path} is damaged or cut short. Copy or export it again.") from None
    except OSError as error:
        raise ThemecastError(f"Cannot read {path}: {error.strerror or error}.") from None


def named(exports: Sequence[Export]) -> str:
    """One export's short name, or how many there are."""
    return PurePosixPath(exports[0].name).name if len(exports) == 1 else f"{len(exports):,} files"


def digest(*parts: object) -> str:
    """A short text that changes when any of the parts does."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _exports_at(place: str) -> list[Export]:
    files, inner = filesystem(place)
    prefix = place[: place.rindex(inner.lstrip("/"))] if is_uri(place) else "/"

    def full(path: str) -> str:
        return prefix + path.lstrip("/")

    if files.isdir(log := f"{inner}/_delta_log"):
        entries = files.ls(log, detail=True)
        commits = {entry["name"]: entry for entry in entries if entry["name"].endswith(".json")}
        return [Export(full(inner), "delta", (), _stamp(dict(sorted(commits.items())[-1:])))]
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for path, details in _matches(files, inner).items():
        if path.lower().endswith(".zip"):
            raise ThemecastError(f"{full(path)} is a zip archive. Unzip it; gzip is read as it is.")
        groups[path if path == inner else _PART.sub(r"/part-*-\1", path)][full(path)] = details
    if not groups:
        raise ThemecastError(
            f"There is no file to read at {place}. Check the path: a relative one starts at the "
            "settings file's folder, and a folder needs CSV, Excel, Parquet or JSON Lines files."
        )
    return [
        Export(
            full(name),
            _FORMATS.get(_suffix(min(parts)), "csv"),
            tuple(sorted(parts)),
            _stamp(parts),
            tuple(parts[path]["size"] for path in sorted(parts)),
        )
        for name, parts in groups.items()
    ]


def _matches(files: fsspec.AbstractFileSystem, place: str) -> dict[str, Any]:
    """The files at a path, in a folder, or matching a pattern. Existing names are no patterns."""
    if files.isfile(place):
        return {place: files.info(place)}
    base = PurePosixPath(place)
    while base != base.parent and not files.isdir(str(base)):
        base = base.parent
    pattern = str(PurePosixPath(place).relative_to(base)) if str(base) != place else "**"
    if not re.search(r"[*?\[]", pattern):
        return {}
    depth = None if "**" in pattern else pattern.count("/") + 1
    wanted = re.compile(glob_translate(pattern), re.IGNORECASE)
    matches = {}
    listing = files.find(str(base), maxdepth=depth, detail=True)
    # A workspace may lie among the exports; its own files are none.
    homes = {found[1] for found in map(_IN_WORKSPACE.match, listing) if found} - {f"{base}/"}
    for path, details in listing.items():
        below = PurePosixPath(path).relative_to(base)
        is_data = _suffix(path) in (*_FORMATS, ".zip") or not pattern.endswith("*")
        hidden = any(part.startswith(_HIDDEN) for part in below.parts)
        if (
            is_data
            and not hidden
            and not path.startswith(tuple(homes))
            and wanted.match(str(below))
        ):
            matches[path] = details
    return matches


def _suffix(path: str) -> str:
    return PurePosixPath(path.lower().removesuffix(".gz")).suffix


def _stamp(files: Mapping[str, Mapping[str, Any]]) -> str:
    marks = ("size", "mtime", "LastModified", "last_modified", "ETag", "etag")
    return digest([(path, *map(files[path].get, marks)) for path in sorted(files)])
