"""Spark's standalone scheduler on loopback. Each process has a folder of its own."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cache
from itertools import count
from pathlib import Path

import yaml

import themecast
from tests.backends.processes import free_ports, is_listening, running, wait_until
from tests.backends.s3 import SPARK_HOME, jars_folder

JOBS = Path(__file__).parents[2] / "jobs"
_QUICK = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData"
_NAMESPACE = ["unshare", "--map-root-user", "--mount", "sh", "-c"]


@cache
def can_hide_folders():
    """Whether this system lets a user have mounts of their own, as Linux usually does."""
    try:
        probe = subprocess.run([*_NAMESPACE, "mount --bind . ."], capture_output=True)
    except FileNotFoundError:
        return False
    return probe.returncode == 0


class Cluster(ExitStack):
    """Everything that it started is killed when the block ends."""

    def __init__(self, folder, s3):
        super().__init__()
        self._folder, self._s3, self._numbers = folder, s3, count(1)
        self._port, self.logs = free_ports(1)[0], {}
        self._url = f"spark://127.0.0.1:{self._port}"

    def start_master(self):
        master = self._daemon("master", "master.Master", "--port", self._port)
        wait_until(lambda: is_listening(self._port), "the master listened", process=master)

    def start_worker(self):
        options = ("--cores", 1, "--memory", "1g", "--work-dir", "work", self._url)
        return self._daemon("worker", "worker.Worker", *options)

    def submit(self, job, conf, *arguments):
        """Start `spark-submit jobs/JOB.py`, in a new working directory."""
        jars = f"{jars_folder()}/*"
        settings = self._s3.spark_settings | {
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.sql.shuffle.partitions": 3,
            "spark.executor.memory": "1g",
            "spark.executor.extraClassPath": jars,
            "spark.executor.extraJavaOptions": _QUICK,
            # Executors at one address would read each other's shuffle files from the disk.
            "spark.shuffle.readHostLocalDisk": "false",
        }
        command = [
            *(SPARK_HOME / "bin/spark-submit", "--master", self._url),
            *("--driver-class-path", jars, "--driver-java-options", _QUICK),
            *(word for name, value in settings.items() for word in ("--conf", f"{name}={value}")),
            *(JOBS / f"{job}.py", "--conf", "themecast.yaml", *arguments),
        ]
        return self.start("driver", command, {"themecast.yaml": yaml.safe_dump(conf)})

    def start(self, kind, command, files=()):
        """A process with a new folder as its working directory, home and temporary folder.

        That folder is mounted over the others' where the system allows, so that it sees no other.
        """
        own = self._folder / f"{kind}-{next(self._numbers)}"
        own.mkdir()
        for name, text in dict(files).items():
            (own / name).write_text(text)
        seen = own
        if can_hide_folders():
            seen = self._hidden()
            command = [*_NAMESPACE, 'mount --bind . "$0" && cd "$0" && exec "$@"', seen, *command]
        environment = self._environment(seen)
        process = self.enter_context(running(command, own / "log", cwd=own, env=environment))
        self.logs[process] = own / "log"
        return process

    def _daemon(self, kind, main, *options):
        command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{main}"]
        port = free_ports(1)[0]
        return self.start(kind, [*command, "--host", "127.0.0.1", "--webui-port", port, *options])

    def _hidden(self):
        """All of the temporary folder, unless programs are kept in it."""
        temporary = Path(tempfile.gettempdir())
        programs = (JOBS, SPARK_HOME, jars_folder(), Path(sys.executable).resolve())
        has_programs = any(path.is_relative_to(temporary) for path in programs)
        return self._folder if has_programs else temporary

    def _environment(self, folder):
        """Only Spark's settings hold the keys to S3, as on a cluster."""
        inherited = {name: os.environ[name] for name in ("PATH", "JAVA_HOME") if name in os.environ}
        return (
            inherited
            | dict.fromkeys(("HOME", "TMPDIR", "SPARK_LOCAL_DIRS"), str(folder))
            | {
                "AWS_EC2_METADATA_DISABLED": "true",
                "JAVA_TOOL_OPTIONS": f"-Djava.io.tmpdir={folder}",
                "OMP_NUM_THREADS": "1",
                "PYSPARK_PYTHON": sys.executable,
                "PYTHONPATH": str(Path(themecast.__file__).parents[1]),
                "SPARK_DAEMON_JAVA_OPTS": f"{_QUICK} -Dspark.master.rest.enabled=false",
                "SPARK_HOME": str(SPARK_HOME),
                "SPARK_LOCAL_IP": "127.0.0.1",
                "SPARK_SCALA_VERSION": "2.13",
            }
        )
