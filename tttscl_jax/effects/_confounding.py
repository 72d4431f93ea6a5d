"""How far hidden causes bias each slope, in each of many graphs. It runs on the host.

Under the additive model, a variable's noise is e_j = loadings_j . h + its own, where the causes h are standard normal.
Given the other noises, h has a mean and a covariance V, and

    y_j = b . parents + loadings_j . mean + normal(own_j + loadings_j' V loadings_j)

is a plain regression. Drawing b and the loadings from it together is a Gibbs step (Silva and Ghahramani, 2009).
Where the data cannot tell an edge from a hidden cause, the two regressors coincide, and the prior shares the effect.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from tttscl_jax.scoring import Additive

_CANDIDATES = 12  # each variable's commonest parents over the graphs
_SWEEPS = 24
_SLOPE_VARIANCE = 0.5
_LOADING_VARIANCE = 0.5  # in units of what the parents leave
_LEAST_OWN = 0.1  # of a variable's noise, the share that no hidden cause may take


class _Child(NamedTuple):
    candidates: np.ndarray  # [c]
    y: np.ndarray  # [r]
    design: np.ndarray  # [2c, r]: each candidate's line and curve
    is_used: np.ndarray  # [m, 2c]


class _State(NamedTuple):
    """Of m chains, one for each graph. It is updated in place."""

    noises: np.ndarray  # [m, d, r]
    loadings: np.ndarray  # [m, k, d]
    own: np.ndarray  # [m, d]: the variances that no hidden cause explains


def slope_biases(
    rng: np.random.Generator, additive: Additive, dags: Bool[np.ndarray, "m v v"], reach: Bool[np.ndarray, "m k d"]
) -> Float[np.ndarray, "m v d"]:
    """What a regression on its parents adds to each slope, for one draw of each graph's loadings."""
    biases = np.zeros((*dags.shape[:2], reach.shape[-1]), np.float32)
    touched = np.flatnonzero(reach.any((0, 1)))
    reach = reach[..., touched]
    children = _children(additive, dags, touched)
    n = additive.rows
    plain = np.stack([child.y - _slopes(child, slice(None), child.y, n) @ child.design for child in children], 1)
    variances = (plain**2).sum(-1) + 1e-5
    state = _start(np.stack([child.y for child in children]), plain, reach)
    for _ in range(_SWEEPS):
        for j, child in enumerate(children):
            (chains,) = np.nonzero(reach[..., j].any(1))
            shift = _step(rng, state, chains, j, child, reach[chains, :, j], variances[chains, j], n)
            biases[chains[:, None], child.candidates, touched[j]] = shift[:, ::2]
    return biases


def _children(additive: Additive, dags: np.ndarray, touched: Int[np.ndarray, " t"]) -> list[_Child]:
    """In as few rows as have the same products."""
    parts = []
    for j in touched.tolist():
        shares = dags[:, :, j].mean(0)
        ranked = np.argsort(np.where(np.arange(len(shares)) == j, 1, -shares), kind="stable")
        candidates = ranked[: np.clip(np.count_nonzero(shares), 1, _CANDIDATES)]
        columns = additive.effects_on(j, candidates, shares[candidates] > 0.5).columns
        parts.append(
            (candidates, np.r_[additive.values[j, None], columns.reshape(2 * len(candidates), -1)].astype(float))
        )
    every = np.concatenate([columns for _, columns in parts])
    variances, axes = np.linalg.eigh(every @ every.T)
    is_kept = variances > 1e-9
    shorter = np.split(axes[:, is_kept] * np.sqrt(variances[is_kept]), np.cumsum([len(c) for _, c in parts])[:-1])
    return [
        _Child(candidates, columns[0], columns[1:], np.repeat(dags[:, candidates, j], 2, 1))
        for j, (candidates, _), columns in zip(touched, parts, shorter, strict=True)
    ]


