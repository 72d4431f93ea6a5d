"""Random DAGs, with about `edges_per_variable * d` edges, in a random order of the variables."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray


def erdos_renyi(key: PRNGKeyArray, d: int, edges_per_variable: float) -> Bool[Array, "d d"]:
    edge_key, order_key = jax.random.split(key)
    edges = jax.random.bernoulli(edge_key, min(1.0, 2 * edges_per_variable / (d - 1)), (d, d))
    return _shuffle(order_key, jnp.triu(edges, 1))


def scale_free(key: PRNGKeyArray, d: int, edges_per_variable: float) -> Bool[Array, "d d"]:
    """Preferential attachment. A coin decides whether the hubs are causes or effects."""
    attach_key, count_key, flip_key, order_key = jax.random.split(key, 4)
    counts = jnp.floor(edges_per_variable + jax.random.uniform(count_key, (d,)))

    def attach(degree: Array, new: Array) -> tuple[Array, Array]:
        earlier = jnp.arange(d) < new
        appeal = jnp.log1p(degree) + jax.random.gumbel(jax.random.fold_in(attach_key, new), (d,))
        rank = jnp.argsort(jnp.argsort(jnp.where(earlier, -appeal, jnp.inf)))
        chosen = earlier & (rank < counts[new])
        return (degree + chosen).at[new].set(chosen.sum(dtype=degree.dtype)), chosen

    edges = jax.lax.scan(attach, jnp.zeros(d), jnp.arange(d))[1]
    return _shuffle(order_key, jnp.where(jax.random.bernoulli(flip_key), edges, edges.T))


def _shuffle(key: PRNGKeyArray, adjacency: Bool[Array, "d d"]) -> Bool[Array, "d d"]:
    order = jax.random.permutation(key, len(adjacency))
    return adjacency[order][:, order]


GRAPHS = {"erdos_renyi": erdos_renyi, "scale_free": scale_free}
