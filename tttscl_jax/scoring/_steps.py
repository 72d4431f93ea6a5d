"""An ordered variable whose values repeat: a scale, a count, or a measurement that is censored or mostly zero.

A density would gain without bound on such ties. So the variable is a staircase over a continuous, unseen one, and a
row's likelihood is the probability of its step (McKelvey and Zavoina, 1975; with one tied value, Tobin, 1958):

    p(step | parents) = F((upper cut - mean) / scale) - F((lower cut - mean) / scale)

In view 0 the cuts lie midway between the steps' values, as rounding or censoring leaves them. In view 1 they are
the normal quantiles of the steps' shares, which fits any marginal. The outer steps are open.

A count's view 0 is on the scale of square roots, since a Poisson count with mean m has, very nearly,

    p(count <= k) = Phi(2 sqrt(k + 3/4) - 2 sqrt(m))    (Molenaar, 1970),

and the free scale then allows for more spread than Poisson's, or less.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array, Float, Int

from tttscl_jax.runtime import cell_of, pad_to
from tttscl_jax.scoring._reach import AGREEING_ROWS

STEPS = 64  # the most. Rarer values share a step with their neighbours
_QUANTILES = 5  # that stand for each step's values
_LEAST_ROWS = 4  # in a step. Results store the steps, which must not give one row's value away
_SCALE_POINTS = 11  # on a scale of up to this many, each point has a step however rare it is
OPEN = 1e4  # a cut that nothing passes


class Steps(NamedTuple):
    count: Any  # zero for a variable of another kind
    values: Any  # [STEPS, quantiles], from each step's least to its greatest
    grid: Any  # the spacing of the values, if they lie on a grid, or zero
    is_count: Any
    origin: Any  # of a count's square roots, in view 0
    cuts: Any  # [2, STEPS + 1], in each view
    scores: Any  # [STEPS]: the mean of a standard normal within each step of view 1


def no_steps() -> Steps:
    cuts = np.full((2, STEPS + 1), OPEN)
    cuts[:, 0] = -OPEN
    return Steps(
        np.int32(0), np.zeros((STEPS, _QUANTILES)), np.float64(0), np.False_, np.float64(0), cuts, np.zeros(STEPS)
    )


def fit_steps(x: Float[np.ndarray, " n"], mean: float, scale: float, zero: float) -> Steps:
    """On the host, from the values that were observed. `zero` is where a count's zero lies among them, or NaN."""
    distinct, counts = np.unique(x.astype(float), return_counts=True)
    grid = _grid(distinct, counts)
    is_first = _first_of_each_step(counts, is_scale=bool(np.ptp(distinct) < _SCALE_POINTS * grid))
    starts = np.append(0, counts.cumsum())[np.append(is_first, True)]
    values = _step_values(np.repeat(distinct, counts), starts, grid)

    midpoints = ((values[:-1, -1] + values[1:, 0]) / 2 - mean) / scale
    origin = (min(zero, values[0, 0]) - np.diff(distinct).min(initial=scale) / 4 - mean) / scale
    midpoints = midpoints if np.isnan(zero) else np.sqrt(midpoints - origin)
    quantiles = scipy.special.ndtri(starts / len(x))
    cuts = np.stack([np.concatenate([[-OPEN], midpoints, [OPEN]]), np.clip(quantiles, -OPEN, OPEN)])
    scores = -np.diff(np.exp(-(quantiles**2) / 2)) / np.sqrt(2 * np.pi) * len(x) / np.diff(starts)

    spare = (0, STEPS - len(values))
    return Steps(
        count=np.int32(len(values)),
        values=np.pad(values, (spare, (0, 0)), "edge"),
        grid=np.float64(grid),
        is_count=~np.isnan(zero),
        origin=np.nan_to_num(origin),
        cuts=pad_to(cuts, STEPS + 1, fill=OPEN),
        scores=np.pad(scores, spare, "edge"),
    )


