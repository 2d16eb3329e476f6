"""The exact solver where the rules nest: one min-cost flow."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow

from themecast.allocation.solver.exact import CustomerLimits, Exact
from themecast.allocation.solver.problem import Block, ranges
from themecast.allocation.solver.rules import Rules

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


def solve_flow(
    block: Block, values: np.ndarray, weights: np.ndarray, rules: Rules, penalty: float
) -> Exact:
    """Messages flow from each customer, through nested sets and resources, to the sink.

    Args:
        values: (entries,) above 0, in place of the block's.
        weights: (customers,) whole numbers: how many customers each one stands for.
    """
    network, rows = _Network(), block.rows
    own, customers = network.add_nodes(len(rules.most)), network.add_nodes(len(block))
    supply = np.minimum(block.cap, block.sizes) * weights
    network.add_arcs(customers, _SINK, supply, 0)

    # An entry's limits nest, so each hangs from the one before it, and the first from the customer.
    tails, nested = customers[rows], CustomerLimits.of(block, rules.sets)
    nodes, entries = network.add_nodes(len(nested.rows)), nested.entries
    above, is_inner = customers[nested.rows], np.flatnonzero(entries[1:] == entries[:-1])
    above[nested.limits[is_inner + 1]] = nodes[nested.limits[is_inner]]
    network.add_arcs(above, nodes, nested.most * weights[nested.rows], 0)
    np.maximum.at(tails, entries, nodes[nested.limits])

    heads, parents = np.full(rules.options, _SINK), np.full(len(own), _SINK)
    resources, options = rules.sets.uses
    edges = resources.searchsorted(np.arange(len(own) + 1))
    for resource in np.argsort(-np.diff(edges), kind="stable").tolist():
        members = options[edges[resource] : edges[resource + 1]]
        if len(members):
            parents[resource], heads[members] = heads[members[0]], own[resource]

    # Costs are whole numbers, and OR-Tools multiplies them by the number of nodes.
    largest = values.max()
    dearest = penalty if rules.least.any() else largest
    unit = max(largest / 2**36, dearest / 2**58 * network.nodes)
    most = np.minimum(rules.most, supply.sum() + 1)
    least = np.minimum(rules.least, most)
    network.add_arcs(own, parents, least, -round(dearest / unit))
    network.add_arcs(own, parents, most - least, 0)
    costs = np.ceil(values / unit)
    messages = network.add_arcs(tails, heads[block.options], weights[rows], -costs)

    tail, head, room, cost = arcs = np.hstack(network.parts)
    solver = SimpleMinCostFlow()
    every_arc = solver.add_arcs_with_capacity_and_unit_cost(*arcs)
    solver.set_nodes_supplies(np.append(customers, _SINK), np.append(supply, -supply.sum()))
    if (status := solver.solve()) != solver.OPTIMAL:
        raise RuntimeError(f"Min-cost flow ended with status {status}.")
    flow = solver.flows(every_arc)

    forward, back = flow < room, flow > 0
    arc_tails, arc_heads, arc_costs = (
        np.append(one[forward], other[back])
        for one, other in ((tail, head), (head, tail), (cost, -cost))
    )
    # One more unit of a resource lets a message go round the cheapest path back to it.
    distance = _distances(arc_tails, arc_heads, arc_costs, network.nodes)
    prices = (distance[parents] - distance[own]) * unit * (distance[parents] < _FAR)
    prices = np.clip(prices, -penalty * (rules.least > 0), np.where(rules.limited, np.inf, 0))
    return Exact(flow[messages] > 0, prices, float(unit * (costs @ flow[messages])))


def _distances(tail: np.ndarray, head: np.ndarray, cost: np.ndarray, nodes: int) -> np.ndarray:
    """From the sink, by Bellman-Ford. Each round follows only the nodes that came nearer."""
    order, sizes = np.argsort(tail, kind="stable"), np.bincount(tail, None, nodes)
    head, cost, starts = head[order], cost[order], sizes.cumsum() - sizes
    distance, moved = np.full(nodes, _FAR), np.array([_SINK])
    distance[_SINK] = 0
    while len(moved):
        arcs, before = ranges(starts[moved], sizes[moved]), distance.copy()
        np.minimum.at(distance, head[arcs], before[moved].repeat(sizes[moved]) + cost[arcs])
        moved = np.flatnonzero(distance < before)
    return distance
