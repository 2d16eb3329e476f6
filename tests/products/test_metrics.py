"""Our metrics against trec_eval and scikit-learn."""

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import brier_score_loss, log_loss

from themecast.evaluation.products import PRECISION_AT, VIEWS, ProductMetricSums, Truth

THEIRS = {f"p{k}": f"P_{k}" for k in PRECISION_AT} | {"mrr": "recip_rank", "ndcg": "ndcg"}


def random_truth(seed, products, density):
    rng = np.random.default_rng(seed)
    earlier, before, after = rng.random((3, 30, products)) < density
    after[0, 0], before[0, 0], earlier[0, 0] = True, False, False
    ids = [f"c{n}" for n in range(30)]
    return Truth(ids, earlier | before, before, after), rng.uniform(0.01, 0.99, before.shape)


@given(st.integers(0, 10**6), st.integers(2, 24), st.sampled_from([0.05, 0.2, 0.6]))
def test_every_metric_of_every_view_agrees_with_trec_eval(seed, products, density):
    truth, chances = random_truth(seed, products, density)

    figures = ProductMetricSums.judging(truth, chances).figures()

    excluded = {"ownership": truth.ever & False, "acquisition": truth.before}
    for view in VIEWS:
        ranked = ~excluded.get(view, truth.ever)
        relevant, run = {}, {}
        for case in np.flatnonzero((ranked & truth.after).any(axis=1)):
            columns = np.flatnonzero(ranked[case])
            relevant[str(case)] = {str(c): 1 for c in columns if truth.after[case, c]}
            run[str(case)] = {str(c): float(chances[case, c]) for c in columns}
        found = pytrec_eval.RelevanceEvaluator(relevant, {*THEIRS.values(), "map_cut_7"})
        found = found.evaluate(run)
        assert figures[view]["cases"] == len(found)
        for ours, theirs in THEIRS.items():
            assert figures[view][ours] == pytest.approx(
                np.mean([f[theirs] for f in found.values()])
            )
        # trec_eval divides by all the relevant products, and Kaggle by seven at most.
        scale = {case: max(len(relevant[case]) / 7, 1) for case in found}
        kaggle = np.mean([found[case]["map_cut_7"] * scale[case] for case in found])
        assert figures[view]["map7"] == pytest.approx(kaggle)
        pairs = truth.after[ranked], chances[ranked]
        assert figures[view]["log_loss"] == pytest.approx(log_loss(*pairs, labels=[False, True]))
        assert figures[view]["window_brier"] == pytest.approx(brier_score_loss(*pairs))


def test_sums_of_parts_add_up_to_that_of_the_whole():
    truth, chances = random_truth(0, 8, 0.3)

    def metric_sums(rows):
        part = Truth(
            truth.customer_ids[rows], truth.ever[rows], truth.before[rows], truth.after[rows]
        )
        return ProductMetricSums.judging(part, chances[rows])

    parts = metric_sums(slice(11)) + metric_sums(slice(11, None))

    assert parts.estimate("mrr") == pytest.approx(metric_sums(slice(None)).estimate("mrr"))


def test_a_model_that_gives_nan_has_no_figures():
    truth, chances = random_truth(0, 8, 0.3)
    chances[3, 2] = np.nan

    assert list(ProductMetricSums.judging(truth, chances).figures()["acquisition"]) == ["cases"]
