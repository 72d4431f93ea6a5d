"""Loops whose length depends on the data."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike


def bounded_loop(is_going: Callable[[Array, Any], Array], step: Callable, state: Any, limit: int) -> Any:
    """`state = step(k, state)` while `is_going(k, state)`, for at most `limit` steps.

    On an accelerator, a loop of unknown length waits for the host in every iteration. So there it takes all its
    steps, and the last ones change nothing.
    """
    step = jax.jit(step)  # traced once for both

    def stopping_early(state: Any) -> Any:
        def goes_on(carry: tuple) -> Array:
            return (carry[0] < limit) & is_going(*carry)

        return jax.lax.while_loop(goes_on, lambda carry: (carry[0] + 1, step(*carry)), (0, state))[1]

    def of_known_length(state: Any) -> Any:
        return jax.lax.fori_loop(0, limit, lambda k, old: where(is_going(k, old), step(k, old), old), state)

    return jax.lax.platform_dependent(state, cpu=stopping_early, default=of_known_length)


def until_settled(spread: Callable[[Array], Array], start: Array, limit: int) -> tuple[Array, Array]:
    """Applies `spread` until nothing changes, at most `limit` times. Also returns the values before the last time."""
    state = start, ~start
    return bounded_loop(lambda _, s: (s[0] != s[1]).any(), lambda _, s: (spread(s[0]), s[0]), state, limit)


def where(condition: ArrayLike, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)


def map_first(function: Callable, items: Any, count: ArrayLike) -> Any:
    """`lax.map` over the first `count` items. The others' results are zeros, and cost nothing."""
    function = jax.jit(function)  # traced once, for its shapes and for the loop
    length = len(jax.tree.leaves(items)[0])

    def item(k: ArrayLike) -> Any:
        return jax.tree.map(lambda leaf: jax.lax.dynamic_index_in_dim(leaf, k, keepdims=False), items)

    def store(k: Array, results: Any) -> Any:
        return jax.tree.map(
            lambda every, own: jax.lax.dynamic_update_index_in_dim(every, own, k, 0), results, function(item(k))
        )

    blank = jax.tree.map(lambda leaf: jnp.zeros((length, *leaf.shape), leaf.dtype), function.eval_shape(item(0)))
    return jax.lax.fori_loop(0, count, store, blank)
