"""Systems whose variables take few values, and act through those values and not through what lies behind them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from tttscl_jax.runtime import dot
from tttscl_jax.simulation._dice import Dice, choose
from tttscl_jax.simulation._forward import standardize
from tttscl_jax.simulation._wiring import Columns, Wiring

_MOST_STATES = 8
_MOST_LABELS = 4
# Yes or no, a scale, a count, an amount that is often zero, a skewed amount, a plain measurement.
_ANSWERS = (0.28, 0.2, 0.1, 0.08, 0.1, 0.24)


def probability_tables(key: PRNGKeyArray, wiring: Wiring, drivers: Columns) -> Columns:
    """A Bayesian network over a few states each.

    Most tables rise or fall with each parent's state, as those that experts write do. Half of the networks of labels
    have arbitrary ones.
    """
    dice = Dice(key)
    (d, k, _), each = wiring.slots, wiring.slots[:1]
    most = jnp.where(wiring.is_nominal, _MOST_LABELS, dice.among([2, 3, 5, _MOST_STATES]))
    states = jnp.floor(dice.uniform(2, most + 1.6, each)).clip(max=most)
    is_arbitrary = wiring.is_nominal & dice.chance(0.5)

    def look_up(parents: Array, is_used: Array, traits: dict) -> Array:
        codes = parents.astype(int) * (is_used[:, None] > 0)
        is_state = jnp.arange(_MOST_STATES) < traits["states"]

        effects = jnp.take_along_axis(traits["rises"], codes, 1)
        effects = traits["weight"] * standardize(effects, 1) * is_used[:, None]
        strongest = jnp.where(is_used[:, None] > 0, effects, -9).max(0)
        signal = standardize(jnp.where(traits["needs_one"], strongest, effects.sum(0))) * is_used[0]
        tendency = standardize(signal + traits["size"] * traits["noise"])
        ordered = ((tendency > traits["cuts"][:, None]) & is_state[1:, None]).sum(0)

        log_odds = (traits["log_odds"][jnp.arange(k)[:, None], codes] * is_used[:, None, None]).sum(0)
        log_odds += traits["joint"][codes[0], codes[1]] * is_used[1]
        log_odds /= jnp.sqrt(is_used.sum().clip(1)) * traits["size"].clip(0.35)
        chances = jax.nn.softmax(log_odds, where=is_state)
        arbitrary = (jax.nn.sigmoid(1.7 * traits["noise"].clip(-4, 4))[:, None] > chances.cumsum(1)).sum(1)
        return jnp.where(is_arbitrary, arbitrary, ordered).astype(float)

    # Cuts lie about evenly among the states' shares, but one end may be rare, as a fault is.
    shares = (jnp.arange(1, _MOST_STATES) + dice.uniform(-0.3, 0.3, (d, _MOST_STATES - 1))) / states[:, None]
    shares = shares.clip(0.03, 0.97) ** jnp.exp(dice.among([0.2, 0.7]) * dice.uniform(-1.5, 1, (d, 1)))
    return wiring.run(
        look_up,
        noise=drivers,
        states=states,
        cuts=jax.scipy.special.ndtri(shares),
        rises=dice.uniform(0.3, 1, (d, k, _MOST_STATES)).cumsum(-1),
        weight=dice.sign(0.7, wiring.slots) * dice.uniform(0.45, 1, wiring.slots),
        needs_one=dice.chance(dice.among([0.0, 0.4]), each),
        size=dice.log_uniform(0.25, 1.3) * dice.log_uniform(0.7, 1.4, each),
        log_odds=dice.normal((d, k, _MOST_STATES, _MOST_STATES)),
        joint=dice.uniform(0, 1) * dice.normal((d, _MOST_STATES, _MOST_STATES, _MOST_STATES)),
    )


def surveys(key: PRNGKeyArray, wiring: Wiring, drivers: Columns) -> Columns:
    """People's traits and answers, of mixed kinds, with weak and mostly straight effects."""
    dice = Dice(key)
    slots, each = wiring.slots, wiring.slots[:1]

    def answer(parents: Array, is_used: Array, traits: dict) -> Array:
        effects = parents.clip(-4, 4) + traits["bend"] * jnp.tanh(parents) ** 2
        z = standardize(dot(is_used * traits["weight"][:, 0], effects) + traits["noise"]).clip(-4, 4)
        cut, skew = traits["cut"], traits["skew"]
        scale = jnp.round(1.3 * z + cut).clip(-2, 2)
        count = jnp.floor(jnp.exp(skew * z + cut + 0.8))
        amount = jnp.exp(skew * z)
        return standardize(choose(traits["kind"], z > cut, scale, count, amount * (z > cut / 2), amount, z))

    return wiring.run(
        answer,
        noise=drivers,
        weight=dice.sign(0.65, slots) * dice.uniform(0.6, 1.5) * dice.log_uniform(0.2, 0.7, slots),
        bend=dice.chance(0.2, slots) * dice.normal(slots),
        kind=dice.pick(_ANSWERS, each),
        cut=dice.uniform(-0.9, 0.9, each),
        skew=dice.uniform(0.3, 0.9, each),
    )
