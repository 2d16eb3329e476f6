import pickle

import pyarrow as pa
import pytest

from themecast.errors import ThemecastError
from themecast.redaction import redact
from themecast.runtime.files import StoragePath
from themecast.runtime.s3 import S3Access


@pytest.mark.parametrize(
    ("given", "in_python", "in_spark"),
    [
        ("/data/a b#c", "/data/a b#c", "file:///data/a b#c"),
        ("file:///data/x", "/data/x", "file:///data/x"),
        ("dbfs:/Volumes/main/x/", "/Volumes/main/x", "/Volumes/main/x"),
        ("dbfs:/mnt/x", "/dbfs/mnt/x", "dbfs:/mnt/x"),
        ("s3://bank/x/", "s3://bank/x", "s3a://bank/x"),
    ],
)
def test_python_and_spark_each_get_their_own_spelling(given, in_python, in_spark, monkeypatch):
    monkeypatch.setattr("themecast.runtime.s3.access_to", lambda bucket: None)
    path = StoragePath.of(given)

    assert (str(path), path.for_spark) == (in_python, in_spark)


@pytest.mark.parametrize("scheme", ["file://", "memory://"])
def test_a_file_appears_whole_and_listings_follow(tmp_path, scheme):
    folder = StoragePath.of(f"{scheme}{tmp_path.name if scheme == 'memory://' else tmp_path}")
    rows, file = pa.table({"x": [1], "y": [2]}), folder / "a/b.parquet"
    assert folder.files(recursive=True) == []

    file.write_table(rows)
    with pytest.raises(KeyboardInterrupt), file.writing() as stream:
        stream.write(b"half")
        raise KeyboardInterrupt

    assert folder.files(recursive=True) == [file]
    assert pickle.loads(pickle.dumps(file)).read_table(["y"]) == rows.select(["y"])
    file.parent.remove()
    assert folder.files(recursive=True) == []


def test_an_unknown_storage_is_named():
    with pytest.raises(ThemecastError, match="nonesuch: storage"):
        StoragePath.of("nonesuch://a/b").exists()


def test_sparks_keys_win_over_the_environments_and_are_never_shown(monkeypatch):
    variables = {"ACCESS_KEY_ID": "key-of-env", "SESSION_TOKEN": "token-of-env", "REGION": "eu-1"}
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    settings = {
        "fs.s3a.endpoint": "127.0.0.1:9",
        "fs.s3a.connection.ssl.enabled": "false",
        "fs.s3a.access.key": "key-of-all",
        "fs.s3a.bucket.bank.access.key": "key-of-bank",
        "fs.s3a.secret.key": "secret-of-all",
    }

    access = S3Access.of("bank", settings.get)

    assert access == S3Access("http://127.0.0.1:9", "eu-1", "key-of-bank", "secret-of-all", None)
    assert (
        "-of-" not in f"{access!r} {StoragePath('s3://bank', access)!r} {redact('secret-of-all')}"
    )
