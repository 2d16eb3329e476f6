import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import stock_model
from tests.models import bank
from themecast.features.events import EVENT
from themecast.features.ragged import Ragged
from themecast.models.files import CARD, WEIGHTS, from_files, to_files
from themecast.models.transformer.inputs import RaggedTensors, doublings, mover
from themecast.models.transformer.intervals import Series
from themecast.training.fit import fit


@pytest.fixture(scope="module")
def model():
    return bank.fitted("transformer")


@pytest.mark.parametrize("layers", [1, 3])
def test_the_encoder_agrees_with_stock_layers_on_padded_histories(layers):
    model = fit("transformer", bank.shards(), bank.SPLIT, bank.settings({"layers": layers}))

    stock = stock_model.encode(model, model.inputs(bank.histories()))

    np.testing.assert_allclose(model.encode(bank.histories()), stock, atol=1e-5)


def test_an_encoding_serves_a_later_cutoff(model):
    today = bank.histories()
    later = replace(today, as_of=today.as_of + 3)

    reused = model.predict(later, model.encode(today))

    np.testing.assert_array_equal(reused, model.predict(later))
    assert not np.allclose(reused.next_theme, model.predict(today).next_theme, atol=1e-3)


def test_only_the_last_purchases_are_encoded(model):
    whole = bank.histories()
    cut = replace(whole, events=whole.events.last(bank.RETENTION.length))

    assert len(cut.events.values) < len(whole.events.values)
    np.testing.assert_array_equal(model.encode(cut), model.encode(whole))


def test_attention_is_a_distribution_over_the_purchases_for_each_head(model):
    history = bank.histories().take(slice(1))

    weights = model.attention(history)

    assert weights.shape == (2, min(history.events.lengths[0], bank.RETENTION.length))
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-6)


def test_customers_and_themes_share_an_embedding_space(model):
    model = from_files({name: to_files(model)[name] for name in (CARD, WEIGHTS)})  # no season
    customers, themes = model.customer_embeddings(bank.histories()), model.theme_embeddings()
    history = bank.histories().take(slice(1))
    seen = model.card.vocabulary.columns(history.theme_names)[history.themes.values["theme"]]
    unseen = np.setdiff1d(np.arange(len(themes)), seen)

    affinity = themes @ customers[0] + model.weights()["head.affinity.bias"]

    lift = np.log(model.predict(history).next_theme[0] / model.card.popularity)
    assert np.ptp((lift - affinity)[unseen]) < 1e-4


def test_interval_attention_reads_each_merchants_rhythm(model):
    """Theme 1 is bought on days 10, 40 and twice on 70, and theme 2 on day 70; the cutoff is 98."""
    days_and_themes = [(10, 1), (40, 1), (70, 1), (70, 1), (70, 2)]
    timeline = bank.events_of(*(bank.purchase("c", day, theme) for day, theme in days_and_themes))
    history = replace(timeline.at(np.array([0]), 98), attributes=bank.histories().attributes[:1])
    inputs = model.inputs(history)

    age, _, _, rhythm, due, *_ = model.network.head.intervals.entries(inputs, Series.of(inputs))

    assert age.tolist() == [88, 58, 28, 28, 28]
    same_amount, is_last, opens_day = ((rhythm >> bit & 1).tolist() for bit in (2, 1, 0))
    assert (same_amount, is_last, opens_day) == ([0, 1, 1, 0, 0], [0, 0, 0, 1, 1], [1, 1, 1, 0, 1])
    assert (due // 2 - 12).tolist() == [-12, -11, 2, 2, -12]  # due in 2 days; -12 is no rhythm


@given(
    st.lists(
        st.tuples(
            st.integers(0, 2**32 - 1),
            st.integers(0, 2**16 - 1),
            st.integers(-(2**31), 2**31 - 1),
            st.integers(-(2**63), 2**63 - 1),
        )
    )
)
def test_packed_records_are_unpacked_exactly(rows):
    values = np.array(rows, EVENT)

    records = RaggedTensors(Ragged(np.array([0, len(values)]), values), mover(torch.device("cpu")))

    assert {name: records[name].tolist() for name in EVENT.names} == {
        name: values[name].tolist() for name in EVENT.names
    }


@given(st.integers(0, 2**40))
def test_doublings_are_bit_lengths(value):
    assert doublings(torch.tensor([value]), 20).item() == min(value.bit_length(), 19)


def test_the_network_and_its_loop_need_only_torch_numpy_and_arrow():
    modules = "themecast.training.sequences, themecast.training.loop, themecast.models.files"
    heavy = {"pydantic", "pyspark", "scipy", "sklearn", "safetensors", "xgboost", "yaml"}
    code = f"import sys, {modules}; print(sorted({heavy} & sys.modules.keys()))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_it_trains_and_predicts_on_a_gpu():
    on_cpu, on_gpu = (
        fit("transformer", bank.shards(), bank.SPLIT, bank.settings(device=device))
        for device in ("cpu", "gpu")
    )
    moved = from_files(to_files(on_gpu)).to("cuda")

    assert on_gpu.card.figures == pytest.approx(on_cpu.card.figures, rel=0.05)
    np.testing.assert_allclose(
        moved.predict(bank.histories()), on_gpu.predict(bank.histories()), atol=1e-4
    )
