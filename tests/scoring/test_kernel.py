import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import spenders, stock_model
from themecast.config.models import Models
from themecast.errors import ThemecastError
from themecast.features.definitions import Retention
from themecast.features.events import DAY, ThemeNames
from themecast.features.histories import Histories
from themecast.features.point_in_time import NEVER, PointInTimeEvents
from themecast.models.base import Card
from themecast.models.files import from_files, to_files
from themecast.models.transformer.model import Network, Transformer
from themecast.models.updating.recent import RecentPurchases
from themecast.models.updating.update import ModelUpdate
from themecast.models.vocabulary import Vocabulary
from themecast.scoring.gpu import DeviceRunner
from themecast.scoring.kernel import Scorer
from themecast.scoring.runners import HostRunner, top_columns
from themecast.training.fit import parameters_of

NAMES, RETENTION, TODAY = ThemeNames(("", *spenders.THEMES)), Retention(), spenders.END
LENGTHS = np.array([1, 2, 7, 30, 99, 100, 140, 3, 3, 60] * 4)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
ROOT = Path(__file__).parents[2]


def model_files(seed):
    shares = np.linspace(2, 1, 81)
    card = Card(
        "transformer",
        Vocabulary((*spenders.THEMES[:80], "OTHER")),  # nine themes are new to the model
        7,
        RETENTION,
        tuple(shares / shares.sum()),
        tuple(shares / 10),
        parameters=parameters_of(Models(), "transformer"),
    )
    torch.manual_seed(seed)
    weights = Network(card, np.arange(1, 500), np.arange(1, 50)).state_dict()
    return to_files(Transformer(card, {name: w.numpy() for name, w in weights.items()}))


def stored(as_of=TODAY, edit=lambda rows: None):
    """The last customer has no purchase."""
    rows = spenders.purchases(0, np.append(LENGTHS, 1), range(TODAY - 300, TODAY))
    rows["theme"][-1] = 0
    edit(rows)
    known = rows["time"] // DAY + 1
    ids = spenders.customer_ids(rows.pop("customer"))
    table = pa.table(rows | {"customer_id": ids, "known": known, "until": known * 0 + NEVER})
    timeline = PointInTimeEvents.from_arrow(table, NAMES, RETENTION)
    histories = timeline.at(np.arange(len(timeline)), as_of)
    return pa.record_batch({"customer_id": timeline.customer_ids} | histories.to_columns())


def run(scorer, batches, earlier=None):
    parts = list(scorer(batches, earlier))
    predictions = pa.Table.from_batches([part.predictions for part in parts]).to_pandas()
    customers = pa.Table.from_batches([part.customers for part in parts])
    reused = sum(part.counts.get("reused", 0) for part in parts)
    return predictions.set_index(["customer_id", "rank"]).sort_index(), customers, reused


def assert_same(left, right, tolerance=1e-6):
    assert left.index.equals(right.index) and left.theme.equals(right.theme)
    for name in ("probability", "probability_in_window"):
        np.testing.assert_allclose(left[name], right[name], 0, tolerance)


@pytest.fixture(scope="module")
def scorer():
    return Scorer(model_files(0), "1", TODAY, NAMES, RETENTION, 3, ("theme 4", "theme 2"), "cpu")


@pytest.fixture(scope="module")
def histories():
    return Histories.from_columns(stored(), TODAY, NAMES, RETENTION)


def test_it_agrees_with_stock_pytorch_on_padded_histories(scorer, histories):
    model = from_files(scorer.files)
    columns, best, in_window = stock_model.predict(model, histories, 3)

    ours, customers, _ = run(scorer, [stored()])

    assert list(ours.theme) == [model.card.vocabulary.names[c] for c in columns.flatten()]
    np.testing.assert_allclose(ours.probability, best.flatten(), 0, 1e-5)
    np.testing.assert_allclose(ours.probability_in_window, in_window.flatten(), 0, 1e-5)
    wanted = model.predict(histories).in_window[:, [4, 2]]
    np.testing.assert_allclose(customers["probabilities"].to_pylist(), wanted, 0, 1e-6)


