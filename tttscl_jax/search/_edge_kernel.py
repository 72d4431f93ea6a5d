"""The paper's Metropolis-Hastings kernel: add, delete or reverse one edge."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray, Shaped

from tttscl_jax.graphs import Constraints, pack, singleton, union, unpack
from tttscl_jax.runtime import until_settled

LocalScore = Callable[[Array, Array], Array]  # (child, mask of parents) -> score


class EdgeState(NamedTuple):
    parent_bits: Array  # [d, words]: each variable's parents, packed
    local_scores: Array

    @property
    def adjacency(self) -> Array:
        """The DAG, or the DAGs of a batch of states."""
        return unpack(jnp.asarray(self.parent_bits), self.local_scores.shape[-1]).mT


class EdgeInfo(NamedTuple):
    is_accepted: Array


def edge_init(adjacency: Shaped[ArrayLike, "d d"], local_score: LocalScore) -> EdgeState:
    """The state at a DAG, which must have a finite score and respect any constraints."""
    edges = jnp.asarray(adjacency, bool)
    return EdgeState(pack(edges.T), jax.vmap(local_score, (0, 1))(jnp.arange(len(edges)), edges))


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
    uniforms = jax.random.uniform(key, (3,))
    state, is_accepted = edge_move(uniforms, state, local_score, temperature, constraints, len(state.local_scores))
    return state, EdgeInfo(is_accepted)


def edge_move(
    uniforms: Array,
    state: EdgeState,
    local_score: LocalScore,
    temperature: ArrayLike,
    constraints: Constraints | None,
    variables: ArrayLike,
) -> tuple[EdgeState, Array]:
    """`edge_step` among the first `variables`, from three uniform draws, which a driver can make many of at once."""
    d, words = state.parent_bits.shape
    first, offset, threshold = uniforms
    i = (first * variables).astype(int)
    j = (i + 1 + (offset * (variables - 1)).astype(int)) % variables
    pair = jnp.stack([i, j])
    just_i = singleton(i, words)
    just_j = singleton(j, words)
    of_i, of_j = state.parent_bits[pair]
    # With i -> j present, delete it; otherwise put it in, in place of j -> i if that is there.
    is_adding = ~(of_j & just_i).any()
    proposal = jnp.stack([of_i & ~just_j, of_j ^ just_i])

    scores = jax.vmap(local_score)(pair, unpack(proposal, d))
    is_accepted = jnp.log(threshold) * temperature < (scores - state.local_scores[pair]).sum()
    if constraints is not None:
        allowed, required = jnp.asarray(constraints.allowed), jnp.asarray(constraints.required)
        is_accepted &= ~required[i, j] & ~required[j, i] & (allowed[i, j] | ~is_adding)
    # Most moves are refused on their score, and those need no walk through the graph.
    ancestors = _ancestors(state.parent_bits, jnp.where(is_accepted & is_adding, proposal[0], 0))
    is_accepted &= ~(ancestors & just_j).any()

    is_i, is_j = (is_accepted & (jnp.arange(d) == variable) for variable in (i, j))
    parent_bits = jnp.where(is_i[:, None], proposal[0], jnp.where(is_j[:, None], proposal[1], state.parent_bits))
    local_scores = jnp.where(is_i, scores[0], jnp.where(is_j, scores[1], state.local_scores))
    return EdgeState(parent_bits, local_scores), is_accepted


def _ancestors(parent_bits: Array, variables: Array) -> Array:
    """A packed set of variables, with all their ancestors."""

    def climb(seen: Array) -> Array:
        return seen | union(jnp.where(unpack(seen, len(parent_bits))[:, None], parent_bits, 0), 0)

    return until_settled(climb, variables, len(parent_bits) - 1)[0]
