"""The exact solver where the rules nest: one min-cost flow."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow

from themecast.allocation.solver.choice import jittered
from themecast.allocation.solver.exact import TIE_BREAK, Exact, customer_sets
from themecast.allocation.solver.problem import Block, Rules

_SINK = 0
_FAR = 2**62


@dataclass
class _Network:
    nodes: int = 1
    size: int = 0
    parts: list[np.ndarray] = field(default_factory=list)

    def add_nodes(self, count: int) -> np.ndarray:
        self.nodes += count
        return np.arange(self.nodes - count, self.nodes)

    def add_arcs(self, tail: ArrayLike, head: ArrayLike, room: ArrayLike, cost: ArrayLike) -> slice:
        arcs = np.array(np.broadcast_arrays(tail, head, room, cost), np.int64).reshape(4, -1)
        self.parts.append(arcs)
        self.size += arcs.shape[1]
        return slice(self.size - arcs.shape[1], self.size)


def solve_flow(block: Block, rules: Rules, penalty: float) -> Exact:
    """Messages flow from each customer, through nested sets and resources, to the sink."""
    rows, options = np.nonzero(block.open)
    network = _Network()
    customers = network.add_nodes(len(block))
    supply = np.minimum(block.cap, block.open.sum(axis=1))
    network.add_arcs(customers, _SINK, supply, 0)

    tails = customers[rows]
    for entries, which, first, limits in customer_sets(block, rules, rows, options):
        nodes = network.add_nodes(len(limits))
        network.add_arcs(tails[entries[first]], nodes, limits, 0)
        tails[entries] = nodes[which]

    own = network.add_nodes(len(rules.most))
    heads, parents = np.full(rules.options, _SINK), np.full(len(own), _SINK)
    for resource in np.argsort(-rules.resources.sum(axis=1), kind="stable"):
        members = rules.resources[resource]
        parents[resource] = heads[members].max(initial=_SINK)
        heads[members] = own[resource]

    # Costs are whole numbers, and OR-Tools multiplies them by the number of nodes.
    values = jittered(block, TIE_BREAK)[rows, options]
    largest = values.max()
    dearest = penalty if rules.least.any() else largest
    unit = max(largest / 2**36, dearest / 2**58 * network.nodes)
    most = np.minimum(rules.most, len(rows) + 1)
    least = np.minimum(rules.least, most)
    network.add_arcs(own, parents, least, -round(dearest / unit))
    network.add_arcs(own, parents, most - least, 0)
    messages = network.add_arcs(tails, heads[options], 1, -np.ceil(values / unit))

    tail, head, room, cost = arcs = np.hstack(network.parts)
    solver = SimpleMinCostFlow()
    every_arc = solver.add_arcs_with_capacity_and_unit_cost(*arcs)
    solver.set_nodes_supplies(np.append(customers, _SINK), np.append(supply, -supply.sum()))
    if (status := solver.solve()) != solver.OPTIMAL:
        raise RuntimeError(f"Min-cost flow ended with status {status}.")
    flow = solver.flows(every_arc)

    chosen = np.zeros(block.values.shape, bool)
    chosen[rows, options] = flow[messages] > 0
    residual = np.hstack([[tail, head, cost], [head, tail, -cost]])[
        :, np.append(flow < room, flow > 0)
    ]
    distances = {start: _distances(residual, network.nodes, start) for start in {_SINK, *parents}}
    # One more unit of a resource lets a message go round the cheapest path back to it.
    worth = [-distances[parent][node] for parent, node in zip(parents, own, strict=True)]
    rounding = unit * (np.ceil(values / unit)[flow[messages] > 0]).sum()
    return Exact(chosen, np.maximum(worth, 0) * unit, float(rounding))


def _distances(arcs: np.ndarray, nodes: int, start: int) -> np.ndarray:
    """Bellman-Ford over (tail, head, cost) arcs. It ends early, as paths are short."""
    tail, head, cost = arcs
    distance = np.full(nodes, _FAR)
    distance[start] = 0
    moved = distance < _FAR
    while moved.any():
        live = np.flatnonzero(moved[tail])
        before = distance.copy()
        np.minimum.at(distance, head[live], before[tail[live]] + cost[live])
        moved = distance < before
    return distance
