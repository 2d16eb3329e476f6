"""What every step returns, and the decorator that records it in `runs`."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from functools import wraps
from hashlib import sha256
from inspect import signature
from time import perf_counter
from typing import Any, Concatenate, ParamSpec

from themecast.errors import ThemecastError
from themecast.workspace import Workspace
from themecast.workspace.runs import Run

P = ParamSpec("P")


@dataclass(frozen=True, repr=False)
class StepResult:
    """What a step did."""

    lines: list[str]
    """A short summary for people."""
    counts: dict[str, int] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    """Plain values, kept as JSON in `runs`."""
    changed: bool = True
    """False when the step stored nothing, such as a rerun. It then leaves no row in `runs`."""
    seconds: float = 0.0

    @classmethod
    def repeat(cls, run: Run) -> "StepResult":
        """The result of an earlier run that still stands."""
        return cls(run.summary, run.counts, run.details, changed=False)

    def __repr__(self) -> str:
        return "\n".join(self.lines)


Step = Callable[Concatenate[Workspace, P], StepResult]


def step(name: str) -> Callable[[Step[P]], Step[P]]:
    """Time a step and, once it has finished, record it under its `as_of` argument, if any."""

    def decorate(function: Step[P]) -> Step[P]:
        @wraps(function)
        def run(workspace: Workspace, /, *args: P.args, **kwargs: P.kwargs) -> StepResult:
            started = perf_counter()
            with workspace.tracking() as lineage, workers_errors_unwrapped():
                workspace.runs.of(name)  # refuses a newer format before anything is written
                result = function(workspace, *args, **kwargs)
            result = replace(result, seconds=round(perf_counter() - started, 3))
            if result.changed:
                given = signature(function).bind(workspace, *args, **kwargs).arguments
                as_of: date | None = given.get("as_of")
                workspace.runs.record(
                    Run(
                        name,
                        as_of,
                        datetime.now(UTC),
                        result.seconds,
                        lineage.inputs,
                        lineage.outputs,
                        result.counts,
                        result.lines,
                        result.details,
                    )
                )
            return result

        return run

    return decorate


def fingerprint(inputs: Any) -> str:
    """A short text that changes when a step's inputs do, so that a rerun can tell."""
    return sha256(json.dumps(inputs, sort_keys=True, default=repr).encode()).hexdigest()[:16]


@contextmanager
def workers_errors_unwrapped() -> Iterator[None]:
    """Raise a worker's ThemecastError as itself, not as text inside Spark's stack trace."""
    try:
        yield
    except Exception as error:
        if found := re.search(r"themecast\.errors\.ThemecastError: (.+)", str(error)):
            raise ThemecastError(found[1]) from error
        raise
