"""The training loop, for any network. One process and many run the same code.

It needs only torch. Ranks find each other through `torch.distributed`, if that is set up.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, fields
from io import BytesIO
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch import distributed as dist

from themecast.errors import ThemecastError
from themecast.runtime.files import StoragePath
from themecast.training.muon import Muon, dense_matrices
from themecast.training.workers import Worker

log = logging.getLogger(__name__)

_WARM_UP_STEPS = 30
_AVERAGED_STEPS = 100
_MAX_GRADIENT = 2.0
_USEFUL_PER_CLOSING = 4
"""There is a closing epoch for each this many that it took to reach the best loss."""
_LEAST_GAIN = 2e-4
"""The share by which the validation loss must fall to count as better."""
_PLAIN = ("losses", "best", "steps", "stale")
"""With its networks and optimisers, the attributes of a run that a checkpoint holds."""


class Task(Protocol):
    """A network and its data. Ranks may have different numbers of batches, or none."""

    def network(self) -> nn.Module: ...

    def training(self, worker: Worker, epoch: int, everything: bool) -> Iterable[Any]:
        """An epoch's batches; with `everything`, from the validation period too."""
        ...

    def validation(self, worker: Worker) -> Iterable[Any]: ...

    def loss(self, network: Any, batch: Any, device: torch.device) -> tuple[Tensor, float]:
        """A batch's summed loss, and how many examples it counts as."""
        ...


@dataclass(frozen=True)
class Schedule:
    epochs: int
    patience: int
    learning_rate: float
    weight_decay: float
    seed: int
    warm_up_epochs: int | None = None
    """Given, training is plain RAdam, whose rate rises over these epochs and then falls."""

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Schedule:
        return cls(**{f.name: parameters[f.name] for f in fields(cls) if f.name in parameters})


class Trained(NamedTuple):
    weights: dict[str, np.ndarray]
    losses: list[float]
    """On validation, after each epoch."""

    @property
    def figures(self) -> dict[str, float]:
        return {"epochs": len(self.losses), "validation_loss": min(self.losses)}


def train(
    task: Task,
    schedule: Schedule,
    device: str = "auto",
    checkpoint: StoragePath | Path | None = None,
    watch: Callable[[nn.Module], bool] | None = None,
) -> Trained:
    """Train until validation stops improving, then close with a falling learning rate.

    What is validated and returned is a moving average of the weights. The closing epochs start
    from the best such average and take in the validation period, which holds the latest habits.
    A run that finds `checkpoint` resumes from it, and ends as if it had never stopped.
    `watch` is shown the validated network after each epoch, and returns whether to stop there.
    """
    where = choose_device(device)
    checkpoint = StoragePath.of(checkpoint) if checkpoint else None
    with _reproducible(where):
        run = (_PlainRun if schedule.warm_up_epochs else _Run)(task, schedule, where)
        run.resume(checkpoint)
        while len(run.losses) < schedule.epochs and run.stale < schedule.patience:
            run.epoch(len(run.losses))
            run.validate()
            run.save(checkpoint)
            if watch and watch(run.average):
                break
        run.close()
    weights = {name: w.cpu().numpy() for name, w in run.average.state_dict().items()}
    if checkpoint and run.worker.rank == 0:
        checkpoint.remove()
    return Trained(weights, run.losses)


def choose_device(wanted: str) -> torch.device:
    """The device for `auto`, `cpu` or `gpu`."""
    if wanted != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if wanted == "gpu":
        raise ThemecastError(
            "`device` is gpu, but PyTorch finds no GPU here. Set it to auto or cpu."
        )
    return torch.device("cpu")


