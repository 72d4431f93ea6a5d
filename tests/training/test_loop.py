import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.oracles import compilations
from tttscl_jax.methods._network import Corpus, Lessons, init_parameters, plan
from tttscl_jax.methods._settings import Settings
from tttscl_jax.runtime._mesh import make_mesh
from tttscl_jax.training._loop import Schedule, batch_gradient, init_state, train

KEY = jax.random.key(0)


@pytest.fixture
def avici(job, rng):
    network, schedule = plan(job.mesh, Settings(network_input="data", batch_size=7), 20, 3)
    corpus = Corpus(rng.random((4, 3, 3)) < 0.3, np.zeros(4), rng.normal(size=(4, 20, 3)))
    return network, schedule, init_parameters(network, KEY), jax.device_put(Lessons(corpus, np.zeros((3, 3))))


def test_any_devices_and_chunks_give_the_plain_gradient(avici):
    network, schedule, parameters, data = avici
    state, keys = init_state(schedule, parameters)._replace(multiplier=0.5), jax.random.split(KEY, 7)

    def plain(parameters):
        losses, violations = jax.vmap(network, (None, None, 0))(parameters, data, keys)
        return (losses + 0.5 * violations).mean()

    expected = jax.jit(jax.grad(plain))(parameters)
    for devices, at_once in [(1, None), (4, None), (3, 2)]:
        mesh = make_mesh(jax.devices()[:devices])
        gradients, _ = jax.jit(batch_gradient, static_argnums=(0, 1, 2))(mesh, network, at_once, state, data, keys)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-6, rtol=1e-3), gradients, expected)


def test_training_compiles_once_and_fits(avici, job):
    network, schedule, parameters, data = avici
    with compilations() as names:
        train(job, KEY, network, parameters, data, dataclasses.replace(schedule, steps=200))
    assert sum("advance_training" in name for name in names) == 1
    losses = [point["loss"] for point in job.curves["training"]]
    assert len(losses) == 200 and np.mean(losses[-20:]) < 0.5 * np.mean(losses[:20])


def test_dual_ascent_enforces_the_constraint(job):
    def objective(w, data, key):
        return (w - 2) ** 2, w - 1

    state = train(job, KEY, objective, jnp.zeros(()), (), Schedule(2000, 1, 0.02, dual_rate=20.0))
    assert (state.parameters, state.multiplier) == pytest.approx((1, 2), abs=0.05)
