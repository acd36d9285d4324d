"""A network as a constant plus terms that each depend on few inputs.

The term of one column is how the network changes along that column, with the others at their medians, or at
their commonest label. The term of a pair or a triple is what the smaller terms leave unexplained. Each term has
mean 0 over the data. A column of labels, or factor, counts as one column, however many indicators it has.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from cvxrelu.core.data import Data
from cvxrelu.core.header import Category
from cvxrelu.core.network import Network
from cvxrelu.core.views import inner_kinks
from cvxrelu.numerics import Floats

# By default a term is drawn, or has its segments listed, only if it has this share of the variance.
MIN_SHOWN_SHARE = 0.005
# A neuron that sees more columns than this is not split into smaller terms.
_MAX_COLUMNS_TO_SPLIT = 3

Inputs = tuple[int, ...]
# A column is a factor, or else the index of an input.
Column = Category | int
Columns = tuple[Column, ...]


class Term(NamedTuple):
    """One term of a `Decomposition`, which is a `network` of the inputs of some `columns`.

    `names` are the names of those columns. `neurons` counts the neurons that see exactly those columns, and
    `share` is the term's share of the variance.
    """

    names: tuple[str, ...]
    columns: Columns
    network: Network
    neurons: int
    share: float

    @property
    def name(self) -> str:
        return " & ".join(self.names)

    @property
    def inputs(self) -> Inputs:
        return inputs_of(self.columns)

    @property
    def factor(self) -> Category | None:
        """The factor, if this is the term of one."""
        first, *others = self.columns
        return first if isinstance(first, Category) and not others else None

    @property
    def is_curve(self) -> bool:
        """Whether this is the term of one column of numbers."""
        return len(self.columns) == 1 and self.factor is None

    def effects(self) -> dict[str, Floats]:
        """Return the value at each label for the term of a factor, and nothing for another term."""
        if (factor := self.factor) is None:
            return {}
        return dict(zip(factor.levels, self.network(factor.indicators(factor.levels)), strict=True))

    def __call__(self, points: Floats) -> Floats:
        """Return the term's values at points that have all the inputs."""
        return self.network(points[:, self.inputs])


class Decomposition:
    """A network written as the sum of a `constant` and some `terms`, largest first."""

    def __init__(self, network: Network, data: Data) -> None:
        data.require_rows("a split into terms")
        self._data, self._points = data, data.inputs[data.weights > 0]
        factors = {index: factor for factor in data.categories for index in factor.inputs}
        column_of: list[Column] = [factors.get(index, index) for index in range(network.n_inputs)]
        supports = [tuple(dict.fromkeys(column_of[i] for i in np.flatnonzero(row))) for row in network.inner]
        sloped = {(column_of[index],) for index, slope in enumerate(network.slope) if np.any(slope)}
        self.constant, self.anchor, terms = data.weights @ network(data.inputs), _anchor(data), []
        for columns, part in _parts(network, supports, sloped, self.anchor).items():
            mean, deviation = data.moments(part(data.inputs[:, inputs_of(columns)]))
            centred, variance = replace(part, intercept=-mean), float(np.sum(deviation**2))
            terms.append(Term(self._names(columns), columns, centred, supports.count(columns), variance))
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
        """Return the term of one column, given by its name or its number."""
        inputs = self._data.header.inputs_of(column)
        factors = (factor for factor in self._data.categories if set(inputs) <= set(factor.inputs))
        columns = (next(factors, None) or inputs[0],)
        shape = np.shape(self.constant)
        zero = Network(np.zeros((0, len(inputs_of(columns)))), [], np.zeros((0, *shape)))
        absent = Term(self._names(columns), columns, zero, 0, 0.0)
        return next((term for term in self.terms if term.columns == columns), absent)

    def _names(self, columns: Columns) -> tuple[str, ...]:
        names = self._data.header.names
        return tuple(each.name if isinstance(each, Category) else names[each] for each in columns)

    def is_straight(self, term: Term) -> bool:
        """Return whether a term is that of one column, and is linear as far as the data can show."""
        if not term.is_curve:
            return term.factor is not None
        ends, network = self.span(term.inputs[0]), term.network
        if np.isin(self._points[:, term.inputs[0]], ends).all():
            return True
        return not (len(inner_kinks(network, *ends)) or network.second_derivative(np.mean(ends)).any())

    def chords(self) -> Iterator[tuple[Term, int, Floats, float]]:
        """Yield each input of a straight term, in order, with two points between which its slope is measured.

        An item is the term, the input, the two points with all their inputs, and the distance between them.
        """
        for term in sorted(filter(self.is_straight, self.terms), key=lambda term: term.inputs):
            for index in term.inputs:
                points = np.tile(self.anchor, (2, 1))
                points[:, term.inputs] = 0
                points[:, index] = (0, 1) if term.factor else self.span(index)
                yield term, index, points, float(np.ptp(points[:, index])) or 1.0

    def coefficients(self) -> dict[str, Floats]:
        """Return the slope of each input of a straight term, in the order of the inputs."""
        return {
            self._data.header.names[index]: np.diff(term(points), axis=0)[0] / distance
            for term, index, points, distance in self.chords()
        }


