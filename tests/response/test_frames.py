"""`fit_response`, on experiments whose true effects are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from themecast.causal import fit_response
from themecast.errors import ThemecastError


def experiment(effect, size=12_000, seed=0, sent=0.5):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(size, 3)), columns=["x", "y", "noise"])
    rows["kind"] = random.choice(["keen", "deaf", "cross"], size)
    rows["score"], rows["sent"] = random.uniform(0.2, 0.4, size), random.random(size) < sent
    rows["converted"] = random.random(size) < rows["score"] + rows["sent"] * effect(rows)
    return rows


def by_kind(rows):
    return rows["kind"].map({"keen": 0.3, "deaf": 0.0, "cross": -0.15})


def test_it_finds_who_is_persuaded_who_is_not_and_who_is_put_off():
    rows = experiment(by_kind)

    effects = fit_response(rows).effects(rows.drop(columns=["sent", "converted"]))

    assert np.abs(effects - by_kind(rows)).mean() < 0.035
    assert effects[rows["kind"] == "cross"].mean() < -0.08


def test_without_an_effect_it_finds_none_and_no_difference_between_customers():
    experiments = [experiment(lambda rows: 0, seed=seed) for seed in range(8)]

    effects = np.array([fit_response(rows).effects(rows) for rows in experiments])

    # The difference of the two arms' means alone has a standard error of 0.008.
    assert abs(effects.mean()) < 0.008 and effects.std(axis=1).mean() < 0.01


def test_with_no_evidence_the_effect_is_modest_and_sure_things_rank_low():
    nobody = pd.DataFrame({"sent": [], "converted": [], "score": []})

    effects = fit_response(nobody).effects(pd.DataFrame({"score": [0.001, 0.1, 0.4, 0.97, 1]}))

    assert 0 < effects[4] <= effects[3] < effects[1] < effects[2] < 0.05
    assert effects[0] < effects[1]


def test_an_interaction_that_neither_trait_shows_alone_is_found():
    def either(rows):
        return 0.2 * ((rows["x"] > 0) ^ (rows["y"] > 0))

    rows = experiment(either)

    assert np.corrcoef(fit_response(rows).effects(rows), either(rows))[0, 1] > 0.55


@pytest.mark.parametrize("scores", ["too low", "absent"])
def test_the_holdout_corrects_the_score_so_the_mean_effect_is_the_experiments(scores):
    rows = experiment(lambda rows: 0.1, sent=0.8)
    rows = (
        rows.assign(score=rows["score"] / 2) if scores == "too low" else rows.drop(columns="score")
    )
    control, treated = rows.groupby("sent")["converted"].mean()

    assert fit_response(rows).effects(rows).mean() == pytest.approx(treated - control, abs=0.015)


def test_sending_to_high_scores_is_not_taken_for_an_effect():
    random = np.random.default_rng(1)
    rows = pd.DataFrame({"score": random.uniform(0.05, 0.7, 20_000)})
    rows["sent"], rows["converted"] = (random.random(len(rows)) < rows["score"] for _ in "ab")
    peer = LogisticRegression().fit(
        rows[["sent"]].assign(x=logit(rows["score"])), rows["converted"]
    )

    assert abs(peer.coef_[0, 0]) < 0.1
    assert abs(fit_response(rows).effects(rows).mean()) < 0.015


def test_columns_as_people_have_them_are_read_and_the_order_of_rows_changes_nothing():
    rows = experiment(by_kind, 3_000)
    untidy = rows.assign(
        kind=rows["kind"].astype("category"),
        sent=rows["sent"].map({True: "Yes", False: "no"}),
        converted=rows["converted"].astype("Int64"),
        customer=[f"c{n}" for n in range(len(rows))],
        empty=None,
        constant=1,
    )
    strange = rows.head(3).assign(kind=["new", None, "keen"], x=[np.nan, np.inf, 1e30])

    fitted = fit_response(untidy.sample(frac=1, random_state=0))

    assert fitted.effects(rows) == pytest.approx(fit_response(rows).effects(rows), abs=1e-3)
    assert np.isfinite(fitted.effects(strange)).all() and not len(fitted.effects(rows.head(0)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.rename(columns={"sent": "snet"}), "no column 'sent'.*snet"),
        (lambda rows: rows.assign(converted=2), "`converted` must be true or false"),
        (lambda rows: rows.assign(sent=None), "`sent` must be true or false"),
        (lambda rows: rows.assign(score=30), "`score` must be a chance"),
    ],
)
def test_bad_rows_are_refused_with_the_cause(change, message):
    with pytest.raises(ThemecastError, match=message):
        fit_response(change(experiment(by_kind, 100)))


def test_a_column_that_was_learnt_from_must_be_given_in_the_same_kind():
    rows = experiment(by_kind, 500)
    fitted = fit_response(rows)

    with pytest.raises(ThemecastError, match="no column 'kind'"):
        fitted.effects(rows.drop(columns="kind"))
    with pytest.raises(ThemecastError, match="'kind' was learnt as text"):
        fitted.effects(rows.assign(kind=1))


def test_a_number_that_is_mostly_zero_and_otherwise_skewed_is_read():
    random = np.random.default_rng(0)
    spend = (random.random(30_000) < 0.015) * random.lognormal(3, 2, 30_000)
    rows = experiment(lambda rows: 0.3 * (spend > 0), 30_000).assign(spend=spend)

    assert fit_response(rows).effects(rows)[spend > 0].mean() == pytest.approx(0.3, abs=0.1)
