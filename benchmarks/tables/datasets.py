"""Simulated tables of each awkward kind, with their true graphs."""

import jax
import networkx as nx
import numpy as np
import pandas as pd

from tttscl_jax.simulation import Simulation, simulate


def with_gaps(seed: int, variables: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The mechanisms take turns, and a seed gives the same table whatever `share` of it is hidden."""
    mechanism, noise = (("linear", "uniform"), ("rff", "gaussian"), ("chebyshev", "gaussian"))[seed % 3]
    recipe = Simulation(mechanism=mechanism, noise=noise, variables=variables)
    x, truth = jax.device_get(simulate(jax.random.key(seed), recipe))
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x), truth


def with_categories(seed: int, share: float, variables: int = 10, rows: int = 1000) -> tuple[pd.DataFrame, np.ndarray]:
    """Categories are unordered. An all-discrete table has random conditional tables; a mixed one, additive effects."""
    rng = np.random.default_rng(seed)
    truth, columns = _graph(rng, variables), {}
    levels = np.resize([3, 2, 4], variables) * (np.arange(variables) < share * variables)
    for j in nx.topological_sort(nx.DiGraph(truth)):
        parents, width = np.flatnonzero(truth[:, j]), max(levels[j], 1)
        if share == 1:
            cell = (
                np.ravel_multi_index([columns[i] for i in parents], levels[parents])
                if parents.size
                else np.zeros(rows, int)
            )
            signal = np.log(rng.dirichlet(np.ones(width), cell.max() + 1))[cell]
        else:
            effects = (
                rng.normal(0, 1, (levels[i], width))[columns[i]]
                if levels[i]
                else np.outer(columns[i], _weights(rng, width))
                for i in parents
            )
            signal = sum(effects, np.zeros((rows, width)))
        if levels[j]:
            columns[j] = (signal + rng.gumbel(size=signal.shape)).argmax(1)
        else:
            columns[j] = (y := signal[:, 0] + rng.normal(size=rows)) / y.std()
    return pd.DataFrame({f"x{j}": columns[j] for j in range(variables)}), truth


def with_interventions(
    seed: int, variables: int = 10, rows: int = 1000
) -> tuple[np.ndarray, list, np.ndarray, np.ndarray]:
    """Linear and Gaussian: a table in half of whose rows a variable was set; the targets; and a table left alone."""
    rng = np.random.default_rng(seed)
    truth = _graph(rng, variables)
    weights, scales = truth * _weights(rng, truth.shape), rng.uniform(0.5, 1.5, variables)
    targets = np.where(np.arange(rows) % 2, rng.integers(variables, size=rows), -1)

    def sample(targets: np.ndarray) -> np.ndarray:
        x = np.zeros((rows, variables))
        for j in nx.topological_sort(nx.DiGraph(truth)):
            x[:, j] = np.where(
                targets == j, rng.normal(1, 1, rows), x @ weights[:, j] + scales[j] * rng.normal(size=rows)
            )
        return x

    return sample(targets), [None if j < 0 else f"x{j}" for j in targets], sample(np.full(rows, -1)), truth


def _graph(rng: np.random.Generator, variables: int) -> np.ndarray:
    order = rng.permutation(variables)
    return np.triu(rng.random((variables, variables)) < 3 / (variables - 1), 1)[order][:, order]


def _weights(rng: np.random.Generator, shape: int | tuple[int, ...]) -> np.ndarray:
    return rng.uniform(0.5, 1.2, shape) * rng.choice([-1, 1], shape)
