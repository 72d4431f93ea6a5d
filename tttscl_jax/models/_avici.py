"""AVICI (Lorch et al., 2022): a transformer from a table to the log-odds of each edge."""

import contextlib
import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from tttscl_jax.models._inputs import Inputs
from tttscl_jax.models._pair_head import PairHead
from tttscl_jax.runtime import dot, require_choice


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


_LOG_SCALE, _BIAS = 2, -3  # where the published head starts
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

    def precision(self) -> contextlib.AbstractContextManager:
        """Left alone, an accelerator would multiply float32 in TF32 or bfloat16."""
        return jax.default_matmul_precision("highest") if self.dtype == "float32" else contextlib.nullcontext()


def _norm_if(is_wanted: bool, width: int, rngs: nnx.Rngs) -> nnx.LayerNorm | None:
    return nnx.LayerNorm(width, rngs=rngs) if is_wanted else None


class Block(nnx.Module):
    """A pre-LayerNorm transformer block that attends along the middle axis."""

    def __init__(self, size: Size, execution: Execution, has_own_norms: bool, rngs: nnx.Rngs) -> None:
        self.size, self.execution = size, execution
        linear = functools.partial(nnx.Linear, dtype=execution.dtype, rngs=rngs)
        inner = size.heads * size.head_width
        self.attention_norm, self.hidden_norm = (nnx.LayerNorm(size.width, rngs=rngs) for _ in range(2))
        self.query, self.key, self.value = (linear(size.width, inner) for _ in range(3))
        self.key_norm, self.value_norm = (_norm_if(has_own_norms, size.width, rngs) for _ in range(2))
        self.mix = linear(inner, size.width)
        self.up, self.down = linear(size.width, size.hidden), linear(size.hidden, size.width)

    def __call__(self, z: Float[Array, "a b w"], is_real: Any, key: PRNGKeyArray | None) -> Float[Array, "a b w"]:
        """`is_real` masks the middle axis, or is None."""
        # Flat tokens make each projection one plain matrix product.
        tokens = z.reshape(-1, z.shape[-1])
        normed = self.attention_norm(tokens)
        projected = (
            self.query(normed),
            self.key(self.key_norm(tokens) if self.key_norm else normed),
            self.value(self.value_norm(tokens) if self.value_norm else normed),
        )
        query, keys, value = (part.reshape(*z.shape[:2], self.size.heads, -1) for part in projected)
        attended = self._attend(query, keys, value, is_real).reshape(len(tokens), -1)
        tokens += self._drop(self.mix(attended), key, 0)
        tokens += self._drop(self.down(nnx.relu(self.up(self.hidden_norm(tokens)))), key, 1)
        return tokens.reshape(z.shape)

    def _attend(self, query: Array, key: Array, value: Array, is_real: Array | None) -> Array:
        # cuDNN cannot differentiate an odd length, and its own padding fails under vmap before jax 0.11.2.
        if self.execution.fused_attention and is_real is None and query.shape[1] % 2 == 0:
            return jax.nn.dot_product_attention(query, key, value, implementation="cudnn")
        return jax.nn.dot_product_attention(query, key, value, mask=is_real)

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

    def __init__(self, width: int, has_own_norms: bool, rngs: nnx.Rngs) -> None:
        self.cause_norm, self.effect_norm = (_norm_if(has_own_norms, width, rngs) for _ in range(2))
        self.cause, self.effect = (nnx.Linear(width, width, rngs=rngs) for _ in range(2))
        self.log_scale, self.bias = nnx.Param(jnp.float32(_LOG_SCALE)), nnx.Param(jnp.float32(_BIAS))

    def __call__(self, z: Float[Array, "d w"], inputs: Inputs) -> Float[Array, "d d"]:
        cause = self.cause(self.cause_norm(z) if self.cause_norm else z)
        effect = self.effect(self.effect_norm(z) if self.effect_norm else z)
        u, v = (a * jax.lax.rsqrt((a * a).sum(-1, keepdims=True) + 1e-12) for a in (cause, effect))
        return jnp.exp(self.log_scale[...]) * dot(u, v.T) + self.bias[...]


