from datetime import date

import pytest

from themecast.runtime import staging
from themecast.runtime.files import StoragePath
from themecast.runtime.staging import StagedCopy, load_index, save_index

DAYS = [date(2025, 3, day) for day in (1, 2, 3)]


def checked_after(operations):
    """A copy that was written twice, after these commits. Ours are given as 1 and 2."""
    copy = StagedCopy(file="all.parquet")
    notes = {1: copy.note_commit(), 2: copy.note_commit(), 3: StagedCopy().note_commit()}
    commits = [
        {"version": at, "timestamp": at, "userMetadata": notes.get(name), "operation": name}
        for at, name in enumerate(operations)
    ]
    return copy.checked(lambda limit: commits[::-1][:limit])


@pytest.mark.parametrize(
    ("operations", "is_current"),
    [
        ([1, 2], True),
        ([1, "OPTIMIZE", 2, "VACUUM START", "VACUUM END"], True),
        ([1, 2, "DELETE"], False),
        ([1, 2, "RESTORE", "OPTIMIZE"], False),
        ([1, "DELETE", 2], False),  # while we ran
        ([1, 2, 3], False),  # by a run that was killed before it saved its index
        ([1], False),
        (["CREATE TABLE AS SELECT", "WRITE"], False),  # dropped and made again
        (["OPTIMIZE", "OPTIMIZE"], False),  # the log has expired
    ],
)
def test_a_copy_outlives_only_housekeeping(operations, is_current):
    copy = checked_after(operations)

    assert (copy.file is not None, copy.version) == (is_current, len(operations) - 1)


def test_saving_drops_old_days_and_strays_and_loading_drops_lost_files(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "_KEPT_BYTES", 25)
    folder = StoragePath.of(tmp_path)
    for name in (*(f"sends/as_of={day}/a" for day in DAYS), f"sends/as_of={DAYS[2]}/stray"):
        (folder / name).write_bytes(b"0123456789")

    save_index(folder, {"sends": StagedCopy(days={day: ["a"] for day in DAYS})})

    assert [file.relative_to(folder) for file in folder.files(recursive=True)] == [
        "index.json",
        "sends/as_of=2025-03-02/a",
        "sends/as_of=2025-03-03/a",
    ]
    (folder / "sends/as_of=2025-03-02/a").remove()
    assert list(load_index(folder)["sends"].days.values()) == [None, None, ["a"]]
