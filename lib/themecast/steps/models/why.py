"""`themecast why`: the past purchases that moved one customer's prediction."""

from datetime import date
from typing import Any

import numpy as np

from themecast.errors import ThemecastError
from themecast.features.events import MILLS, day_number
from themecast.features.point_in_time import PointInTimeEvents
from themecast.models.explain import Explanation, explain
from themecast.models.files import from_files
from themecast.steps.base import StepResult, step
from themecast.steps.features.outputs import FeaturesRecord, event_rows
from themecast.steps.models.champion import champion
from themecast.steps.models.updates import nightly_update
from themecast.steps.sources.outputs import theme_names
from themecast.tables.ingest import TRANSACTIONS
from themecast.workspace import Workspace

SHOWN = 10


@step("why", reads_only=True)
def why(workspace: Workspace, as_of: date, customer: str, theme: str | None = None) -> StepResult:
    """Explain a theme's probability, by default the likeliest's. Nothing is stored.

    `details["purchases"]` has every purchase that the model read, oldest first.
    """
    version, files = champion(workspace, as_of)
    timeline, merchants = customer_events(workspace, as_of, customer)
    model = from_files(files)
    built = workspace.runs.latest(FeaturesRecord, as_of)
    if is_updated := bool(built and workspace.runs.is_current(built)):
        model = nightly_update(workspace, as_of, files).applied(model)
    found = explain(model, timeline, 0, day_number(as_of), theme)
    purchases = purchases_of(found, timeline.theme_names, merchants)
    lines = [
        f"Version {version} ({model.card.name}) gives {found.theme} {found.probability:.1%} as the "
        f"next theme on {as_of}, and {found.probability_in_window:.1%} within "
        f"{model.card.window_days} days.",
        "Each purchase's effect, in points, against the same history without it:"
        if purchases
        else "The customer has no purchase, so this is the fallback that all new customers get.",
    ]
    for each in sorted(purchases, key=lambda purchase: -abs(purchase["effect"]))[:SHOWN]:
        lines.append(
            f"  {100 * each['effect']:+6.2f}  {each['time']:%Y-%m-%d}  {each['amount']:>10,.2f}  "
            + ", ".join(filter(None, (each["theme"], each["merchant"])))
        )
    if not is_updated:
        lines.append(f"The levels are not corrected, as there are no features for {as_of}.")
    details = {
        "model_version": version,
        "theme": found.theme,
        "probability": found.probability,
        "probability_in_window": found.probability_in_window,
        "purchases": purchases,
    }
    return StepResult(lines, {"purchases": len(purchases)}, details, changed=False)


def customer_events(
    workspace: Workspace, as_of: date, customer: str
) -> tuple[PointInTimeEvents, dict[int, str | None]]:
    """One customer's timeline as it stood on a day, and their merchants' names by id."""
    rows, customer = event_rows(workspace, as_of), customer.strip()
    own = rows.where(rows["customer_id"] == customer).toArrow()
    if not len(own):
        raise ThemecastError(
            f"That customer was not known before {as_of}. Check the id, leading zeros included."
        )
    timeline = PointInTimeEvents.from_arrow(
        own, theme_names(workspace), workspace.conf.features.retention()
    )
    merchants = workspace.collect(TRANSACTIONS, ["merchant_id", "merchant"], customer_id=customer)
    return timeline, dict(zip(*merchants.to_pydict().values(), strict=True))


def purchases_of(
    found: Explanation, themes: tuple[str, ...], merchants: dict[int, str | None]
) -> list[dict[str, Any]]:
    """`time` is on the configured zone's clock, and `attention` has a weight for each head."""
    return [
        {
            "time": np.datetime64(int(event["time"]), "s").item(),
            "theme": themes[event["theme"]],
            "merchant": merchants.get(int(event["merchant"])),
            "amount": int(event["mills"]) / MILLS,
            "effect": float(found.effects[at]),
            "window_effect": float(found.window_effects[at]),
            "attention": None if found.attention is None else found.attention[:, at].tolist(),
        }
        for at, event in enumerate(found.events)
    ]