def _grid(distinct: np.ndarray, counts: np.ndarray) -> float:
    """The values' spacing if they lie on a grid, or zero. A value at its column's reach need not."""
    is_inner = (counts.cumsum() >= AGREEING_ROWS) & (counts[::-1].cumsum()[::-1] >= AGREEING_ROWS)
    spacings = np.diff(distinct[is_inner] if is_inner.sum() > 1 else distinct)
    multiples = spacings / spacings.min(initial=np.inf)
    is_on_grid = len(spacings) and np.abs(multiples - multiples.round()).max() < 0.01
    return float(spacings.sum() / multiples.round().sum()) if is_on_grid else 0.0


def _first_of_each_step(counts: np.ndarray, *, is_scale: bool) -> np.ndarray:
    """Which distinct values start a step. A common value has one to itself, and the rest share theirs evenly."""
    is_first = np.ones(len(counts), bool)
    wanted = STEPS
    while is_first.sum() > STEPS:
        wanted -= 4
        size = counts.sum() / wanted
        for _ in range(10):  # a common value fills just one step, which leaves more for the others
            size = max(np.minimum(counts, size).sum() / wanted, _LEAST_ROWS)
        filled = np.minimum(counts, size)
        is_first = (np.diff((filled.cumsum() - filled) // size, prepend=-1) > 0) | (counts >= size)
    while not is_scale and is_first.sum() > 2:
        sizes = np.add.reduceat(counts, np.flatnonzero(is_first))
        if sizes.min() >= _LEAST_ROWS:
            break
        # The smallest step joins its smaller neighbour.
        k = sizes.argmin()
        before, _, after = np.r_[np.inf, sizes, np.inf][k : k + 3]
        is_first[np.flatnonzero(is_first)[k + (after < before)]] = False
    return is_first


def _step_values(ordered: np.ndarray, starts: np.ndarray, grid: float) -> Float[np.ndarray, "steps quantiles"]:
    """Evenly spaced about each step's mean, as widely as its values spread, and short of the neighbouring steps."""
    steps = np.split(ordered, starts[1:-1])
    values = np.empty((len(steps), _QUANTILES))
    for k, own in enumerate(steps):
        mean = own[0] + (own - own[0]).mean()
        half_width = min(np.sqrt(3) * own.std(), 0.9 * (mean - own[0]), 0.9 * (own[-1] - mean))
        values[k] = mean + half_width * np.linspace(-1, 1, _QUANTILES)
    anchor = ordered[len(ordered) // 2]
    return anchor + np.round((values - anchor) / grid) * grid if grid else values


def step_of(steps: Steps, x: Float[Array, " n"]) -> Int[Array, " n"]:
    """The nearest step."""
    midpoints = (steps.values[:-1, -1] + steps.values[1:, 0]) / 2
    return jnp.minimum(cell_of(midpoints, x), jnp.maximum(steps.count - 1, 0))


def normal_scores(steps: Steps, x: Float[Array, " n"]) -> Float[Array, " n"]:
    """The values in view 1: straight between the steps' medians, so that a value between two steps has a score too."""
    medians = steps.values[:, _QUANTILES // 2]
    cell = jnp.minimum(cell_of(medians[1:], x), jnp.maximum(steps.count - 2, 0))
    width = medians[cell + 1] - medians[cell]
    share = jnp.clip((x - medians[cell]) / jnp.where(width > 0, width, 1), 0, 1)
    return steps.scores[cell] + share * (steps.scores[cell + 1] - steps.scores[cell])


def is_piled(steps: Steps) -> Array:
    """Whether the lowest step has more rows than the next, without which few can have strayed to it."""
    lowest, both = jax.scipy.special.ndtr(steps.cuts[1, 1:3])
    return lowest > both - lowest


def step_values(steps: Steps, view: Array, z: Float[Array, " n"], uniform: Float[Array, " n"]) -> Float[Array, " n"]:
    """The values that the unseen `z` shows as. `uniform` chooses among those that share a step."""
    step = cell_of(steps.cuts[view, 1:-1], z)
    cell, share = jnp.divmod(uniform * (_QUANTILES - 1), 1)
    below = steps.values[step, cell.astype(int)]
    rise = share * (steps.values[step, cell.astype(int) + 1] - below)
    on_grid = jnp.round(rise / jnp.maximum(steps.grid, 1e-12)) * steps.grid
    return below + jnp.where(steps.grid > 0, on_grid, rise)
