"""Where a batch goes: a folder of CSV files, or a Delta table of the user's own."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from themecast.errors import ThemecastError, full_disk_named
from themecast.ingest.files import bare
from themecast.quoting import quoted
from themecast.redaction import secrets_withheld
from themecast.runtime.files import StoragePath, fsspec_filesystem
from themecast.steps.delivery.batches import DeliveryBatch
from themecast.steps.delivery.columns import SenderColumn
from themecast.steps.delivery.drafting import FOR_TABLE, CsvDrafts, Drafted
from themecast.workspace import Workspace
from themecast.workspace.session import require_catalog

MANIFEST = "manifest.json"
_UNFIT_FOR_DELTA = re.compile(r"[ ,;{}()\n\t=]")


class Destination(Protocol):
    """Takes a batch in two steps: drafts that no sender sees, and then their release."""

    name: str
    """Without credentials."""

    def is_taken(self, batch: str) -> bool:
        """Whether something else has used this batch's name here."""
        ...

    def begin(self, batch: DeliveryBatch) -> CsvDrafts | None:
        """Refuse a place that cannot be written, and clear the batch's earlier drafts."""
        ...

    def seal(self, batch: DeliveryBatch, drafted: Drafted) -> dict[str, Any]:
        """Finish the drafts. Returns what `release` needs, as the batch's `manifest`."""
        ...

    def is_untouched(self, batch: DeliveryBatch) -> bool:
        """Whether it is sure that nothing of a sealed batch has been released."""
        ...

    def release(self, batch: DeliveryBatch) -> None:
        """Show the sender what is left to show. Repeating this shows nothing twice."""
        ...

    def discard(self, batch: DeliveryBatch) -> None:
        """Remove its drafts."""
        ...


class Folder:
    """A subfolder for each batch. Files appear by renaming, and the manifest last."""

    def __init__(self, workspace: Workspace, place: str, columns: Sequence[SenderColumn]) -> None:
        self._conf, self._columns = workspace.conf, columns
        self._place, self.name = place.rstrip("/"), bare(place).rstrip("/")
        self._storage, self._root = fsspec_filesystem(self._place)

    def is_taken(self, batch: str) -> bool:
        with self._writing():
            return bool(self._storage.exists(f"{self._root}/{batch}"))

    def begin(self, batch: DeliveryBatch) -> CsvDrafts:
        self.discard(batch)
        with self._writing():
            self._storage.makedirs(self._drafts(batch), exist_ok=True)
            self._storage.pipe_file(f"{self._drafts(batch)}/manifest", b"")
        conf = self._conf.deliver
        folder = f"{self._place}/_drafts-{batch.batch}"
        zone = conf.timezone or self._conf.timezone
        return CsvDrafts(folder, zone, conf.time_format, conf.rows_per_file)

    def seal(self, batch: DeliveryBatch, drafted: Drafted) -> dict[str, Any]:
        numbers, files, drafts = Counter[str](), [], {}
        for file in sorted(drafted.files, key=lambda file: file["channel"]):
            stem = re.sub(r"[\W_]+", "-", file["channel"]).strip("-")[:60].lower() or "channel"
            numbers[stem] += 1
            name = drafts[file["draft"]] = f"{stem}-{numbers[stem]:04d}.csv"
            files.append({"name": name} | {k: v for k, v in file.items() if k != "draft"})
        manifest = {
            "batch": batch.batch,
            "as_of": batch.as_of.isoformat(),
            "handed_at": batch.handed_at.isoformat(timespec="seconds"),
            "until": batch.until and batch.until.isoformat(),
            "messages": drafted.by_channel.total(),
            "channels": dict(sorted(drafted.by_channel.items())),
            "withheld": dict(sorted(drafted.withheld.items())),
            "columns": [column.header for column in self._columns],
            "files": files,
        }
        with self._writing():
            text = json.dumps(manifest, indent=2, ensure_ascii=False)
            self._storage.pipe_file(f"{self._drafts(batch)}/manifest", f"{text}\n".encode())
        return manifest | {"drafts": drafts | {"manifest": MANIFEST}}

    def is_untouched(self, batch: DeliveryBatch) -> bool:
        has_all = self._left(batch) >= set(batch.manifest["drafts"])
        with self._writing():  # an object store renames by a copy, so a file may be in both places
            return has_all and not self._storage.find(f"{self._root}/{batch.batch}")

    def release(self, batch: DeliveryBatch) -> None:
        left, folder = self._left(batch), f"{self._root}/{batch.batch}"
        with self._writing():
            for draft, name in batch.manifest["drafts"].items():
                if draft in left:
                    self._storage.makedirs(folder, exist_ok=True)
                    self._storage.mv(f"{self._drafts(batch)}/{draft}", f"{folder}/{name}")
        self.discard(batch)

    def discard(self, batch: DeliveryBatch) -> None:
        with self._writing():
            if self._storage.exists(self._drafts(batch)):
                for name in self._left(batch):  # one by one, as `rm` reads a path as a pattern
                    self._storage.rm_file(f"{self._drafts(batch)}/{name}")
                if self._storage.exists(self._drafts(batch)):
                    self._storage.rmdir(self._drafts(batch))

    def _drafts(self, batch: DeliveryBatch) -> str:
        return f"{self._root}/_drafts-{batch.batch}"

    def _left(self, batch: DeliveryBatch) -> set[str]:
        with self._writing():
            return {path.rpartition("/")[2] for path in self._storage.find(self._drafts(batch))}

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with secrets_withheld():
            try:
                with full_disk_named():
                    yield
            except (OSError, NotImplementedError) as error:
                cause = getattr(error, "strerror", None) or str(error) or "it is read-only"
                raise ThemecastError(
                    f"Cannot write to {self.name}: {cause}. Mend that or choose another --out, "
                    "and run `themecast deliver` again."
                ) from None


