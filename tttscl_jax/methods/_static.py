"""The baseline that TTT-SCL is meant to beat: AVICI, trained once on a fixed mix of simulations."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int
from scipy.special import expit

from tttscl_jax.methods import _network
from tttscl_jax.methods._budget import require_memory
from tttscl_jax.methods._pretraining import Pretraining
from tttscl_jax.methods._settings import Settings
from tttscl_jax.runtime._job import Job
from tttscl_jax.runtime._mesh import chunk_size, chunked_map, make_mesh, replicate
from tttscl_jax.simulation import Simulation, simulate
from tttscl_jax.training._loop import Schedule, train

_PRIOR = np.float32(-2)  # the log-odds of an edge, before any training
_SUBSAMPLES = 32
_LENGTHS = 6  # the most lengths of table that one batch is compiled for


def pretrain(job: Job, settings: Pretraining) -> Any:
    s, (data_key, init_key, train_key) = settings, jax.random.split(jax.random.key(settings.seed), 3)
    network, schedule = _plan(job.mesh, s, s.rows, s.variables)
    require_memory(job.mesh, {"Lower domains or rows.": 12 * s.domains * s.rows * s.variables})
    _network.announce_cost(job, _as_discover(s), s.rows, s.variables)
    mix, parts = s.mix(), []
    sizes = {name: getattr(s, name) for name in ("variables", "rows", "edges_per_variable")}
    with job.stage("simulation"):
        for keys, (graph, mechanism, noise) in zip(
            jax.random.split(data_key, (len(mix), -(-s.domains // len(mix)))), mix, strict=True
        ):
            parts.append(_simulate(keys, Simulation(graph=graph, mechanism=mechanism, noise=noise, **sizes)))
        tables, graphs = (np.concatenate(part) for part in zip(*parts, strict=True))
    with job.stage("training"):
        lessons = replicate(_network.Lessons(_network.Corpus(graphs, None, tables), _PRIOR), job.mesh)
        return train(job, train_key, network, _network.init_parameters(network, init_key), lessons, schedule).parameters


def outline(settings: Pretraining) -> Any:
    network, _ = _plan(make_mesh(), settings, settings.rows, settings.variables)
    return jax.eval_shape(lambda: _network.init_parameters(network, jax.random.key(0)))


def predict(
    mesh: Mesh, settings: Pretraining, parameters: Any, x: Float[np.ndarray, "m n d"], row_counts: Int[np.ndarray, " m"]
) -> Float[np.ndarray, "m d d"]:
    """A table longer than the network was trained on is read in subsamples, whose answers are averaged."""
    (m, _, d), lengths = x.shape, np.minimum(row_counts, settings.rows)
    if len(np.unique(lengths)) > _LENGTHS:
        grid = np.geomspace(lengths.min(), lengths.max(), _LENGTHS).round().astype(int)
        lengths = grid[np.searchsorted(grid, lengths, "right") - 1]
    probabilities = np.zeros((m, d, d), np.float32)
    for length in np.unique(lengths).tolist():
        network, _ = _plan(mesh, settings, length, d)
        at_once, (group,) = chunk_size(mesh, network.example_bytes(d) // 8), np.nonzero(lengths == length)
        repeats = np.where(row_counts[group] > length, np.minimum(-(-2 * row_counts[group] // length), _SUBSAMPLES), 1)
        tables = np.concatenate(
            [_subsamples(x[k, : row_counts[k]], length, r) for k, r in zip(group, repeats, strict=True)]
        )
        each = expit(np.asarray(_network.predict(mesh, network, at_once, parameters, tables, _PRIOR)))
        probabilities[group] = np.add.reduceat(each, repeats.cumsum() - repeats) / repeats[:, None, None]
    return probabilities * ~np.eye(d, dtype=bool)


def _subsamples(table: np.ndarray, length: int, count: int) -> np.ndarray:
    rng = np.random.default_rng(0)  # afresh, so that a domain's answer does not depend on the others
    return table[np.stack([rng.choice(len(table), length, replace=False) for _ in range(count)])]


def _plan(mesh: Mesh, settings: Pretraining, rows: int, variables: int) -> tuple[_network.Network, Schedule]:
    network, schedule = _network.plan(mesh, _as_discover(settings), rows, variables)
    network = dataclasses.replace(network, rows=rows)
    require_memory(mesh, {"Use fewer columns or rows, or a lower model_size.": network.example_bytes(variables)})
    return network, schedule


def _as_discover(settings: Pretraining) -> Settings:
    shared = ("model_size", "network_input", "precision", "train_steps", "batch_size")
    return Settings(**{name: getattr(settings, name) for name in shared})


@functools.partial(jax.jit, static_argnames="simulation")
def _simulate(keys: Array, simulation: Simulation) -> tuple[Array, Array]:
    return chunked_map(lambda key: simulate(key, simulation), keys, 32)
