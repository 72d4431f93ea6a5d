"""Runs in lockstep, items in full batches, and the clocks that count their calls."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tttscl_jax.runtime import (
    Job,
    Work,
    _mapping,
    batch_shape,
    in_lockstep,
    make_mesh,
    map_items,
    on_cores,
    program,
    regroup,
)


@program(static=1)
def powered(mesh, power, x):
    return {"x": x**power}


@pytest.mark.parametrize("devices", [1, 3])
def test_runs_that_take_different_ways_get_their_own_answers_in_few_calls(devices, monkeypatch):
    monkeypatch.setattr("tttscl_jax.runtime._cores.allotted_cores", lambda: 2)
    mesh = make_mesh(jax.devices()[:devices])

    def run(k):
        job = Job(mesh)
        with job.stage("all"):
            x = powered(mesh, 2, np.float32(k))["x"]
            if k % 5 == 0:
                x = powered(mesh, 1, x + 1)["x"]
            regroup()
            parts = on_cores(mesh, lambda more: powered(mesh, 3, x + np.float32(more))["x"], [0, 1])
        return [float(part) for part in parts], job.device_calls

    together, calls = zip(*in_lockstep(mesh, run, range(16)), strict=True)
    alone = [run(k) for k in range(16)]
    assert list(together) == [answer for answer, _ in alone]
    assert sum(calls) == (3 if devices > 1 else 6) and sum(count for _, count in alone) == 52


def test_a_run_that_fails_lets_the_others_finish(job):
    finished = []

    def run(k):
        if powered(job.mesh, 1, np.float32(k))["x"] == 1:
            raise ValueError("the second")
        finished.append(float(powered(job.mesh, 2, np.float32(k))["x"]))

    with pytest.raises(ValueError, match="the second"):
        in_lockstep(job.mesh, run, range(4))
    assert finished == [0, 4, 9]


def by_kind(shared, kind, item):
    return jax.lax.switch(kind, [jnp.add, jnp.multiply, jnp.subtract], item, shared)


@pytest.mark.parametrize(
    ("devices", "platform", "count"), [(1, "cpu", 1), (1, "cpu", 70), (3, "cpu", 50), (2, "gpu", 70)]
)
def test_items_come_back_in_order_whatever_their_number_and_kinds(devices, platform, count, rng, monkeypatch):
    monkeypatch.setattr(_mapping, "platform", lambda mesh: platform)
    items, kinds = rng.normal(size=count), rng.integers(3, size=count)
    results = map_items(make_mesh(jax.devices()[:devices]), by_kind, 2.0, items, Work(30, 8), kinds)
    np.testing.assert_allclose(results, np.choose(kinds, [items + 2, items * 2, items - 2]), atol=1e-6)


def test_an_accelerator_takes_as_many_items_as_its_memory_and_the_work_allow(monkeypatch):
    monkeypatch.setattr("tttscl_jax.runtime._mesh.device_memory", lambda mesh: 16 * 10**9)
    gpu = types.SimpleNamespace(size=1, devices=np.array([types.SimpleNamespace(platform="gpu")]))
    assert [batch_shape(gpu, Work(300, size))[0] for size in (10**3, 10**8, 10**10)] == [100, 10, 1]
