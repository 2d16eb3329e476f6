"""`make cluster`: three nights on two Spark workers and S3, through kills, against a folder's."""

import signal
import sys
import tempfile
import time
from pathlib import Path

from pyarrow import fs

from tests.backends.backends import QUICK_JVM, Bucket, Folder, assert_same_messages, driver_process
from tests.backends.processes import kill, wait_until
from tests.backends.s3 import BUCKET, jars_folder, s3_server
from tests.backends.standalone import Cluster, can_hide_folders
from tests.sample.bank import FIRST, LOWEST, SECOND, THIRD
from tests.sockets import only_loopback
from themecast.running import Exit

TRAINING = {
    "training": {"models": ["transformer"]},
    "models": {
        "workers": 2,
        "transformer": {"epochs": 20, "patience": 20, "width": 16, "examples_per_epoch": 1000},
    },
}
PATIENCE = 900
STARTED = time.monotonic()


def say(text):
    print(f"{time.monotonic() - STARTED:4.0f} s  {text}", flush=True)


class ClusterNights:
    def __init__(self, cluster, bucket):
        self.cluster, self.bucket = cluster, bucket
        cluster.start_master()
        self.workers = [cluster.start_worker(), cluster.start_worker()]

    def lose_a_worker_while_training(self, night):
        self.bucket.receive(night)
        driver = self.nightly(night)
        self.wait_for("checkpoints", driver)
        kill(self.workers.pop())
        assert self.stored("checkpoints"), "training had ended before the worker was killed"
        self.workers.append(self.cluster.start_worker())
        self.expect([driver], Exit.SUCCESS)
        assert not any(line in self.log(driver) for line in ("ERROR:", "FAILED"))
        say(f"{night}: a worker was killed while both trained, and the night went on.")

    def run_twice_at_once(self, night):
        self.bucket.receive(night)
        self.expect([self.nightly(night), self.nightly(night)], Exit.SUCCESS, Exit.TRY_LATER)
        say(f"{night}: of two drivers at once, one published and the other exited with 75.")

    def kill_and_rerun(self, night):
        self.bucket.receive(night)
        driver = self.nightly(night)
        self.wait_for(f"tables/theme_predictions/as_of={night}", driver)
        kill(driver)
        assert not [row for row in self.bucket.tables()["messages"] if row["as_of"] == night]
        for claim in self.stored("lease"):  # as if two minutes had passed
            folder, _, name = claim.rpartition("/")
            self.bucket.s3.files.move(claim, f"{folder}/lease_0_{name.rpartition('_')[2]}")
        self.expect([self.nightly(night)], Exit.SUCCESS)
        say(f"{night}: the driver was killed, and another finished the night.")

    def forget(self, customer):
        staged = self.bucket.folder / "rows"
        staged.write_text(customer)  # as a killed task would leave it
        self.bucket.s3.upload(staged, f"{self.bucket.prefix}/workspace/scratch/{0:032d}/rows")
        assert len(self.bucket.traces_of(customer)) > 10
        driver = self.cluster.submit("forget", self.bucket.conf(), "--customer", customer)
        self.expect([driver], Exit.SUCCESS)
        assert not (traces := self.bucket.traces_of(customer)), traces
        say("After `forget`, no object in the workspace names the customer.")

    def nightly(self, night):
        return self.cluster.submit("nightly", self.bucket.conf(), "--as-of", night)

    def stored(self, name):
        folder = fs.FileSelector(f"{BUCKET}/{self.bucket.prefix}/workspace/{name}", True)
        return [info.path for info in self.bucket.s3.files.get_file_info(folder) if info.is_file]

    def wait_for(self, name, driver):
        wait_until(lambda: self.stored(name) or driver.poll() is not None, name, PATIENCE)
        assert driver.poll() is None, self.log(driver)[-6000:]

    def expect(self, drivers, *codes):
        found = sorted(driver.wait(PATIENCE) for driver in drivers)
        assert found == sorted(codes), "\n".join(self.log(driver)[-6000:] for driver in drivers)

    def log(self, process):
        return self.cluster.logs[process].read_text()


def check_separation(cluster, folder):
    """A process finds neither the others' folders nor the local copy of the exports."""
    if can_hide_folders():
        look = cluster.start("probe", ["find", folder, "-mindepth", "2"])
        look.wait()
        assert "exports" not in (seen := cluster.logs[look].read_text()) and "worker" not in seen
        say("Each process has a folder of its own, and cannot see the others'.")
    else:
        say("Each process has a folder of its own. Without mount namespaces, none is hidden.")


def in_a_folder(folder):
    with driver_process(folder / "driver", {}) as driver:
        spark = QUICK_JVM | {"spark.master": "local[2]"}
        reference = Folder(folder, driver=driver, **TRAINING)
        reference.settings["spark"] = spark
        for night in (FIRST, SECOND, THIRD):
            reference.receive(night)
            reference.run("nightly", as_of=night)
    return reference


def main(folder):
    jars_folder()
    with s3_server() as s3, only_loopback(), Cluster(folder, s3) as cluster:
        nights = ClusterNights(cluster, bucket := Bucket(folder / "bucket", s3, **TRAINING))
        say("Started an S3 server, a Spark master and two workers.")
        check_separation(cluster, folder)
        nights.lose_a_worker_while_training(FIRST)
        nights.run_twice_at_once(SECOND)
        nights.kill_and_rerun(THIRD)
        assert_same_messages(bucket, in_a_folder(folder / "local"))
        say(f"All {len(bucket.tables()['messages'])} messages are those of a folder's nights.")
        nights.forget(LOWEST)
        assert not list(folder.glob("*/mlruns"))
    say("Stopped them all.")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory(prefix="themecast-cluster-") as work:
        main(Path(work))
