"""Stopwatches, and the data that they time."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tttscl_jax.methods._network import Corpus, Lessons, init_parameters, plan
from tttscl_jax.methods._settings import resolve
from tttscl_jax.models._avici import training_flops
from tttscl_jax.runtime._mesh import make_mesh, replicate
from tttscl_jax.training._loop import advance_training, init_state


def best_time(function: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The least of several timings, after one call that compiles; and the result."""
    result, times = jax.block_until_ready(function()), []
    for _ in range(repeats):
        start = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start)
    return min(times), result


def linear_data(d: int, n: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Erdos-Renyi with two edges per variable, weights +-U(0.5, 1) and uniform noise, standardised."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(d)
    graph = np.triu(rng.random((d, d)) < 4 / (d - 1), 1)[order][:, order]
    weights = graph * rng.uniform(0.5, 1, (d, d)) * rng.choice([-1, 1], (d, d))
    x = rng.uniform(-1, 1, (n, d)) @ np.linalg.inv(np.eye(d) - weights)
    return (x - x.mean(0)) / x.std(0), graph


def random_families(count: int, d: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Children, and masks of one to `most` parents."""
    rng = np.random.default_rng(0)
    children, appeal = rng.integers(d, size=count, dtype=np.int32), rng.random((count, d), np.float32)
    appeal[np.arange(count), children] = 2
    return children, appeal.argsort(1).argsort(1) < rng.integers(1, most + 1, (count, 1))


def training_rate(precision: str, variables: int, batch_size: int, steps: int) -> dict[str, float]:
    """A step of the published AVICI on 200 rows, beside this device's rate for a large matrix product."""
    mesh, key, rows = make_mesh(jax.devices()[:1]), jax.random.key(0), 200
    network, schedule = plan(mesh, resolve("paper", precision=precision, batch_size=batch_size), rows, variables)
    x, graph = linear_data(variables, rows)
    data = replicate(Lessons(Corpus(graph[None], np.zeros(1), x[None]), None), mesh)
    states = [replicate(init_state(schedule, init_parameters(network, key)), mesh)]
    seconds, _ = best_time(
        lambda: states.append(advance_training(mesh, network, schedule, key, data, states.pop(), 0, steps)) or states, 2
    )

    useful = training_flops(network.size, rows, variables) * batch_size * steps / seconds
    side = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(key, (side, side), precision)
    peak = 2 * side**3 / best_time(lambda: matrix @ matrix, 5)[0]
    return {
        "seconds_per_step": seconds / steps,
        "gflops": useful / 1e9,
        "matmul_gflops": peak / 1e9,
        "share": useful / peak,
    }
