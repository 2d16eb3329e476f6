"""The staged copies of a catalog's tables, and whether each still shows what its table holds.

staged/SCHEMA/index.json            written once a run's commits are all done
staged/SCHEMA/TABLE/as_of=DAY/…     the files of a table's latest days
staged/SCHEMA/TABLE/….parquet       all of a table of bookkeeping
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date
from uuid import uuid4

from pydantic import BaseModel, TypeAdapter, ValidationError

from themecast.runtime.bucket_files import day_folder
from themecast.runtime.files import StoragePath
from themecast.runtime.stores import HistoryEntry, changes_rows

_NOTE = "themecast commit "
_LOOK_BACK = 100
"""How many commits of housekeeping may follow one of ours before its copy is given up."""
_KEPT_BYTES, _KEPT_DAYS = 2 << 30, 120
"""Of each table. Its latest day is kept whatever its size."""


class StagedCopy(BaseModel):
    """What is known of a table without asking Spark."""

    version: int = -1
    stamps: list[str] = []
    """They name the last commits that changed its rows, newest first."""
    is_filled: bool = False
    """Whether `days` or `file` have been filled in, as far as they can be."""
    days: dict[date, list[str] | None] = {}
    """Every day that may have rows, with the names of its files if they are staged."""
    file: str | None = None
    """The name of the file with all the rows."""
    was_used: bool = True
    """By the last run, which makes it worth checking ahead."""

    def note_commit(self) -> str:
        """Count a commit that is about to be made, and return its stamp."""
        self.version += 1
        self.stamps.insert(0, f"{_NOTE}{uuid4().hex}")
        return self.stamps[0]

    def checked(self, history: Callable[[int], Sequence[HistoryEntry]]) -> StagedCopy:
        """This copy, at the table's version. An empty one if other commits have changed rows."""
        commits = history(1)
        latest, stamps = commits[0]["version"], [_stamp(commits[0])]
        is_current = (latest, stamps) == (self.version, self.stamps[:1])
        if not is_current and (self.stamps or not changes_rows(commits[0])):
            commits = history(len(self.stamps) + _LOOK_BACK)
            stamps = [*map(_stamp, filter(changes_rows, commits))] or [_stamp(commits[-1])]
            is_current = bool(self.stamps) and stamps[: len(self.stamps)] == self.stamps
        known = self if is_current else StagedCopy()
        return known.model_copy(update={"version": latest, "stamps": stamps[:1]}, deep=True)


_INDEX = TypeAdapter(dict[str, StagedCopy])


def load_index(folder: StoragePath, *, with_days: bool = True) -> dict[str, StagedCopy]:
    """The copies by table, less any files that have gone. None of them has been checked."""
    try:
        index = _INDEX.validate_json((folder / "index.json").read_bytes())
    except (FileNotFoundError, ValidationError):
        return {}
    present = set(folder.files(recursive=True)) if with_days else set()
    for name, copy in index.items():
        for day in copy.days:
            if not present.issuperset(files_of(folder / name, copy, day) or ()):
                copy.days[day] = None
    return index


def save_index(folder: StoragePath, index: dict[str, StagedCopy]) -> None:
    """Then delete the files that it does not name: old days, and what killed runs left."""
    sizes = {path: i.size for path, i in folder.listing(recursive=True).items() if i.is_file}
    kept = {folder / "index.json"}
    for name, copy in index.items():
        kept.add(folder / name / str(copy.file))
        size = 0
        for age, day in enumerate(sorted(copy.days, reverse=True)):
            files = files_of(folder / name, copy, day) or []
            size += sum(sizes.get(file, 0) for file in files)
            if age and (size > _KEPT_BYTES or age >= _KEPT_DAYS):
                copy.days[day] = None
            else:
                kept.update(files)
    (folder / "index.json").write_bytes(_INDEX.dump_json(index))
    unnamed = sizes.keys() - kept
    for file in unnamed:
        file.remove()
    used = {file.parent for file in kept}
    for emptied in {f.parent for f in unnamed if f.parent.name.startswith("as_of=")} - used:
        emptied.remove()


def files_of(folder: StoragePath, copy: StagedCopy, day: date) -> list[StoragePath] | None:
    """A day's files in a table's staged folder; None if it may have rows that are not staged."""
    names = copy.days.get(day, [])
    return None if names is None else [day_folder(folder, day) / name for name in names]


def _stamp(commit: HistoryEntry) -> str:
    note = str(commit["userMetadata"])
    return note if note.startswith(_NOTE) else f"{commit['version']} {commit['timestamp']}"
