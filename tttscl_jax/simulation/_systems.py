"""How the variables of a broad world act on each other, where they are quantities that vary freely.

Each system is `(key, wiring, noise) -> columns`, with the variables in causal order.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from tttscl_jax.runtime import dot
from tttscl_jax.simulation._dice import Dice, choose
from tttscl_jax.simulation._forward import forward_sample, standardize
from tttscl_jax.simulation._random_mechanisms import MECHANISMS
from tttscl_jax.simulation._wiring import Columns, Wiring, assigned

_CURVES = (0.3, 0.24, 0.17, 0.11, 0.08, 0.05, 0.05)  # straight, saturating, threshold, growing, cubic, hump, wave
_COMBINATIONS = (0.72, 0.12, 0.08, 0.08)  # a sum, one cause scaling the rest, a bottleneck, a set point
_SPREADS = (0.7, 0.18, 0.12)  # constant, growing with the signal, set by one parent
_OUTCOMES = (0.8, 0.08, 0.06, 0.06)  # as it is, through a saturating response, through a skewing one, in steps


def responses(key: PRNGKeyArray, wiring: Wiring, drivers: Columns, is_instrument: Array) -> Columns:
    """Curves of the parents, combined in one of several ways, with noise.

    An instrument has little noise, and effects that differ in size by orders of magnitude.
    """
    dice = Dice(key)
    slots, each = wiring.slots, wiring.slots[:1]
    is_plain = dice.chance(0.4)  # gentle curves, added up
    curves = dice.habit(_CURVES, slots)
    unevenness = jnp.where(is_instrument, dice.uniform(2, 20), dice.uniform(1.3, 3.5))
    noise = jnp.where(is_instrument, dice.log_uniform(0.03, 0.4), dice.log_uniform(0.3, 1.7))
    return wiring.run(
        _respond,
        noise=drivers,
        curve=jnp.where(is_plain & (curves > 4), 0, curves),
        bend=dice.uniform(0.3, dice.uniform(0.6, 2), slots),
        centre=dice.uniform(-1, 1, slots),
        weight=dice.sign(dice.among([0.5, 0.5, 0.8, 1.0]), slots) * dice.log_uniform(1 / unevenness, 1, slots),
        combination=dice.habit(_COMBINATIONS, each) * ~is_plain,
        spread=dice.habit(_SPREADS, each) * ~is_plain,
        outcome=dice.habit(_OUTCOMES, each) * ~is_plain,
        degree=dice.uniform(0.3, 1, (*each, 4)),
        size=noise * jnp.exp(dice.uniform(0.1, 0.6) * dice.normal(each)),
        # Either each cause adds to the signal, or the noise keeps its share however many there are.
        dilution=jnp.full(each, dice.among([0.0, 0.5])),
    )


def _respond(parents: Float[Array, "k n"], is_used: Array, traits: dict) -> Array:
    u = traits["bend"] * (parents.clip(-5, 5) - traits["centre"])
    growth = jnp.exp(0.7 * u.clip(-3, 3))
    hinge = u + jnp.sqrt(u**2 + 0.3)
    shapes = parents, jnp.tanh(u), hinge, growth, u + 0.2 * u**3, jnp.sqrt(1 + u**2), jnp.sin(1.5 * u)
    effects = traits["weight"] * is_used[:, None] * standardize(choose(traits["curve"], *shapes), 1)
    degree = traits["degree"]

    total, first = effects.sum(0), effects[0]
    others = total - first
    scaled = first + others * (1 + degree[0] * jnp.tanh(parents[0])) + degree[0] * first * others
    bottleneck = jnp.where(is_used[:, None] > 0, effects, 9).min(0)
    # A controller works against the disturbance that it senses, so the two paths nearly cancel.
    regulated = others - (0.6 + 0.4 * degree[0]) * (others * parents[0]).mean() * parents[0] + 0.3 * first
    signal = standardize(choose(traits["combination"] * (is_used.sum() > 1), total, scaled, bottleneck, regulated))

    spread = jnp.exp(degree[1] * choose(traits["spread"], 0, jnp.tanh(0.7 * signal), jnp.tanh(u[0]) * is_used[0]))
    size = traits["size"] / is_used.sum().clip(1) ** traits["dilution"]
    y = standardize(signal + size * spread * traits["noise"])

    shifted = y + 2 * degree[3] - 1.3
    steps = jnp.round(2 * degree[2] * shifted).clip(-1, 2) + 1e-4 * y  # never quite constant
    outcome = choose(
        traits["outcome"] * (is_used[0] > 0),
        y,
        jnp.tanh(degree[2] * shifted),
        jnp.exp(degree[2] * y.clip(-4, 4)),
        steps,
    )
    return standardize(outcome)


def flows(key: PRNGKeyArray, wiring: Wiring, drivers: Columns) -> Columns:
    """Positive amounts that add up, as water, traffic or money do: most of each inflow, and a local source."""
    dice = Dice(key)
    each = wiring.slots[:1]

    def collect(parents: Array, is_used: Array, traits: dict) -> Array:
        inflow = dot(is_used * traits["kept"][:, 0], parents)
        local = traits["source"] * jnp.where(is_used[0], traits["gain"], 1)
        local *= jnp.exp(traits["variability"] * traits["noise"].clip(-4, 3.5))
        # What arrives varies too, and the largest amounts spill over.
        arrived = inflow * jnp.exp(traits["loss"] * traits["slip"])
        return arrived / (1 + traits["spill"] * arrived / (inflow.mean() + 1e-6)) + local

    return wiring.run(
        collect,
        noise=drivers,
        slip=dice.normal(drivers.shape),
        kept=dice.uniform(0.6, 1, wiring.slots),
        source=jnp.exp(dice.uniform(0.1, 0.8) * dice.normal(each)),
        gain=dice.log_uniform(0.25, 1.5) * dice.log_uniform(0.5, 2, each),
        variability=dice.uniform(0.2, 0.8) * dice.uniform(0.75, 1.3, each),
        loss=dice.uniform(0, 0.15) * dice.uniform(0.3, 1.3, each),
        spill=dice.among([0.0, 0.0, 0.1]) * dice.uniform(0, 2, each),
    )


def kinetics(key: PRNGKeyArray, wiring: Wiring, drivers: Columns) -> Columns:
    """Steady concentrations, where each cause activates or represses along a Hill curve."""
    dice = Dice(key)
    slots, each = wiring.slots, wiring.slots[:1]

    def settle(parents: Array, is_used: Array, traits: dict) -> Array:
        logs = jnp.log(parents + 1e-4)
        bound = jax.nn.sigmoid(traits["steepness"] * (logs - logs.mean(1, keepdims=True) - traits["half"]))
        together = jnp.where(is_used[:, None] > 0, 0.1 + bound, 1).prod(0)
        rate = jnp.where(traits["needs_all"], together, dot(is_used, bound * traits["weight"]))
        level = traits["leak"] + rate / (rate.mean() + 1e-6)
        noise = traits["noise"].clip(-4, 4)
        # Noise grows with the level: in proportion to it, or to its root, as a count's does.
        noisy = jnp.where(
            traits["is_proportional"],
            level * jnp.exp(traits["size"] * noise),
            jnp.abs(level + traits["size"] * jnp.sqrt(level) * noise),
        )
        root = jnp.where(traits["is_bounded"], (noise + 1.8).clip(0.02), jnp.exp(traits["range"] * noise))
        return jnp.where(is_used[0], noisy, root)

    return wiring.run(
        settle,
        noise=drivers,
        steepness=dice.sign(dice.uniform(0.5, 1), slots) * dice.log_uniform(1, dice.uniform(1.5, 5), slots),
        half=dice.uniform(-0.7, 0.9, slots),
        weight=dice.uniform(0.4, 1, slots),
        needs_all=dice.chance(dice.uniform(), each),
        leak=dice.uniform(0, 0.4, each),
        size=dice.log_uniform(0.04, 0.6) * dice.log_uniform(0.6, 1.6, each),
        is_proportional=jnp.full(each, dice.chance(0.6)),
        is_bounded=jnp.full(each, dice.chance(0.5)),
        range=dice.uniform(0.4, 1.1, each),
    )


def formulas(key: PRNGKeyArray, wiring: Wiring, drivers: Columns) -> Columns:
    """Positive amounts. Some are computed from others, as sums, products or ratios, and the rest are power laws."""
    dice = Dice(key)
    slots, each = wiring.slots, wiring.slots[:1]

    def compute(parents: Array, is_used: Array, traits: dict) -> Array:
        logs = jnp.log(parents + 1e-6) * is_used[:, None]
        total = dot(is_used * traits["share"][:, 0], parents)
        ratio = jnp.exp(2 * logs[0] - logs.sum(0))
        formula = choose(traits["formula"], total, jnp.exp(logs.sum(0)), ratio)
        noise = traits["noise"].clip(-4, 4)
        law = jnp.exp((traits["power"] * logs).sum(0) + traits["size"] * noise)
        is_computed = traits["is_computed"] & (is_used.sum() > 1)
        value = jnp.where(is_computed, formula * jnp.exp(traits["rounding"] * noise), law)
        return (value / jnp.exp(jnp.log(value).mean())).clip(0.01, 100)

    return wiring.run(
        compute,
        noise=drivers,
        is_computed=dice.chance(dice.uniform(0.3, 0.8), each),
        formula=dice.habit([0.5, 0.25, 0.25], each),
        share=dice.log_uniform(0.3, 1, slots),
        power=dice.sign(0.75, slots) * dice.uniform(0.3, 0.9, slots),
        size=dice.uniform(0.15, 0.5) * dice.uniform(0.6, 1.4, each),
        rounding=dice.log_uniform(0.002, 0.05, each),
    )


def textbook(key: PRNGKeyArray, wiring: Wiring, drivers: Columns) -> Columns:
    """One of the mechanisms of `simulate`, which the literature's benchmarks use."""
    which = jax.random.randint(key, (), 0, len(MECHANISMS))

    def assign(child: Array, columns: Array) -> Array:
        own = jax.random.fold_in(key, child), columns, wiring.edges[:, child], drivers[child]
        return assigned(jax.lax.switch(which, list(MECHANISMS.values()), *own), wiring.is_set[child])

    return forward_sample(jnp.arange(len(drivers)), assign, drivers.shape[1]).T
