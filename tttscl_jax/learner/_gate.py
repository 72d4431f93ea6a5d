"""The gate between the search and the network: a few hundred weights, fitted to searched worlds.

    opinion = trust * ensemble + (1 - trust) * pooled(ensemble, second opinion)

`trust` is the chance that the search's model holds on this table. The second opinion reads every clue.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jaxtyping import Array, Bool, Float
from scipy.special import expit

from tttscl_jax.learner._clues import chance_of_mismeasurement, edge_probabilities, floored_log_odds, pair_log_odds
from tttscl_jax.models import HIDDEN
from tttscl_jax.runtime import ravel, unravel

_UNITS = 6
_DECAY = 3e-3
_TRUST_DECAY = 2e-3
_GAIN = 3.0  # the clues hold log-odds in thirds
# The second opinion is calibrated on worlds like those that the network learned from. On any other kind it is too
# sure, so the search keeps this share of the log-odds.
_SEARCH_SHARE = 0.4


class Case(NamedTuple):
    """A searched world."""

    clues: np.ndarray  # [d, d, f]
    edges: np.ndarray
    shared: np.ndarray
    is_clean: bool


class Judgement(NamedTuple):
    edges: np.ndarray  # the probabilities
    hidden: np.ndarray
    trust: float


def judge(
    gate: dict, clues: Float[np.ndarray, "d d f"], ensemble: np.ndarray, hidden: np.ndarray, doubt: float
) -> Judgement:
    """`ensemble`, `hidden` and `doubt` are the search's own."""
    clues = clues[..., : len(gate["direct"])]
    trust = (1 - doubt) * float(expit(_trust_log_odds(gate, _table_clues(clues))))
    searched = np.stack([*pair_log_odds(ensemble), floored_log_odds(hidden)], -1)
    # A cause that is measured with error screens nothing off, so there the search is sure of links that are false.
    share = _SEARCH_SHARE * (1 - chance_of_mismeasurement(clues))
    pooled = share * searched + (1 - share) * _opinion(gate, clues, clues.swapaxes(0, 1), np)
    return Judgement(
        edges=trust * ensemble + (1 - trust) * edge_probabilities(pooled),
        hidden=trust * hidden + (1 - trust) * expit(pooled[..., HIDDEN]) * (1 - np.eye(len(hidden))),
        trust=trust,
    )


def gate_outline(clues: int) -> dict[str, np.ndarray]:
    shapes = {"direct": (clues, 3), "into": (clues, _UNITS), "out": (_UNITS, 3), "trust": (clues,)}
    biases = {"bias": (3,), "unit_bias": (_UNITS,), "trust_bias": ()}
    return {name: np.zeros(shape, np.float32) for name, shape in (shapes | biases).items()}


def fit_gate(rng: np.random.Generator, cases: Sequence[Case], clues: int) -> dict:
    """By penalised maximum likelihood, on the first `clues` of each pair."""
    pairs = [np.concatenate(part, dtype=np.float32) for part in zip(*map(_pairs_of, cases), strict=True)]
    forward, backward, labels, weights = pairs
    tables = np.stack([_table_clues(case.clues) for case in cases])
    is_clean = np.array([case.is_clean for case in cases], np.float32)
    data = forward[:, :clues], backward[:, :clues], labels, weights / weights[:, 0].sum(), tables[:, :clues], is_clean

    start, layout = ravel(gate_outline(clues) | {"into": rng.normal(size=(clues, _UNITS)) / np.sqrt(clues)})
    gradient = jax.jit(jax.value_and_grad(lambda vector, data: _loss(unravel(vector, layout), *data)))
    data = jax.device_put(data)

    def objective(vector: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(np.asarray(part, float) for part in gradient(vector.astype(np.float32), data))

    found = scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 300})
    return unravel(found.x.astype(np.float32), layout)


def _opinion(gate: dict, forward: Any, backward: Any, xp: Any) -> Any:
    """The log-odds of a link, of its direction and of a hidden cause. Swapping the pair changes the second's sign."""

    def one_way(clues: Any) -> Any:
        units = xp.tanh(clues @ gate["into"] + gate["unit_bias"])
        return _GAIN * clues @ gate["direct"] + 2 * units @ gate["out"] + gate["bias"]

    return (one_way(forward) + np.array([1, -1, 1]) * one_way(backward)) / 2


def _trust_log_odds(gate: dict, table_clues: Any) -> Any:
    return _GAIN * table_clues @ gate["trust"] + gate["trust_bias"]


def _table_clues(clues: Float[np.ndarray, "d d f"]) -> Float[np.ndarray, " f"]:
    return clues[~np.eye(len(clues), dtype=bool)].mean(0)


def _pairs_of(case: Case) -> tuple[np.ndarray, ...]:
    """Each pair once: its clues both ways round, its labels, and their weights."""
    d = len(case.edges)
    i, j = np.triu_indices(d, 1)
    links: Bool[np.ndarray, " p"] = case.edges[i, j] | case.edges[j, i]
    labels = np.stack([links, case.edges[i, j], case.shared[i, j]], -1)
    # A table counts in proportion to its variables, as its edges do. One factor decides most of its pairs at once.
    weights = np.stack(np.broadcast_arrays(1, links, 0.3), -1) / d
    return case.clues[i, j], case.clues[j, i], labels, weights


def _loss(
    gate: dict, forward: Array, backward: Array, labels: Array, weights: Array, tables: Array, is_clean: Array
) -> Array:
    def cross_entropy(log_odds: Array, labels: Array) -> Array:
        return jax.nn.softplus(log_odds) - labels * log_odds

    pairs = (weights * cross_entropy(_opinion(gate, forward, backward, jnp), labels)).sum()
    trust = cross_entropy(_trust_log_odds(gate, tables), is_clean).mean()
    size = sum((gate[name] ** 2).sum() for name in ("direct", "into", "out"))
    return pairs + trust + _DECAY * size + _TRUST_DECAY * _GAIN**2 * (gate["trust"] ** 2).sum()
