"""Pairwise statistics of a table, and the head that reads them.

A transformer needs a GPU's budget to discover a correlation. Given these, a laptop's will do.
"""

import functools

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from tttscl_jax.scoring._features import squash
from tttscl_jax.scoring._linalg import dot, whitener
from tttscl_jax.simulation._forward import standardize

_DEGREE = 3
PAIR_STATISTICS = _DEGREE**2 + 11


def pair_statistics(x: Float[Array, "n d"]) -> Float[Array, "d d f"]:
    """For each ordered pair: dependence of several shapes, given the rest or not, and what a fit leaves."""
    n, d = x.shape
    z = standardize(x).T
    basis = _polynomials(squash(z))
    flat = basis.reshape(-1, n)
    moments = (dot(flat, flat.T) / n).reshape(d, _DEGREE, d, _DEGREE).transpose(0, 2, 1, 3)

    factor, _ = whitener(dot(z, z.T) / n + 1e-3 * jnp.eye(d))
    precision = dot(factor.T, factor)
    scale = jax.lax.rsqrt(jnp.diag(precision))
    leftover = standardize(dot(precision, z), 1)  # of each variable, given all the others
    given_rest = (dot(flat, leftover.T) / n).reshape(d, _DEGREE, d)
    spread_given_rest = (dot(flat, standardize(jnp.abs(leftover), 1).T) / n).reshape(d, _DEGREE, d)

    residuals = standardize(basis[None, :, 0] - jnp.einsum("ija,ian->ijn", moments[..., 0], basis), -1)
    spread = jnp.einsum("ijn,ian->ija", jnp.abs(residuals), basis) / n
    strengths = [
        precision * scale * scale[:, None],
        jnp.linalg.norm(given_rest[:, 1:], axis=1),
        jnp.linalg.norm(spread_given_rest, axis=1),
        jnp.linalg.norm(spread, axis=-1),
        jnp.linalg.norm(moments[..., 0], axis=-1),
    ]
    strength = jnp.abs(jnp.concatenate([moments.reshape(d, d, -1), jnp.stack(strengths, -1)], -1))
    # On this scale, chance is near zero and a near-exact relation still stands out from a strong one.
    strength = jnp.log1p(n**0.5 * jnp.arctanh(jnp.minimum(strength, 0.9999))) - 1
    own = jnp.broadcast_to(_shape(z)[:, None], (d, d, 3))
    return jnp.concatenate([strength, _shape(residuals), own], -1) * (1 - jnp.eye(d))[..., None]


def intervention_statistics(x: Float[Array, "n d"], flags: Bool[Array, "n d"]) -> Float[Array, "d d 2"]:
    """How far setting each cause moves each effect's mean, and its spread."""
    z, targeted = standardize(x), standardize(flags.astype(float))
    shifts = jnp.stack([dot(targeted.T, z), dot(targeted.T, standardize(jnp.abs(z)))], -1)
    return jnp.log1p(jnp.abs(shifts) / len(x) ** 0.5) * (1 - jnp.eye(x.shape[1]))[..., None]


def _polynomials(t: Float[Array, "d n"]) -> Float[Array, "d degree n"]:
    """Orthonormal over the rows."""
    basis = [standardize(t, 1)]
    for _ in range(_DEGREE - 1):
        higher = basis[-1] * basis[0]
        for lower in basis:
            higher -= lower * (higher * lower).mean(1, keepdims=True)
        higher -= higher.mean(1, keepdims=True)
        basis.append(higher * jax.lax.rsqrt((higher**2).mean(1, keepdims=True) + 1e-4))
    return jnp.stack(basis, 1)


def _shape(z: Float[Array, "*batch n"]) -> Float[Array, "*batch 3"]:
    """How far standardised values are from normal: in skew, in tails and in peakedness."""
    skew, tails, peak = jnp.abs((z**3).mean(-1)), (z**4).mean(-1) / 3, jnp.abs(z).mean(-1) / 0.8
    return jnp.stack([jnp.log1p(2 * skew), 2 * jnp.log(tails + 0.01), 8 * (peak - 1)], -1)


class PairLayer(nnx.Module):
    """Updates each edge from its reverse, and from the edges that share its cause or its effect."""

    def __init__(self, width: int, dtype: str, rngs: nnx.Rngs) -> None:
        linear = functools.partial(nnx.Linear, dtype=dtype, rngs=rngs)
        self.norm = nnx.LayerNorm(width, rngs=rngs)
        self.edge, self.node, self.out = linear(2 * width, width), linear(2 * width, 2 * width), linear(width, width)

    def __call__(self, h: Float[Array, "d d w"]) -> Float[Array, "d d w"]:
        z = self.norm(h)
        both = jnp.concatenate([z, z.swapaxes(0, 1)], -1)
        as_cause, as_effect = jnp.split(self.node(both.mean(1)), 2, -1)
        return h + self.out(nnx.relu(self.edge(both) + as_cause[:, None] + as_effect))


class PairHead(nnx.Module):
    def __init__(self, node_width: int, features: int, layers: int, width: int, dtype: str, rngs: nnx.Rngs) -> None:
        self.pair, self.node = nnx.Linear(features, width, rngs=rngs), nnx.Linear(node_width, 2 * width, rngs=rngs)
        self.layers = nnx.List([PairLayer(width, dtype, rngs) for _ in range(layers)])
        self.out = nnx.Linear(width, 1, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, z: Float[Array, "d w"], pairs: Float[Array, "d d f"]) -> Float[Array, "d d"]:
        as_cause, as_effect = jnp.split(0.1 * self.node(z), 2, -1)
        h = self.pair(pairs) + as_cause[:, None] + as_effect
        for layer in self.layers:
            h = layer(h)
        return self.out(h)[..., 0]
