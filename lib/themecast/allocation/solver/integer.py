"""The exact solver for any rules: a linear programme, and CP-SAT for what it leaves in doubt."""

from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

import numpy as np
from ortools.linear_solver.python import model_builder_helper as ortools
from scipy import sparse

from themecast.allocation.solver.choice import jittered
from themecast.allocation.solver.exact import TIE_BREAK, Exact, customer_sets
from themecast.allocation.solver.problem import Block, Rules

_FREE_VARIABLES = 1_000
"""CP-SAT gets this many variables beside those of customers with a fractional bundle."""
_NUDGE = 1e-5
"""Added to each maximum, so that its dual is the gain from one more, not the loss from one less."""
_ROUNDING = 2e-3
_LEAST_SECONDS = 5.0
_GLOP = "use_dual_simplex:true perturb_costs_in_dual_simplex:true"
# One worker and a limit on work rather than on time give the same answer on every run.
_CP_SAT = "num_workers:1 linearization_level:2 mip_wanted_precision:1e-9 "
_TO_THE_END = "max_deterministic_time:10 absolute_gap_limit:1e-6"
_TO_POLISH = "max_deterministic_time:0.5 absolute_gap_limit:1e-3"


@dataclass(frozen=True)
class _Programme:
    """Maximise `gains @ x` with `low <= matrix @ x <= high` and `0 <= x <= upper`."""

    gains: np.ndarray
    upper: np.ndarray
    matrix: sparse.csr_matrix
    low: np.ndarray
    high: np.ndarray

    def solve(self, deadline: float, search: str = "") -> ortools.ModelSolverHelper | None:
        """The linear relaxation; or, given CP-SAT's `search` limits, whole numbers."""
        model: Any = ortools.ModelBuilderHelper()
        model.fill_model_from_sparse_data(
            0 * self.upper, self.upper, self.gains, self.low, self.high, self.matrix
        )
        model.set_maximize(True)
        for variable in range(len(self.gains) if search else 0):
            model.set_var_integrality(variable, True)
        solver = ortools.ModelSolverHelper("sat" if search else "glop")
        solver.set_solver_specific_parameters(_CP_SAT + search if search else _GLOP)
        solver.set_time_limit_in_seconds(min(max(deadline - monotonic(), _LEAST_SECONDS), 1e6))
        solver.solve(model)
        found = solver.has_solution() if search else solver.status() == ortools.SolveStatus.OPTIMAL
        return solver if found else None

    def given(self, values: np.ndarray, free: np.ndarray) -> "_Programme":
        """The programme over the free variables, with the others held at these values."""
        matrix, held = self.matrix[:, free], self.matrix @ np.where(free, 0, values)
        live = matrix.getnnz(axis=1) > 0
        low, high = (self.low - held)[live], (self.high - held)[live]
        return _Programme(self.gains[free], self.upper[free], matrix[live], low, high)


def solve_integer(block: Block, rules: Rules, penalty: float, deadline: float) -> Exact | None:
    """None if time ran out before there was any plan."""
    rows, options = np.nonzero(block.open)
    values = jittered(block, TIE_BREAK)[rows, options]
    unit = values.mean()
    programme = _programme(block, rules, rows, options, values / unit, penalty / unit)
    nudge = np.where(np.arange(len(programme.high)) < len(rules.most), _NUDGE, 0)
    relaxed = replace(programme, high=programme.high + nudge).solve(deadline)
    if relaxed is None:
        return None
    worth = np.maximum(relaxed.dual_values()[: len(rules.most)], 0)
    bound = relaxed.objective_value() - _NUDGE * worth.sum()

    found = np.array(relaxed.variable_values(), float)
    whole = np.floor(found + _ROUNDING)
    split = (found - whole > _ROUNDING)[: len(rows)]
    if split.any():
        # Free the customers with a split bundle, and those nearest to a tie.
        loss = np.abs(np.array(relaxed.reduced_costs(), float))[: len(rows)]
        doubt = np.full(len(block), np.inf)
        np.minimum.at(doubt, rows, np.where(loss > 0, loss, np.inf))
        free = np.append(np.isin(rows, rows[split]), np.ones(len(rules.most), bool))
        free[np.argsort(doubt[rows], kind="stable")[:_FREE_VARIABLES]] = True
        search = _TO_THE_END if free.all() else _TO_POLISH
        if exact := programme.given(whole, free).solve(deadline, search):
            whole[free] = exact.variable_values().round()
            bound = min(bound, exact.best_objective_bound()) if free.all() else bound

    chosen = np.zeros(block.values.shape, bool)
    chosen[rows, options] = whole[: len(rows)] > 0
    return Exact(chosen, worth * unit, bound * unit)


def _programme(
    block: Block,
    rules: Rules,
    rows: np.ndarray,
    options: np.ndarray,
    values: np.ndarray,
    penalty: float,
) -> _Programme:
    """A variable for each open entry, then one for each resource's shortfall."""
    resources, entries = len(rules.most), np.arange(len(rows))

    def sums(which: np.ndarray, members: np.ndarray, count: int) -> sparse.csr_matrix:
        shape = (count, len(rows) + resources)
        return sparse.csr_matrix((np.ones(len(members)), (which, members)), shape)

    shared = sparse.csr_matrix(rules.resources, dtype=float)[:, options]
    parts = [sparse.hstack([shared, sparse.eye(resources)]), sums(rows, entries, len(block))]
    high = [np.where(rules.limited, rules.most, np.inf), block.cap]
    for members, which, _, limits in customer_sets(block, rules, rows, options):
        parts.append(sums(which, members, len(limits)))
        high.append(limits)
    matrix = sparse.vstack(parts, format="csr")
    low = np.full(matrix.shape[0], -np.inf)
    low[:resources] = np.where(rules.least > 0, rules.least, -np.inf)
    return _Programme(
        gains=np.append(values, np.where(rules.least > 0, -penalty, 0)),
        upper=np.append(np.ones(len(rows)), rules.least),
        matrix=matrix,
        low=low,
        high=np.concatenate(high).astype(float),
    )
