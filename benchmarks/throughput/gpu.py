"""The checks and times that need a GPU. Each check carries its target, and whether it was met.

Each part runs in its own process, on simulated data, and is stopped after nine minutes.
"""

import functools
import multiprocessing
from collections.abc import Callable

import jax
import numpy as np

from benchmarks.throughput.commands import compare
from benchmarks.throughput.ratios import our_local_scores, training_step
from tttscl_jax import scoring
from tttscl_jax.runtime import best_time
from tttscl_jax.simulation import linear_table, random_families

_LIMIT_SECONDS = 540
_LIKE_SACHS = 11, 853  # an odd number of columns


class Unfinished(Exception):
    """A part failed or ran out of time. The later ones still run."""


def isolated(part: Callable[[], dict], seconds: float = _LIMIT_SECONDS) -> dict:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(part).get(seconds)
        except multiprocessing.TimeoutError as error:
            raise Unfinished(f"It was stopped after {seconds} s.") from error
        except Exception as error:
            raise Unfinished(repr(error)) from error


def _agreement() -> dict:
    x, graph = linear_table(20, 2000)
    score = jax.jit(lambda x, kind: scoring.local_scores(scoring.prepare(x, *kind), graph), static_argnums=1)
    gaps = {}
    for kind in (("linear", "gaussian"), ("nonlinear", "gaussian"), ("adaptive", "adaptive")):
        here, on_cpu = (
            np.asarray(score(jax.device_put(x, d), kind)) for d in (jax.devices()[0], jax.devices("cpu")[0])
        )
        gaps[kind[0]] = float(np.abs(here - on_cpu).max())
    return {"largest_difference": gaps, "target": 0.5, "met": max(gaps.values()) < 0.5}


def _local_scores() -> dict:
    x, families = linear_table(20, 1000)[0], jax.device_put(random_families(2**22, 20, 6))
    rate = 2**22 / best_time(lambda: our_local_scores(x, families, "linear", 2**22))[0]
    return {"per_second": rate, "target": 1e8, "met": rate >= 1e8}


def _bfloat16() -> dict:
    rates = {precision: training_step(precision, 20, 32, 5) for precision in ("float32", "bfloat16")}
    speed_up = rates["float32"]["seconds_per_step"] / rates["bfloat16"]["seconds_per_step"]
    return {**rates, "speed_up": speed_up, "target": 2, "met": speed_up >= 2}


def _command(size: tuple[int, int], *flags: str, is_repeated: bool = False) -> dict:
    return compare(None, size, *flags, is_repeated=is_repeated)


_CHECKS: dict[str, Callable[[], dict]] = {
    "agreement_with_the_cpu": _agreement,
    "local_scores": _local_scores,
    "bfloat16": _bfloat16,
    "default": functools.partial(_command, _LIKE_SACHS, is_repeated=True),
    "large": functools.partial(_command, _LIKE_SACHS, "--preset=large"),
    "paper": functools.partial(_command, _LIKE_SACHS, "--preset=paper"),
    "200_variables": functools.partial(_command, (200, 1000)),
    "1000_variables": functools.partial(_command, (1000, 1000)),
}
PARTS = {name: functools.partial(isolated, check) for name, check in _CHECKS.items()}
