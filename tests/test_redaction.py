"""Credentials in URIs and settings reach no output and no stored byte."""

import gzip
import logging
import subprocess
import sys
import traceback

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given
from hypothesis import strategies as st

from tests.readers import assert_other_readers_agree
from tests.sample.bank import files_with
from tests.served import SECRET, serving
from tests.sockets import only_loopback
from themecast import Themecast, ThemecastError
from themecast.config.settings import load_settings
from themecast.config.sources import Source
from themecast.ingest.files import find_exports, open_file
from themecast.redaction import redact, secrets_withheld, without_credentials
from themecast.training.registry import Registry

CARDS = "customer_id,timestamp,amount,category\na,2025-03-01,20,7011\nb,2025-03-02,many,7011\n"


@pytest.mark.parametrize(
    ("uri", "public"),
    [
        ("sftp://ann:hunter2@host/a@b.csv", "sftp://host/a@b.csv"),
        ("ftp://ann:p@hunter2@host:21/a.csv", "ftp://host:21/a.csv"),
        ("s3a://AKIA:ab/hunter2@bucket/a.csv", "s3a://bucket/a.csv"),
        ("s3a://AKIA:12/hunter2@bucket/a.csv", "s3a://bucket/a.csv"),
        ("postgresql://ann:p@ss/hunter2@host/db", "postgresql://host/db"),
        ("https://hunter2@host/a.csv", "https://host/a.csv"),
        ("https://h/a.csv?sv=2024&se=2025-03-01T00%3A00Z&sp=r&sig=hunter2%3D", "https://h/a.csv"),
        ("https://h/a?X-Amz-Date=1&versionId=7&X-Amz-Signature=hunter2", "https://h/a?versionId=7"),
        ("https://h/a?AWSAccessKeyId=A&Expires=1&Signature=hunter2", "https://h/a"),
        ("https://h/export?api_key=hunter2&st=OK&day=1", "https://h/export?st=OK&day=1"),
        ("jdbc:sqlserver://h;user=a;PWD={hunter2; x};db=b", "jdbc:sqlserver://h;user=a;db=b"),
        ("jdbc:oracle:thin:ann/hunter2@host:1521/db", "jdbc:oracle:thin:host:1521/db"),
        ("postgresql://h/db?user=a&password=hunter2", "postgresql://h/db?user=a"),
        ("sftp://ann:open hunter2@host/a.csv", "sftp://host/a.csv"),
        ("sftp://ann lee:12 p@ss hunter2@host:22/a b.csv", "sftp://host:22/a b.csv"),
        ("postgresql://ann:a/b hunter2@host", "postgresql://host"),
        ("http://[::1]:80/a.csv of ann@bank", None),
        ("https://host:8080/a.csv of ann@bank", None),
        ("abfss://cards@bank.example/a.csv", None),
        ("https://host:8080/ann@bank/a.csv", None),
        ("s3://bucket/key=1/part-?.csv", None),
    ],
)
def test_a_uri_keeps_what_names_its_file_and_nothing_else(uri, public):
    assert without_credentials(f"See {uri} now") == f"See {public or uri} now"


@given(st.text("abcXYZ019+/=%_.-", min_size=1))
def test_a_name_is_the_same_whatever_the_token(token):
    assert without_credentials(f"ftp://ann:x{token}@h/a?sig={token}&d=1") == "ftp://h/a?d=1"


@pytest.mark.parametrize(
    "uri", ["https://ann:{}@h/a.csv", "https://h/a.csv?password={}", "https://h/a.csv;pwd={};x=1"]
)
def test_a_password_with_spaces_is_hidden_whole(uri):
    place = Source(path=uri.format("plum @ walrus fig")).path[0]

    shown = redact(f"No {place}, nor plum%20%40%20walrus%20fig") + without_credentials(place)

    assert "h/a.csv" in shown and not any(word in shown for word in ("plum", "walrus", "fig"))


class Container(MemoryFileSystem):
    """As Azure's does, it takes `vault://container@account/path?token` apart."""

    protocol = "vault"

    @classmethod
    def _strip_protocol(cls, path):
        if "://" not in path:
            return path
        return "/cards/" + path.split("/", 3)[3].partition("?sig=")[0]


