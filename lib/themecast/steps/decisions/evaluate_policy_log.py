"""`themecast evaluate-policy --log`: off-policy estimates from any log. It needs no workspace."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from themecast.causal.plain_log import REQUIRED, Columns
from themecast.config.load import validate
from themecast.config.sources import Source
from themecast.ingest.files import find_exports
from themecast.ingest.lists import check_source, read_list
from themecast.steps.base import StepResult, workers_errors_unwrapped
from themecast.workspace.session import start_spark

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SMALL_BYTES = 100_000_000


def evaluate_log(
    log: str | Path | dict[str, Any], clip: float | None = None, spark: SparkSession | None = None
) -> StepResult:
    """Compare a target policy with the one that wrote the log.

    Args:
        log: A path, or the settings of a source, such as `{"table": ..., "columns": {...}}`.
    """
    source = validate(Source, log if isinstance(log, dict) else {"path": log}, source="the log")
    check_source(source, REQUIRED)
    exports = find_exports(source)
    spark = spark or start_spark({}, small=0 < sum(e.size for e in exports) < _SMALL_BYTES)

    from themecast.causal.spark.passes import SparkPasses, with_units
    from themecast.ingest.scan import spark_plan

    header = spark_plan(spark, exports[0], source, REQUIRED, "UTC").layout.header
    columns = Columns.of(exports[0].name, [*header, *source.columns])
    with workers_errors_unwrapped():
        rows = read_list(spark, source, columns.fields, inspect=columns.inspect)
        finding = columns.judge(SparkPasses(with_units(rows), columns.log), clip)
    lines = finding.lines(".4g")
    if not columns.has_model:
        lines.append(
            "The direct method needs predicted_reward and target_predicted_reward, or action "
            "and a target_probability_ACTION column for each."
        )
    return StepResult(lines, {"rows": finding.evaluation.stats.rows}, finding.plain(), False)