class SenderTable:
    """One commit for each batch, which names the batch and cannot be repeated."""

    def __init__(self, workspace: Workspace, place: str, columns: Sequence[SenderColumn]) -> None:
        self._workspace, self._place, self.name = workspace, place, bare(place)
        self._is_path, self._rows = "/" in place, list[StoragePath]()
        for header in filter(_UNFIT_FOR_DELTA.search, (column.header for column in columns)):
            raise ThemecastError(
                f"settings: deliver.columns: a Delta table cannot have a column named {header!r}. "
                "Leave spaces and ,;{}()= out of it."
            )

    @property
    def _path(self) -> str:
        return StoragePath.of(self._place).for_spark

    def is_taken(self, batch: str) -> bool:
        return False

    def begin(self, batch: DeliveryBatch) -> None:
        if not self._is_path:
            require_catalog(self._workspace.spark, self._place.rpartition(".")[0] or "default")

    def seal(self, batch: DeliveryBatch, drafted: Drafted) -> dict[str, Any]:
        self._rows = drafted.parts.get(FOR_TABLE, [])
        return {"channels": dict(drafted.by_channel), "withheld": dict(drafted.withheld)}

    def is_untouched(self, batch: DeliveryBatch) -> bool:
        from pyspark.errors import AnalysisException

        parts = [self._path] if self._is_path else self._place.split(".")
        name = "delta." * self._is_path + ".".join(map(quoted, parts))
        try:
            commits = self._workspace.spark.sql(f"DESCRIBE HISTORY {name}")
            return commits.where(commits["userMetadata"] == _token(batch)).isEmpty()
        except AnalysisException:  # not a Delta table yet; the commit still cannot be repeated
            return True

    def release(self, batch: DeliveryBatch) -> None:
        from pyspark.errors import AnalysisException

        if not (self._rows and batch.messages):
            return
        rows, token = self._workspace.read_files(self._rows), _token(batch)
        writer = rows.write.format("delta").mode("append").option("mergeSchema", "true")
        writer = writer.options(txnAppId=token, txnVersion=1, userMetadata=token)
        try:
            if self._is_path:
                writer.save(self._path)
            else:
                writer.saveAsTable(".".join(map(quoted, self._place.split("."))))
        except AnalysisException as error:
            raise ThemecastError(
                f"Cannot append to {self.name}: {str(error).strip().splitlines()[0]} "
                "Mend that or name another `deliver.table`, and run `themecast deliver` again."
            ) from None

    def discard(self, batch: DeliveryBatch) -> None:
        """Its drafts are scratch files."""


def _token(batch: DeliveryBatch) -> str:
    return f"themecast {batch.batch} {batch.handed_at:%Y-%m-%dT%H:%M:%S.%f}"
