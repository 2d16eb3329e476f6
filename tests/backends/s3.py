"""An S3 server on loopback, for tests and benchmarks: SeaweedFS, with one bucket.

    with s3_server() as s3:
        conf = {"workspace": s3.uri("workspace"), "spark": s3.spark_settings, ...}
        subprocess.run(["themecast", ...], env=os.environ | s3.environment)

`python -m tests.backends.s3 COMMAND …` runs a command with such a server, whose bucket is in
`S3_URI`. The first use fetches about 900 MB into the user's cache folder.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyspark
from filelock import FileLock
from pyarrow import fs

from tests.backends.processes import free_ports, is_listening, running, wait_until
from themecast.workspace.session import cache_folder, delta_jars

BUCKET, REGION, KEY, SECRET = "bank", "us-east-1", "made-up-key", "made-up-secret"
SEAWEEDFS = "4.18"
S3A_JARS = (
    "org.apache.hadoop:hadoop-aws:3.5.0",
    "software.amazon.awssdk:bundle:2.35.4",
    "software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.3.1",
)
"""For the Hadoop in PySpark 4.2."""
SPARK_HOME = Path(pyspark.__file__).parent
_PORTS = [
    f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
]


class S3Server:
    """Every client gets the endpoint, a region and static keys, so that none looks elsewhere."""

    def __init__(self, folder):
        self._folder, self._process = folder, ExitStack()
        self._ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"
        self.files = fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region=REGION,
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
        )
        """Its paths begin with the bucket."""

    def uri(self, name):
        return f"s3a://{BUCKET}/{name}"

    @property
    def environment(self):
        """For Arrow, delta-rs and boto3, and the JARs for a Spark that themecast starts."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "THEMECAST_JARS": str(jars_folder()),
        }

    @property
    def spark_settings(self):
        settings = {
            "endpoint": self.endpoint,
            "endpoint.region": REGION,
            "path.style.access": "true",
            "access.key": KEY,
            "secret.key": SECRET,
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        }
        return {f"spark.hadoop.fs.s3a.{name}": value for name, value in settings.items()}

    def start(self):
        """After `stop`, it comes back on the same port, with the same objects."""
        keys = {"accessKey": KEY, "secretKey": SECRET}
        identity = {"name": "tests", "credentials": [keys], "actions": ["Admin"]}
        (self._folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = self._ports | {
            "dir": ".",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 2000,
            "volume.max": 64,
            "volume.minFreeSpace": "100MiB",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
            "filer.localSocket": "filer.sock",
        }
        command = [_weed(), "server", "-s3", *(f"-{name}={v}" for name, v in options.items())]
        process = self._process.enter_context(
            running(command, self._folder / "log", cwd=self._folder)
        )
        wait_until(self._takes_writes, "the S3 server took a write", process=process)

    def stop(self):
        self._process.close()
        for name, port in self._ports.items():  # no option moves these sockets
            Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(True)

    def download(self, name, folder):
        """Copy everything under a name into a local folder, which is returned."""
        prefix = f"{BUCKET}/{name}"
        for info in self.files.get_file_info(fs.FileSelector(prefix, True, recursive=True)):
            if info.is_file:
                target = folder / info.path.removeprefix(f"{prefix}/")
                target.parent.mkdir(parents=True, exist_ok=True)
                with self.files.open_input_file(info.path) as source:
                    target.write_bytes(source.read())
        return folder

    def upload(self, path, name):
        """Copy a local file, or everything in a folder, to a name."""
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            key = Path(BUCKET, name, file.relative_to(path)).as_posix()
            with self.files.open_output_stream(key, compression=None) as target:
                target.write(file.read_bytes())

    def _takes_writes(self):
        with suppress(OSError):
            if is_listening(self._ports["s3.port"]):
                self.files.create_dir(BUCKET)
                with self.files.open_output_stream(f"{BUCKET}/.ready") as probe:
                    probe.write(b"ready")
                return True
        return False


@contextmanager
def s3_server():
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with tempfile.TemporaryDirectory(prefix="themecast-s3-") as folder:
        server = S3Server(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()


def jars_folder():
    """Delta's JARs and Hadoop's for S3. Ivy, which Spark ships, fetches them from Maven."""
    delta = [Path(jar) for jar in delta_jars() if Path(jar).name.startswith("io.")]
    spark_part = next(jar for jar in delta if "delta-spark" in jar.name)
    folder = cache_folder() / f"s3-{spark_part.stem}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as work:
                ivy = ["java", "-jar", next(SPARK_HOME.glob("jars/ivy-*.jar")), "-cache", work]
                ivy += ["-confs", "master", "-retrieve", f"{work}/kept/[artifact]-[revision].[ext]"]
                for package in S3A_JARS:
                    fetch = [*ivy, "-error", "-dependency", *package.split(":")]
                    subprocess.run(fetch, check=True, stdout=subprocess.DEVNULL)
                for jar in delta:
                    shutil.copy(jar, Path(work, "kept"))
                Path(work, "kept").rename(folder)
    return folder


def _weed():
    """SeaweedFS's program: the one on the PATH, or else conda-forge's."""
    prefix = cache_folder() / f"seaweedfs-{SEAWEEDFS}"
    with FileLock(f"{prefix}.lock"):
        if found := shutil.which("weed") or shutil.which("weed", path=prefix / "bin"):
            return found
        if not shutil.which("micromamba"):
            raise RuntimeError(
                f"The S3 server needs SeaweedFS {SEAWEEDFS}. Put its `weed` on the PATH, or "
                "install micromamba, which then fetches it."
            )
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", prefix]
        subprocess.run([*create, "-c", "conda-forge", f"seaweedfs={SEAWEEDFS}"], check=True)
        return prefix / "bin" / "weed"


if __name__ == "__main__":
    with s3_server() as s3:
        given = s3.environment | {"S3_URI": s3.uri("").rstrip("/")}
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | given))
