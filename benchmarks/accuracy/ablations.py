"""The paper's ablations, and the controls for the network's gain. Each maps a table to named answers."""

import dataclasses

import jax
import numpy as np

from tttscl_jax.graphs import Constraints
from tttscl_jax.io._tables import as_table
from tttscl_jax.methods import _network
from tttscl_jax.methods._data import Data
from tttscl_jax.methods._settings import Settings, resolve
from tttscl_jax.methods._tttscl import search
from tttscl_jax.runtime._job import Job
from tttscl_jax.search._findings import distinct
from tttscl_jax.search._seeds import SEED_GRAPHS

_SWEEPS = {"small": 2, "large": 100}


def learners(x: np.ndarray) -> dict[str, np.ndarray]:
    """One default search, then each way of learning from it."""
    job, settings, key = Job(), Settings(), jax.random.key(1)
    seed, (findings, stats, z) = _search(x, settings)
    corpus = _network.synthesize(job.mesh, key, settings, findings, stats, z)
    count, rng = len(findings.graphs), np.random.default_rng(0)

    def trained(corpus: _network.Corpus, settings: Settings = settings) -> np.ndarray:
        return _network.train_and_predict(job, key, settings, corpus, findings.ensemble, z)

    def first(k: int) -> _network.Corpus:
        weights = np.pad(distinct(findings.graphs, k)[1], (0, settings.kept_graphs - min(k, count)))
        return corpus._replace(log_weights=np.log(weights, where=weights > 0, out=np.full_like(weights, -np.inf)))

    return {
        "seed": seed,
        "best graph": findings.graphs[0],
        "ensemble": findings.ensemble,
        "network, K = 200": trained(corpus),
        "network, K = 20": trained(first(20)),
        "network, K = 1": trained(first(1)),
        "network, no training": trained(corpus, dataclasses.replace(settings, train_steps=0)),
        "network, shuffled graphs": trained(
            corpus._replace(graphs=corpus.graphs[np.resize(rng.permutation(count), len(corpus.graphs))])
        ),
    }


def penalty(x: np.ndarray) -> dict[str, np.ndarray]:
    return {"ensemble, no penalty": _search(x, Settings(penalize=False, edge_penalty=0))[1].findings.ensemble}


def seeds(x: np.ndarray) -> dict[str, np.ndarray]:
    """The paper's own search, whose single-edge moves are what a seed can help."""
    return {
        f"edge moves, {seed} seed, {budget} budget": _search(
            x, resolve("paper", seed_graph=seed, sweeps=sweeps, chains=16)
        )[1].findings.ensemble
        for budget, sweeps in _SWEEPS.items()
        for seed in SEED_GRAPHS
    }


def _search(x: np.ndarray, settings: Settings) -> tuple:
    return search(Job(), jax.random.key(0), Data(as_table(x).x), settings, Constraints.none(x.shape[1]))


ABLATIONS = {f.__name__: f for f in (learners, penalty, seeds)}
