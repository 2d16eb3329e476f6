"""Every product model, on a small simulated bank and without Spark."""

import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import torch

from tests.products.world import FIRST, bank_rows, panel, trial
from themecast.config.models import Models
from themecast.config.products import Products
from themecast.models.attributes import Attribute
from themecast.models.files import to_files
from themecast.models.products.article import Article
from themecast.models.products.base import ProductCard, from_files
from themecast.models.products.inputs import ProductInputs
from themecast.models.products.panel import PanelCases
from themecast.models.products.rivals import ProductFrequency
from themecast.training.loop import train
from themecast.training.products.fit import describe, fit, schedule_of
from themecast.training.products.judge import compare, importance
from themecast.training.products.task import NextProductTask
from themecast.training.workers import Worker

SMALL = Products(
    network={"epochs": 4},
    article={"epochs": 1, "layers": 2, "feed_forward": 16},
    xgboost={"trees": 5},
)
NAMES = (*SMALL.models, "article")


def fitted(name, data):
    return fit(name, SMALL.parameters(name, 0), data.fitting, data.split, Models(device="cpu"))


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    return trial(tmp_path_factory.mktemp("bank"))


@pytest.fixture(scope="module")
def models(bank):
    return {name: fitted(name, bank) for name in NAMES}


@pytest.mark.parametrize("name", NAMES)
def test_a_prediction_depends_on_no_later_month_and_no_other_customer(bank, models, name):
    model, whole = models[name], bank.panels.panel(0)
    cases = whole.cases(bank.split.held_out[:1])

    together = model.predict(ProductInputs.of(model.card, whole), cases)

    saved = from_files(to_files(model))
    alone = ProductInputs.of(saved.card, bank.fitting.panel(0))
    assert whole.ids.take(cases.customer[:3]) == bank.fitting.panel(0).ids.take(cases.customer[:3])
    np.testing.assert_allclose(saved.predict(alone, cases.take(slice(3))), together[:3], atol=1e-5)
    assert ((together > 0) & (together < 1)).all()


@pytest.mark.parametrize("name", ["transitions", "xgboost", "network"])
def test_a_fit_depends_on_neither_the_held_out_months_nor_the_order_of_rows(
    bank, models, name, tmp_path
):
    rows = bank_rows().take(np.random.default_rng(0).permutation(len(bank_rows())))
    is_late = pc.and_(
        pc.greater_equal(rows["month"], bank.split.held_out[0]), rows["themes"].is_valid()
    )
    other = trial(tmp_path, rows.filter(pc.invert(is_late)))

    again = fitted(name, other)

    assert again.card == models[name].card
    np.testing.assert_equal(again.weights(), models[name].weights())


def test_the_default_beats_popularity_and_says_what_it_relies_on(bank, models):
    whole, months = bank.panels.panel(0), bank.split.held_out

    ours, theirs = compare(whole, [models["network"], models["popularity"]], months)

    assert ours.gain_over(theirs, "log_loss").low > 0
    falls = importance(whole, models["network"], months)
    assert {"spending themes", "age", "segment"} < set(falls) and "holdings" in next(iter(falls))
    assert importance(whole, models["popularity"], months)["earlier holdings"] == 0


@pytest.mark.parametrize("name", NAMES)
def test_customers_who_never_change_still_get_a_model(name, tmp_path):
    rows = [{"customer_id": c, "month": FIRST + m, "products": [c]} for c in "ab" for m in range(4)]
    data = trial(tmp_path, pa.Table.from_pylist(rows))
    model, whole = fitted(name, data), data.panels.panel(0)

    (metric_sums,) = compare(whole, [model], data.split.held_out)

    assert metric_sums.cases() == 0 and np.isfinite(metric_sums.estimate("log_loss").value)
    assert importance(whole, model, data.split.held_out) == {}


def test_two_workers_share_the_customers_between_them(bank):
    twice = replace(bank.fitting, paths=bank.fitting.paths * 2)
    card = describe("network", SMALL.parameters("network", 0), twice.panel(0), bank.split)
    task = pickle.loads(pickle.dumps(NextProductTask(card, twice, bank.split)))
    task.network()

    seen = [sum(len(b[0]) for b in task.training(Worker(rank, 2), 0, False)) for rank in (0, 1)]

    assert seen == [twice.panel(0).cases(bank.split.training).size] * 2


