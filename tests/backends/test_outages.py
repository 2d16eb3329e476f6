"""What may pass by itself exits with 75. What will not, does not."""

import socket
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pyspark
import pytest
import yaml
from py4j.java_gateway import GatewayConnection, GatewayParameters

from tests.backends.backends import QUICK_JVM, Bucket, Folder, assert_same_messages, driver_process
from tests.backends.processes import free_ports
from tests.backends.s3 import s3_server
from tests.sample.bank import THIRD
from themecast import Themecast, ThemecastError
from themecast.config.training import RegistrySettings
from themecast.logs import LogFormat
from themecast.running import Exit, run_command
from themecast.runtime.files import StoragePath
from themecast.runtime.s3 import S3Access
from themecast.training.registry import Registry
from themecast.workspace import session


def exit_code(run):
    return run_command("nightly", run, LogFormat.TEXT, verbose=False)


@contextmanager
def server_that_answers(status):
    """Yields its URL. With no status, nothing listens there."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

        def log_message(self, *_):
            pass

    if status is None:
        yield f"http://127.0.0.1:{free_ports(1)[0]}"
        return
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


ANSWERS = [(None, Exit.TRY_LATER), (503, Exit.TRY_LATER), (403, Exit.MISTAKE)]


@pytest.mark.parametrize(("status", "code"), ANSWERS)
def test_an_mlflow_server(status, code, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with server_that_answers(status) as url:
        registry = Registry(RegistrySettings(tracking_uri=url), tmp_path)

        assert exit_code(registry.history) == code


@pytest.mark.slow
@pytest.mark.parametrize(("status", "code"), ANSWERS)
def test_s3_through_arrow_and_delta_rs(status, code, monkeypatch, capsys):
    from deltalake import DeltaTable

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with server_that_answers(status) as url:
        path = StoragePath("s3a://bank/table", S3Access(url, "us-east-1", "a-key", "a-secret"))

        assert exit_code(path.files) == code
        assert exit_code(lambda: DeltaTable(str(path), storage_options=path.delta_options)) == code

    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 2 and all(line.startswith("Error: Object storage") for line in lines)


def test_a_connect_server_that_is_down(monkeypatch, capsys):
    monkeypatch.setattr(session, "CONNECT_SECONDS", 0.2)
    monkeypatch.setattr("pyspark.sql.SparkSession.getActiveSession", lambda: None)
    monkeypatch.setenv("SPARK_REMOTE", f"sc://127.0.0.1:{free_ports(1)[0]}")

    assert exit_code(lambda: session.start_spark({})) == Exit.TRY_LATER
    assert "Spark Connect server at 127.0.0.1" in capsys.readouterr().err


def test_a_jvm_that_has_died_is_a_crash():
    gateway = GatewayConnection(GatewayParameters(port=free_ports(1)[0]))

    assert exit_code(gateway.start) == Exit.CRASH
    assert exit_code(lambda: socket.create_connection(("127.0.0.1", gateway.port))) == 75


def test_a_cell_that_reads_like_an_outage_is_still_a_mistake():
    def refuse():
        raise ThemecastError("cards.csv, line 2: 'Connection refused' is no amount.")

    assert exit_code(refuse) == Exit.MISTAKE


def test_spark_3_is_refused_by_name(monkeypatch, tmp_path):
    monkeypatch.setattr(pyspark, "__version__", "3.5.1")

    with pytest.raises(ThemecastError, match=r"This is Spark 3\.5\.1, .* needs Spark 4"):
        Themecast({"workspace": tmp_path}).table("messages")


@pytest.mark.slow
def test_a_metastore_that_is_down(tmp_path):
    hive = {
        "spark.sql.catalogImplementation": "hive",
        "spark.hadoop.hive.metastore.uris": f"thrift://127.0.0.1:{free_ports(1)[0]}",
        "spark.hadoop.hive.metastore.connect.retries": "1",
    }
    conf = {"workspace": "workspace", "schema": "bank", "spark": QUICK_JVM | hive}
    (tmp_path / "themecast.yaml").write_text(yaml.safe_dump(conf))

    with driver_process(tmp_path, {}) as driver:
        assert driver("maintain", "--conf", "themecast.yaml") == Exit.TRY_LATER


@pytest.mark.thorough
def test_a_night_on_s3_ends_as_usual_once_the_server_is_back(spark, tmp_path):
    with s3_server() as s3, driver_process(tmp_path / "driver", s3.environment) as driver:
        bucket = Bucket(tmp_path / "bucket", s3, driver)
        bucket.settings["spark"] = QUICK_JVM | s3.spark_settings
        for backend in (folder := Folder(tmp_path / "folder", spark), bucket):
            backend.restore_sample()
            backend.receive(THIRD)
        s3.stop()

        bucket.run("nightly", exit_code=Exit.TRY_LATER, as_of=THIRD)

        s3.start()
        for backend in (folder, bucket):
            backend.run("nightly", as_of=THIRD)
        assert_same_messages(bucket, folder)
