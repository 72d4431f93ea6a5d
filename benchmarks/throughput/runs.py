"""Whole `discover` runs, each in its own process, so that compilation and peak memory are its own."""

import dataclasses
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import numpy as np

import tttscl_jax
from tttscl_jax.graphs import metrics
from tttscl_jax.result import adjacency_of
from tttscl_jax.simulation import Simulation, linear_table, simulate


@dataclasses.dataclass(frozen=True)
class Run:
    variables: int = 10
    rows: int = 200
    chains: int = 256
    devices: int = 1  # virtual ones, on a CPU
    network: bool = True
    weak_effect: float = 0.0  # if set, the last variable depends on the first by just this much
    lags: int = 0  # if set, the table is a series
    is_told_lags: bool = True


def in_new_process(run: Run) -> dict[str, Any]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, run).result()


def _measure(run: Run) -> dict[str, Any]:
    jax.config.update("jax_num_cpu_devices", run.devices)
    jax.config.update("jax_cuda_visible_devices", ",".join(map(str, range(run.devices))))
    jax.config.update("jax_enable_compilation_cache", False)
    x, truth = linear_table(run.variables - bool(run.weak_effect), run.rows)
    if run.lags:
        recipe = Simulation(variables=run.variables, rows=run.rows, lags=run.lags, noise="uniform")
        x, truth = jax.device_get(simulate(jax.random.key(0), recipe))
    if run.weak_effect:
        noise = np.random.default_rng(1).uniform(-1, 1, run.rows) * 3**0.5
        x, truth = np.c_[x, run.weak_effect * x[:, 0] + noise], np.pad(truth, (0, 1))
        truth[0, -1] = True
    start = time.perf_counter()
    result = tttscl_jax.discover(x, chains=run.chains, network=run.network, lags=run.lags * run.is_told_lags)
    seconds, p, dag = time.perf_counter() - start, result.edge_probabilities.to_numpy(), adjacency_of(result)
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    weak = {"weak_link_probability": p[0, -1] + p[-1, 0], "weak_link_in_dag": bool(dag[0, -1] | dag[-1, 0])}
    return {
        **dataclasses.asdict(run),
        "devices": len(result.run["devices"]),
        "seconds": seconds,
        "stages": result.run["seconds"],
        "peak_host_gb": host / 1e9,
        "peak_device_gb": (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0) / 1e9,
        "chains_agree": result.run["search"]["chains_agree"],
        **metrics(p, dag, truth),
        **(weak if run.weak_effect else {}),
    }


# Each axis changes one field of the default `Run`.
AXES = {"variables": (10, 30), "rows": (200, 20_000), "chains": (256, 4096), "devices": (1, 2)}
SCALING = {f"{axis}_{value}": Run(**{axis: value}) for axis, values in AXES.items() for value in values[1:]} | {
    "base": Run()
}
SCALE = {
    "100_variables": Run(100, 1000),
    "500_variables": Run(500, 2000, network=False),
    "ten_thousand_rows": Run(20, 10_000, weak_effect=0.02),
    "a_million_rows": Run(20, 1_000_000, weak_effect=0.02),
}
LAGS = {
    "no_lags": Run(8, 600, lags=3, is_told_lags=False),
    "three_lags": Run(8, 600, lags=3),
    "50_variables": Run(50, 1000, lags=5),
}
