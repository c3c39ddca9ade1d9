"""Orthogonal wires on a lattice, each the cheapest path past the blocks and the other wires.

The lattice has a layer for each direction, so a bend is a step between layers. Nets are routed in
turn, and then each is taken up and routed again, now that it can see all the others.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array

ACROSS, UPRIGHT = 0, 1
# Costs, in steps of the lattice. A shared track is a last resort, so that there is always a path.
BEND, CROSSING, SHARED = 4.0, 18.0, 1e4
PASSES = 3
Site = tuple[int, int, int]
"""The layer, x and y."""


class Pin(NamedTuple):
    """A site at which a wire may start or end. It goes on from there by `tip` to its block."""

    site: Site
    tip: tuple[float, float]
    cost: float = 0.0


class Request(NamedTuple):
    """The pins that a net may start from, and for each reader those that it may end at."""

    source: list[Pin]
    readers: list[list[Pin]]


class Route(NamedTuple):
    """Each branch starts on an earlier one, or at the source, and ends at one reader's pin."""

    source: Pin
    branches: list[list[Site]]
    readers: dict[int, Pin]

    @property
    def sites(self) -> set[Site]:
        return {site for branch in self.branches for site in branch}


class Lattice:
    """`blocked` and the `lengths` of the steps onward from each site are by layer, x and y."""

    def __init__(self, blocked: np.ndarray, lengths: Array) -> None:
        from scipy.sparse import csr_array

        self.shape, self.size = blocked.shape, blocked.size
        numbers = np.arange(self.size).reshape(self.shape)
        pairs = [
            (numbers[ACROSS, :-1], numbers[ACROSS, 1:], lengths[ACROSS, :-1]),
            (numbers[UPRIGHT, :, :-1], numbers[UPRIGHT, :, 1:], lengths[UPRIGHT, :, :-1]),
            (numbers[ACROSS], numbers[UPRIGHT], np.array(BEND)),
        ]
        a, b, cost = np.hstack([np.reshape(np.broadcast_arrays(*pair), (3, -1)) for pair in pairs])
        ends = np.array([np.append(a, b), np.append(b, a)], np.int32)
        free = ~blocked.ravel()[ends].any(axis=0)
        self.links = csr_array((np.tile(cost, 2)[free], tuple(ends[:, free])), (self.size,) * 2)
        self.used = np.zeros(self.shape)

    def routed(self, requests: Sequence[Request]) -> tuple[list[Route], float]:
        """A route for each request, and the cost of them all."""
        routes: dict[int, Route] = {}
        for _ in range(PASSES):
            before = dict(routes)
            for index, request in enumerate(requests):
                if index in routes:
                    self._mark(routes[index], -1)
                tolls, old = self._tolls(), [routes[index]] if index in routes else []
                tried = [*old, self._route(request, tolls)]
                routes[index] = min(tried, key=lambda route: self._cost(route, tolls))
                self._mark(routes[index], 1)
            if routes == before:
                break
        total = 0.0
        for route in routes.values():
            self._mark(route, -1)
            total += self._cost(route, self._tolls())
        return list(routes.values()), total

    def _mark(self, route: Route, change: int) -> None:
        self.used[tuple(np.transpose(list(route.sites)))] += change

    def _tolls(self) -> Array:
        return (SHARED * self.used + CROSSING * self.used[::-1]).ravel()

    def _number(self, site: Site) -> int:
        return (site[0] * self.shape[1] + site[1]) * self.shape[2] + site[2]

    def _cost(self, route: Route, tolls: Array) -> float:
        steps = [tuple(map(self._number, x)) for branch in route.branches for x in pairwise(branch)]
        length = self.links[tuple(np.transpose(steps))].sum() if steps else 0.0
        pins = sum(pin.cost for pin in [route.source, *route.readers.values()])
        return float(length + pins + tolls[list(map(self._number, route.sites))].sum())

    def _route(self, request: Request, tolls: Array) -> Route:
        """The tree grows by the cheapest path to any reader that it has not reached."""
        sources = {pin.site: pin for pin in request.source}
        starts = {site: pin.cost + tolls[self._number(site)] for site, pin in sources.items()}
        branches, reached = list[list[Site]](), dict[int, Pin]()
        while len(reached) < len(request.readers):
            distances, parents = self._search(starts, tolls)
            _, reader, pin = min(
                (
                    distances[self._number(pin.site)]
                    + pin.cost
                    + SHARED * (pin in reached.values()),
                    reader,
                    pin,
                )
                for reader, pins in enumerate(request.readers)
                if reader not in reached
                for pin in pins
            )
            path = [self._number(pin.site)]
            while parents[path[-1]] != self.size:
                path.append(parents[path[-1]])
            layers, xs, ys = (x.tolist() for x in np.unravel_index(path[::-1], self.shape))
            branches.append(list(zip(layers, xs, ys, strict=True)))
            reached[reader] = pin
            starts = dict.fromkeys((site for branch in branches for site in branch), 0.0)
        return Route(sources[branches[0][0]], branches, reached)

    def _search(self, starts: dict[Site, float], tolls: Array) -> tuple[Array, np.ndarray]:
        """Dijkstra's method, from one more site that is linked to all the starts."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        links = self.links
        costs = np.append(links.data + tolls[links.indices], np.add(list(starts.values()), 1))
        targets = np.append(links.indices, list(map(self._number, starts))).astype(np.int32)
        rows = np.append(links.indptr, len(targets)).astype(np.int32)
        graph = csr_array((costs, targets, rows), (self.size + 1,) * 2)
        return dijkstra(graph, indices=self.size, return_predecessors=True)  # type: ignore[no-any-return]
