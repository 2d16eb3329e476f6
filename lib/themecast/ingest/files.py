"""Finds the exports that a source names. Only a strict source's workbooks are opened."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from gzip import BadGzipFile
from pathlib import PurePosixPath
from typing import IO, Any, Literal
from zlib import error as ZlibError

import fsspec

from themecast.config.base import is_uri
from themecast.config.sources import Source
from themecast.digests import fingerprint
from themecast.errors import ThemecastError
from themecast.ingest.damage import NoFileError as NoFileError
from themecast.ingest.damage import damaged
from themecast.ingest.listing import is_named, list_files
from themecast.ingest.table_state import TableRead
from themecast.ingest.text import key
from themecast.ingest.workbooks import filled_sheets
from themecast.redaction import redact, secrets_withheld, without_credentials
from themecast.runtime.files import fsspec_filesystem

Format = Literal["csv", "jsonl", "excel", "parquet", "delta", "table"]

_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
_WEB = ("http://", "https://")
_MARKER = re.compile(r"/_(SUCCESS|(common_)?metadata|(started|committed)_\w+)$")
_PART = re.compile(r"(?:/[^/=]+=[^/]*)*/part-\d{5,}-([0-9a-f-]{36}|tid-\d+)[^/]*$")


@dataclass(frozen=True)
class Export:
    """One file, sheet or table, or the part files that one Spark job wrote."""

    name: str
    """What it is shown and stored as: without credentials, so a new token makes no new file."""
    format: Format
    paths: tuple[str, ...] = field(default=(), repr=False)
    """To open it with, credentials and all."""
    stamp: str | None = None
    """Changes when the content does. Only Spark can tell for a catalog table."""
    sizes: tuple[int, ...] = ()
    """The bytes in each of `paths`."""
    sheet: str | None = None
    """Each sheet of a strict source's workbook is an export of its own."""
    modified: float | None = None
    """When it last changed, in seconds since 1970, where the storage says."""
    table: TableRead | None = field(default=None, repr=False, compare=False)
    """A table's rows, once Spark has opened it."""

    @property
    def size(self) -> int:
        return sum(self.sizes)


def find_exports(source: Source) -> list[Export]:
    """The source's exports, in the order of their names."""
    if source.table:
        return [Export(source.table, "table")]
    found: dict[str, Export] = {}
    for place in source.path:
        with _reading(place):
            exports = _exports_at(place, source)
        for export in exports:
            if found.setdefault(export.name, export).paths != export.paths and is_uri(place):
                raise ThemecastError(
                    f"Two paths give {export.name} and differ only in their credentials, so "
                    "their files cannot be told apart. List one, or rename a file."
                )
            found[export.name] = export
    exports = [found[name] for name in sorted(found)]
    return [part for export in exports for part in _by_sheet(export, source)]


def files_passed_over(source: Source) -> list[str]:
    """The files in the source's folders that are neither read nor named in `unread_files`."""
    names = set[str]()
    for place in source.path:
        with _reading(place):
            files, inner = fsspec_filesystem(place)
            if not (place.startswith(_WEB) or files.isdir(f"{inner}/_delta_log")):
                names.update(_listed(files, inner, source)[1])
    return sorted(names)


def way_to_leave_unread(export: Export, source: Source) -> str:
    """A sentence with the setting that passes over a file or sheet that was not asked for."""
    if export.sheet and export.name != _name(export.paths[0]):
        return f" To pass over this sheet, add `unread_sheets: {_yaml([export.sheet])}`."
    if export.paths and export.paths[0] not in source.path:
        return f" To pass over this file, add `unread_files: {_yaml([named([export])])}`."
    return ""


def bare(path: str) -> str:
    """A path without a link's query, so that it ends in the file's name."""
    if not is_uri(path):
        return path
    return path.partition("?")[0] if path.startswith(_WEB) else without_credentials(path)


def is_gzipped(path: str) -> bool:
    return bare(path).lower().endswith(".gz")


@contextmanager
def open_file(path: str) -> Iterator[IO[bytes]]:
    """A file's bytes, gunzipped where its name says so."""
    with _reading(path):
        files, inner = fsspec_filesystem(path)
        with files.open(inner, "rb", compression="gzip" if is_gzipped(path) else None) as stream:
            yield stream


def named(exports: Sequence[Export]) -> str:
    """One export's short name, or how many there are."""
    return (
        PurePosixPath(bare(exports[0].name)).name
        if len(exports) == 1
        else f"{len(exports):,} files"
    )


@contextmanager
def _reading(path: str) -> Iterator[None]:
    """Turns a storage's errors into ours, since they may repeat the path's credentials."""
    with secrets_withheld():
        try:
            yield
        except (BadGzipFile, ZlibError, EOFError):
            raise damaged(path) from None
        except ValueError as error:
            if "range requests" not in str(error):
                raise
            fault = "is on a server that cannot send part of a file. Download it first."
            raise ThemecastError(f"{path} {fault}") from None
        except OSError as error:
            cause = error.strerror or error.__cause__ or error
            fix = " Check the address, and that its credentials have not expired."
            fix = fix if is_uri(path) else ""
            raise ThemecastError(f"Cannot read {_name(path)}: {redact(str(cause))}.{fix}") from None


