"""The search and the training step lower for accelerators. That proves lowering, and nothing about running."""

import re

import jax
import numpy as np
import pytest

from tttscl_jax import scoring
from tttscl_jax.graphs import Constraints
from tttscl_jax.methods._network import Corpus, Lessons, init_parameters, plan
from tttscl_jax.methods._settings import resolve
from tttscl_jax.runtime._mesh import make_mesh
from tttscl_jax.scoring._families import fit_batch
from tttscl_jax.search import _edge_search, _ladders
from tttscl_jax.search._chains import advance_chains, init_chains
from tttscl_jax.search._table import ParentTable
from tttscl_jax.training._loop import advance_training, init_state

X, GRAPH = np.zeros((2000, 4), np.float32), np.zeros((4, 4), bool)
KEY = jax.random.key(0)


def lowered(function, *arguments):
    text = jax.export.export(function, platforms=("cuda", "tpu"))(*arguments).mlir_module()
    assert "callback" not in text, "a loop must not visit the host"
    return text


def products(text):
    return [line for line in text.splitlines() if "dot_general" in line and "xf32>" in line]


def test_the_scorers_lower_at_full_precision():
    def score(x):
        families = np.zeros(4, np.int32), np.arange(4), GRAPH
        return fit_batch(make_mesh(), scoring.prepare(x, "adaptive", "adaptive"), families)[0]

    found = products(lowered(jax.jit(score), X))
    assert found and all("HIGHEST" in line for line in found)


@pytest.mark.parametrize("kernel", ["order", "edge"])
def test_the_chains_lower(kernel):
    def search(x):
        if kernel == "edge":
            sweep, target = (
                _edge_search.edge_sweep,
                _edge_search.EdgeTarget(scoring.prepare(x, "nonlinear"), 1.0, 1.0, Constraints.none(4)),
            )
            states = jax.vmap(_edge_search._init, (None, 0))(target, GRAPH[None])
        else:
            table, ladder = (
                ParentTable(np.zeros((4, 1), int), x[None, :4, :2]),
                _ladders.Ladder(np.ones(2), np.zeros((2, 1)), 1.0),
            )
            sweep, neighbours = _ladders.ladder_sweep, _ladders.neighbours_of(np.asarray(table.candidates))
            _, target, states = _ladders._start(table, neighbours, np.zeros((1, 2, 4), int), ladder)
        return advance_chains(
            make_mesh(), sweep, None, KEY, target, 10, init_chains(sweep, target, states), 0, 10
        ).draws

    assert "stablehlo.while" in lowered(jax.jit(search), X)


@pytest.mark.parametrize("preset", ["large", "paper"])
def test_the_training_step_lowers_in_bfloat16(preset):
    settings, mesh = resolve(preset, precision="bfloat16"), make_mesh()
    network, schedule = plan(mesh, settings, *X.shape)

    def step(x):
        sims = jax.vmap(scoring.fit, (None, 0))(scoring.prepare(x, settings.mechanism, settings.noise), GRAPH[None])
        data = Lessons(Corpus(GRAPH[None], np.zeros(1), sims), x[:4])
        return advance_training(
            mesh, network, schedule, KEY, data, init_state(schedule, init_parameters(network, KEY)), 0, 10
        ).curve

    assert re.search("dot_general.*xbf16>", lowered(jax.jit(step), X))