def test_an_update_corrects_the_levels_and_adds_the_spend(scorer, histories):
    model = from_files(scorer.files)
    recent = RecentPurchases.of(model.card, NAMES, RETENTION, TODAY, histories.events)
    levels = np.full((2, len(model.card.vocabulary)), 2, np.float32)
    update = replace(ModelUpdate.of(model.card, recent, TODAY), levels=levels)

    ours, customers, _ = run(replace(scorer, update=update, keeps_spends=True), [stored()])

    plain = run(scorer, [stored()])[0]
    before = plain.probability_in_window[~plain.is_fallback]
    after = ours.probability_in_window[~ours.is_fallback]
    np.testing.assert_allclose(after, 2 * before / (1 + before), 1e-5)
    assert plain.expected_spend.isna().all() and (ours.expected_spend > 0).all()
    chances = update.applied(model).predict(histories).in_window
    spends = update.spend.predict(model.card, histories, np.indices(chances.shape)[1], chances)
    np.testing.assert_allclose(customers["expected_spends"].to_pylist(), spends[:, [4, 2]], 1e-5)


def test_a_customer_with_no_purchase_gets_a_flagged_fallback(scorer):
    predictions, *_ = run(scorer, [stored()])

    assert list(predictions.is_fallback) == [False] * 3 * len(LENGTHS) + [True] * 3
    assert list(predictions.theme[-3:]) == ["theme 0", "theme 1", "theme 2"]


@settings(max_examples=8)
@given(order=st.permutations(range(41)), cut=st.integers(0, 41), size=st.integers(1, 50))
def test_batches_and_neighbours_do_not_matter(scorer, order, cut, size):
    shuffled = stored().take(order)

    batched, *_ = run(replace(scorer, batch_size=size), [shuffled[:cut], shuffled[cut:]])

    assert_same(batched, run(scorer, [stored()])[0])


def test_encodings_are_reused_until_a_row_or_the_model_changes(scorer):
    def correct_an_old_amount(rows):
        rows["mills"][5] *= 64

    _, yesterday, _ = run(scorer, [stored()])
    tomorrow, rows = replace(scorer, as_of=TODAY + 1), stored(TODAY + 1, correct_an_old_amount)

    reusing, _, reused = run(tomorrow, [rows], yesterday)

    assert reused == len(rows) - 1
    assert_same(reusing, run(tomorrow, [rows])[0])
    assert run(replace(tomorrow, files=model_files(1)), [rows], yesterday)[2] == 0


@given(st.lists(st.lists(st.integers(0, 3), min_size=6, max_size=6), min_size=1), st.integers(1, 6))
def test_the_top_columns_are_those_of_a_stable_sort(rows, top):
    values = np.array(rows, np.float32)

    np.testing.assert_equal(top_columns(values, top), np.argsort(-values, 1, "stable")[:, :top])


def test_a_batch_that_does_not_fit_the_device_is_halved(scorer, histories):
    model = from_files(scorer.files)
    expected, encode = HostRunner(model).start(histories, None, 3, [4])(), model.network.encode

    def encode_a_few(inputs):
        if len(inputs) > 12:
            raise torch.OutOfMemoryError
        return encode(inputs)

    model.network.encode = encode_a_few
    runner = DeviceRunner(model, torch.device("cpu"))

    for ours, theirs in zip(runner.start(histories, None, 3, [4])(), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 0, 1e-6)
    assert runner.batch_size == 10


def test_asking_for_a_gpu_where_there_is_none_is_refused(scorer, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    with pytest.raises(ThemecastError, match="finds no GPU"):
        run(replace(scorer, device="gpu"), [stored()])
    assert "on CPU" in next(replace(scorer, device="auto")([stored()])).counts


@needs_gpu
def test_a_gpu_agrees_with_the_cpu(scorer):
    on_gpu, *_ = run(replace(scorer, device="gpu", batch_size=16), [stored()])

    np.testing.assert_allclose(on_gpu.probability, run(scorer, [stored()])[0].probability, 0, 2e-3)


def test_the_gpu_benchmark_needs_only_torch_and_arrow():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(sys.argv[1:]))\n"
        "import gpu; gpu.main(200, 'cpu')"
    )
    absent = ["pyspark", "pydantic", "mlflow", "xgboost", "scipy", "yaml", "deltalake", "psutil"]

    done = subprocess.run(
        [sys.executable, "-c", script, *absent],
        env=os.environ | {"PYTHONPATH": str(ROOT / "benchmarks")},
        capture_output=True,
        text=True,
    )

    assert '"same_top_theme_as_cpu": 1.0' in done.stdout, done.stderr
