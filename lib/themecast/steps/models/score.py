"""`themecast score`: each customer's likeliest next themes, from the champion."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import partial

import pyarrow as pa

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.config.names import regroup
from themecast.digests import fingerprint
from themecast.ingest.text import key
from themecast.models.files import card_of
from themecast.runtime.buckets import COUNTS, Stored, replace_days
from themecast.scoring.devices import key_of
from themecast.scoring.kernel import Scorer
from themecast.steps.base import StepResult, step
from themecast.steps.features.outputs import built_for, stored_histories
from themecast.steps.models.champion import champion
from themecast.steps.models.outputs import ScoreRecord, scorer_for
from themecast.steps.sources.outputs import days_past_feed
from themecast.tables.scores import CUSTOMER_SCORES, SCORE_THEMES, THEME_PREDICTIONS
from themecast.workspace import Workspace

log = logging.getLogger(__name__)


@step("score")
def score(workspace: Workspace, as_of: date, *, afresh: bool = False) -> StepResult:
    """Write one day's predictions. `afresh` reuses nothing from an earlier run."""
    built, model = built_for(workspace, as_of), champion(workspace, as_of)
    card = card_of(model.files)
    campaigns, known = load_campaigns(workspace.conf), set(map(key, card.vocabulary.names))
    campaigned = {
        key(theme) for c in campaigns for theme in regroup(c.themes, lambda n: key(n) in known)
    }
    themes = [theme for theme in card.vocabulary.names if key(theme) in campaigned]
    has_spends = any(campaign.uses_spend for campaign in campaigns)
    decided_by: list[object] = [built.record.cache_key, key_of(model.files), model.version]
    decided_by += [workspace.conf.scoring.top, themes, *(["spends"] if has_spends else [])]
    cache_key = fingerprint(decided_by)
    done = workspace.runs.latest(ScoreRecord, as_of)
    if done and not afresh and workspace.runs.is_current(done, cache_key):
        return StepResult.repeat(done)

    log.info("Scoring %s customers", f"{built.counts['customers']:,}")
    scorer = scorer_for(workspace, as_of, model, themes, has_spends)
    ratio = scorer.update and scorer.update.observed_over_expected
    inputs = {"histories": stored_histories(workspace, as_of)}
    if not afresh and (day := workspace.runs.last_day("score", before=as_of)):
        inputs["earlier"] = Stored(
            CUSTOMER_SCORES, day, ("customer_id", "encoding", "encoding_key")
        )
    written = replace_days(
        workspace,
        partial(_score_bucket, scorer, cache_key),
        inputs,
        [CUSTOMER_SCORES, THEME_PREDICTIONS],
        as_of,
        built.record.buckets,
    )
    customers, seen = written.rows[CUSTOMER_SCORES.name], written.counts
    devices = sorted(name.removeprefix("on ") for name in seen if name.startswith("on "))
    record = ScoreRecord(
        cache_key=cache_key,
        model=card.name,
        model_version=model.version,
        devices=devices,
        themes=themes,
        vocabulary=list(card.vocabulary.names),
        has_spends=has_spends,
        observed_over_expected=ratio,
        days_past_feed=days_past_feed(workspace, as_of),
    )
    _publish_themes(workspace, as_of, themes)
    line = (
        f"Scored {customers:,} customers with v{model.version} ({card.name}) "
        f"on {' and '.join(devices)}"
    )
    if seen["fallbacks"]:
        line += f"; {seen['fallbacks']:,} with no purchase got the fallback"
    if ratio is not None:
        line += f". Recent weeks had {ratio:.2f} times the buyers that it expected, now corrected"
    counts = {"customers": customers, "fallbacks": seen["fallbacks"], "reused": seen["reused"]}
    return StepResult([f"{line}."], counts, record.details())


def _publish_themes(workspace: Workspace, as_of: date, themes: Sequence[str]) -> None:
    """Write `score_themes`. A new table also gets the days that were scored before it."""
    is_new = not workspace.exists(SCORE_THEMES)
    earlier = workspace.runs.of(ScoreRecord) if is_new else []
    days = {run.as_of: run.record.themes for run in earlier} | {as_of: list(themes)}
    rows = SCORE_THEMES.rows(
        {"as_of": day, "position": position, "theme": theme}
        for day, names in days.items()
        for position, theme in enumerate(names)
    )
    if is_new:
        workspace.overwrite(SCORE_THEMES, rows)
    else:
        workspace.replace_day(SCORE_THEMES, as_of, rows)


def _score_bucket(
    scorer: Scorer, cache_key: str, bucket: Mapping[str, pa.Table]
) -> Iterator[tuple[str, pa.RecordBatch]]:
    if "histories" not in bucket:
        return
    for scored in scorer(bucket["histories"].to_batches(), bucket.get("earlier")):
        stamp = pa.repeat(cache_key, len(scored.customers))
        yield CUSTOMER_SCORES.name, scored.customers.append_column("basis", stamp)
        yield THEME_PREDICTIONS.name, scored.predictions
        counts = {"key": list(scored.counts), "n": list(scored.counts.values())}
        yield COUNTS.name, pa.record_batch(counts)
