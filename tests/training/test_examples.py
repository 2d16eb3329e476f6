"""Labels, cutoffs and batches: what a model is shown, and what it is asked."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.models import bank
from themecast.features.point_in_time import NEVER
from themecast.models.transformer.inputs import RaggedTensors, mover
from themecast.training.dataset_stats import DatasetStats
from themecast.training.examples import SPACING, Cutoffs, Examples
from themecast.training.labels import Labels
from themecast.training.sequences import batches
from themecast.training.splits import Split
from themecast.training.workers import Worker

ROWS = st.lists(
    st.builds(
        lambda customer, day, theme, lag, until: bank.purchase(
            customer, day, theme, day + 1 + lag, until
        ),
        st.sampled_from("xy"),
        st.integers(1, 20),
        st.integers(1, 3),
        st.integers(0, 3),
        st.sampled_from([NEVER, NEVER, 30]),
    ),
    min_size=1,
    max_size=25,
)


@given(ROWS, st.integers(1, 22))
def test_labels_are_the_first_active_day_and_the_window(rows, as_of):
    timeline = bank.events_of(*rows)

    targets, bought = Labels(timeline, 7).at(np.arange(len(timeline)), as_of).dense(np.arange(4), 4)

    for at, customer in enumerate(timeline.customer_ids.to_pylist()):
        final = [
            (r["time"] // 86_400, r["theme"])
            for r in rows
            if (r["customer_id"], r["until"]) == (customer, NEVER)
        ]
        week = [(day, theme) for day, theme in final if as_of <= day < as_of + 7]
        first = [theme for day, theme in week if day == min(week)[0]]
        assert targets[at] == pytest.approx([first.count(t) / max(len(first), 1) for t in range(4)])
        assert set(np.flatnonzero(bought[at])) == {theme for _, theme in week}


def every_cutoff(timeline, days):
    customers, as_of = (
        each.ravel() for each in np.meshgrid(range(len(timeline)), days, indexing="ij")
    )
    has_history = timeline.at(customers, as_of, events=False).themes.lengths > 0
    return Cutoffs(customers, as_of, np.ones(len(as_of), np.float32)).take(has_history)


@given(ROWS, st.integers(1, 6))
def test_an_example_reads_only_purchases_that_were_known_at_its_cutoff(rows, length):
    timeline = bank.events_of(*(row | {"mills": row["known"], "until": NEVER} for row in rows))
    cutoffs, seen = every_cutoff(timeline, range(1, 26)), 0

    for batch in batches(Labels(timeline, 7), cutoffs, length, 8, np.random.default_rng(0)):
        assert batch.sequences.lengths.max() <= length
        for example, (sequence, read) in enumerate(
            zip(batch.reads.rows, batch.reads.values, strict=True)
        ):
            known = batch.sequences.take(slice(sequence, sequence + 1)).values["mills"]
            assert read >= 0 and known[: read + 1].max() <= batch.histories.as_of[example]
            assert (known[read + 1 :] > batch.histories.as_of[example]).all()
        seen += len(batch.weights)

    assert seen == len(cutoffs.as_of)


def test_a_position_does_not_tell_how_many_purchases_follow():
    def positions(days):
        timeline = bank.events_of(*(bank.purchase("x", day, 1) for day in range(1, days)))
        drawn = batches(
            Labels(timeline, 7),
            every_cutoff(timeline, range(50)),
            10,
            999,
            np.random.default_rng(0),
        )
        batch = next(drawn)
        return batch.reads.values[np.argsort(batch.histories.as_of)][:29].tolist()

    assert positions(31) == positions(34) == positions(45)


def test_training_reads_the_encodings_that_scoring_computes():
    model, rng = bank.fitted("transformer"), np.random.default_rng(0)
    timeline = bank.events_of(
        *(bank.purchase(c, d, rng.integers(1, 4)) for c in "xy" for d in rng.integers(1, 30, 20))
    )
    batch = next(batches(Labels(timeline, 7), every_cutoff(timeline, range(35)), 24, 999, rng))
    move, columns = mover(torch.device("cpu")), torch.arange(4)

    shared = model.network.encoder(RaggedTensors(batch.sequences, move), columns, batch.reads)

    one_by_one = model.network.encoder(RaggedTensors(batch.histories.events, move), columns)
    assert len(batch.sequences) == 2
    np.testing.assert_allclose(shared, one_by_one, atol=1e-5)


def test_weights_make_up_for_the_idle_cutoffs_that_are_dropped():
    """Each customer is active for 8 of 200 days."""
    rows = [bank.purchase(str(customer), day, 1) for customer in range(400) for day in (1, 50, 51)]
    shards = bank.shards_of(pa.Table.from_pylist(rows), names=bank.ABC, end=300)

    ((labels, cutoffs, _),) = Examples(shards, 7, range(0), range(0), 0).draw(
        range(2, 202), Worker()
    )

    is_active, _ = labels.activity(cutoffs.customers, cutoffs.as_of)
    assert np.average(is_active, weights=cutoffs.weights) == pytest.approx(8 / 200, rel=0.15)
    assert cutoffs.weights.sum() == pytest.approx(400 * 200 / SPACING, rel=0.15)
    assert is_active.mean() > 0.2


@pytest.mark.parametrize(("shards", "workers"), [(1, 3), (2, 3), (3, 2), (2, 2)])
def test_workers_share_out_the_customers(shards, workers):
    tables = [
        pa.Table.from_pylist(
            [bank.purchase(f"{shard} {n}", day, 1) for n in range(5) for day in range(1, 30)]
        )
        for shard in range(shards)
    ]
    examples = Examples(bank.shards_of(*tables, names=bank.ABC, end=30), 7, range(0), range(0), 0)

    drawn = [
        customer
        for rank in range(workers)
        for labels, cutoffs, _ in examples.draw(range(2, 20), Worker(rank, workers))
        for customer in labels.timeline.customer_ids.take(np.unique(cutoffs.customers)).to_pylist()
    ]

    assert len(drawn) == len(set(drawn)) == 5 * shards


@pytest.mark.parametrize(("lag", "last_cutoff"), [(0, 93), (3, 90)])
def test_windows_whose_purchases_may_not_have_posted_are_not_used(lag, last_cutoff):
    rows = [bank.purchase("x", day, 1, day + 1 + lag) for day in range(1, 120)]
    shards = bank.shards_of(pa.Table.from_pylist(rows), names=bank.ABC, end=100)

    examples = DatasetStats.of(shards).examples(shards, Split(1, 72, 100), 7, 0)

    assert examples.training_days == range(2, 66)
    assert examples.validation_days == range(72, last_cutoff + 1)
