"""The checks that need an H100. Each result carries its target, and whether it was met."""

import functools
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

import tttscl_jax
from benchmarks.accuracy.datasets import load
from benchmarks.throughput.ratios import our_local_scores
from benchmarks.throughput.timing import best_time, linear_data, random_families, training_rate
from tttscl_jax import scoring


def checks(archives: Path) -> dict[str, Callable[[], dict]]:
    def sachs(preset: str, limit: float) -> dict:
        ((x, _),) = load("sachs", 1, archives)
        return _compiled_time(x, limit, preset=preset)

    return {
        "agreement_with_the_cpu": _agreement,
        "local_scores": _local_scores,
        "bfloat16": _bfloat16,
        "default_on_sachs": functools.partial(sachs, "default", 10),
        "paper_on_sachs": functools.partial(sachs, "paper", 300),
        "search_1000_variables": lambda: _compiled_time(linear_data(1000, 2000)[0], 600, network=False),
    }


def _agreement() -> dict:
    x, graph = linear_data(20, 2000)
    score = jax.jit(lambda x, kind: scoring.local_scores(scoring.prepare(x, *kind), graph), static_argnums=1)
    gaps = {}
    for kind in (("linear", "gaussian"), ("nonlinear", "gaussian"), ("adaptive", "adaptive")):
        here, on_cpu = (
            np.asarray(score(jax.device_put(x, d), kind)) for d in (jax.devices()[0], jax.devices("cpu")[0])
        )
        gaps[kind[0]] = float(np.abs(here - on_cpu).max())
    return {"largest_difference": gaps, "target": 0.5, "met": max(gaps.values()) < 0.5}


def _local_scores() -> dict:
    x, families = linear_data(20, 1000)[0], jax.device_put(random_families(2**22, 20, 6))
    rate = 2**22 / best_time(lambda: our_local_scores(x, families, "linear", 2**22))[0]
    return {"per_second": rate, "target": 1e8, "met": rate >= 1e8}


def _bfloat16() -> dict:
    rates = {precision: training_rate(precision, 20, 32, 5) for precision in ("float32", "bfloat16")}
    speed_up = rates["float32"]["seconds_per_step"] / rates["bfloat16"]["seconds_per_step"]
    return {**rates, "speed_up": speed_up, "target": 2, "met": speed_up >= 2}


def _compiled_time(x: np.ndarray, limit: float, **settings: object) -> dict:
    start = time.perf_counter()
    stages = tttscl_jax.discover(x, **settings).run["seconds"]
    seconds = time.perf_counter() - start - sum(stage["compile"] for stage in stages.values())
    return {"seconds": seconds, "stages": stages, "target": limit, "met": seconds <= limit}
