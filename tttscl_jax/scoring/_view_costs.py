"""What a family pays for its second view, in which the child and its parents are all warped.

The charge is for the child's warp, since a parent's is only conditioned on. So a child that needs none gives back what
its warp gained by chance, and may then read warped parents for little.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr, xlogy
from jaxtyping import Array, Float

from tttscl_jax.scoring._steps import STEPS, Steps

WARP_COST = 10.0  # nats: about the BIC of the three or four curves that a warp really uses
_CUT_COST = 0.75  # each cut that is placed by the data gains half a nat by chance, and Akaike would charge a whole one
_CHOICE_COST = 3.0  # for the warped parents alone


def view_costs(
    variances: Float[Array, "v d"], log_jacobian: Float[Array, "v d"], rows: Float[Array, " d"], steps: Steps | None
) -> Float[Array, "v d"]:
    """In nats, from each variable's variance and log-Jacobian in each view."""
    if len(variances) == 1:
        return jnp.zeros_like(variances)
    plain, warped = log_jacobian - rows / 2 * jnp.log(variances + 1e-12)
    gains, most = warped - plain, jnp.full_like(rows, WARP_COST)
    if steps is not None:
        gains = jnp.where(steps.count > 0, rows * jax.vmap(_gain_per_row)(steps), gains)
        most = jnp.maximum(most, _CUT_COST * steps.count)
    return jnp.stack([jnp.zeros_like(gains), jnp.clip(gains + _CHOICE_COST, _CHOICE_COST, most)])


def _gain_per_row(steps: Steps) -> Float[Array, ""]:
    """Of the steps' own shares over those of a rounded normal, which is the line through their probit plot."""
    cuts, quantiles = steps.cuts
    is_inner = (np.arange(STEPS + 1) > 0) & (np.arange(STEPS + 1) < steps.count)
    weights = is_inner * jnp.exp(-(quantiles**2) / 2)
    weights /= weights.sum() + 1e-12
    centred = cuts - (weights * cuts).sum()
    slope = (weights * centred * quantiles).sum() / ((weights * centred**2).sum() + 1e-12)
    line = jnp.where(is_inner, (weights * quantiles).sum() + slope * centred, quantiles)
    shares, rounded = jnp.diff(ndtr(jnp.stack([quantiles, line]))).clip(1e-9)
    return xlogy(shares, shares / rounded).sum()