class AVICI(nnx.Module):
    """Equivariant to the order of the columns, and invariant to that of the rows.

    Blocks attend over variables and over rows in turn. A maximum over rows then leaves a vector per variable, from
    which a head scores each ordered pair.

    Args:
      size: "tiny", "small", "medium" or "published".
      pair_features: if not zero, the head also reads that many features of each pair, and starts at zero output.
      levels: how many one-hot channels follow each cell's value and flag.
      execution: private.
      has_own_norms: whether queries, keys, values and both heads each have a LayerNorm, as published, or share them.
      rngs: for the starting parameters.
    """

    def __init__(
        self,
        size: str = "tiny",
        pair_features: int = 0,
        levels: int = 0,
        execution: Execution | None = None,
        has_own_norms: bool = False,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        require_choice("size", size, SIZES)
        self.size = SIZES[size]
        self.execution = execution or Execution()
        width = self.size.width
        # With no bias, the first LayerNorm passes only a value's sign, and data alone teaches slowly.
        bias_init = nnx.initializers.zeros if pair_features else nnx.initializers.normal(1.0)
        self.embed = nnx.Linear(2 + levels, width, bias_init=bias_init, rngs=rngs)

        @nnx.vmap
        def stack(key: Array) -> Block:
            return Block(self.size, self.execution, has_own_norms, nnx.Rngs(key))

        # Stacked parameters let one scan compile a single pair of blocks, whatever the depth.
        self.over_variables = stack(jax.random.split(rngs(), self.size.blocks // 2))
        self.over_rows = stack(jax.random.split(rngs(), self.size.blocks // 2))
        self.norm = nnx.LayerNorm(width, rngs=rngs)
        self.head_norm = _norm_if(not has_own_norms, width, rngs)
        self.head: Any = (
            PairHead(width, pair_features, self.size.pair_layers, self.size.pair_width, self.execution.dtype, rngs)
            if pair_features
            else BilinearHead(width, has_own_norms, rngs)
        )

    def __call__(self, inputs: Inputs, key: PRNGKeyArray | None = None) -> Float[Array, "d d"]:
        """The log-odds of each edge, with a row per cause. A key turns dropout on."""
        with self.execution.precision():
            return self.head(self.summarize(inputs, key), inputs)

    def summarize(self, inputs: Inputs, key: PRNGKeyArray | None = None) -> Float[Array, "d w"]:
        """The vector for each variable that the head reads."""
        structure, stacked = nnx.split((self.over_variables, self.over_rows))

        def both_ways(z: Array, layer: tuple) -> tuple[Array, None]:
            parameters, keys = layer
            blocks = nnx.merge(structure, parameters)
            for axis, is_real in enumerate([inputs.is_variable, inputs.is_row]):
                z = blocks[axis](z, is_real, None if keys is None else keys[axis]).swapaxes(0, 1)
            return z, None

        pairs_of_blocks = self.size.blocks // 2
        keys = jax.random.split(key, (pairs_of_blocks, 2)) if key is not None and self.size.dropout else None
        step = jax.checkpoint(both_ways) if self.execution.rematerialize else both_ways
        z, _ = jax.lax.scan(step, self.embed(inputs.cells), (stacked, keys), unroll=pairs_of_blocks == 1)
        pooled = _max_over_rows(self.norm(z), inputs.is_row)
        return self.head_norm(pooled) if self.head_norm else pooled


def _max_over_rows(z: Float[Array, "n d w"], is_row: Any) -> Float[Array, "d w"]:
    """By its position. The gradient of `max` looks for the maximum by equality, and is 0 / 0 if the compiler
    computes `z` a second time with other rounding."""
    highest = (z if is_row is None else jnp.where(is_row[:, None, None], z, -jnp.inf)).argmax(0)
    return jnp.where(jnp.arange(len(z))[:, None, None] == highest, z, 0).sum(0)


def starting_parameters(outline: dict, rng: np.random.Generator, *, as_published: bool = False) -> dict:
    """Distributed as `AVICI`'s own, given their shapes. Drawing them on the host spares a compilation.

    As published, the weights have twice the variance, 2 / fan-in, and every bias but the last is zero.
    """
    is_paired = "pair" in outline["head"]
    constants = {"head.log_scale": _LOG_SCALE, "head.bias": _BIAS}

    def draw(path: tuple, leaf: Any) -> np.ndarray:
        name = jax.tree_util.keystr(path, simple=True, separator=".")
        if name == "embed.bias" and not is_paired and not as_published:
            return rng.normal(size=leaf.shape)
        if name.endswith("kernel") and name != "head.out.kernel":
            return rng.normal(size=leaf.shape) * np.sqrt((1 + as_published) / leaf.shape[-2])
        return np.full(leaf.shape, constants.get(name, name.endswith("scale")))

    return jax.tree.map_with_path(lambda path, leaf: draw(path, leaf).astype(np.float32), outline)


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
