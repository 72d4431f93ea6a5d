"""The paper's Metropolis-Hastings kernel: add, delete or reverse one edge."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray, Shaped

from tttscl_jax.graphs import Constraints

LocalScore = Callable[[Array, Array], Array]  # (child, mask of parents) -> score


class EdgeState(NamedTuple):
    adjacency: Array
    local_scores: Array


class EdgeInfo(NamedTuple):
    is_accepted: Array


def edge_init(adjacency: Shaped[ArrayLike, "d d"], local_score: LocalScore) -> EdgeState:
    """The state at a DAG, which must have a finite score and respect any constraints."""
    edges = jnp.asarray(adjacency, bool)
    return EdgeState(edges, jax.vmap(local_score, (0, 1))(jnp.arange(len(edges)), edges))


def edge_step(
    key: PRNGKeyArray,
    state: EdgeState,
    local_score: LocalScore,
    temperature: ArrayLike = 1.0,
    constraints: Constraints | None = None,
) -> tuple[EdgeState, EdgeInfo]:
    """One move that leaves `exp(score / temperature)`, over the DAGs within the constraints, invariant.

    A random pair of variables is unjoined or joined one way or the other. The move proposes one of the
    two states that the pair is not in, which is symmetric, and rescores only those two variables.
    """
    d = len(state.adjacency)
    first, offset, threshold = jax.random.uniform(key, (3,))
    i = (first * d).astype(int)
    j = (i + 1 + (offset * (d - 1)).astype(int)) % d
    # With i -> j present, delete it; otherwise put it in, in place of j -> i if that is there.
    forward = ~state.adjacency[i, j]
    variables = jnp.arange(d)
    into_j, into_i = (variables[:, None] == i) & (variables == j), (variables[:, None] == j) & (variables == i)
    without = state.adjacency & ~into_j & ~into_i
    proposal = without | (into_j & forward)
    is_valid = ~(forward & _reaches(without, j, i))
    if constraints is not None:
        allowed, required = jnp.asarray(constraints.allowed), jnp.asarray(constraints.required)
        is_valid &= ~required[i, j] & ~required[j, i] & (allowed[i, j] | ~forward)

    pair = jnp.stack([i, j])
    scores = jax.vmap(local_score, (0, 1))(pair, proposal[:, pair])
    is_accepted = is_valid & (temperature * jnp.log(threshold) < (scores - state.local_scores[pair]).sum())
    moved = EdgeState(proposal, state.local_scores.at[pair].set(scores))
    return jax.tree.map(lambda new, old: jnp.where(is_accepted, new, old), moved, state), EdgeInfo(is_accepted)


def _reaches(adjacency: Array, source: Array, target: Array) -> Array:
    def expand(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        frontier, seen = carry
        following = (adjacency & frontier[:, None]).any(0) & ~seen
        return following, seen | following

    start = jnp.arange(len(adjacency)) == source
    return jax.lax.while_loop(lambda c: c[0].any() & ~c[1][target], expand, (start, start))[1][target]
