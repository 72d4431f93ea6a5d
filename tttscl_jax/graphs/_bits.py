"""Sets of variables as 32-bit words, on which a set operation is one instruction."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, UInt32

_SHIFTS = np.arange(32, dtype=np.uint32)


def pack(mask: Bool[Array, "*batch d"]) -> UInt32[Array, "*batch w"]:
    *batch, d = mask.shape
    if d > 32:
        mask = jnp.pad(mask, [(0, 0)] * len(batch) + [(0, -d % 32)])
    words = mask.reshape(*batch, -1, min(d, 32))
    return union(words.astype(jnp.uint32) << _SHIFTS[:d], -1)


def unpack(words: UInt32[Array, "*batch w"], d: int) -> Bool[Array, "*batch d"]:
    return (words[..., None] >> _SHIFTS[:d] & 1).reshape(*words.shape[:-1], -1)[..., :d].astype(bool)


def singleton(index: Int[Array, ""], words: int) -> UInt32[Array, " w"]:
    return (jnp.arange(words) == index >> 5).astype(jnp.uint32) << (index & 31).astype(jnp.uint32)


def union(words: Array, axis: int) -> Array:
    return jax.lax.reduce_or(words, [axis % words.ndim])


def first_members(mask: Bool[Array, " d"], count: int) -> tuple[list[Array], Int[Array, ""]]:
    """The indices of the first `count` members, with `d - 1` for those that are missing; and the set's size."""
    d = len(mask)
    if d > 32:
        ranks = jnp.cumsum(mask)
        return list(jnp.minimum((ranks <= jnp.arange(count)[:, None]).sum(1), d - 1)), ranks[-1]
    word, members = pack(mask)[0], []
    size = jnp.bitwise_count(word).astype(int)
    for _ in range(count):
        members.append(jnp.minimum(jnp.bitwise_count(~word & (word - 1)).astype(int), d - 1))
        word &= word - 1
    return members, size
