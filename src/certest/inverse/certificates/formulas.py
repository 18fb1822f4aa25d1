"""Radii as data: trees of sums and root-sums-of-squares over a few norms of the contrast.

The certificate, the native engine and the CVXPY back end all read these trees.

A sum is a least weighted sum of squares: (a + b)^2 = min a^2/theta + b^2/(1 - theta). So each
choice of the shares theta gives an upper bound, sum_j w_j (quantity j)^2, of the squared radius.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from certest.common.checks import Array
from certest.inverse.certificates.quantities import Quantity, SignalQuantity

Group: TypeAlias = tuple[Quantity, ...]


@dataclass(frozen=True)
class Leaf:
    """A quantity times a positive factor."""

    quantity: Quantity
    factor: float = 1.0


@dataclass(frozen=True)
class Sum:
    """The sum of its children."""

    children: tuple["Node", ...]


@dataclass(frozen=True)
class Hypot:
    """The root of the sum of its children's squares."""

    children: tuple["Node", ...]


Node: TypeAlias = Leaf | Sum | Hypot


def total(*children: Node | Quantity) -> Node:
    """A `Sum`, in which a quantity stands for its leaf."""
    return Sum(tuple(Leaf(child) if isinstance(child, Quantity) else child for child in children))


def hypot(*children: Node | Quantity) -> Node:
    """A `Hypot`, in which a quantity stands for its leaf."""
    return Hypot(tuple(Leaf(child) if isinstance(child, Quantity) else child for child in children))


def times(factor: float, node: Node) -> Node:
    """`node` multiplied by a positive factor."""
    if isinstance(node, Leaf):
        return replace(node, factor=node.factor * float(factor))
    return type(node)(tuple(times(factor, child) for child in node.children))


def without(node: Node, vanishing: set[Quantity]) -> Node | None:
    """`node` less the quantities known to be zero, and less any node with a single child."""
    if isinstance(node, Leaf):
        return None if node.quantity in vanishing else node
    kept: list[Node] = []
    for child in filter(None, (without(child, vanishing) for child in node.children)):
        kept += child.children if isinstance(child, type(node)) else [child]
    return type(node)(tuple(kept)) if len(kept) > 1 else next(iter(kept), None)


@dataclass(frozen=True)
class Formula:
    """A radius, and how its suprema over signals and over the seminorms are taken.

    Arrays over leaves have shape (..., J), in the tree's order. The edges are the children of
    the sums; arrays over them have shape (..., E).
    """

    name: str
    tree: Node
    joint: bool = False  # one worst signal for bias and matrix error together, not one for each
    pooled: bool = False  # each quantity takes its own worst seminorm, as in (10)

    @cached_property
    def _paths(self) -> tuple[list[Leaf], list[tuple[int, ...]], list[list[int]]]:
        """The leaves, the edges above each leaf, and the edges of each sum."""
        leaves: list[Leaf] = []
        paths: list[tuple[int, ...]] = []
        sums: list[list[int]] = []

        def visit(node: Node, path: tuple[int, ...]) -> None:
            if isinstance(node, Leaf):
                leaves.append(node)
                paths.append(path)
                return
            first = sum(map(len, sums))
            if isinstance(node, Sum):
                sums.append(list(range(first, first + len(node.children))))
            for edge, child in enumerate(node.children, first):
                visit(child, (*path, edge) if isinstance(node, Sum) else path)

        visit(self.tree, ())
        return leaves, paths, sums

    @cached_property
    def quantities(self) -> Group:
        """The quantity at each leaf."""
        return tuple(leaf.quantity for leaf in self._paths[0])

    @cached_property
    def factors(self) -> Array:
        """(J,): the factor at each leaf."""
        return np.array([leaf.factor for leaf in self._paths[0]])

    @cached_property
    def siblings(self) -> Array:
        """(E, E): 1 where two edges belong to the same sum."""
        owners = [index for index, edges in enumerate(self._paths[2]) for _ in edges]
        return np.equal.outer(owners, owners).astype(float)

    @cached_property
    def incidence(self) -> Array:
        """(E, J): 1 where an edge lies above a leaf."""
        matrix = np.zeros((len(self.siblings), len(self.quantities)))
        for leaf, path in enumerate(self._paths[1]):
            matrix[list(path), leaf] = 1
        return matrix

    @cached_property
    def terms(self) -> tuple[Group, ...]:
        """The quantities, grouped into those that have one largest eigenvalue."""
        distinct = tuple(dict.fromkeys(self.quantities))
        shared = tuple(each for each in distinct if self.joint and isinstance(each, SignalQuantity))
        apart = tuple((each,) for each in distinct if each not in shared)
        return (shared, *apart) if shared else apart

    def shares(self, sizes: Array) -> Array:
        """The theta (..., E) that are proportional to the positive `sizes` within each sum."""
        return sizes / (sizes @ self.siblings)

    def weights(self, shares: Array) -> Array:
        """The leaves' weights w (..., J) for the given theta."""
        return np.asarray(self.factors**2 * np.exp(-np.log(shares) @ self.incidence))

    def by_quantity(self, values: Array) -> dict[Quantity, Array]:
        """Add up an array over leaves, (..., J), into one array (...) for each quantity."""
        sums: dict[Quantity, Array] = {}
        for leaf, each in enumerate(self.quantities):
            sums[each] = sums[each] + values[..., leaf] if each in sums else values[..., leaf]
        return sums

    def by_leaf(self, values: dict[Quantity, Array]) -> Array:
        """Lay out one array (L,) for each quantity as an array over leaves, (L, J)."""
        return np.array([values[each] for each in self.quantities]).T

    def value(self, sizes: Array) -> Array:
        """The tree's value (...) when the leaves' quantities are `sizes` (..., J)."""
        return _fold(self.tree, iter((sizes * self.factors).T), sum).T

    def dual_value(self, sizes: Array) -> Array:
        """The dual norm of `value`: sum_j y_j n_j <= dual_value(y) value(n)."""
        return _fold(self.tree, iter((sizes / self.factors).T), np.maximum.reduce).T

    def best_shares(self, sizes: Array, floor: float) -> Array:
        """The theta at which the weighted squares equal value(sizes)^2, kept above `floor`."""
        scaled = sizes * self.factors
        edges = [
            _fold(child, iter(scaled.T[np.flatnonzero(row)]), sum)
            for child, row in zip(_edge_nodes(self.tree), self.incidence, strict=True)
        ]
        values = np.array(edges).reshape(len(edges), len(sizes)).T + np.finfo(float).tiny
        return self.shares(self.shares(values) + floor)


def _edge_nodes(node: Node) -> Iterator[Node]:
    if isinstance(node, Sum):
        yield from node.children
    if not isinstance(node, Leaf):
        for child in node.children:
            yield from _edge_nodes(child)


def _fold(node: Node, leaves: Iterator[Array], at_sums: Callable[[list[Array]], Any]) -> Array:
    if isinstance(node, Leaf):
        return next(leaves)
    values = [_fold(child, leaves, at_sums) for child in node.children]
    return np.asarray(at_sums(values) if isinstance(node, Sum) else np.hypot.reduce(values))