def inputs_of(columns: Columns) -> Inputs:
    """Return the indices of the inputs that some columns stand for."""
    return tuple(
        index for each in columns for index in (each.inputs if isinstance(each, Category) else [each])
    )


def _anchor(data: Data) -> Floats:
    """Return the point at which each input has its median, and each factor its commonest label."""
    point: Floats = np.quantile(data.inputs, 0.5, axis=0, weights=data.weights, method="inverted_cdf")
    for factor in data.categories:
        shares = data.weights @ data.inputs[:, factor.inputs]
        # A tie goes to the label that sorts first, so that the order of the levels does not matter.
        rarities = -np.append(1 - shares.sum(), shares).round(9)
        point[list(factor.inputs)] = factor.indicators([min(zip(rarities, factor.levels, strict=True))[1]])[0]
    return point


def _parts(
    network: Network, supports: list[Columns], sloped: set[tuple[Column]], anchor: Floats
) -> dict[Columns, Network]:
    """Return the network of each term, up to a constant.

    `supports` lists the columns that each neuron sees, and `sloped` holds each column with a free slope.
    """
    neurons: dict[Columns, list[tuple[Floats, float, Floats]]] = defaultdict(list)
    for inner, bias, outer, support in zip(network.inner, network.bias, network.outer, supports, strict=True):
        for columns, varying in _inclusion_exclusion(support):
            own = inner * np.isin(np.arange(len(inner)), inputs_of(varying))
            sign = (-1) ** (len(columns) - len(varying))
            neurons[columns].append(
                (own[list(inputs_of(columns))], bias + (inner - own) @ anchor, sign * outer)
            )
    parts = {}
    for columns in sorted({*neurons, *sloped}, key=inputs_of):
        none: tuple[Floats, Floats, Floats] = (
            np.zeros((0, len(inputs_of(columns)))),
            np.zeros(0),
            network.outer[:0],
        )
        inner, bias, outer = zip(*neurons[columns], strict=True) if neurons[columns] else none
        slope = network.slope[list(inputs_of(columns))] * (len(columns) == 1)
        parts[columns] = Network(inner, bias, outer, slope=slope, activation=network.activation)
    return parts


def _inclusion_exclusion(support: Columns) -> Iterator[tuple[Columns, Columns]]:
    """Yield the pieces into which a neuron on the columns in `support` is split.

    Each piece is a pair: the columns of the term that it adds to, and those of them that vary in it. The other
    columns are held at the anchor.
    """
    if len(support) > _MAX_COLUMNS_TO_SPLIT:
        yield support, support
    else:
        yield from ((columns, varying) for columns in _subsets(support) for varying in _subsets(columns))


def _subsets(columns: Columns) -> Iterator[Columns]:
    return (subset for size in range(len(columns)) for subset in combinations(columns, size + 1))
