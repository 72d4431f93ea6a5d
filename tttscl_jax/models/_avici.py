"""AVICI (Lorch et al., 2022): a transformer from a table to the log-odds of each edge."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from tttscl_jax.models._pairs import PairHead


@dataclasses.dataclass(frozen=True)
class Size:
    blocks: int  # they alternate between variables and rows, so the number is even
    width: int
    heads: int
    head_width: int
    hidden: int
    dropout: float
    pair_layers: int  # these two size the head that reads pairwise features, where there is one
    pair_width: int


SIZES = {
    "tiny": Size(2, 16, 2, 8, 32, 0.0, 2, 32),
    "small": Size(4, 32, 2, 16, 64, 0.0, 3, 48),
    "medium": Size(8, 64, 4, 32, 256, 0.0, 4, 64),
    "published": Size(16, 128, 8, 32, 512, 0.1, 6, 128),
}


@dataclasses.dataclass(frozen=True)
class Execution:
    """How the network is computed, which does not change what it computes."""

    dtype: str = "float32"  # of the products; parameters, normalisation and logits stay in float32
    fused_attention: bool = False  # cuDNN's, which needs a 16-bit dtype
    rematerialize: bool = False


class Block(nnx.Module):
    """A pre-LayerNorm transformer block that attends along the middle axis."""

    def __init__(self, size: Size, execution: Execution, rngs: nnx.Rngs) -> None:
        self.size, self.execution = size, execution
        linear = functools.partial(nnx.Linear, dtype=execution.dtype, rngs=rngs)
        inner = size.heads * size.head_width
        self.attention_norm, self.hidden_norm = (nnx.LayerNorm(size.width, rngs=rngs) for _ in range(2))
        self.query, self.key, self.value = (linear(size.width, inner) for _ in range(3))
        self.mix = linear(inner, size.width)
        self.up, self.down = linear(size.width, size.hidden), linear(size.hidden, size.width)

    def __call__(self, z: Float[Array, "a b w"], key: PRNGKeyArray | None) -> Float[Array, "a b w"]:
        # Flat tokens make each projection one plain matrix product.
        tokens = z.reshape(-1, z.shape[-1])
        normed = self.attention_norm(tokens)
        heads = (f(normed).reshape(*z.shape[:2], self.size.heads, -1) for f in (self.query, self.key, self.value))
        tokens += self._drop(self.mix(self._attend(*heads).reshape(len(tokens), -1)), key, 0)
        tokens += self._drop(self.down(nnx.relu(self.up(self.hidden_norm(tokens)))), key, 1)
        return tokens.reshape(z.shape)

    def _attend(self, query: Array, key: Array, value: Array) -> Array:
        if not self.execution.fused_attention:
            return jax.nn.dot_product_attention(query, key, value)
        # cuDNN cannot differentiate an odd length, so one masked token makes it even.
        batch, length = query.shape[:2]
        padded = (jnp.pad(a, ((0, 0), (0, length % 2), (0, 0), (0, 0))) for a in (query, key, value))
        lengths = jnp.full(batch, length, jnp.int32) if length % 2 else None
        return jax.nn.dot_product_attention(
            *padded, query_seq_lengths=lengths, key_value_seq_lengths=lengths, implementation="cudnn"
        )[:, :length]

    def _drop(self, z: Array, key: PRNGKeyArray | None, site: int) -> Array:
        if key is None or not self.size.dropout:
            return z
        # A byte per decision: on a CPU, random words are slow to make.
        words = jax.random.bits(jax.random.fold_in(key, site), (len(z), z.shape[1] // 4), jnp.uint32)
        dropped = round(256 * self.size.dropout)
        kept = jax.lax.bitcast_convert_type(words, jnp.uint8).reshape(z.shape) >= dropped
        return jnp.where(kept, z / (1 - dropped / 256), 0)


class BilinearHead(nnx.Module):
    """The published head: `exp(t) * u_i . v_j + b`, for unit vectors u and v."""

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.cause, self.effect = (nnx.Linear(width, width, rngs=rngs) for _ in range(2))
        self.log_scale, self.bias = nnx.Param(jnp.float32(2)), nnx.Param(jnp.float32(-3))

    def __call__(self, z: Float[Array, "d w"], pairs: None) -> Float[Array, "d d"]:
        u, v = (a * jax.lax.rsqrt((a * a).sum(-1, keepdims=True) + 1e-12) for a in (self.cause(z), self.effect(z)))
        return jnp.exp(self.log_scale[...]) * u @ v.T + self.bias[...]


class AVICI(nnx.Module):
    """Equivariant to the order of the columns, and invariant to that of the rows.

    With `pair_features`, it also reads that many features of each ordered pair, and starts at zero output.
    """

    def __init__(
        self, size: Size, execution: Execution, pair_features: int = 0, levels: int = 0, *, rngs: nnx.Rngs
    ) -> None:
        self.size, self.execution = size, execution
        # With no bias, the first LayerNorm passes only a value's sign, and data alone teaches slowly.
        bias_init = nnx.initializers.zeros if pair_features else nnx.initializers.normal(1.0)
        self.embed = nnx.Linear(2 + levels, size.width, bias_init=bias_init, rngs=rngs)

        @nnx.vmap
        def stack(key: Array) -> Block:
            return Block(size, execution, nnx.Rngs(key))

        # Stacked parameters let one scan compile a single pair of blocks, whatever the depth.
        self.over_variables, self.over_rows = (stack(jax.random.split(rngs(), size.blocks // 2)) for _ in range(2))
        self.norm, self.head_norm = (nnx.LayerNorm(size.width, rngs=rngs) for _ in range(2))
        self.head: Any = (
            PairHead(size.width, pair_features, size.pair_layers, size.pair_width, execution.dtype, rngs)
            if pair_features
            else BilinearHead(size.width, rngs)
        )

    def __call__(
        self, x: Float[Array, "n d c"], pairs: Float[Array, "d d f"] | None = None, key: PRNGKeyArray | None = None
    ) -> Float[Array, "d d"]:
        """`x` holds each cell's value, intervention flag and one-hot category. A key turns dropout on."""
        structure, stacked = nnx.split((self.over_variables, self.over_rows))

        def both_ways(z: Array, layer: tuple) -> tuple[Array, None]:
            parameters, keys = layer
            for axis, block in enumerate(nnx.merge(structure, parameters)):
                z = block(z, None if keys is None else keys[axis]).swapaxes(0, 1)
            return z, None

        keys = None if key is None else jax.random.split(key, (self.size.blocks // 2, 2))
        step = jax.checkpoint(both_ways) if self.execution.rematerialize else both_ways
        z, _ = jax.lax.scan(step, self.embed(x), (stacked, keys))
        return self.head(self.head_norm(self.norm(z).max(0)), pairs)


def activation_bytes(size: Size, rows: int, variables: int, *, rematerialize: bool, paired: bool) -> int:
    """A generous estimate of what one data set's backward pass holds, in float32."""
    per_block = (
        6 * size.width + 5 * size.heads * size.head_width + 2 * size.hidden + 2 * size.heads * (rows + variables)
    )
    per_cell = 3 * per_block + size.blocks * size.width if rematerialize else (size.blocks + 1) * per_block
    per_pair = 10 * (size.pair_layers + 1) * size.pair_width if paired else 8
    return 4 * variables * (rows * per_cell + variables * per_pair)


def training_flops(size: Size, rows: int, variables: int) -> int:
    """Of the blocks' products for one data set, forward and backward, with nothing recomputed."""
    inner = size.heads * size.head_width
    per_cell = 2 * (4 * size.width * inner + 2 * size.width * size.hidden) + 2 * inner * (rows + variables)
    return 3 * size.blocks * per_cell * rows * variables
