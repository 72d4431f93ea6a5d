"""The one object that holds belief. Every matrix, the DAG, the ancestors and the hidden causes are read from it."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float
from scipy.sparse import csr_array

from tttscl_jax.graphs import (
    FACTORS,
    POSTERIOR_DRAWS,
    Draws,
    as_matrices,
    as_rows,
    fingerprints,
    mean_matrix,
    relabelled,
)
from tttscl_jax.runtime import pad_to, systematic_sample

_MOST_GROUPS = 8  # that the fitted model holds
_SHORTLIST = 5  # draws, for each one that a sample keeps


class Posterior(NamedTuple):
    """Weighted draws of DAGs with hidden causes. A hidden cause is a standard normal root that acts by straight lines.

    The graphs are over v columns: the user's d, and then those that are only causes, such as lags.
    """

    edges: csr_array  # [m, v * v]: each draw's adjacency matrix
    pairs: csr_array  # [m, d * d], symmetric: those with a hidden cause of their own
    factors: np.ndarray  # [m, FACTORS, d]: the variables that each wider hidden cause acts on
    weights: np.ndarray  # [m], positive and summing to one

    @classmethod
    def of(cls, edges: csr_array, d: int) -> "Posterior":
        """Equally likely DAGs, with no hidden cause."""
        m = edges.shape[0]
        return cls(edges, csr_array((m, d * d), dtype=bool), np.zeros((m, FACTORS, d), bool), np.full(m, 1 / m))

    @classmethod
    def of_draws(cls, draws: Draws) -> "Posterior":
        m = len(draws.edges)
        return cls(as_rows(draws.edges), as_rows(draws.pairs), draws.loaded, np.full(m, 1 / m))

    @classmethod
    def mixture(cls, shares: Sequence[float] | np.ndarray, parts: Sequence["Posterior"]) -> "Posterior":
        """Equal draws become one."""
        edges, pairs, factors, weights = zip(*parts, strict=True)
        weight = np.concatenate([share * own for share, own in zip(shares, weights, strict=True)])
        stacked = (scipy.sparse.vstack(rows, "csr") for rows in (edges, pairs))
        joined = cls(*stacked, np.concatenate(factors), weight)  # type: ignore[call-arg]
        loadings = csr_array(joined.factors.reshape(len(weight), -1))
        marks = sum(fingerprints(rows) * np.uint64(2 * k + 1) for k, rows in enumerate([*joined[:2], loadings]))
        _, first, which = np.unique(marks, return_index=True, return_inverse=True)
        totals = np.zeros(len(weight))
        totals[first] = np.bincount(which, weight)
        return joined.reweighted(totals)

    def reweighted(self, weights: Float[np.ndarray, " m"]) -> "Posterior":
        """The same draws under new weights, on any scale. Those that get none are dropped."""
        (kept,) = np.nonzero(weights > 0)
        if len(kept) == len(weights):
            return self._replace(weights=weights / weights.sum())
        return Posterior(self.edges[kept], self.pairs[kept], self.factors[kept], weights[kept] / weights[kept].sum())

    def with_hidden_causes_of(self, rng: np.random.Generator, other: "Posterior") -> "Posterior":
        """Each draw takes those of a random draw of the other."""
        chosen = rng.permutation(systematic_sample(rng, other.weights, len(self.weights)))
        return self._replace(pairs=other.pairs[chosen], factors=other.factors[chosen])

    def edge_probabilities(self) -> Float[np.ndarray, "v v"]:
        return mean_matrix(self.edges, self.weights)

    def at_any_lag(self, variables: np.ndarray) -> Float[np.ndarray, "d d"]:
        """That one of the user's columns acts directly on another. `variables` says whose each first column is."""
        labels = pad_to(variables, math.isqrt(self.edges.shape[1]), fill=-1)
        is_plain = len(labels) == variables.max() + 1
        return mean_matrix(self.edges if is_plain else relabelled(self.edges, labels), self.weights)

    def hidden_probabilities(self) -> Float[np.ndarray, "d d"]:
        """That two variables share a hidden cause of either sort."""
        d = self.factors.shape[-1]
        listed = self.pairs.tocoo()
        i, j = np.divmod(listed.col, d)
        is_own = ~(self.factors[listed.row, :, i] & self.factors[listed.row, :, j]).any(1)
        own = np.bincount(listed.col, self.weights[listed.row] * is_own, d * d).reshape(d, d)
        return (own + self.factor_probabilities()).round(10).clip(0, 1)

    def factor_probabilities(self) -> Float[np.ndarray, "d d"]:
        """That some factor acts on both of two variables, by inclusion and exclusion over the factors."""
        d = self.factors.shape[-1]
        total = np.zeros((d, d))
        for count in range(1, FACTORS + 1):
            for slots in itertools.combinations(range(FACTORS), count):
                is_under_all = np.logical_and.reduce(self.factors[:, slots], 1)
                some = is_under_all.any(1)
                total -= (-1) ** count * (is_under_all[some].T * self.weights[some]) @ is_under_all[some]
        return total * (1 - np.eye(d))

    def likely_factors(self) -> Bool[np.ndarray, "k d"]:
        """What each factor that probably exists probably acts on."""
        chances = self.weights @ self.factors.any(-1)
        reach = np.einsum("m,mfd->fd", self.weights, self.factors) > chances[:, None] / 2
        return reach[(chances > 0.5) & (reach.sum(1) > 1)]

    def likely_groups(self) -> Bool[np.ndarray, "k d"]:
        """Beside those, variables that all probably share hidden causes with each other are taken to share one."""
        factors = self.likely_factors()
        p = np.where(factors.T @ factors, mean_matrix(self.pairs, self.weights), self.hidden_probabilities())
        cliques = [sorted(clique) for clique in nx.find_cliques(nx.Graph(p > 0.5)) if len(clique) > 1]
        cliques.sort(key=lambda clique: (-p[np.ix_(clique, clique)].sum(), clique))
        groups = [np.isin(np.arange(len(p)), clique) for clique in cliques[:_MOST_GROUPS]]
        return np.array(groups, bool).reshape(-1, len(p))

    def features(self) -> csr_array:
        """Of each draw: its edges, its pairs, and which factors it has."""
        return scipy.sparse.hstack([self.edges, self.pairs, csr_array(self.factors.any(-1))], "csr")

    def sample(self, rng: np.random.Generator, count: int = POSTERIOR_DRAWS) -> Draws:
        """Equally likely draws. Of a larger random sample, it keeps those whose shares best match the probabilities."""
        shortlist = rng.permutation(systematic_sample(rng, self.weights, _SHORTLIST * count))
        features = self.features()
        means = features.T @ self.weights
        (varying,) = np.nonzero((means > 0.1 / count) & (means < 1 - 0.1 / count))
        errors = features[shortlist][:, varying].toarray() - means[varying].astype(np.float32)
        chosen = shortlist[_balanced(errors, count)]
        return Draws(as_matrices(self.edges[chosen]), as_matrices(self.pairs[chosen]), self.factors[chosen])


def _balanced(errors: Float[np.ndarray, "m f"], count: int) -> np.ndarray:
    """Rows whose sum is near zero. From the first ones, each in turn is swapped for the best that is left."""
    products = errors @ errors.T
    chosen = np.arange(count)
    pull = products[chosen].sum(0)
    for k in range(count):
        pull -= products[chosen[k]]
        costs = 2 * pull + np.diag(products)
        costs[np.delete(chosen, k)] = np.inf
        chosen[k] = costs.argmin()
        pull += products[chosen[k]]
    return chosen
