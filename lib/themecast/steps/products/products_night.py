"""The products' part of a night, which stops the theme messages only if it must."""

from datetime import date

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.steps.base import StepResult
from themecast.steps.failures import reported
from themecast.steps.products.outputs import recommended
from themecast.steps.products.products import refresh
from themecast.steps.sources.outputs import ingest_holdings
from themecast.workspace import Workspace


def products_tonight(workspace: Workspace, as_of: date, allow_stale: bool) -> StepResult:
    """Load new holdings and refresh the month. A failed training leaves the champion to score.

    Any other failure stops the night if it has nothing else to do, or a product campaign runs.
    """
    try:
        loaded = ingest_holdings(workspace)
        result = refresh(workspace, as_of, allow_stale=allow_stale, keep_champion=True)
    except Exception as error:
        conf = workspace.conf
        campaigns = load_campaigns(conf)
        if not conf.transactions or any(c.product and c.runs_on(as_of) for c in campaigns):
            raise
        line, _ = reported("PRODUCTS FAILED, and the next night tries again.", error)
        return StepResult([line], {"failed": 1}, changed=False)
    shown = result.lines if result.changed else recommended(workspace, as_of).record.standing
    lines = loaded.lines + shown
    changed, seconds = loaded.changed or result.changed, loaded.seconds + result.seconds
    return StepResult(lines, loaded.counts | result.counts, result.details, changed, seconds)
