"""Global optima for one input, found by trying all sites and types without any library code."""

import itertools

import numpy as np


def layouts(first, last):
    """Yield every list of disjoint kinks on the points first..last. Each has one point or two neighbours."""
    if first > last:
        yield []
        return
    yield from layouts(first + 1, last)
    for size in (1, 2) if first < last else (1,):
        for rest in layouts(first + size, last):
            yield [tuple(range(first, first + size)), *rest]


def candidates(x, y, weights, rho, slopes):
    """Yield, for each layout, the stationary points of all its types: the layout, the shares and the losses.

    The x are distinct and sorted. A share is the slope change at one point, and a row of shares is one choice
    of types. Every candidate is a real fit, whether or not its shares have the signs that its types assume.
    """
    root = np.sqrt(weights)
    signed = np.concatenate([slopes, -slopes])
    for layout in layouts(1, len(x) - 2):
        sites = [site for kink in layout for site in kink]
        owners = [number for number, kink in enumerate(layout) for _ in kink]
        design = root[:, None] * np.column_stack(
            [np.ones(len(x)), x - x[0], np.maximum(x[:, None] - x[sites], 0)]
        )
        types = np.array(list(itertools.product(signed, repeat=len(layout))))
        linear = np.column_stack([np.zeros((len(types), 2)), types[:, owners] * rho[sites]])
        q, r = np.linalg.qr(design)
        solutions = np.linalg.solve(r, (q.T @ (root * y))[:, None] - np.linalg.solve(r.T, linear.T))
        losses = ((design @ solutions - (root * y)[:, None]) ** 2).sum(axis=0) / 2
        yield layout, solutions[2:].T, losses


def relaxed_optimum(x, y, weights, rho, intercepts, slopes):
    """Return the least cost if a kink of weight t = sum |share| rho costs min(intercepts + slopes t)."""

    def cost(points, shares):
        return (intercepts + slopes * (np.abs(shares) @ rho[points])[:, None]).min(axis=1)

    return _least(candidates(x, y, weights, rho, slopes), cost)


def best_network(x, y, weights, rho, slopes, penalty, penalize_bias):
    """Return the least true objective among the same candidates. `penalty` is alpha phi."""

    def cost(points, shares):
        return penalty(np.hypot(shares.sum(axis=1), penalize_bias * (shares @ x[points])))

    return _least(candidates(x, y, weights, rho, slopes), cost)


def _least(fits, cost):
    """Return the least objective. Two shares of opposite signs are two kinks."""
    least = np.inf
    for layout, shares, total in fits:
        column = 0
        for kink in layout:
            own = shares[:, column : column + len(kink)]
            column += len(kink)
            apart = sum(cost([point], own[:, [k]]) for k, point in enumerate(kink))
            total = total + np.where(own[:, 0] * own[:, -1] >= 0, cost(list(kink), own), apart)
        least = min(least, total.min())
    return least
