"""Runs the training loop on several Spark tasks at once, as the ranks of one barrier stage."""

from __future__ import annotations

import logging
import os
import pickle
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from themecast.config.models import Models
from themecast.errors import ThemecastError
from themecast.runtime.files import StoragePath
from themecast.runtime.remote import is_on_one_machine

if TYPE_CHECKING:
    from pyspark import BarrierTaskContext
    from pyspark.sql import SparkSession

    from themecast.training.loop import Schedule, Task, Trained

log = logging.getLogger(__name__)

_WAIT_FOR_EXECUTORS = 60
"""Seconds. A cluster that has just started has no slots until its executors report."""
_UNENCRYPTED = "pytorch.spark.distributor.ignoreSsl"


def check_slots(spark: SparkSession | None, conf: Models) -> None:
    """Refuse at once what Spark would wait ten minutes to refuse."""
    if conf.workers == 1:
        return
    if spark is None or not hasattr(spark, "_jsc"):
        raise ThemecastError(
            f"`models.workers` is {conf.workers}, which needs a classic Spark session, not Spark "
            "Connect. Set it to 1, or run the training through spark-submit."
        )
    if _is_set(spark, "spark.dynamicAllocation.enabled"):
        raise ThemecastError(
            "Spark cannot run workers in step while `spark.dynamicAllocation.enabled` is true. "
            "Turn it off for training, or set `models.workers` to 1."
        )
    # No public call counts slots. PySpark's versions are pinned, and a test makes this one.
    context = spark.sparkContext._jsc.sc()
    deadline = time.monotonic() + (0 if context.isLocal() else _WAIT_FOR_EXECUTORS)
    profile = context.resourceProfileManager().defaultResourceProfile()
    while (slots := context.maxNumConcurrentTasks(profile)) < conf.workers:
        if time.monotonic() >= deadline:
            raise ThemecastError(
                f"`models.workers` is {conf.workers}, but Spark has {slots} task slots, and all "
                f"workers must run at once. Lower it to {max(slots, 1)}, or add cores."
            )
        time.sleep(0.5)


def is_on_loopback(spark: SparkSession) -> bool:
    """Whether all of Spark is one process that no other machine can reach."""
    return is_on_one_machine(spark) and spark.conf.get("spark.driver.host", "") == "127.0.0.1"


def train_on_workers(
    task: Task,
    schedule: Schedule,
    conf: Models,
    spark: SparkSession | None,
    checkpoint: StoragePath | Path | None = None,
) -> Trained:
    """`loop.train`, on `conf.workers` ranks. Where Spark gives tasks GPUs, they are used.

    If a worker is lost, Spark starts all ranks again, and they resume from the checkpoint.
    """
    import torch

    from themecast.training.loop import train

    use_gpu = spark is not None and conf.device != "cpu" and _has_gpus(spark, "task")
    if spark is None or (conf.workers == 1 and (not use_gpu or torch.cuda.is_available())):
        return train(task, schedule, conf.device, checkpoint)
    expects_gpu = conf.device == "gpu" or (conf.device == "auto" and _has_gpus(spark, "executor"))
    if expects_gpu and not use_gpu:
        raise ThemecastError(
            f"`models.device` is {conf.device}, but Spark gives its tasks no GPU. Set "
            "`spark.task.resource.gpu.amount` to 1, or `models.device` to cpu."
        )
    if (
        _is_set(spark, "spark.ssl.enabled")
        and not _is_set(spark, _UNENCRYPTED)
        and conf.workers > 1
    ):
        raise ThemecastError(
            "This cluster encrypts its traffic, and PyTorch's workers cannot. Set "
            f"`models.workers` to 1, or allow it with Spark's setting `{_UNENCRYPTED}=true`."
        )

    def rank(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        from pyspark import BarrierTaskContext

        result: Trained | ThemecastError
        try:
            with _process_group(context := BarrierTaskContext.get(), use_gpu):
                result = train(task, schedule, "gpu" if use_gpu else "cpu", checkpoint)
        except ThemecastError as refusal:  # all ranks reach it together, and no retry would help
            result = refusal
        if context.partitionId() == 0:
            yield pa.record_batch({"result": [pickle.dumps(result)]})

    log.info("Training on %d workers' %s", conf.workers, "GPUs" if use_gpu else "CPUs")
    ranks = spark.range(conf.workers, numPartitions=conf.workers)
    # Spark retries a barrier stage only if it is not the job's last, hence the shuffle.
    (row,) = ranks.mapInArrow(rank, "result binary", barrier=True).repartition(1).collect()
    if isinstance(result := pickle.loads(row.result), ThemecastError):
        raise result
    log.info("%d epochs: validation loss %.4f", len(result.losses), min(result.losses))
    return result


def _is_set(spark: SparkSession, name: str) -> bool:
    return str(spark.conf.get(name, "false")).lower() == "true"


def _has_gpus(spark: SparkSession, holder: str) -> bool:
    """A share of one counts. Serverless compute would refuse to `get` this setting."""
    return float(spark.conf.getAll.get(f"spark.{holder}.resource.gpu.amount", 0)) > 0


@contextmanager
def _process_group(context: BarrierTaskContext, use_gpu: bool) -> Iterator[None]:
    """Join the other ranks. Rank 0 listens only on the address by which Spark knows it."""
    import torch
    from torch import distributed as dist

    rank = context.partitionId()
    hosts = [each.address.rpartition(":")[0].strip("[]") for each in context.getTaskInfos()]
    gpus = context.allGather(_take_gpu(context, hosts[rank]) if use_gpu else "cpu")
    if "" in gpus:
        raise ThemecastError(
            "Spark gives its tasks a GPU, but PyTorch finds none on a worker. Install a PyTorch "
            "with CUDA there, or set `models.device` to cpu."
        )
    family, *_, address = socket.getaddrinfo(hosts[0], 0, type=socket.SOCK_STREAM)[0]
    server = socket.create_server(address, family=family) if rank == 0 else None
    port = int(context.allGather(str(server.getsockname()[1]) if server else "")[0])
    listener = server.detach() if server else None
    store = dist.TCPStore(str(address[0]), port, len(hosts), rank == 0, master_listen_fd=listener)
    if ip_address(address[0]).is_loopback:
        loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    # NCCL refuses ranks that share a GPU. With gloo they still compute on it.
    backend = "nccl" if use_gpu and len(set(gpus)) == len(gpus) else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=len(hosts))
    try:
        yield
    finally:
        dist.destroy_process_group()
        torch.cuda.empty_cache()  # Spark keeps this process for later tasks


def _take_gpu(context: BarrierTaskContext, host: str) -> str:
    """Make the task's GPU the current one. Returns its name; empty if PyTorch finds none."""
    import torch

    if not torch.cuda.is_available():
        return ""
    number = context.resources()["gpu"].addresses[0]
    # Some clusters show a task its own GPU alone, which is then number 0.
    torch.cuda.set_device(int(number) if torch.cuda.device_count() > 1 else 0)
    return f"{host} {torch.cuda.get_device_properties(torch.cuda.current_device()).uuid}"