def test_each_file_under_a_pattern_is_opened_with_the_credentials_and_named_without(tmp_path):
    fsspec.register_implementation("vault", Container, clobber=True)
    Container().pipe("/cards/2025/a.csv.gz", gzip.compress(b"rows"))
    place = "vault://ann:{0}@bank/2025/*.gz?sig={0}"

    [before], [after] = (find_exports(Source(path=place.format(t))) for t in (SECRET, "renewed"))

    assert (before.name, before.stamp) == ("vault://bank/2025/a.csv.gz", after.stamp)
    assert before.paths == (f"vault://ann:{SECRET}@bank/2025/a.csv.gz?sig={SECRET}",)
    with open_file(before.paths[0]) as file:
        assert file.read() == b"rows"
    with pytest.raises(ThemecastError, match="differ only in their credentials"):
        find_exports(Source(path=[place.format(SECRET), place.format("another")]))


@pytest.fixture
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "cards.csv.gz").write_bytes(gzip.compress(CARDS.encode()))
    (folder / "people.csv").write_text("customer_id,age\na,30\n")
    with serving(folder) as address:
        yield address


def test_a_load_shows_and_stores_no_secret_and_a_new_token_makes_no_new_file(
    spark, server, tmp_path, capfd, caplog
):
    def ingest(query):
        conf = {
            "workspace": tmp_path,
            "transactions": {"path": f"http://{server}/cards.csv.gz?{query}", "max_rejected": 0.5},
            "customers": f"http://ann:{SECRET}@{server}/people.csv",
        }
        return Themecast(conf, spark).ingest()

    caplog.set_level(logging.DEBUG, "fsspec")
    with only_loopback():
        first = ingest(f"se=2025-03-01&sig={SECRET}%3D")
    renewed = ingest(f"se=2025-04-01&sig={SECRET}-again")
    with pytest.raises(ThemecastError, match=r"403.*have not expired") as refused:
        ingest(f"se=2025-04-01&sig=old-{SECRET}")

    assert first.changed and not renewed.changed
    naming = {path.split("/")[1] for path in files_with(tmp_path, f"http://{server}/")}
    assert naming >= {"transactions", "rejected_rows", "customers", "loads"}
    assert not files_with(tmp_path, SECRET)
    shown = [first, renewed, *capfd.readouterr(), caplog.text]
    shown += traceback.format_exception(refused.value)
    assert SECRET not in "".join(map(str, shown))
    assert_other_readers_agree(spark, tmp_path, "ingest")


def test_a_server_that_sends_only_whole_files_is_named(server):
    with (
        pytest.raises(ThemecastError, match=r"people.csv\?whole=1 is on a server .* Download"),
        open_file(f"http://{server}/people.csv?whole=1&sig={SECRET}") as file,
    ):
        file.seek(5)
        file.read(1)


def test_a_registry_that_refuses_is_reported_without_its_password(server, tmp_path, caplog):
    uri = f"http://ann:old-{SECRET}@{server}"
    conf = load_settings({"workspace": tmp_path, "training": {"registry": {"tracking_uri": uri}}})

    with pytest.raises(ThemecastError, match="tracking_uri") as refused:
        Registry(conf.training.registry, tmp_path).history()

    assert SECRET not in "".join([*traceback.format_exception(refused.value), caplog.text])


def test_a_secret_setting_is_hidden_where_a_library_repeats_it_bare(caplog):
    secret = f"s3-{SECRET}"
    load_settings({"workspace": "unused", "spark": {"spark.hadoop.fs.s3a.secret.key": secret}})

    with pytest.raises(RuntimeError, match=r"ValueError: bad key \*\*\*") as raised:  # noqa: SIM117
        with secrets_withheld():
            raise ValueError(f"bad key {secret}")
    logging.getLogger("some.library").error("Using %s", secret, exc_info=ValueError(secret))

    assert "Using ***" in caplog.text and redact("spark") == "spark"
    assert SECRET not in caplog.text + "".join(traceback.format_exception(raised.value))


def test_a_workspace_with_credentials_is_refused_without_them():
    with pytest.raises(ThemecastError, match="under `spark`") as refused:
        load_settings({"workspace": f"s3a://AKIA:{SECRET}@bucket/bank"})

    assert SECRET not in str(refused.value)


@pytest.mark.parametrize("module", ["themecast", "themecast.training.pyfunc"])
def test_any_import_of_ours_turns_mlflows_telemetry_off(module):
    code = f"import os, {module}; print(os.environ['MLFLOW_DISABLE_TELEMETRY'])"

    done = subprocess.run([sys.executable, "-c", code], env={}, capture_output=True, text=True)

    assert done.stdout == "true\n"


def test_the_switch_holds_though_mlflow_was_imported_first(monkeypatch):
    from mlflow.telemetry import utils

    monkeypatch.setattr(utils, "_IS_IN_CI_ENV_OR_TESTING", False)
    assert utils.is_telemetry_disabled()
    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY")
    monkeypatch.delenv("DO_NOT_TRACK", raising=False)
    assert not utils.is_telemetry_disabled()
