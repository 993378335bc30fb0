"""Weighted sums of steps or of cells. A single step or cell is a sum of one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from co2_opinf.arrays import Flags, Floats, Index, Ints
from co2_opinf.field.steps import as_slice


@dataclass(frozen=True, eq=False)
class Weighting:
    """Sum i takes the `items` from ``edges[i]`` to ``edges[i + 1]``, each times its weight.

    No sum is empty: one of nothing has a single item, of weight 0.

    Examples
    --------
    >>> pairs = Weighting.of([([0, 1], [0.5, 0.5]), ([2], [1])])
    >>> pairs.sums(np.array([10.0, 20.0, 40.0])[pairs.items])
    array([15., 40.])
    """

    items: Ints
    weights: Floats
    edges: Ints

    @classmethod
    def each(cls, items: Ints) -> "Weighting":
        return cls(items, np.ones(len(items)), np.arange(len(items) + 1))

    @classmethod
    def of(cls, sums: Iterable[tuple[Ints, Floats]]) -> "Weighting":
        """From the items and weights of each sum, of which there is at least one."""
        items, weights = zip(*(own if len(own[0]) else ([0], [0.0]) for own in sums), strict=True)
        edges = np.cumsum([0, *map(len, items)])
        return cls(np.concatenate(items), np.concatenate(weights, dtype=float), edges)

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __iter__(self) -> Iterator[tuple[Ints, Floats]]:
        for first, last in pairwise(self.edges.tolist()):
            yield self.items[first:last], self.weights[first:last]

    def __getitem__(self, sums: Index) -> "Weighting":
        first, last = self.edges[:-1][sums], self.edges[1:][sums]
        if self.is_single:
            return Weighting(self.items[sums], self.weights[sums], np.arange(len(first) + 1))
        positions, edges = ranges(first, last)
        return Weighting(self.items[positions], self.weights[positions], edges)

    def __sub__(self, other: "Weighting") -> "Weighting":
        """Each sum less the `other`'s."""
        order = np.argsort(np.concatenate([other.owners, self.owners]), kind="stable")
        items = np.concatenate([other.items, self.items])[order]
        weights = np.concatenate([-other.weights, self.weights])[order]
        return Weighting(items, weights, self.edges + other.edges)

    @property
    def is_single(self) -> bool:
        """Whether each sum has one item."""
        return len(self.items) == len(self)

    @cached_property
    def index(self) -> Index:
        """What picks the items from an array; for consecutive ones, without a copy."""
        return as_slice(self.items) if len(self.items) else self.items

    @property
    def owners(self) -> Ints:
        """The sum that each item belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.edges))

    @cached_property
    def totals(self) -> Floats:
        """Each sum's weights, added up."""
        return self.sums(np.ones(len(self.items)))

    def sums(self, values: Floats) -> Floats:
        """(sums, ...) from the (items, ...) `values`."""
        if self.is_single and (self.weights == 1).all():
            return values
        weighted = values * self.weights.reshape(-1, *[1] * (values.ndim - 1))
        return weighted if self.is_single else np.add.reduceat(weighted, self.edges[:-1])

    def share_of(self, positions: slice) -> tuple[slice, Floats]:
        """The sums that some consecutive items belong to, and the (sums, items) matrix of them."""
        owners = np.searchsorted(self.edges, range(len(self.items))[positions], "right") - 1
        sums = np.arange(owners[0], owners[-1] + 1)
        return slice(sums[0], sums[-1] + 1), (sums[:, None] == owners) * self.weights[positions]

    def where(self, kept: Flags, spare: int) -> "Weighting":
        """With only the items that are `kept`. A sum that loses all has the item `spare`."""
        counts = np.add.reduceat(kept, self.edges[:-1], dtype=int)
        taken = kept.copy()
        taken[self.edges[:-1][counts == 0]] = True
        edges = np.append(0, np.cumsum(np.maximum(counts, 1)))
        return Weighting(
            np.where(kept, self.items, spare)[taken], (self.weights * kept)[taken], edges
        )

    def with_items(self, items: Ints) -> "Weighting":
        return replace(self, items=items)


def ranges(first: Ints, last: Ints) -> tuple[Ints, Ints]:
    """All numbers from each of `first` up to its `last`, one range after another; their edges."""
    edges = np.append(0, np.cumsum(last - first))
    return np.arange(edges[-1]) + np.repeat(first - edges[:-1], last - first), edges
