"""Loads a model once in each worker, on the device that the worker should use."""

import sys
from collections.abc import Mapping
from hashlib import sha256

from themecast.errors import ThemecastError
from themecast.models.files import from_files
from themecast.scoring.runners import HostRunner, Runner

_loaded: dict[tuple[str, str, int], Runner] = {}


def key_of(files: Mapping[str, bytes]) -> str:
    return sha256(b"".join(files[name] for name in sorted(files))).hexdigest()


def runner_for(key: str, files: Mapping[str, bytes], device: str) -> Runner:
    """The runner of the model whose files have this key. `device` is auto, cpu or gpu."""
    wanted = key, device, assigned_gpu()
    if wanted not in _loaded:
        _loaded.clear()
        _loaded[wanted] = _load(files, device, wanted[2])
    return _loaded[wanted]


def assigned_gpu() -> int:
    """The GPU that Spark gave this task; else the first."""
    pyspark = sys.modules.get("pyspark")
    task = pyspark.TaskContext.get() if pyspark else None
    gpus = task.resources().get("gpu") if task else None
    return int(gpus.addresses[0]) if gpus else 0


def _load(files: Mapping[str, bytes], device: str, gpu: int) -> Runner:
    model = from_files(files)
    if device == "cpu" or (device == "auto" and model.card.name != "transformer"):
        return HostRunner(model)
    import torch

    from themecast.models.transformer.model import Transformer
    from themecast.scoring.gpu import DeviceRunner

    if device == "gpu" and not torch.cuda.is_available():
        raise ThemecastError(
            "`scoring.device` is gpu, but PyTorch finds no GPU on the worker. "
            "Use a GPU cluster (conf/gpu-cluster.conf), or set the device to auto."
        )
    if not (torch.cuda.is_available() and isinstance(model, Transformer)):
        return HostRunner(model)
    # Some clusters show a task its own GPU alone, which is then number 0.
    return DeviceRunner(model, torch.device("cuda", gpu if torch.cuda.device_count() > 1 else 0))
