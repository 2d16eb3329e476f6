"""The decorator that gives a step the workspace to itself, and records it in `runs`."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import wraps
from inspect import signature
from time import perf_counter
from typing import Concatenate, ParamSpec

from themecast.errors import ThemecastError, TryLaterError, failures_named
from themecast.logs import logged
from themecast.redaction import redact, secrets_withheld
from themecast.runtime.runs import Run
from themecast.steps.nights import check_not_ahead
from themecast.steps.result import StepResult
from themecast.workspace import Workspace
from themecast.workspace.workspace import Lineage

__all__ = ["StepResult", "exclusive", "step", "workers_errors_unwrapped"]

P = ParamSpec("P")


Step = Callable[Concatenate[Workspace, P], StepResult]


def step(name: str, *, reads_only: bool = False) -> Callable[[Step[P]], Step[P]]:
    """Time a step and, once it has finished, record it under its `as_of` argument, if any.

    It has the workspace to itself, unless it only reads tables or its `dry_run` argument is true.
    A day after tomorrow is refused, here or by the command that already holds the workspace.
    """

    def decorate(function: Step[P]) -> Step[P]:
        @wraps(function)
        def run(workspace: Workspace, /, *args: P.args, **kwargs: P.kwargs) -> StepResult:
            given = signature(function).bind(workspace, *args, **kwargs).arguments
            as_of: date | None = given.get("as_of")
            if as_of and not (reads_only or workspace.is_locked):
                check_not_ahead(workspace, as_of)
            turn = nullcontext() if reads_only or given.get("dry_run") else exclusive(workspace)
            with logged(name, as_of) as event, failures_named(workspace.folder), turn:
                started = perf_counter()
                with workspace.tracking() as lineage, workers_errors_unwrapped():
                    result = function(workspace, *args, **kwargs)
                result = replace(result, seconds=round(perf_counter() - started, 3))
                if result.changed:
                    # A reader goes unrecorded rather than wait for a writer.
                    with suppress(TryLaterError), workspace.locked():
                        workspace.runs.record(_finished(name, as_of, result, lineage))
                event.update(counts=result.counts, changed=result.changed)
            return result

        return run

    return decorate


@contextmanager
def exclusive(workspace: Workspace) -> Iterator[None]:
    """Have the workspace alone for one step or several, once what a killed run left is settled."""
    from themecast.steps.upkeep.recovery import recover

    is_outermost = not workspace.is_locked
    with failures_named(workspace.folder), workspace.locked():
        if is_outermost:
            recover(workspace)
        yield


def _finished(name: str, as_of: date | None, result: StepResult, lineage: Lineage) -> Run:
    return Run(
        name,
        as_of,
        datetime.now(UTC),
        result.seconds,
        lineage.inputs,
        lineage.outputs,
        result.counts,
        [redact(line) for line in result.lines],
        result.details,
    )


@contextmanager
def workers_errors_unwrapped() -> Iterator[None]:
    """Raise a worker's ThemecastError as itself, not as text inside Spark's stack trace."""
    with secrets_withheld():
        try:
            yield
        except Exception as error:
            if found := re.search(r"themecast\.errors\.ThemecastError: (.+)", str(error)):
                raise ThemecastError(found[1]) from error
            raise
