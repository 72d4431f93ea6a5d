"""From edge probabilities to one DAG."""

import numpy as np
from jaxtyping import Bool, Shaped


def decode_dag(probabilities: Shaped[np.ndarray, "d d"]) -> Bool[np.ndarray, "d d"]:
    """Joins each pair that is more likely joined than not, in its likelier direction.

    A link whose direction is a toss-up is still a link, so the two directions' probabilities are added.
    An edge that would close a cycle of likelier ones is dropped.

    >>> decode_dag(np.array([[0, 0.45], [0.4, 0]])).astype(int).tolist()
    [[0, 1], [0, 0]]
    """
    p = np.asarray(probabilities, float)
    return greedy_dag(np.where((p + p.T > 0.5) & (p >= p.T), p, 0))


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
