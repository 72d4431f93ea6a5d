"""Fits the gates: worlds that the network has not seen are searched just as a user's table is."""

from collections.abc import Callable

import jax
import numpy as np

from tttscl_jax.learner import LEVELS, Case, adaptation_source, consult, fit_gate
from tttscl_jax.models import DIRECTION, FLAWED, HIDDEN
from tttscl_jax.posterior import combined, infer, views_of
from tttscl_jax.pretraining._settings import Pretraining
from tttscl_jax.pretraining._world_training import simulate_worlds
from tttscl_jax.runtime import InputError, Job, host_rng, on_cores, pad_to, subkey
from tttscl_jax.settings import Broad, Parts, Settings
from tttscl_jax.tables import Data

# From a table to what `discover` would make of it: its data, settings and parts, and the columns that it keeps.
Planner = Callable[[np.ndarray], tuple[Data, Settings, Parts, list[int]]]

# Each number of variables, with its share. A search costs several times as much past 11.
_SIZES = {2: 0.16, 4: 0.13, 7: 0.2, 10: 0.47, 16: 0.04}
# Each range of lengths, with its share. The search is compiled once for each.
_LENGTHS = {(50, 256): 0.4, (257, 512): 0.48, (513, 1024): 0.12}
_MOST_ROWS = 1024
_PER_STEP = 4  # worlds, which a lone CPU device searches side by side


def calibrate(job: Job, key: np.ndarray, settings: Pretraining, network: dict, plan: Planner) -> dict[str, dict]:
    """A gate for each of `LEVELS`."""
    broad = Broad(settings.model_size, network, {})
    count, width = settings.searched_worlds, max(_SIZES)

    def advance(state: dict, start: int, stop: int) -> dict:
        worlds = range(start * _PER_STEP, min(stop * _PER_STEP, count))
        cases = on_cores(job.mesh, lambda k: _case(job.quiet(), subkey(key, str(k)), broad, plan), worlds)
        for k, case in zip(worlds, cases, strict=True):
            if case is not None:
                d = state["variables"][k] = len(case.edges)
                state["clues"][k, :d, :d] = case.clues
                state["truth"][k] = pad_to(np.stack([case.edges, case.shared]), width, width)
                state["is_clean"][k] = case.is_clean
        return state

    state: dict = {
        "variables": np.zeros(count, np.int32),
        "clues": np.zeros((count, width, width, max(LEVELS.values())), np.float16),
        "truth": np.zeros((count, 2, width, width), bool),
        "is_clean": np.zeros(count, bool),
    }
    with job.stage("calibration"):
        state = job.loop("calibration", advance, state, -(-count // _PER_STEP))
        clues, (edges, shared) = state["clues"].astype(np.float32), state["truth"].swapaxes(0, 1)
        cases = [
            Case(clues[k, :d, :d], edges[k, :d, :d], shared[k, :d, :d], state["is_clean"][k])
            for k, d in enumerate(state["variables"])
            if d
        ]
        return {level: fit_gate(host_rng(key), cases, clues) for level, clues in LEVELS.items()}


def _case(job: Job, key: np.ndarray, broad: Broad, plan: Planner) -> Case | None:
    """None if `discover` would refuse the table."""
    rng = host_rng(key)
    variables = int(rng.choice(list(_SIZES), p=list(_SIZES.values())))
    fewest, most = rng.choice(list(_LENGTHS), p=list(_LENGTHS.values()))
    rows = rng.integers(fewest, most + 1)
    (x,), ((labels,), _) = jax.device_get(simulate_worlds(job.mesh, variables, _MOST_ROWS, key[None], np.array([rows])))
    try:
        data, settings, parts, kept = plan(x[:rows])
    except InputError:
        return None
    views, _ = views_of(job, rng, data, parts._replace(broad=broad))
    inferences = infer(job, subkey(key, "search"), views, settings)
    source = adaptation_source(job, key, inferences[0], settings)
    (clues,) = consult(job, key, combined(inferences), inferences[0], settings, source).clues
    labels = labels[np.ix_(kept, kept)]
    return Case(clues, labels[..., DIRECTION], labels[..., HIDDEN], not labels[0, 0, FLAWED])
