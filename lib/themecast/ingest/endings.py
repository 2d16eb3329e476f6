"""Recognises a text file that was read half-written, and has since been completed."""

from __future__ import annotations

from collections.abc import Mapping
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from themecast.ingest.files import Export, is_gzipped, open_file
from themecast.ingest.plan import ReadPlan

if TYPE_CHECKING:
    from themecast.ingest.profiling import ExportProfile

_TAIL_BYTES = 1 << 16


def ends_mid_line(plan: ReadPlan) -> bool:
    """Whether no line break follows the last line, as in a file that was cut, or typed."""
    return _open_tail(plan.export) is not None


def open_end(found: ExportProfile) -> dict[str, Any] | None:
    """What `cut_line` needs to know of a file whose last row may be incomplete; else None."""
    export, last_row = found.plan.export, found.stats.last_row
    if last_row is None or (tail := _open_tail(export)) is None:
        return None
    return {"line": last_row[0], "bytes": export.sizes[-1], "digest": sha256(tail).hexdigest()}


def cut_line(export: Export, mark: Mapping[str, Any] | None) -> int | None:
    """The line that was read incomplete, if the file is the marked one and that line has grown."""
    if not mark or not export.paths or export.sizes[-1] <= mark["bytes"]:
        return None
    tail, following = _around(export.paths[-1], mark["bytes"])
    has_grown = following.lstrip(b"\0")[:1] not in (b"\r", b"\n")
    return mark["line"] if has_grown and sha256(tail).hexdigest() == mark["digest"] else None


def _open_tail(export: Export) -> bytes | None:
    """The last bytes of a plain text file, unless they end a line. Gzip shows a cut itself."""
    if export.format not in ("csv", "jsonl") or is_gzipped(export.paths[-1]):
        return None
    tail, _ = _around(export.paths[-1], export.sizes[-1])
    return None if tail.rstrip(b"\0")[-1:] in b"\r\n" else tail


def _around(path: str, position: int) -> tuple[bytes, bytes]:
    """The bytes before a position, and the few after it."""
    start = max(position - _TAIL_BYTES, 0)
    with open_file(path) as stream:
        stream.seek(start)
        return stream.read(position - start), stream.read(4)