def _exports_at(place: str, source: Source) -> list[Export]:
    files, inner = fsspec_filesystem(place)
    full = _spelling(place, inner)
    if place.startswith(_WEB):
        return [_export(place, {place: files.info(place)})]
    if files.isdir(log := f"{inner}/_delta_log"):
        entries = files.ls(log, detail=True)
        commits = {entry["name"]: entry for entry in entries if entry["name"].endswith(".json")}
        return [Export(_name(full(inner)), "delta", (), _stamp(dict(sorted(commits.items())[-1:])))]
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    read, others = _listed(files, inner, source)
    for path, details in read.items():
        groups[path if path == inner else _PART.sub(r"/part-*-\1", path)][full(path)] = details
    if not groups:
        raise NoFileError(
            f"There is no file to read at {place}. Check the path: a relative one starts at the "
            "settings file's folder, and a folder needs CSV, Excel, Parquet or JSON Lines files."
            + (f" To read {PurePosixPath(others[0]).name}, name it under `path`." if others else "")
        )
    return [_export(full(name), parts) for name, parts in groups.items()]


def _export(place: str, parts: Mapping[str, Mapping[str, Any]]) -> Export:
    paths, name = tuple(sorted(parts)), _name(place)
    if _suffix(paths[0]) == ".zip":
        raise ThemecastError(
            f"{name} is a zip archive. Unzip it, or name it under `unread_files`; gzip is read "
            "as it is."
        )
    sizes = tuple(parts[path]["size"] for path in paths)
    if None in sizes:
        raise ThemecastError(f"The server does not state the size of {name}. Download it first.")
    modified = max(filter(None, map(_modified, parts.values())), default=None)
    kind = _FORMATS.get(_suffix(paths[0]), "csv")
    return Export(name, kind, paths, _stamp(parts), sizes, modified=modified)


def _modified(details: Mapping[str, Any]) -> float | None:
    time = details.get("mtime") or details.get("LastModified") or details.get("last_modified")
    if isinstance(time, datetime):
        return time.timestamp()
    return time if isinstance(time, int | float) else None


def _by_sheet(export: Export, source: Source) -> list[Export]:
    """The export, or for a strict source each of its sheets that holds anything."""
    if not (source.STRICT and export.format == "excel" and export.size):
        return [export]
    with open_file(export.paths[0]) as stream:
        filled = filled_sheets(export.name, export.size, stream)
    sheets = [name for name in filled if not is_named(name, source.unread_sheets)]
    if source.sheet and key(source.sheet) in map(key, sheets):
        if others := [name for name in sheets if key(name) != key(source.sheet)]:
            raise ThemecastError(
                f"{export.name} has sheets besides {source.sheet!r}, which would go unread. Remove "
                f"`sheet` to read them all, or add `unread_sheets: {_yaml(others)}`."
            )
    elif source.sheet or not filled:
        return [export]  # refused when its header is looked for
    if not sheets:
        raise ThemecastError(f"`unread_sheets` leaves nothing of {export.name}. Shorten it.")
    if len(sheets) == 1:
        return [replace(export, sheet=sheets[0])]
    return [replace(export, name=f"{export.name}, sheet {name!r}", sheet=name) for name in sheets]


def _yaml(names: Sequence[str]) -> str:
    return json.dumps(list(names), ensure_ascii=False)


def _name(place: str) -> str:
    return without_credentials(place) if is_uri(place) else place


def _spelling(place: str, inner: str) -> Callable[[str], str]:
    """Writes the file system's paths the way `place` writes `inner`, with the same credentials."""
    if not is_uri(place):
        return lambda path: path
    # A file system may put a part of the address, such as Azure's container, before the path.
    rooted = f"/{inner.lstrip('/')}"
    for slash in re.finditer("/|$", rooted):
        head, tail = rooted[: slash.start()], rooted[slash.start() :]
        if found := re.fullmatch(rf"(.*?){re.escape(tail)}/?(\?.*)?", place, re.DOTALL):
            break
    assert found  # an empty tail always matches
    before, after = found[1], found[2] or ""
    return lambda path: before + f"/{path.lstrip('/')}".removeprefix(head) + after


def _listed(
    files: fsspec.AbstractFileSystem, place: str, source: Source
) -> tuple[dict[str, Any], list[str]]:
    """The details of the files to read, by path, and the paths of those to tell the user of."""
    if files.isfile(place):  # an existing name is no pattern
        return {place: files.info(place)}, []
    any_suffix = source.STRICT or not (place.endswith("*") or files.isdir(place))
    read, others = {}, []
    for path, details, is_set_aside in list_files(files, place):
        has_data_suffix = _suffix(path) in (*_FORMATS, ".zip")
        if is_named(path, source.unread_files):
            continue
        if source.STRICT and not _MARKER.search(path):
            is_set_aside = False
        if not is_set_aside and (any_suffix or has_data_suffix):
            read[path] = details
        elif not is_set_aside or has_data_suffix:
            others.append(path)
    return read, others


def _suffix(path: str) -> str:
    return PurePosixPath(bare(path).lower().removesuffix(".gz")).suffix


def _stamp(files: Mapping[str, Mapping[str, Any]]) -> str:
    marks = (
        "size",
        "mtime",
        "LastModified",
        "last_modified",
        "Last-Modified",
        "modify",
        "ETag",
        "etag",
    )
    return fingerprint([(_name(path), *map(files[path].get, marks)) for path in sorted(files)])
