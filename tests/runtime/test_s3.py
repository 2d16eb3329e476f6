"""Tables and files on S3, with keys that only the settings have."""

from datetime import date

import pytest

from tests.backends.s3 import s3_server
from themecast.config.settings import load_settings
from themecast.runtime import s3
from themecast.runtime.bucket_files import new_file
from themecast.runtime.files import fsspec_filesystem
from themecast.tables.scores import THEME_PREDICTIONS as TABLE
from themecast.workspace import Workspace

pytestmark = pytest.mark.slow
DAY = date(2025, 3, 3)


@pytest.fixture(scope="module")
def workspace():
    with s3_server() as server:
        yield Workspace(
            load_settings({"workspace": server.uri("w"), "spark": server.spark_settings})
        )
    s3.use_settings({}.get)


def test_a_table_adopts_files_and_can_be_purged_of_a_customer(workspace):
    rows = TABLE.rows([{"customer_id": "kept"}, {"customer_id": "erased"}]).drop_columns("as_of")
    (left := workspace.scratch_folder() / "killed").write_bytes(b"")
    with workspace.locked():
        (file := new_file(workspace.scratch_folder(), (0, 1))).write_table(rows)
        assert workspace.replace_day(TABLE, DAY, [file]).rows == 2
        assert left.exists() and not file.exists()

        assert workspace.upkeep.erase(TABLE, ["erased"]) == 1
        workspace.upkeep.purge(TABLE)
        workspace.upkeep.tidy(TABLE)
        workspace.remove_scratch(readers_too=True)

    assert workspace.collect(TABLE, as_of=DAY)["customer_id"].to_pylist() == ["kept"]
    assert not workspace.upkeep.may_name(TABLE, ["erased"]) and not left.exists()


def test_fsspec_sees_a_file_that_came_after_its_first_listing(workspace):
    files, folder = fsspec_filesystem(str(workspace.root / "exports"))
    files.pipe_file(f"{folder}/a.csv", b"x\n1\n")
    assert len(files.find(folder)) == 1

    (workspace.root / "exports/b.csv").write_bytes(b"x\n2\n")

    with files.open(max(files.find(folder))) as stream:
        assert list(stream) == [b"x\n", b"2\n"]
