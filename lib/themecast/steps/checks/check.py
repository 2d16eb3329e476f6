"""`themecast check`: every mistake in the settings, campaigns and lists, and each audience."""

from __future__ import annotations

from dataclasses import replace
from datetime import date
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from themecast.config.salvage import salvage_settings
from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.logs import logged
from themecast.steps.base import StepResult, workers_errors_unwrapped
from themecast.steps.checks.findings import Findings
from themecast.steps.checks.inspection import inspect

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class MistakesFoundError(ThemecastError):
    """Its `result` has the audiences of the campaigns that have no mistake."""

    def __init__(self, result: StepResult) -> None:
        super().__init__("\n".join(result.lines))
        self.result = result


def check(
    given: Settings | dict[str, Any] | str | Path,
    as_of: date | None = None,
    spark: SparkSession | None = None,
) -> StepResult:
    """Nothing is written to the workspace, and no lock is taken.

    Args:
        as_of: Left out, the latest day that has features, or else the day after the last purchase.
    """
    started = perf_counter()
    with logged("check", as_of), workers_errors_unwrapped():
        conf, faults, dropped = salvage_settings(given)
        findings = Findings(faults, dropped=dropped)
        if conf:
            inspect(conf, as_of, spark, findings)
    result = replace(findings.result(), seconds=round(perf_counter() - started, 3))
    if findings.mistakes:
        raise MistakesFoundError(result)
    return result
