"""The loop, on a task that has nothing to do with themes: a straight line."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from themecast.errors import ThemecastError
from themecast.training.loop import Schedule, train
from themecast.training.muon import Muon

SCHEDULE = Schedule(epochs=5, patience=2, learning_rate=0.1, weight_decay=0.0, seed=0)


@dataclass
class Line:
    batches: int = 40
    validation_slope: float = 2.0
    fails_at: int | None = None
    dropout: float = 0.0
    widths: tuple = (1, 1)

    def network(self):
        pairs = self.widths[:-1], self.widths[1:]
        return torch.nn.Sequential(torch.nn.Dropout(self.dropout), *map(torch.nn.Linear, *pairs))

    def training(self, worker, epoch, everything):
        self.__dict__.setdefault("epochs", []).append((epoch, everything))
        if epoch == self.fails_at:
            raise KeyboardInterrupt
        x = torch.linspace(-1, 1, 16)[:, None]
        return [(x, 2 * x + 1)] * self.batches

    def validation(self, worker):
        return [(torch.ones(1, 1), torch.tensor([[self.validation_slope + 1]]))]

    def loss(self, network, batch, device):
        x, y = (each.to(device) for each in batch)
        return ((network(x) - y) ** 2).sum(), len(x)


def test_it_finds_the_line_and_leaves_global_state_alone():
    before = torch.get_rng_state(), torch.get_num_threads()

    weights = train(Line(), SCHEDULE, "cpu").weights

    assert (weights["1.weight"].item(), weights["1.bias"].item()) == pytest.approx((2, 1), abs=0.02)
    assert torch.equal(torch.get_rng_state(), before[0]) and torch.get_num_threads() == before[1]


def test_it_stops_when_validation_gets_worse_and_then_takes_in_the_validation_period():
    task = Line(batches=5, validation_slope=-9)

    trained = train(task, replace(SCHEDULE, epochs=50), "cpu")

    assert trained.losses == sorted(trained.losses) and len(trained.losses) == 3
    assert task.epochs == [(0, False), (1, False), (2, False), (3, True)]


def test_a_resumed_run_ends_as_if_it_had_never_stopped(tmp_path):
    checkpoint, resumed = (
        tmp_path / "checkpoints" / "line.pt",
        Line(5, dropout=0.2, widths=(1, 8, 8, 1)),
    )
    with pytest.raises(KeyboardInterrupt):
        train(replace(resumed, fails_at=2), SCHEDULE, "cpu", checkpoint)

    trained = train(resumed, SCHEDULE, "cpu", checkpoint)

    np.testing.assert_equal(tuple(trained), tuple(train(replace(resumed), SCHEDULE, "cpu")))
    assert resumed.epochs[0] == (2, False) and not checkpoint.exists()


@pytest.mark.parametrize(
    ("task", "message"),
    [(Line(batches=0), "no example to train on"), (Line(validation_slope=np.nan), "diverged")],
)
def test_a_run_that_cannot_succeed_is_refused(task, message):
    with pytest.raises(ThemecastError, match=message):
        train(task, SCHEDULE, "cpu")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_missing_gpu_is_refused():
    with pytest.raises(ThemecastError, match="finds no GPU"):
        train(Line(), SCHEDULE, "gpu")


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this PyTorch has no Muon")
@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_muon_takes_the_steps_of_pytorchs_own(shape):
    ours, theirs = (torch.nn.Parameter(torch.ones(shape)) for _ in range(2))
    optimisers = Muon([ours], 0.1), torch.optim.Muon([theirs], 0.1, adjust_lr_fn="match_rms_adamw")
    optimisers[0].param_groups[0]["lr"] = 0.1

    for gradient in torch.randn(3, *shape, generator=torch.Generator().manual_seed(0)):
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimiser in optimisers:
            optimiser.step()

    torch.testing.assert_close(ours, theirs, atol=0.004, rtol=0)