@contextmanager
def _reproducible(device: torch.device) -> Iterator[None]:
    """One thread, so that sums do not depend on the cores. Small batches gain little from more."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


class _Run:
    def __init__(self, task: Task, schedule: Schedule, device: torch.device) -> None:
        self.task, self.schedule, self.device = task, schedule, device
        self.worker = (
            Worker(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else Worker()
        )
        torch.manual_seed(schedule.seed)
        self.network = task.network().to(device).train()
        self.average = deepcopy(self.network).eval().requires_grad_(False)
        self.parameters = list(self.network.parameters())
        self.optimisers = self._optimisers()
        self.stateful: list[Any] = [self.network, self.average, *self.optimisers]
        # The gradients are views of one buffer, whose last cell counts the examples behind them.
        sizes = [parameter.numel() for parameter in self.parameters]
        self.gradient = torch.zeros(sum(sizes) + 1, device=device)
        for parameter, part in zip(self.parameters, self.gradient[:-1].split(sizes), strict=True):
            parameter.grad = part.view_as(parameter)
        self.losses: list[float] = []
        self.best: dict[str, Tensor] = {}
        self.steps = self.stale = 0

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        matrices, decay = dense_matrices(self.network), self.schedule.weight_decay
        others = [each for each in self.parameters if all(each is not m for m in matrices)]
        # A network may name the parameters that could memorise customers, to decay them faster.
        factor, tables = getattr(self.network, "memorising", lambda: (1, []))()
        rest = [each for each in others if all(each is not table for table in tables)]
        groups: list[dict[str, Any]] = [{"params": rest}]
        groups.append({"params": tables, "weight_decay": factor * decay})
        adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=decay, fused=True)
        return [Muon(matrices, factor * decay), adam]

    def epoch(self, number: int, closing: range | None = None) -> None:
        """`closing` holds the steps over which the learning rate falls to nothing."""
        rng = np.random.default_rng([self.schedule.seed, number, self.worker.rank])
        torch.manual_seed(int(rng.integers(2**62)))
        # A rank that has run out keeps taking part, with no gradient, until all have.
        for batch in chain(self.task.training(self.worker, number, bool(closing)), repeat(None)):
            self.gradient.zero_()
            if batch is not None:
                loss, self.gradient[-1] = self._loss(self.network, batch)
                loss.backward()
            if not self._sum_over_ranks(self.gradient)[-1]:
                return
            self.steps += 1
            left = max((closing.stop - self.steps) / len(closing), 0.02) if closing else 1
            self._step(min(self.steps / _WARM_UP_STEPS, left))

    @torch.no_grad()
    def _step(self, pace: float) -> None:
        gradient = self.gradient[:-1].div_(self.gradient[-1].clone())
        gradient.mul_((_MAX_GRADIENT / gradient.norm()).clamp(max=1))
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = pace * self.schedule.learning_rate
            optimiser.step()
        share = max(1 / _AVERAGED_STEPS, 4 / (self.steps + 3))
        for mean, parameter in zip(self.average.parameters(), self.parameters, strict=True):
            mean.lerp_(parameter, share)
        for copy, buffer in zip(self.average.buffers(), self.network.buffers(), strict=True):
            if buffer.is_floating_point():
                copy.copy_(buffer)

    @torch.no_grad()
    def validate(self) -> None:
        sums = torch.zeros(2, dtype=torch.float64, device=self.device)
        for batch in self.task.validation(self.worker):
            loss, examples = self._loss(self.average, batch)
            sums[0] += loss
            sums[1] += examples
        total, examples = self._sum_over_ranks(sums).tolist()
        if not (examples and self.steps):
            raise ThemecastError(
                f"Too little data: there is no example to {'validate' if self.steps else 'train'} "
                "on. Load more history, or use a later day."
            )
        loss, least = total / examples, min(self.losses, default=math.inf)
        if not math.isfinite(loss):
            raise ThemecastError(
                "Training diverged: the loss is not finite. Lower `learning_rate`."
            )
        self.stale = 0 if loss < least * (1 - _LEAST_GAIN) else self.stale + 1
        if loss < least:
            self.best = deepcopy(self.average.state_dict())
        self.losses.append(loss)
        log.info("Epoch %d: validation loss %.4f", len(self.losses), loss)

    def close(self) -> None:
        self.network.load_state_dict(self.best)
        self.average.load_state_dict(self.best)
        done, useful = len(self.losses), int(np.argmin(self.losses)) + 1
        epochs = math.ceil(useful / _USEFUL_PER_CLOSING)
        steps = range(self.steps, self.steps + math.ceil(epochs * self.steps / done))
        for number in range(done, done + epochs):
            self.epoch(number, closing=steps)

    def save(self, checkpoint: StoragePath | None) -> None:
        if checkpoint and self.worker.rank == 0:
            state = {"states": [each.state_dict() for each in self.stateful]}
            with checkpoint.writing() as stream:
                torch.save(state | {name: getattr(self, name) for name in _PLAIN}, stream)

    def resume(self, checkpoint: StoragePath | None) -> None:
        found = [None]
        if checkpoint and self.worker.rank == 0 and checkpoint.exists():
            content = BytesIO(checkpoint.read_bytes())
            found = [torch.load(content, map_location="cpu", weights_only=True)]
        if self.worker.of > 1:
            dist.broadcast_object_list(found)
        if (state := found[0]) is not None:
            for each, saved in zip(self.stateful, state["states"], strict=True):
                each.load_state_dict(saved)
            for name in _PLAIN:
                setattr(self, name, state[name])
            log.info("Resuming after epoch %d", len(self.losses))

    def _loss(self, network: nn.Module, batch: Any) -> tuple[Tensor, float]:
        mixed = self.device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=mixed):
            return self.task.loss(network, batch, self.device)

    def _sum_over_ranks(self, values: Tensor) -> Tensor:
        if self.worker.of > 1:
            dist.all_reduce(values)
        return values


class _PlainRun(_Run):
    """RAdam on a fixed schedule: no averaging, no clipping and no closing epochs."""

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.RAdam(self.parameters, weight_decay=self.schedule.weight_decay)]

    def _step(self, pace: float) -> None:
        schedule, epoch, (optimiser,) = self.schedule, len(self.losses), self.optimisers
        rising = schedule.warm_up_epochs or 1
        falling = max(schedule.epochs - rising + 1, 1)
        pace = (epoch + 1) / rising if epoch < rising else (schedule.epochs - epoch) / falling
        self.gradient[:-1].div_(self.gradient[-1].clone())
        optimiser.param_groups[0]["lr"] = pace * schedule.learning_rate
        optimiser.step()

    def validate(self) -> None:
        self.average.load_state_dict(self.network.state_dict())
        super().validate()

    def close(self) -> None:
        self.average.load_state_dict(self.best)
