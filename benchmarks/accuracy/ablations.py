"""The paper's ablations, and the controls for the network's gain. Each maps a table to named answers."""

import dataclasses
from typing import Any

import numpy as np

from tttscl_jax.graphs import Constraints
from tttscl_jax.io import as_table
from tttscl_jax.methods import Data, Parts, Settings, believe, make_source, resolve, train_and_predict, views_of
from tttscl_jax.runtime import Job, host_key
from tttscl_jax.search import SEED_GRAPHS, Corpus, distinct

_SWEEPS = {"small": 2, "large": 100}


def learners(x: np.ndarray) -> dict[str, np.ndarray]:
    """One default search, then each way of learning from it from scratch."""
    settings = resolve("default", pretrained="none")
    key = host_key(1)
    found, ensemble, *_ = _search(x, settings)
    source = make_source(key, found.problem, found.scorer, found.corpus, settings.synthesis)
    graphs, weights = found.corpus

    def trained(corpus: Corpus, settings: Settings = settings) -> np.ndarray:
        return train_and_predict(Job(), key, settings, _data(x), source._replace(corpus=corpus), ensemble)[0]

    return {
        "seed": found.seed,
        "best graph": found.posterior.best,
        "posterior": found.posterior.rungs[0],
        "ensemble": ensemble,
        "network, K = 200": trained(found.corpus),
        "network, K = 20": trained(distinct(graphs, 20)),
        "network, K = 1": trained(distinct(graphs, 1)),
        "network, no training": trained(found.corpus, dataclasses.replace(settings, train_steps=0)),
        "network, shuffled graphs": trained(Corpus(np.random.default_rng(0).permutation(graphs), weights)),
    }


def penalty(x: np.ndarray) -> dict[str, np.ndarray]:
    return {"ensemble, no penalty": _search(x, Settings(penalize=False, edge_penalty=0)).ensemble}


def seeds(x: np.ndarray) -> dict[str, np.ndarray]:
    """The paper's own search, whose single-edge moves are what a seed can help."""
    return {
        f"edge moves, {seed} seed, {budget} budget": _search(
            x, resolve("paper", seed_graph=seed, sweeps=sweeps, chains=16)
        ).ensemble
        for budget, sweeps in _SWEEPS.items()
        for seed in SEED_GRAPHS
    }


def _search(x: np.ndarray, settings: Settings) -> Any:
    (evidence, *_), _ = views_of(np.random.default_rng(0), _data(x))
    return believe(Job(), host_key(0), evidence, settings, Parts(Constraints.none(x.shape[1])))


def _data(x: np.ndarray) -> Data:
    return Data.continuous(as_table(x, continuous=[f"x{j}" for j in range(x.shape[1])]).x)


ABLATIONS = {f.__name__: f for f in (learners, penalty, seeds)}
