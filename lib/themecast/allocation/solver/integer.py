"""The exact solver for any rules: a linear program, and CP-SAT for what it leaves in doubt."""

from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

import numpy as np
from ortools.linear_solver.python import model_builder_helper as ortools
from scipy import sparse

from themecast.allocation.solver.exact import CustomerLimits, Exact
from themecast.allocation.solver.problem import Block
from themecast.allocation.solver.rules import Rules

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
class _Program:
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

    def given(self, values: np.ndarray, free: np.ndarray) -> "_Program":
        """The program over the free variables, with the others held at these values."""
        matrix, held = self.matrix[:, free], self.matrix @ np.where(free, 0, values)
        live = matrix.getnnz(axis=1) > 0
        low, high = (self.low - held)[live], (self.high - held)[live]
        return _Program(self.gains[free], self.upper[free], matrix[live], low, high)


def solve_program(
    block: Block,
    values: np.ndarray,
    weights: np.ndarray | None,
    rules: Rules,
    penalty: float,
    deadline: float,
) -> Exact | None:
    """None if time ran out before there was any plan.

    Args:
        values: (entries,) above 0, in place of the block's.
        weights: How many customers each one stands for, where only the prices are wanted.
    """
    rows, unit, resources = block.rows, values.mean(), len(rules.most)
    counts = np.ones(len(block)) if weights is None else weights
    program = _program(block, rules, counts, values / unit, penalty / unit)
    nudge = np.where(np.arange(len(program.high)) < resources, _NUDGE, 0)
    relaxed = replace(program, high=program.high + nudge).solve(deadline)
    if relaxed is None:
        return None
    prices = np.array(relaxed.dual_values()[:resources], float)
    bound = relaxed.objective_value() - _NUDGE * prices.clip(0).sum()
    prices = np.clip(
        prices * unit, -penalty * (rules.least > 0), np.where(rules.limited, np.inf, 0)
    )

    found = np.array(relaxed.variable_values(), float)
    if weights is not None:
        return Exact(found[: len(rows)] > _ROUNDING, prices, bound * unit)
    whole = np.floor(found + _ROUNDING)
    split = (found - whole > _ROUNDING)[: len(rows)]
    if split.any():
        # Free the customers with a split bundle, and those nearest to a tie.
        loss = np.abs(np.array(relaxed.reduced_costs(), float))[: len(rows)]
        doubt = np.full(len(block), np.inf)
        np.minimum.at(doubt, rows, np.where(loss > 0, loss, np.inf))
        free = np.append(np.isin(rows, rows[split]), np.ones(resources, bool))
        free[np.argsort(doubt[rows], kind="stable")[:_FREE_VARIABLES]] = True
        search = _TO_THE_END if free.all() else _TO_POLISH
        if exact := program.given(whole, free).solve(deadline, search):
            whole[free] = exact.variable_values().round()
            bound = min(bound, exact.best_objective_bound()) if free.all() else bound
    return Exact(whole[: len(rows)] > 0, prices, bound * unit)


def _program(
    block: Block, rules: Rules, weights: np.ndarray, values: np.ndarray, penalty: float
) -> _Program:
    """A variable for each entry, then one for each resource's shortfall."""
    resources, entries = len(rules.most), np.arange(len(values))

    def sums(
        which: np.ndarray, members: np.ndarray, count: int, amounts: np.ndarray | None = None
    ) -> sparse.csr_matrix:
        amounts = np.ones(len(members)) if amounts is None else amounts
        return sparse.csr_matrix((amounts, (which, members)), (count, len(entries) + resources))

    uses = sparse.csc_matrix(rules.sets.resources, dtype=float)[:, block.options]
    shared = sparse.hstack([uses, sparse.eye(resources)])
    if rules.budget_of is not None:
        shared += sums(rules.budget_of[block.options], entries, resources, block.spends)
    own = CustomerLimits.of(block, rules.sets)
    parts = [
        shared,
        sums(block.rows, entries, len(block)),
        sums(own.limits, own.entries, len(own.rows)),
    ]
    most = np.where(rules.limited, rules.most, np.inf)
    high = np.concatenate([most, block.cap * weights, own.most * weights[own.rows]])
    low = np.full(len(high), -np.inf)
    low[:resources] = np.where(rules.least > 0, rules.least, -np.inf)
    return _Program(
        gains=np.append(values, np.where(rules.least > 0, -penalty, 0)),
        upper=np.append(weights[block.rows], rules.least).astype(float),
        matrix=sparse.vstack(parts, format="csr"),
        low=low,
        high=high,
    )
