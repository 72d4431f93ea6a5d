"""Trains the stacker on searched worlds.

The network that reads them has seen only the basic kinds. Among familiar worlds alone, the stacker would learn to
believe it everywhere.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array
from scipy.special import logit

from tttscl_jax.learner import (
    STACKER_RECIPE,
    Evidence,
    OfPair,
    Searched,
    Sources,
    adaptation_source,
    consult,
    evidence_of,
    pairs_of,
    stacker_inputs,
)
from tttscl_jax.models import LINK, OUTCOMES, StackerInputs
from tttscl_jax.posterior import infer, views_of
from tttscl_jax.pretraining._searched_worlds import MOST_PAIRS, Planner, draw_task
from tttscl_jax.runtime import THOROUGH, Job, device_key, host_rng, on_cores, pad_to, program, sharded_map, subkey
from tttscl_jax.settings import Broad

_PER_STEP = 4  # worlds, which a lone CPU device searches side by side
_STEPS = 300
_LEARNING_RATE = 0.05
_DECAY = 4e-4
_TABLE_DECAY = 0.5  # of the two regressions on a whole table, over the number of worlds
_HIDDEN_WEIGHT = 0.3  # one factor decides most pairs at once
_UNREAD = 8  # one world in so many is shown without the network, as a wide table's further pairs are
_ROWS_PER_VARIABLE = 4  # with fewer, the score's approximations for many rows do not apply
_MOST_SURPRISE = 2.0  # nats: about one false edge that was given 0.9
# The flaws that the search allows for.
_MODELLED = {"hidden causes", "hidden factor", "rescaling", "outliers", "repeated rows", "gaps"}


class Lesson(NamedTuple):
    """One world, padded to `MOST_PAIRS`. A world that `discover` would refuse is all zeros."""

    inputs: StackerInputs
    labels: Any  # [pairs, 3]. A pair with feedback runs half each way
    weights: Any  # the same shape
    holds: Any  # whether the search allows for all its flaws, fits it, and claims no more false edges than it expects


def train_stacker(job: Job, key: np.ndarray, count: int, broad: Broad, plan: Planner) -> dict:
    blank, structure = jax.tree.flatten(_blank_lesson())

    def advance(state: dict, start: int, stop: int) -> dict:
        worlds = range(start * _PER_STEP, min(stop * _PER_STEP, count))
        lessons = on_cores(job.mesh, lambda k: _searched(job.quiet(), subkey(key, str(k)), broad, plan), worlds)
        for k, lesson in zip(worlds, lessons, strict=True):
            for place, leaf in enumerate(jax.tree.leaves(lesson)):
                state[str(place)][k] = leaf
        return state

    state = {str(place): np.zeros((count, *leaf.shape), np.float32) for place, leaf in enumerate(blank)}
    with job.stage("worlds"):
        state = job.loop("worlds", advance, state, -(-count // _PER_STEP))
    with job.stage("stacking"):
        return fit_stacker(job.mesh, key, jax.tree.unflatten(structure, [state[str(k)] for k in range(len(blank))]))


def _searched(job: Job, key: np.ndarray, broad: Broad, plan: Planner) -> Lesson:
    task = draw_task(job.mesh, key, plan)
    if task is None:
        return _blank_lesson()
    views, _ = views_of(job, host_rng(subkey(key, "rows")), task.data, task.parts._replace(broad=broad))
    inferences = infer(job, subkey(key, "search"), views, task.settings)
    source = adaptation_source(job, key, inferences[0], task.settings)
    evidence, _ = consult(job, key, inferences[0], evidence_of(inferences), source, task.settings)
    return lesson_of(evidence, task.edges, task.shared, task.world.flaws)


def lesson_of(evidence: Evidence, edges: np.ndarray, shared: np.ndarray, flaws: dict) -> Lesson:
    first, second = pairs_of(evidence)
    cells = np.stack([first, second]), np.stack([second, first])
    d, v = len(shared), len(edges)
    is_link = edges[cells].any(0)
    labels = is_link, edges[first, second] / edges[cells].sum(0).clip(1), pad_to(shared, v, v)[first, second]
    # A table counts in proportion to its variables, as its edges do.
    weights = np.ones(len(first)), is_link & (second < d), _HIDDEN_WEIGHT * (second < d)
    is_modelled = not any(has for name, has in flaws.items() if name not in _MODELLED)
    p = evidence.posterior[cells]
    surprise = _excess_surprise(p, edges[cells]) + _excess_surprise(p.sum(0), is_link)
    is_long = evidence.rows >= _ROWS_PER_VARIABLE * d
    holds = is_modelled and is_long and not evidence.misfit.is_poor and surprise < _MOST_SURPRISE
    lesson = Lesson(stacker_inputs(evidence, first, second), np.stack(labels, 1), np.stack(weights, 1) / d, holds)
    return jax.tree.map(lambda leaf, blank: pad_to(np.asarray(leaf, np.float32), *blank.shape), lesson, _blank_lesson())


def _excess_surprise(p: np.ndarray, is_true: np.ndarray) -> float:
    """At the claims that turn out false, beyond what their probabilities expect. A missed edge may be undetectable."""
    return float(((p > 0.5) * (is_true - p) * np.log(1.001 - p)).sum())


def _blank_lesson() -> Lesson:
    searched, read, pair, sources = STACKER_RECIPE.arguments
    inputs = searched, read, (MOST_PAIRS, pair), (MOST_PAIRS, sources, OUTCOMES)
    labels, weights = np.zeros((2, MOST_PAIRS, OUTCOMES), np.float32)
    return Lesson(StackerInputs(*(np.zeros(shape, np.float32) for shape in inputs)), labels, weights, np.float32(0))


def fit_stacker(mesh: Mesh, key: np.ndarray, lessons: Lesson) -> dict:
    """By penalised maximum likelihood. The lessons are stacked along a first axis."""
    pairs, opinions = lessons.inputs.pairs.copy(), lessons.inputs.opinions.copy()
    pairs[::_UNREAD, :, [OfPair._fields.index(name) for name in ("is_read", "misreading", "excess_hidden")]] = 0
    opinions[::_UNREAD, :, [Sources._fields.index(name) for name in ("network", "adapted")]] = 0
    lessons = lessons._replace(inputs=lessons.inputs._replace(pairs=pairs, opinions=opinions))
    start = STACKER_RECIPE.initial_parameters(device_key(key))
    return jax.device_get(_fit(mesh, start, lessons, _base_rates(lessons), effort=THOROUGH))


def _base_rates(lessons: Lesson) -> np.ndarray:
    """For each world, the log-odds that the model holds among the series, or among the other tables.

    Those are our choice and no fact about users' tables. So they are an offset of the fit alone, and any table starts
    at even odds (Menon et al., 2021).
    """
    is_series = (lessons.inputs.searched[:, Searched._fields.index("is_series")] > 0).astype(int)
    holding, all_told = (np.bincount(is_series, each, 2) for each in (lessons.holds, lessons.weights.any((1, 2))))
    return logit((holding + 1) / (all_told + 2))[is_series].astype(np.float32)


@program()
def _fit(mesh: Mesh, start: dict, lessons: Lesson, base_rates: Array) -> dict:
    optimizer = optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, _STEPS))
    sizes = lessons.weights[..., LINK].sum(1)

    def objective(parameters: dict) -> Array:
        of_pairs, of_tables = sharded_map(_losses, parameters, (lessons, base_rates), mesh)
        norms = {name: (layer["kernel"] ** 2).sum() for name, layer in parameters.items()}
        of_tables = (of_tables * (sizes > 0)).sum() + _TABLE_DECAY * (norms["searched"] + norms["read"])
        return (of_pairs.sum() + of_tables) / sizes.sum() + _DECAY * (norms["units"] + norms["weights"])

    def step(carry: tuple, _: None) -> tuple[tuple, None]:
        parameters, state = carry
        updates, state = optimizer.update(jax.grad(objective)(parameters), state)
        return (optax.apply_updates(parameters, updates), state), None

    return jax.lax.scan(step, (start, optimizer.init(start)), length=_STEPS)[0][0]


def _losses(parameters: dict, item: tuple[Lesson, Array]) -> tuple[Array, Array]:
    lesson, base_rate = item
    stacked = STACKER_RECIPE(parameters, lesson.inputs)
    of_pairs = lesson.weights * optax.sigmoid_binary_cross_entropy(stacked.opinion, lesson.labels)
    of_table = optax.sigmoid_binary_cross_entropy(base_rate + stacked.holds, lesson.holds)
    return of_pairs.sum(), of_table.sum()