def _start(y: Float[np.ndarray, "d r"], plain: Float[np.ndarray, "m d r"], reach: Bool[np.ndarray, "m k d"]) -> _State:
    """Parents that were fitted alone have taken some of a factor's effect, so half is given back."""
    is_wide = (reach & (reach.sum(-1, keepdims=True) > 2)).any(1)
    noises = plain + is_wide[..., None] * (y - plain) / 2
    products = noises @ noises.mT
    variances = np.diagonal(products, axis1=1, axis2=2) + 1e-5
    # A few steps of the power method give each cause's loadings their signs.
    axes = reach * (reach.cumsum(-1) == 1) / np.sqrt(variances)[:, None]
    for _ in range(4):
        axes = np.sign(axes @ products) * reach / np.sqrt(variances)[:, None]
    loadings = axes * (variances / np.sqrt(2 * np.maximum(reach.sum(1), 1)))[:, None]
    return _State(noises, loadings, variances - (loadings**2).sum(1))


def _step(
    rng: np.random.Generator,
    state: _State,
    chains: np.ndarray,
    j: int,
    child: _Child,
    acts: Bool[np.ndarray, "m k"],
    variances: Float[np.ndarray, " m"],
    n: int,
) -> Float[np.ndarray, "m p"]:
    """Redraws one variable's slopes and loadings in the `chains`. Returns the bias that those loadings imply."""
    others = state.loadings[chains]
    others[..., j] = 0
    pull = others / state.own[chains, None]
    spread = np.linalg.inv(np.eye(acts.shape[1]) + pull @ others.mT)
    means = (spread @ pull * acts[..., None]) @ state.noises[chains]

    design = np.concatenate([child.design * child.is_used[chains, :, None], means], 1)
    p = len(child.design)
    precision = np.c_[np.full((len(chains), p), 1 / _SLOPE_VARIANCE), np.ones(acts.shape) / variances[:, None]]
    precision[:, p:] /= _LOADING_VARIANCE
    noise = state.own[chains, j] + _quadratic(state.loadings[chains, :, j], spread)
    gram = design @ design.mT + (noise[:, None] / n * precision)[..., None] * np.eye(design.shape[1])
    jitter = np.linalg.cholesky(gram) @ rng.standard_normal((*design.shape[:2], 1)) * np.sqrt(noise / n)[:, None, None]
    drawn = np.linalg.solve(gram, (design @ child.y)[..., None] + jitter)
    left = ((child.y - (drawn.mT @ design)[:, 0]) ** 2).sum(1) + 1e-6

    # The loadings cannot claim more of the noise than there is.
    loadings = drawn[:, p:, 0] * acts
    loadings *= np.sqrt(np.minimum((1 - _LEAST_OWN) * left / (_quadratic(loadings, spread) + 1e-12), 1))[:, None]
    excess = ((drawn[:, p:, 0] * acts - loadings)[:, None] @ means)[:, 0]
    slopes = drawn[:, :p, 0] * child.is_used[chains] + _slopes(child, chains, excess, n)
    state.noises[chains, j] = child.y - slopes @ child.design
    state.loadings[chains, :, j] = loadings
    state.own[chains, j] = np.maximum(left - _quadratic(loadings, spread), _LEAST_OWN * left)
    return _slopes(child, chains, (loadings[:, None] @ means)[:, 0], n)


def _slopes(child: _Child, chains: np.ndarray | slice, y: np.ndarray, n: int) -> Float[np.ndarray, "m p"]:
    """Of y on each chain's parents, by least squares."""
    is_used = child.is_used[chains]
    gram = child.design @ child.design.T * (is_used[:, None] & is_used[..., None]) + 1e-3 / n * np.eye(is_used.shape[1])
    return np.linalg.solve(gram, (y @ child.design.T * is_used)[..., None])[..., 0]


def _quadratic(vectors: Float[np.ndarray, "m k"], matrices: Float[np.ndarray, "m k k"]) -> Float[np.ndarray, " m"]:
    return np.einsum("ma,mab,mb->m", vectors, matrices, vectors)
