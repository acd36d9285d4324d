"""A network as a constant plus terms that each depend on few inputs.

The term of one input is how the network changes along that input, with the others at their medians. The term
of a pair or a triple is what the smaller terms leave unexplained. Each term has mean 0 over the data.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cvxrelu.core.data import Data
from cvxrelu.core.network import Network
from cvxrelu.core.views import inner_kinks
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats

# By default a term is drawn, or has its segments listed, only if it has this share of the variance.
MIN_SHOWN_SHARE = 0.005
# A neuron that sees more inputs than this is not split into smaller terms.
_MAX_INPUTS_TO_SPLIT = 3

Inputs = tuple[int, ...]


class Term(NamedTuple):
    """One term of a `Decomposition`, which is a `network` of some `inputs`.

    `neurons` counts the neurons that see exactly those inputs, and `share` is the term's share of the
    variance.
    """

    name: str
    inputs: Inputs
    network: Network
    neurons: int
    share: float

    def __call__(self, points: Floats) -> Floats:
        """Return the term's values at points that have all the inputs."""
        return self.network(points[:, self.inputs])


class Decomposition:
    """A network written as the sum of a `constant` and some `terms`, largest first."""

    def __init__(self, network: Network, data: Data) -> None:
        data.require_rows("a split into terms")
        self._data, self._points = data, data.inputs[data.weights > 0]
        supports = [tuple(np.flatnonzero(inner).tolist()) for inner in network.inner]
        self.constant, terms = data.weights @ network(data.inputs), []
        for inputs, part in _parts(network, supports, data).items():
            mean, deviation = data.moments(part(data.inputs[:, inputs]))
            name = " & ".join(data.header.names[index] for index in inputs)
            terms.append(
                Term(
                    name,
                    inputs,
                    replace(part, intercept=-mean),
                    supports.count(inputs),
                    float(np.sum(deviation**2)),
                )
            )
        total = sum(term.share for term in terms) or 1.0
        terms.sort(key=lambda term: (-term.share, term.inputs))
        self.terms = [term._replace(share=term.share / total) for term in terms]

    def rows(self) -> list[list[str]]:
        """Return a header and the terms, as text."""
        rows = [[term.name, str(term.neurons), f"{term.share:.1%}"] for term in self.terms]
        return [["term", "neurons", "share"], *rows]

    def span(self, index: int) -> tuple[float, float]:
        """Return the range of one input."""
        return float(self._points[:, index].min()), float(self._points[:, index].max())

    def single(self, column: object) -> Term:
        """Return the term of one input, given by its name or its number."""
        inputs = self._data.header.inputs_of(column)
        if len(inputs) != 1:
            raise InputError(f"column {column!r} is a category; see coefficients()")
        zero = Network([], [], np.zeros((0, *np.shape(self.constant))))
        return next(
            (term for term in self.terms if term.inputs == inputs), Term(str(column), inputs, zero, 0, 0.0)
        )

    def is_straight(self, term: Term) -> bool:
        """Return whether a term has one input and is a straight line as far as the data can show."""
        (index, *others), x = term.inputs, self._points[:, term.inputs[0]]
        ends, network = self.span(index), term.network
        if others or np.isin(x, ends).all():
            return not others
        return not (len(inner_kinks(network, *ends)) or network.second_derivative(np.mean(ends)).any())

    def coefficients(self) -> dict[str, Floats]:
        """Return the slope of each straight term, in the order of the inputs."""
        slopes = {}
        for term in sorted(filter(self.is_straight, self.terms), key=lambda term: term.inputs):
            start, end = self.span(term.inputs[0])
            slopes[term.name] = (term.network(end) - term.network(start)) / (end - start or 1.0)
        return slopes


def _parts(network: Network, supports: list[Inputs], data: Data) -> dict[Inputs, Network]:
    """Return the network of each term, up to a constant.

    `supports` lists the inputs that each neuron sees.
    """
    medians = np.quantile(data.inputs, 0.5, axis=0, weights=data.weights, method="inverted_cdf")
    neurons: dict[Inputs, list[tuple[Floats, float, Floats]]] = defaultdict(list)
    for inner, bias, outer, support in zip(network.inner, network.bias, network.outer, supports, strict=True):
        for inputs, varying in _inclusion_exclusion(support):
            own = inner * np.isin(np.arange(len(inner)), varying)
            sign = (-1) ** (len(inputs) - len(varying))
            neurons[inputs].append((own[list(inputs)], bias + (inner - own) @ medians, sign * outer))
    parts = {}
    for inputs in {*neurons, *((index,) for index, slope in enumerate(network.slope) if np.any(slope))}:
        inner, bias, outer = (
            zip(*neurons[inputs], strict=True) if neurons[inputs] else ([], [], network.outer[:0])
        )
        slope = network.slope[list(inputs)] * (len(inputs) == 1)
        parts[inputs] = Network(inner, bias, outer, slope=slope, activation=network.activation)
    return dict(sorted(parts.items()))


def _inclusion_exclusion(support: Inputs) -> Iterator[tuple[Inputs, Inputs]]:
    """Yield the pieces into which a neuron on the inputs in `support` is split.

    Each piece is a pair: the inputs of the term that it adds to, and those of them that vary in it. The other
    inputs are held at their medians.
    """
    if len(support) > _MAX_INPUTS_TO_SPLIT:
        yield support, support
    else:
        yield from ((inputs, varying) for inputs in _subsets(support) for varying in _subsets(inputs))


def _subsets(inputs: Inputs) -> Iterator[Inputs]:
    return (subset for size in range(len(inputs)) for subset in combinations(inputs, size + 1))
