"""Files in a folder, a Databricks volume or an object store, for the driver and workers alike."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from themecast.atomic import atomic_write
from themecast.errors import ThemecastError
from themecast.redaction import remember
from themecast.runtime import s3

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_MOUNTED = ("/Volumes/", "/dbfs/")
"""Databricks' object storage, which Python sees as folders."""


@dataclass(frozen=True, order=True)
class StoragePath:
    """A file or folder. Nothing about it is cached, and it may be sent to a worker."""

    location: str
    """An absolute path, or a URI."""
    access: s3.S3Access | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, location: str | Path | StoragePath) -> StoragePath:
        if isinstance(location, StoragePath):
            return location
        text = mounted(str(location))
        scheme, is_uri, rest = text.partition("://")
        if not is_uri:
            return cls(str(Path(text).absolute()))
        access = s3.access_to(rest.partition("/")[0]) if scheme in s3.SCHEMES else None
        return cls(text.rstrip("/"), access)

    def __truediv__(self, name: str) -> StoragePath:
        return replace(self, location=f"{self.location}/{name}")

    def __str__(self) -> str:
        return self.location

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]

    @property
    def parent(self) -> StoragePath:
        return replace(self, location=self.location.rpartition("/")[0])

    def relative_to(self, folder: StoragePath) -> str:
        return self.location.removeprefix(f"{folder}/")

    @property
    def local(self) -> Path | None:
        """The path, if the operating system can open it."""
        return None if "://" in self.location else Path(self.location)

    @property
    def for_spark(self) -> str:
        """With its scheme, as Spark would look for a bare path on the cluster's default storage."""
        if self.location.startswith(_MOUNTED):
            return re.sub("^/dbfs/", "dbfs:/", self.location)
        return f"file://{self}" if self.local else re.sub("^s3:", "s3a:", self.location)

    @property
    def delta_options(self) -> dict[str, str] | None:
        """delta-rs's `storage_options`."""
        return self.access.for_delta(self.location.split("/")[2]) if self.access else None

    @property
    def arrow(self) -> tuple[fs.FileSystem, str]:
        """Arrow's file system, and the path within it."""
        if self.local:
            return fs.LocalFileSystem(), self.location
        scheme, _, host, *rest = self.location.split("/")
        if self.access:
            return s3.arrow_filesystem(self.access, host), "/".join([host, *rest])
        files, root = _other_filesystem(f"{scheme}//{host}/")
        return files, "/".join([root.rstrip("/"), *rest])

    def info(self) -> fs.FileInfo:
        """Its `type`, `size` and `mtime`."""
        files, path = self.arrow
        return files.get_file_info(path)

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def listing(self, *, recursive: bool = False) -> dict[StoragePath, fs.FileInfo]:
        """The files and folders in it, by name; none if it does not exist."""
        files, path = self.arrow
        found = files.get_file_info(fs.FileSelector(path, True, recursive))
        found.sort(key=lambda entry: entry.path)
        return {self / entry.path[len(path) + 1 :]: entry for entry in found}

    def files(self, *, recursive: bool = False) -> list[StoragePath]:
        """For upkeep. Rows are read from named files, since a failed task may leave its own."""
        return [path for path, info in self.listing(recursive=recursive).items() if info.is_file]

    def open(self) -> pa.NativeFile:
        """To read, at any position."""
        if self.local and not self.location.startswith(_MOUNTED):
            return pa.memory_map(self.location)
        files, path = self.arrow
        return files.open_input_file(path)

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def read_table(self, columns: Sequence[str] | None = None) -> pa.Table:
        """A Parquet file's rows, on one thread. Columns that it lacks are left out."""
        file = pq.ParquetFile(self.open(), pre_buffer=not self.local)
        groups = range(file.num_row_groups)
        parts = [file.read_row_group(n, columns, use_threads=False) for n in groups]
        return pa.concat_tables(parts) if parts else file.read(columns)

    @contextmanager
    def writing(self) -> Iterator[pa.NativeFile]:
        """A stream for the file, which appears whole or not at all. Its folder is made."""
        if self.local:
            self.local.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(self.local) as draft, pa.OSFile(str(draft), "wb") as stream:
                yield stream
            return
        # Held back until it is whole, as Arrow completes an upload even after an error.
        yield (held := pa.BufferOutputStream())
        files, path = self.arrow
        if not self.access:
            files.create_dir(self.parent.arrow[1])
        with files.open_output_stream(path, compression=None) as stream:
            stream.write(held.getvalue())

    def write_bytes(self, content: bytes) -> None:
        with self.writing() as stream:
            stream.write(content)

    def write_table(self, rows: pa.Table, **options: Any) -> None:
        """As Parquet, with the options of `pyarrow.parquet.write_table`."""
        with self.writing() as stream:
            pq.write_table(rows, stream, **options)

    def move_to(self, target: StoragePath) -> None:
        """A file, within one storage."""
        if self.local and target.local:
            target.local.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self.local, target.local)
        else:
            files, path = self.arrow
            files.move(path, target.arrow[1])

    def remove(self) -> None:
        """The file, or the folder and all in it, if there is one."""
        files, path = self.arrow
        with suppress(FileNotFoundError):
            if (kind := self.info().type) == fs.FileType.Directory:
                files.delete_dir(path)
            elif kind == fs.FileType.File:
                files.delete_file(path)


def mounted(location: str) -> str:
    """`file:` and `dbfs:` URIs as the paths that Python opens. Anything else stays as it is."""
    location = re.sub("^(file:|dbfs:(?=/+Volumes/))/+", "/", location)
    return re.sub("^dbfs:/+", "/dbfs/", location)


def fsspec_filesystem(place: str) -> tuple[AbstractFileSystem, str]:
    """fsspec's file system for a user's own files, and the path within it.

    It caches no listing, and reaches S3 with the same access as the workspace's files.
    """
    from fsspec.core import url_to_fs

    remember(place)
    scheme, _, rest = place.partition("://")
    options: dict[str, Any] = {}
    if scheme in ("http", "https"):
        # Spelling a signed link's escapes anew would break its signature.
        options = {"encoded": True} if "%" in place else {}
    elif rest:
        options = {"use_listings_cache": False}
    if scheme in s3.SCHEMES:
        access = s3.access_to(bucket := rest.partition("/")[0])
        if not find_spec("s3fs"):
            from themecast.runtime.s3_fsspec import ArrowS3

            return ArrowS3(s3.arrow_filesystem(access, bucket)), rest.rstrip("/")
        options |= access.for_s3fs()
    try:
        return url_to_fs(mounted(place), **options)
    except (ImportError, ValueError) as error:
        raise ThemecastError(
            f"Cannot list files on {scheme}: storage ({error}). "
            "Install its fsspec package, or name a catalog `table` or a mounted path."
        ) from None


@cache
def _other_filesystem(uri: str) -> tuple[fs.FileSystem, str]:
    """Arrow's own for the scheme, or else fsspec's."""
    with suppress(pa.ArrowException, OSError, ImportError, ValueError):
        files, root = fs.FileSystem.from_uri(uri)
        if not isinstance(files, fs.PyFileSystem):
            return files, root
    theirs, root = fsspec_filesystem(uri)
    return fs.PyFileSystem(fs.FSSpecHandler(theirs)), root
