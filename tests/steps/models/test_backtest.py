import runpy

import pandas as pd
import pyarrow.compute as pc
import pytest

from tests.steps.models.bank import BANK, night, open_workspace
from themecast.errors import ThemecastError
from themecast.simulation import transactions
from themecast.steps.models import shards
from themecast.steps.models.backtest import backtest
from themecast.tables.ingest import TRANSACTIONS

KEYS = ["as_of", "customer_id", "theme"]
LAST_EIGHT_WEEKS = [night(days) for days in range(-28, 28, 7)]


def overall(result):
    return {m["metric"]: m["value"] for m in result.details["metrics"] if m["slice"] == "all"}


def test_the_figures_are_those_of_the_independent_tool(trained, tmp_path, shared_data, monkeypatch):
    monkeypatch.setattr(shards, "ROWS_PER_SHARD", 2_000)
    workspace = trained(sensitive_themes="allow", transactions=None)
    out = tmp_path / "new" / "predictions.parquet"
    result = backtest(workspace, LAST_EIGHT_WEEKS, "frequency", out)

    tool = runpy.run_path(shared_data.parent / "tools" / "score_next_theme.py")
    rows = workspace.collect(TRANSACTIONS).to_pandas().query("amount > 0")
    rows = rows.assign(date=rows.timestamp.dt.tz_localize(None).dt.floor("D"))
    predictions = pd.read_parquet(out)
    expected = tool["score"](rows, predictions)
    assert result.counts == {"cases": expected.pop("cases"), "predictions": len(predictions)}
    assert {name: overall(result)[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    monkeypatch.syspath_prepend(shared_data.parent / "tools")
    window = runpy.run_path(shared_data.parent / "tools" / "score_window.py")
    expected, totals = window["score"](rows, predictions), result.details["totals"][-1]
    for name in ("theme_gap", "skill"):
        assert totals[name] == pytest.approx(expected[name], abs=0.01)
    assert predictions.expected_spend.sum() * totals["spend_observed_over_expected"] == (
        pytest.approx(rows[rows.date.dt.date >= LAST_EIGHT_WEEKS[0]].amount.astype(float).sum())
    )


def test_deleting_the_rows_from_a_cutoff_on_changes_no_prediction(spark, trained, tmp_path):
    rows, cutoffs = transactions(BANK), [night(0), night(7)]
    whole = trained(transactions=None)
    earlier = rows.filter(pc.field("timestamp") < whole.start_of(cutoffs[-1]))
    cut = open_workspace(spark, tmp_path / "cut", earlier)
    for model in ("xgboost", "transformer"):
        backtest(whole, cutoffs, model, tmp_path / "whole.parquet")
        result = backtest(cut, cutoffs, model, tmp_path / "cut.parquet")
        before, after = (
            pd.read_parquet(tmp_path / name).query("probability > 0").set_index(KEYS).sort_index()
            for name in ("whole.parquet", "cut.parquet")
        )
        pd.testing.assert_frame_equal(before, after, check_exact=True)
        assert before.index.levshape[:2] == (2, BANK.customers)
        assert f"later rows: {cutoffs[-1]}" in repr(result)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"cutoffs": []}, "at least one cutoff"),
        ({"model": "lstm"}, "no model 'lstm'"),
        ({"out": "."}, "local file"),
        ({"cutoffs": [BANK.start]}, "Too little history"),
    ],
)
def test_bad_arguments_are_refused(trained, given, message):
    with pytest.raises(ThemecastError, match=message):
        backtest(trained(transactions=None), **{"cutoffs": [night(0)]} | given)
