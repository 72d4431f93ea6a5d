"""From edge probabilities to one DAG."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped


def decode_dag(
    probabilities: Shaped[np.ndarray, "d d"], required: Bool[np.ndarray, "d d"] | None = None
) -> Bool[np.ndarray, "d d"]:
    """Joins each pair that is more likely joined than not, in its likelier direction.

    A link whose direction is a toss-up is still a link, so the two directions' probabilities are added.
    An edge that would close a cycle of likelier or `required` ones is dropped.

    >>> decode_dag(np.array([[0, 0.45], [0.4, 0]])).astype(int).tolist()
    [[0, 1], [0, 0]]
    """
    strengths = likelier_directions(np.asarray(probabilities, float), 0.5)
    return greedy_dag(strengths if required is None else np.where(required, np.inf, strengths))


def likelier_directions(p: Float[np.ndarray, "*batch d d"], threshold: float) -> Float[np.ndarray, "*batch d d"]:
    return np.where((p + p.mT > threshold) & (p >= p.mT), p, 0)


def acyclic_cuts(strengths: Float[np.ndarray, "m d d"]) -> tuple[Bool[np.ndarray, "m d d"], Bool[np.ndarray, " m"]]:
    """`greedy_dag` for a batch, in which few need it; and which of them had a cycle."""
    dags = strengths > 0
    left: Any = np.ones(strengths.shape[:2], bool)
    while (left != (fed := (dags & left[..., None]).any(1))).any():
        left = fed
    for k in np.flatnonzero(left.any(1)):
        dags[k] = greedy_dag(strengths[k])
    return dags, left.any(1)


def causal_orders(dags: Bool[np.ndarray, "m d d"]) -> Int[np.ndarray, "m d"]:
    """`topological_order` for a batch, on the host."""
    depth = np.zeros(dags.shape[:2], int)
    left: Any = np.ones(dags.shape[:2], bool)
    while (left != (fed := (dags & left[..., None]).any(1))).any():
        left = fed
        depth += left
    return np.argsort(depth, kind="stable").astype(np.int32)


def greedy_dag(strengths: Shaped[np.ndarray, "d d"], max_parents: int | None = None) -> Bool[np.ndarray, "d d"]:
    """Takes the positive entries, strongest first, unless they close a cycle or exceed `max_parents`."""
    d = len(strengths)
    dag, reaches = np.zeros((d, d), bool), np.eye(d, dtype=bool)
    limit = d if max_parents is None else max_parents
    causes, effects = np.nonzero(strengths > 0)
    for k in np.argsort(-strengths[causes, effects].astype(float), kind="stable"):
        i, j = causes[k], effects[k]
        if not reaches[j, i] and dag[:, j].sum() < limit:
            dag[i, j] = True
            reaches[reaches[:, i]] |= reaches[j]
    return dag
