"""Real ranks, as Spark tasks."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
import pytest
import torch

from tests.models import bank
from tests.sockets import only_loopback
from themecast.errors import ThemecastError
from themecast.training.distributed import train_on_workers
from themecast.training.fit import fit
from themecast.training.loop import Schedule, train

SCHEDULE = Schedule(epochs=3, patience=9, learning_rate=0.1, weight_decay=0.1, seed=0)


def uneven_shards():
    rows = bank.rows_and_names()[0]
    is_early = pc.field("customer_id") < bank.timeline().customer_ids[40]
    return bank.shards_of(rows.filter(is_early), rows.filter(~is_early))


def line_task(folder, fails_at=None):
    """Rank 0 has 2 batches and rank 1 has 3. A lone process takes both ranks' at each step."""

    # Defined here, it travels to the ranks by value.
    @dataclass
    class Line:
        def network(self):
            return torch.nn.Linear(1, 1)

        def training(self, worker, epoch, everything):
            if epoch == fails_at:
                raise KeyboardInterrupt
            (folder / f"epoch {epoch} on {worker.of}").touch()
            own = [[[1.0], [2.0, 3.0], []], [[4.0], [5.0], [6.0]]]
            steps = own[worker.rank] if worker.of == 2 else map(list.__add__, *own)
            return [(worker, torch.tensor(x)[:, None]) for x in steps if x]

        def validation(self, worker):
            return [(worker, torch.ones(1, 1))]

        def loss(self, network, batch, device):
            worker, x = batch
            if not network.training:
                np.save(folder / f"{worker.rank} of {worker.of}", network.weight.numpy())
            return ((network(x) - 2 * x) ** 2).sum(), len(x)

    return Line()


def test_ranks_with_2_and_3_batches_resume_and_end_with_the_weights_of_one_process(spark, tmp_path):
    checkpoint = tmp_path / "line.pt"
    with pytest.raises(KeyboardInterrupt):
        train(line_task(tmp_path, fails_at=1), SCHEDULE, "cpu", checkpoint)

    with only_loopback() as sockets:
        two = train_on_workers(
            line_task(tmp_path), SCHEDULE, bank.settings(workers=2), spark, checkpoint
        )

    assert len({process for process, *_ in sockets}) >= 4  # we, the JVM and the tasks
    one = train(line_task(tmp_path), SCHEDULE, "cpu")
    assert sorted(path.name for path in tmp_path.glob("epoch * on 2")) == [
        f"epoch {n} on 2" for n in (1, 2, 3)
    ]
    assert np.load(tmp_path / "0 of 2.npy") == np.load(tmp_path / "1 of 2.npy")
    for name, weight in one.weights.items():
        np.testing.assert_allclose(two.weights[name], weight, atol=1e-5)


@pytest.mark.parametrize("name", ["transformer", "xgboost"])
def test_two_workers_on_uneven_shards_learn_what_one_does(spark, name, monkeypatch):
    # As on a cluster.
    monkeypatch.setattr("themecast.training.fit_boosted.is_on_loopback", lambda spark: False)
    conf = {"transformer": {"examples_per_epoch": 9000}, "xgboost": {"trees": 10}}

    one, two = (
        fit(
            name,
            uneven_shards(),
            bank.SPLIT,
            bank.settings(workers=n, **conf),
            bank.DEFINITIONS,
            spark=spark,
        )
        for n in (1, 2)
    )

    for ours, theirs in zip(
        one.predict(bank.histories()), two.predict(bank.histories()), strict=True
    ):
        assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.9


def test_on_one_machine_xgboosts_workers_open_no_socket_to_others(spark):
    conf = bank.settings(workers=2, xgboost={"trees": 10})

    with only_loopback():
        model = fit("xgboost", uneven_shards(), bank.SPLIT, conf, bank.DEFINITIONS, spark=spark)

    np.testing.assert_allclose(model.predict(bank.histories())[0].sum(axis=1), 1, atol=1e-4)


def test_more_workers_than_slots_is_refused_at_once_naming_both(spark):
    with pytest.raises(ThemecastError, match="is 3, but Spark has 2 task slots"):
        fit("transformer", bank.shards(), bank.SPLIT, bank.settings(workers=3), spark=spark)


def test_a_gpu_that_spark_does_not_assign_is_refused(spark):
    with pytest.raises(ThemecastError, match="gives its tasks no GPU"):
        fit(
            "transformer",
            bank.shards(),
            bank.SPLIT,
            bank.settings(workers=2, device="gpu"),
            spark=spark,
        )


@pytest.mark.parametrize("workers", [1, 2])
def test_a_share_of_a_gpu_is_never_passed_over_for_cpus(spark, tmp_path, monkeypatch, workers):
    if torch.cuda.is_available():
        pytest.skip("this needs a PyTorch that finds no GPU")
    conf = bank.settings(workers=workers, device="auto")
    shares = {"spark.task.resource.gpu.amount": "0.25"}
    monkeypatch.setattr(type(spark.conf), "getAll", shares)

    with pytest.raises(ThemecastError, match="PyTorch finds none on a worker"):
        train_on_workers(line_task(tmp_path), SCHEDULE, conf, spark)
