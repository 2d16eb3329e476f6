"""The rows of `delivery_batches`, by which a run that was cut off is finished."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from datetime import date, datetime
from typing import Any, Literal

from themecast.tables.delivery import DELIVERY_BATCHES
from themecast.workspace import Workspace


@dataclass(frozen=True)
class DeliveryBatch:
    as_of: date
    batch: str
    handed_at: datetime
    until: datetime | None
    destination: str
    """Without credentials."""
    messages: int = 0
    withheld: int = 0
    state: Literal["begun", "written", "finished"] = "begun"
    """A sender has seen nothing of a begun batch, and may have seen some of a written one."""
    manifest: dict[str, Any] = field(default_factory=dict)


def batches(workspace: Workspace, **equal: Any) -> list[DeliveryBatch]:
    """Oldest first."""
    rows = workspace.collect(DELIVERY_BATCHES, **equal).sort_by("handed_at").to_pylist()
    return [DeliveryBatch(**row | {"manifest": json.loads(row["manifest"])}) for row in rows]


def stored(workspace: Workspace, batch: DeliveryBatch, **changes: Any) -> DeliveryBatch:
    """The batch with these changes, once they are on record."""
    batch = replace(batch, **changes)
    rows = DELIVERY_BATCHES.rows([asdict(batch) | {"manifest": json.dumps(batch.manifest)}])
    workspace.replace_where(DELIVERY_BATCHES, {"batch": batch.batch}, rows)
    workspace.flush()  # the sender must not see a batch that our tables lack
    return batch
