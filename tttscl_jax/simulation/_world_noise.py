"""What drives each variable from outside: its own noise, and its share of the hidden causes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from tttscl_jax.runtime import dot
from tttscl_jax.simulation._dice import Dice, choose
from tttscl_jax.simulation._forward import standardize
from tttscl_jax.simulation._world_graphs import strongest

# Normal, flat, heavy-tailed, skewed, log-normal, a mixture of groups, a few settings.
# Noise is a sum of many small things. A root is whatever was varied or sampled, and can have any shape.
_NOISE_SHAPES = (0.48, 0.12, 0.19, 0.14, 0.05, 0.02, 0.0)
_ROOT_SHAPES = (0.24, 0.24, 0.07, 0.12, 0.07, 0.18, 0.08)
_FACTORS = 2
_NOTICEABLE = 0.08  # the correlation between two noises from which they count as sharing a cause


class Drivers(NamedTuple):
    values: Array  # [d, n], standardised
    shared: Array  # [d, d]


def world_drivers(
    dice: Dice, edges: Bool[Array, "d d"], rows: int, flaws: dict[str, Array], has_free_roots: Array
) -> Drivers:
    d = len(edges)
    loadings = _loadings(dice, edges, flaws)
    sources = d + len(loadings)
    is_root = jnp.pad(~edges.any(0) & has_free_roots, (0, len(loadings)))
    is_free = is_root | (jnp.arange(sources) >= sources - _FACTORS)  # a batch or a season has any shape too
    shapes = jnp.where(is_free, dice.habit(_ROOT_SHAPES, (sources,)), dice.habit(_NOISE_SHAPES, (sources,)))
    draws = _shaped(dice, _dependent_rows(dice, dice.normal((sources, rows)), flaws), shapes)

    # Neighbours in the graph are often neighbours in the world, and feel the same weather.
    neighbourhood = jnp.eye(d) + dice.uniform(0.15, 0.7) * flaws["shared weather"] * (edges | edges.T)
    mixing = jnp.concatenate([neighbourhood, loadings])
    mixing /= jnp.linalg.norm(mixing, axis=0)
    shared = (jnp.abs(dot(mixing.T, mixing)) > _NOTICEABLE) & ~jnp.eye(d, dtype=bool)
    return Drivers(standardize(dot(mixing.T, draws), 1), shared)


def designed(dice: Dice, drivers: Drivers, edges: Bool[Array, "d d"]) -> Drivers:
    """With each root on a few settings. Several may describe one specimen, of which there are a dozen or two."""
    d, n = drivers.values.shape
    is_root = ~edges.any(0)
    of_specimen = is_root & dice.chance(dice.among([0.0, 0.0, 0.5]), (d,))
    specimens = dice.uniform(0, dice.uniform(8, 24), (n,)).astype(int)
    traits = jax.nn.sigmoid(1.7 * dice.normal((d, 1)) * dice.normal((24,)) + dice.normal((d, 24)))[:, specimens]
    places = jnp.where(of_specimen[:, None], traits, dice.uniform(shape=(d, n)))
    settings = standardize(jnp.floor(places * dice.among([2, 3, 4, 5, 8, 14, 100], (d, 1))), 1)
    shared = drivers.shared & ~is_root & ~is_root[:, None] | of_specimen & of_specimen[:, None]
    return Drivers(jnp.where(is_root[:, None], settings, drivers.values), shared & ~jnp.eye(d, dtype=bool))


def _loadings(dice: Dice, edges: Bool[Array, "d d"], flaws: dict[str, Array]) -> Float[Array, "k d"]:
    """In units of each variable's own noise: causes behind two or three variables, and then factors behind most."""
    d = len(edges)
    k = 1 + d // 3
    reach = strongest(dice.uniform(shape=(d, k)), jnp.ones((d, k), bool), 2 + dice.chance(0.3, (k,))).T
    is_present = flaws["hidden causes"] & ((jnp.arange(k) == 0) | dice.chance(dice.uniform(0.2, 1), (k,)))
    local = reach * is_present[:, None] * dice.sign(shape=(k, d)) * dice.uniform(0.5, 1.6, (k, d))

    shape = (_FACTORS, d)
    is_present = flaws["hidden factor"] & ((jnp.arange(_FACTORS) == 0) | dice.chance(0.25))
    signs = dice.sign(dice.among([0.5, 1.0]), shape)
    sizes = dice.log_uniform(0.5, 2.5, (_FACTORS, 1)) * dice.uniform(0.4, 1.3, shape)
    return jnp.concatenate([local, is_present[:, None] * dice.chance(dice.uniform(0.55, 1.1), shape) * signs * sizes])


def _dependent_rows(dice: Dice, z: Float[Array, "k n"], flaws: dict[str, Array]) -> Float[Array, "k n"]:
    """Rows that follow each other in time, or come in clusters. Each value stays standard normal."""
    k, n = z.shape
    memory = flaws["drift"] * (1 - dice.log_uniform(0.02, 0.4) * dice.uniform(0.5, 2, (k,)))

    def step(last: Array, new: Array) -> tuple[Array, Array]:
        value = memory * last + jnp.sqrt(1 - memory**2) * new
        return value, value

    z = jax.lax.scan(step, z[:, -1], z.T)[1].T
    cluster = (dice.uniform(shape=(n,)) * dice.uniform(10, 60)).astype(int)
    share = flaws["clusters"] * dice.uniform(0.1, 0.6, (k, 1))
    return jnp.sqrt(1 - share) * z + jnp.sqrt(share) * dice.normal((k, 60))[:, cluster]


def _shaped(dice: Dice, z: Float[Array, "k n"], shapes: Array) -> Float[Array, "k n"]:
    """Each shape is a monotone function of normal draws."""
    each = (len(z), 1)
    u = jax.nn.sigmoid(1.702 * z)  # within 0.01 of the normal distribution function
    side = dice.sign(0.75, each)
    flat = jax.lax.erf(z * dice.among([0.707, 0.707, 0.5, 0.9], each))
    heavy = z * (1 + dice.uniform(0.05, 0.5, each) * jnp.abs(z) + dice.uniform(0, 0.05, each) * z**2)
    skewed = side * (1 + side * dice.uniform(0.08, 0.35, each) * z).clip(0) ** 3  # a gamma, by Wilson and Hilferty
    log_normal = jnp.exp(dice.uniform(0.4, 1.1, each) * z)
    steps = [dice.uniform(0.5, 4, each) * jax.nn.sigmoid(40 * (u - dice.uniform(0.1, 0.9, each))) for _ in range(2)]
    groups = dice.uniform(0.3, 1, each) * z + steps[0] + dice.chance(0.5, each) * steps[1]
    settings = jnp.floor(u * dice.among([2, 3, 5, 8, 12, 30], each))
    return standardize(choose(shapes[:, None], z, flat, heavy, skewed, log_normal, groups, settings), 1)
