"""The noise families, all with mean zero: the normal, light and heavy tails, and a skew either way.

Their order is stored in results: the normal; generalised normals of each power; Student's t; Gumbel, and its mirror.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import scipy.special
from jaxtyping import Array, ArrayLike, Float, Int

_POWERS = (1, 4, 8, 16)  # Laplace, then ever closer to uniform
FAMILIES = len(_POWERS) + 4
_GUMBEL_SCALE = math.sqrt(6) / math.pi  # for unit variance
_FARTHEST = 40  # standard deviations: the 16th power of more would overflow
_SCORES = np.linspace(-4.5, 4.5, 257)  # normal draws at which each family's quantile is tabulated
_VALUES = np.linspace(-12, 12, 1025)  # and noise at which its distribution function is


class GeneralizedNormal(dist.Distribution):
    """Density proportional to `exp(-|x / scale| ** power)`: Laplace at 1, normal at 2, then ever more uniform."""

    arg_constraints: ClassVar = {"scale": dist.constraints.positive}
    support = dist.constraints.real
    pytree_aux_fields = ("power",)

    def __init__(self, scale: ArrayLike, power: float, *, validate_args: bool | None = None) -> None:
        self.scale, self.power = scale, power
        super().__init__(jnp.shape(scale), validate_args=validate_args)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return jax.random.generalized_normal(key, self.power, sample_shape + self.batch_shape) * self.scale

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        return _generalized_normal(self.power, value / self.scale) - jnp.log(self.scale)


def _generalized_normal(power: float, z: ArrayLike) -> Array:
    return math.log(power / 2) - math.lgamma(1 / power) - jnp.abs(z) ** power


def _gumbel(z: Array) -> Array:
    shifted = z + np.euler_gamma
    return -shifted - jnp.exp(-shifted)


# Each family's log-density at unit scale.
LOG_DENSITIES: tuple[Callable, ...] = (
    lambda z: -(z**2 + math.log(2 * math.pi)) / 2,
    *(functools.partial(_generalized_normal, power) for power in _POWERS),
    lambda z: math.log(3 / 8) - 2.5 * jnp.log(1 + z**2 / 4),  # Student's t, with four degrees of freedom
    _gumbel,
    lambda z: _gumbel(-z),
)


def fit_noise(residuals: Float[Array, " m"], weights: Float[Array, "#f m"] | Float[Array, " m"]) -> tuple[Array, Array]:
    """Each family's scale, and its gain in log-likelihood over the normal's. Each may have weights of its own."""
    weights = jnp.broadcast_to(weights, (FAMILIES, len(residuals)))
    n = weights.sum(1)

    def mean(family: int, values: Array) -> Array:
        return (weights[family] * values).sum() / jnp.maximum(n[family], 1e-6)

    spread = jnp.sqrt(mean(0, residuals**2) + 1e-12)
    z = jnp.clip(residuals / spread, -_FARTHEST, _FARTHEST)

    # A generalised normal's likeliest scale is s = (p E|z|^p)^(1/p), where E|z / s|^p is just 1 / p.
    powers = np.array(_POWERS, np.float32)
    moments = jnp.stack([mean(k, jnp.abs(z) ** power) for k, power in enumerate(_POWERS, 1)])
    power_scales = (powers * moments + 1e-12) ** (1 / powers)
    power_fits = np.log(powers / 2) - scipy.special.gammaln(1 / powers) - 1 / powers

    # The rest match a moment. Student's t has a mean absolute value of one, like Laplace's.
    scales = jnp.concatenate([jnp.ones(1), power_scales, power_scales[:1], jnp.full(2, _GUMBEL_SCALE)])
    others = jnp.stack([mean(k, LOG_DENSITIES[k](z / scales[k])) for k in (0, *range(1 + len(_POWERS), FAMILIES))])
    per_row = jnp.concatenate([others[:1], power_fits, others[1:]]) - jnp.log(scales)
    return scales * spread, n * (per_row - per_row[0])


def log_densities(residuals: Float[Array, " m"], scales: Float[Array, " f"]) -> Float[Array, "f m"]:
    z = jnp.clip(residuals / scales[:, None], -_FARTHEST, _FARTHEST)
    return jnp.stack([density(own) for density, own in zip(LOG_DENSITIES, z, strict=True)]) - jnp.log(scales)[:, None]


def bend(family: Int[Array, ""], normal: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """Noise at unit scale, by moving each normal draw to the same quantile of the family.

    Under `vmap`, a switch among the families' own samplers would run every one of them.
    """
    position = (normal - _SCORES[0]) / (_SCORES[1] - _SCORES[0])
    cell = jnp.clip(position.astype(int), 0, len(_SCORES) - 2)
    quantiles = jnp.asarray(_quantiles(), float)
    below = quantiles[family, cell]
    above = quantiles[family, cell + 1]
    return below + (position - cell) * (above - below)


def distribution_function(family: Int[Array, ""], z: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """The share of the family's noise, at unit scale, that lies below z."""
    position = jnp.clip((z - _VALUES[0]) / (_VALUES[1] - _VALUES[0]), 0, len(_VALUES) - 1)
    cell = jnp.minimum(position.astype(int), len(_VALUES) - 2)
    shares = jnp.asarray(_shares_below(), float)
    below = shares[family, cell]
    return below + (position - cell) * (shares[family, cell + 1] - below)


def deviations() -> Float[np.ndarray, " f"]:
    """Each family's standard deviation at unit scale."""
    powers = [math.sqrt(math.gamma(3 / power) / math.gamma(1 / power)) for power in _POWERS]
    return np.array([1, *powers, math.sqrt(2), 1 / _GUMBEL_SCALE, 1 / _GUMBEL_SCALE], np.float32)


@functools.cache
def _shares_below() -> np.ndarray:
    return np.stack([np.interp(_VALUES, quantiles, scipy.special.ndtr(_SCORES), 0, 1) for quantiles in _quantiles()])


@functools.cache
def _quantiles() -> np.ndarray:
    p = scipy.special.ndtr(_SCORES)
    # Under a generalised normal, |z|^power follows a gamma distribution of shape 1 / power.
    powers = [np.sign(_SCORES) * scipy.special.gammaincinv(1 / k, np.abs(2 * p - 1)) ** (1 / k) for k in _POWERS]
    gumbel = -np.log(-np.log(p)) - np.euler_gamma
    return np.stack([_SCORES, *powers, scipy.special.stdtrit(4, p), gumbel, -gumbel[::-1]])
