"""The noise families, as NumPyro distributions, and how each is fitted to residuals."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

_GUMBEL_SCALE = math.sqrt(6) / math.pi  # for unit variance
_EULER = 0.5772156649
_POWERS = (1, 4, 8, 16)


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
        constant = math.log(self.power / 2) - math.lgamma(1 / self.power)
        return constant - jnp.log(self.scale) - jnp.abs(value / self.scale) ** self.power


def families(scales: Float[Array, " f"]) -> list[dist.Distribution]:
    """The first `f` families at these scales, all with mean zero: the normal, light and heavy tails, skews."""
    normal = dist.Normal(0.0, scales[0], validate_args=False)
    if len(scales) == 1:
        return [normal]
    powers = [GeneralizedNormal(s, power, validate_args=False) for s, power in zip(scales[1:], _POWERS, strict=False)]
    student = dist.StudentT(4.0, 0.0, scales[-3], validate_args=False)
    right, left = (dist.Gumbel(-_EULER * s, s, validate_args=False) for s in scales[-2:])
    mirror = dist.transforms.AffineTransform(0.0, -1.0)
    return [normal, *powers, student, right, dist.TransformedDistribution(left, mirror, validate_args=False)]


def fit_noise(residuals: Float[Array, " m"], weights: Float[Array, " m"]) -> tuple[Array, Array]:
    """Each family's scale, and its gain in log-likelihood over the normal's."""

    def mean(values: Array) -> Array:
        return (weights * values).sum() / jnp.maximum(weights.sum(), 1e-6) + 1e-12

    spread = jnp.sqrt(mean(residuals**2))
    z = jnp.clip(residuals / spread, -40, 40)  # so that no power overflows
    by_power = [(power * mean(jnp.abs(z) ** power)) ** (1 / power) for power in _POWERS]
    # Student's t with four degrees of freedom has a mean absolute value of one, like Laplace's.
    scales = jnp.array([1.0, *by_power, by_power[0], _GUMBEL_SCALE, _GUMBEL_SCALE])
    normal, *others = (family.log_prob(z) for family in families(scales))
    return scales * spread, jnp.array([0.0, *((weights * (other - normal)).sum() for other in others)])


FAMILIES = len(_POWERS) + 4


def sample_noise(key: PRNGKeyArray, family: Int[Array, " d"], rows: int) -> Float[Array, "d n"]:
    """Noise at unit scale, by bending normal draws to each family's quantiles.

    Under `vmap`, a switch among the families' own samplers would run every one of them.
    """
    grid, scores = jnp.sinh(jnp.linspace(-4.5, 4.5, 2049)), jnp.linspace(-4.5, 4.5, 257)
    density = jnp.exp(jnp.stack([f.log_prob(grid) for f in families(jnp.ones(FAMILIES))]))
    cdf = jnp.cumsum((density[:, 1:] + density[:, :-1]) * jnp.diff(grid), 1)
    quantiles = jax.vmap(jnp.interp, (None, 0, None))(jax.scipy.special.ndtr(scores), cdf / cdf[:, -1:], grid[1:])
    position = (jax.random.normal(key, (len(family), rows)) - scores[0]) / (scores[1] - scores[0])
    cell = jnp.clip(position.astype(int), 0, len(scores) - 2)
    below, above = quantiles[family[:, None], cell], quantiles[family[:, None], cell + 1]
    return below + (position - cell) * (above - below)
