"""What happens between a system and a file. Each step does nothing unless the world has that flaw."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tttscl_jax.runtime import dot
from tttscl_jax.simulation._dice import Dice, choose
from tttscl_jax.simulation._forward import standardize

Columns = Float[Array, "d n"]
Flaws = dict[str, Array]


def recorded(dice: Dice, population: Float[Array, "d m"], rows: int, flaws: Flaws) -> tuple[Columns, Array]:
    """Some rows of a population that has at least twice as many; and the variables that they were selected on."""
    z, is_selected_on = _sampled(dice, standardize(population, 1), rows, flaws)
    z = standardize(z, 1)
    for step in (_mismeasured, _rescaled, _coarsened, _contaminated):
        z = standardize(step(dice, z, flaws), 1)
    return jnp.where(_gaps(dice, z, flaws), jnp.nan, z), is_selected_on


def _some(dice: Dice, z: Columns, flaw: Array) -> Array:
    """`[d, 1]`: the columns that a flaw touches. In half the worlds that is all of them."""
    return flaw & dice.chance(dice.uniform(0.3, 1.7), (len(z), 1))


def _sampled(dice: Dice, z: Float[Array, "d m"], rows: int, flaws: Flaws) -> tuple[Columns, Array]:
    """In their order: the first rows; those that score highest on a few of the variables; or every so many.

    Selection takes half of those that apply. Strong selection takes as few as the population allows, by a plain sum.
    """
    d, m = z.shape
    place = jnp.arange(m)
    weights = dice.chance(min(2.5 / d, 0.7), (d,)) * dice.normal((d,))
    weights = jnp.where(flaws["strong selection"], jnp.sign(weights), weights)
    blur = dice.log_uniform(0.2, 2)
    score = standardize(dot(weights, z)) + jnp.where(flaws["strong selection"], blur / 4, blur) * dice.normal((m,))
    score = jnp.where(flaws["strong selection"] | (place < 2 * rows), score, -jnp.inf)
    stride = jnp.where(flaws["long steps"], m // rows, 1)
    is_selected = flaws["selection"] | flaws["strong selection"]
    score = jnp.where(is_selected, score, -place - m * (place % stride))
    (kept,) = jnp.nonzero(score >= jnp.sort(score)[m - rows], size=rows)
    return z[:, kept], is_selected & (weights**2 > (weights**2).sum() / 8)


def _mismeasured(dice: Dice, z: Columns, flaws: Flaws) -> Columns:
    """Errors of a constant size or in proportion to the reading; and a gain per row, such as a cell's size."""
    each = (len(z), 1)
    above_floor = z - z.min(1, keepdims=True)
    proportion = above_floor / (above_floor.mean(1, keepdims=True) + 1e-6)
    size = dice.log_uniform(0.15, 0.9) * dice.uniform(dice.uniform(0, 0.8), 1, each)
    errors = size * jnp.where(dice.chance(0.25), proportion, 1) * dice.normal(z.shape)
    gain = jnp.exp(flaws["row gain"] * dice.uniform(0.05, 0.4) * dice.normal((z.shape[1],)))
    return gain * (above_floor + _some(dice, z, flaws["measurement error"]) * errors)


def _rescaled(dice: Dice, z: Columns, flaws: Flaws) -> Columns:
    """A monotone change of scale."""
    each = (len(z), 1)
    u = dice.uniform(0.5, 1.4, each) * z.clip(-5, 5)
    above_floor = z - z.min(1, keepdims=True) + dice.log_uniform(0.05, 1, each)
    scales = jnp.exp(u), jax.nn.sigmoid(2 * u), u + u**3 / 2, jnp.log(above_floor), jax.lax.erf(0.707 * z)
    scale = choose(dice.habit([0.45, 0.15, 0.12, 0.18, 0.1], each), *scales)
    return jnp.where(_some(dice, z, flaws["rescaling"]), scale, z)


def _coarsened(dice: Dice, z: Columns, flaws: Flaws) -> Columns:
    """Few digits, a short scale, yes or no, a count, a detection limit, a ceiling, or readings that drop to zero."""
    each = (len(z), 1)
    cut = dice.uniform(-0.8, 0.6, each)
    digits = jnp.round(z * dice.log_uniform(2, 10, each))
    scale = jnp.round(dice.uniform(0.8, 1.6, each) * z + cut).clip(-2, dice.among([1, 2, 4], each))
    count = jnp.floor(jnp.exp(dice.uniform(0.5, 1, each) * z.clip(-4, 4) + dice.uniform(0.3, 2, each)))
    dropped = jnp.where(dice.chance(dice.uniform(0.05, 0.3, each), z.shape), z.min(1, keepdims=True), z)
    forms = digits, scale, z > cut, count, z.clip(cut), z.clip(max=cut + 1.2), dropped
    form = choose(dice.habit([0.24, 0.22, 0.1, 0.16, 0.14, 0.08, 0.06], each), *forms)
    # A column that came out constant would have been left out of the file.
    return jnp.where(_some(dice, z, flaws["coarse values"]) & (form.std(1, keepdims=True) > 0.01), form, z)


def _contaminated(dice: Dice, z: Columns, flaws: Flaws) -> Columns:
    """Wild cells or whole wild rows; and rows that were filed twice."""
    n = z.shape[1]
    rate = dice.log_uniform(0.003, 0.04)
    is_wild = jnp.where(dice.chance(0.3), dice.chance(rate, (n,)), dice.chance(rate, z.shape))
    z += (flaws["outliers"] & is_wild) * dice.log_uniform(3, 20) * dice.normal(z.shape)
    is_repeat = flaws["repeated rows"] & dice.chance(dice.uniform(0.05, 0.5), (n,))
    return jnp.where(is_repeat, jnp.roll(z, 1, 1), z)


def _gaps(dice: Dice, z: Columns, flaws: Flaws) -> Array:
    """At random, or mostly where another column is high."""
    each = (len(z), 1)
    log_odds = dice.uniform(-3.5, -0.7) + dice.uniform(-1, 0, each) + dice.among([0, 0, 1.5]) * jnp.roll(z, 1, 0)
    return _some(dice, z, flaws["gaps"]) & dice.chance(jax.nn.sigmoid(log_odds), z.shape)
