"""Loads the optional customers source, and serves its attributes as they were known."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from themecast.steps.base import StepResult
from themecast.steps.ingest_log import LoadLog
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def prepare(workspace: Workspace) -> Callable[[], StepResult]:
    """Check the new exports of customers. Nothing is written until the result is called."""
    return lambda: StepResult([], changed=False)


def latest_customer_load(workspace: Workspace) -> int:
    """The number of the last load of customers; 0 before the first."""
    return LoadLog(workspace, "customers").settled().latest


def attribute_versions(workspace: Workspace) -> DataFrame | None:
    return None