def card_for(name, products, parameters, attributes=()):
    rates = (0.1,) * len(products), (0.9,) * len(products)
    return ProductCard(name, tuple(products), *rates, attributes, (), parameters)


def test_decayed_counts_add_up_by_eye():
    found = panel({"x": ["a", "b", "b"]})
    model = ProductFrequency(card_for("frequency", "abc", {"half_life": 1, "prior": 1}), {})

    chances = model.predict(
        ProductInputs.of(model.card, found), PanelCases(np.array([0]), np.array([2]))
    )

    np.testing.assert_allclose(chances[0], np.array([0.25 + 0.1, 1.5 + 0.9, 0.1]) / 2.75, 1e-6)


def test_the_preset_reads_the_articles_16_months_of_42_numbers():
    products = "abcdefghijklmnopqrstuv"
    known = (
        Attribute("age", (), 40, 10),
        Attribute("income", (), 5, 1),
        Attribute("segment", ("vip",)),
    )
    card = card_for("article", products, Products().parameters("article", 0), known)
    found = panel({"x": ["b"] * 16}, products)
    values = {
        "age": [60.0] * 16,
        "income": pa.nulls(16, "double"),
        "segment": ["vip"] * 15 + [None],
    }
    network = Article(card)

    inputs = ProductInputs.of(card, replace(found, attributes=pa.table(values)))
    (words,) = network.read(inputs, PanelCases(np.array([0]), np.array([15])))

    assert words.shape == (1, 16, 42) and found.span.first == FIRST
    january_2015, april_2016 = np.zeros((2, 42))
    january_2015[[1, 22, 25, 30]] = 1, 2, 1, 1
    april_2016[[1, 22, 28, 29, 33]] = 1, 2, 1, 1, 1
    np.testing.assert_array_equal(words[0, [0, 15]], [january_2015, april_2016])
    layer = 4 * 42 + (42 + 1) * 4 * 42 + 2 * 42 * 2048 + 2048 + 42
    assert sum(p.numel() for p in network.parameters()) == 6 * layer + 43 * 22


def test_the_presets_layer_is_pytorchs_own_with_batch_normalisation():
    ours = Article(card_for("article", "a" * 22, Products().parameters("article", 0))).layers[0]
    theirs = torch.nn.TransformerEncoderLayer(42, 7, 2048, 0, batch_first=True, norm_first=True)
    names = {"project.": "self_attn.in_proj_", "merge.": "self_attn.out_proj."}
    names |= {"feed.0.": "linear1.", "feed.2.": "linear2."}
    weights = ours.state_dict()
    given = {n + k: weights[o + k].squeeze() for o, n in names.items() for k in ("weight", "bias")}
    theirs.load_state_dict(given, strict=False)
    flat, back = torch.nn.Flatten(0, 1), torch.nn.Unflatten(0, (4, 16))
    theirs.norm1 = theirs.norm2 = torch.nn.Sequential(flat, torch.nn.BatchNorm1d(42), back)
    ours.dropout.p, words = 0, torch.randn(4, 16, 42)

    for last_only, months in ((False, slice(None)), (True, slice(-1, None))):
        expected = theirs(words)[:, months]
        torch.testing.assert_close(ours(words, last_only), expected, atol=1e-4, rtol=1e-4)


def test_the_presets_radam_warms_up_for_its_epochs_and_then_falls(bank, monkeypatch):
    sizes = {"epochs": 5, "warm_up_epochs": 2, "layers": 1, "batch_size": 1000}
    card = describe(
        "article", SMALL.parameters("article", 0) | sizes, bank.fitting.panel(0), bank.split
    )
    rates, step = [], torch.optim.RAdam.step
    monkeypatch.setattr(
        torch.optim.RAdam, "step", lambda o: (rates.append(o.param_groups[0]["lr"]), step(o))
    )

    train(NextProductTask(card, bank.fitting, bank.split), schedule_of(card), "cpu")

    assert rates == pytest.approx(np.array([0.5, 1, 0.75, 0.5, 0.25]) / 1000)
