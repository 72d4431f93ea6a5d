"""Systems of generalised linear models (Nelder and Wedderburn, 1972), in which the noise's shape follows the mean."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tttscl_jax.runtime import dot
from tttscl_jax.simulation._dice import Dice, choose
from tttscl_jax.simulation._forward import standardize
from tttscl_jax.simulation._wiring import Columns, Wiring

# A measurement, yes or no, a count, successes in some trials, a positive amount, one that is often zero, and a
# duration that the study may cut short.
_OUTCOMES = (0.24, 0.14, 0.24, 0.08, 0.18, 0.07, 0.05)
_MOST_COUNT = 64


def generalized_linear(key: PRNGKeyArray, wiring: Wiring, drivers: Columns) -> Columns:
    """The parents, or their logarithms, add up to a log mean or to log-odds. The noise picks the outcome's quantile."""
    dice = Dice(key)
    slots, each = wiring.slots, wiring.slots[:1]

    def respond(parents: Array, is_used: Array, traits: dict) -> Array:
        above_floor = parents - parents.min(1, keepdims=True)
        logs = jnp.log(above_floor + 0.3 * above_floor.mean(1, keepdims=True) + 1e-6)
        causes = standardize(jnp.where(traits["is_logged"], logs, parents), 1).clip(-4, 4)
        predictor = dot(is_used * traits["weight"][:, 0], causes)
        predictor /= predictor.std().clip(1)
        z, shape = traits["noise"].clip(-4, 4), traits["shape"]

        chance = jax.nn.sigmoid(1.4 * predictor + traits["offset"])
        rate = traits["rate"] * jnp.exp(0.7 * predictor)
        count = _poisson(rate * _gamma(traits["dispersion"], traits["frailty"]), z) * traits["is_at_risk"]
        # The arcsine of the root makes a binomial's spread steady.
        angle = jnp.arcsin(jnp.sqrt(chance)) + z / (2 * jnp.sqrt(traits["trials"]))
        successes = jnp.round(traits["trials"] * jnp.sin(angle.clip(0, jnp.pi / 2)) ** 2)
        amount = rate * _gamma(shape, z)
        return choose(
            traits["outcome"],
            predictor + z / jnp.sqrt(shape),
            jax.scipy.special.ndtr(-z) < chance,
            count,
            successes,
            amount,
            amount * (traits["luck"] < chance),
            amount.clip(max=1.5 * traits["rate"]),
        )

    return wiring.run(
        respond,
        noise=drivers,
        outcome=dice.habit(_OUTCOMES, each),
        weight=dice.sign(0.65, slots) * dice.log_uniform(0.5, 1.3) * dice.uniform(0.35, 0.9, slots),
        is_logged=dice.chance(dice.uniform(), slots),
        offset=dice.uniform(-1.5, 1, each),
        rate=dice.log_uniform(0.3, 8, each),
        shape=dice.log_uniform(1, 6, each),
        trials=jnp.round(dice.log_uniform(4, 50, each)),
        dispersion=dice.among([1, 2, 5, 1000, 1000], each),
        frailty=dice.normal(drivers.shape),
        is_at_risk=~dice.chance(dice.among([0, 0, 0.5], (*each, 1)) * dice.uniform(0.2, 1, (*each, 1)), drivers.shape),
        luck=dice.uniform(shape=drivers.shape),
    )


def _gamma(shape: Array, z: Array) -> Array:
    """With a mean of one, at the quantile of a normal draw (Wilson and Hilferty, 1931)."""
    return (1 - 1 / (9 * shape) + z / (3 * jnp.sqrt(shape))).clip(0.02) ** 3


def _poisson(rate: Array, z: Array) -> Array:
    counts = jnp.arange(_MOST_COUNT, dtype=float)[:, None]
    rate = rate.clip(1e-6, _MOST_COUNT)
    masses = jnp.exp(counts * jnp.log(rate) - rate - jax.lax.lgamma(counts + 1))
    return (masses.cumsum(0) < jax.scipy.special.ndtr(z)).sum(0)
