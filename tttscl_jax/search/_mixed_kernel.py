"""A Gibbs kernel over graphs with hidden common causes, for one chain.

Each variable is a sum of effects of its parents, plus a noise. Hidden causes make the noises e correlate:

    cov(e) = diagonal + an entry for each pair with a cause of its own + loadings loadings'

Hold all but variable j fixed, and let z = cov(e without j)^-1 (e without j). Then j's likelihood is a plain
regression (Drton, Eichler and Richardson, 2009),

    y_j = its parents' effects + sum over i of cov(e_j, e_i) z_i + new noise,

in which a parent, a partner in a hidden cause and the factor are all just *terms*. A move weighs every subset of a
few terms at once, so that one hidden cause can take the place of the several edges that mimic it. The coefficients
are then set to their likeliest values, which is exact in the limit of many rows, as the BIC is.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from tttscl_jax.runtime import bounded_loop, dot, until_settled
from tttscl_jax.scoring import subset_members, whitener
from tttscl_jax.search._chains import Arrays
from tttscl_jax.search._order_kernel import choose

_WINDOW = 7  # terms that a move redraws
_HOTTEST = 4.0
_FORCED = 10.0  # nats for each loading, while hot
# Hidden causes seldom come alone: k other pairs multiply a pair's odds by 1 + k, up to this many.
_COMPANY = 4
_TRIANGLE = 2.0  # nats for a pair that closes one, since one cause then serves all three
_FLOOR = 1e-5  # of a column's variance: float32 sees no less
IMPOSSIBLE = -1e9  # finite, so that leaving such a term out is worth zero and not NaN


class MixedTarget(NamedTuple):
    """Over d variables with c candidates and c partners each. Only products of columns matter, so r may be few."""

    variables: Any  # how many take part
    rows: Any  # how many the evidence is worth
    cooling: Any  # the first sweeps, which are hot
    max_parents: Any
    values: Any  # [d, r]
    effects: Any  # [d, c, 2, r]: each candidate's line and curve
    candidates: Any  # [d, c]. Those from d on are given, and descend from nothing
    partners: Any  # [d, c]
    above: Any  # [d, d]: whether a path runs from one to another by way of variables that take no part
    # These are [d, 2 c + 1]: over the candidates, the partners and the factor.
    log_odds: Any  # of each term, beside what it adds to the Gaussian log-likelihood
    is_required: Any
    urgency: Any  # the log of how often it is in the window


def mixed_sweep(key: Array, state: Arrays, target: MixedTarget) -> tuple[Arrays, Arrays, Arrays]:
    """A move for each variable.

    The state has the `parents` [d, c], which pairs are `shared` [d, d], the `loadings` [d], the `noises` [d, r],
    and their covariance's inverse and log-determinant: `precision` and `log_volume`.
    """

    temperature = _HOTTEST ** jnp.maximum(1 - state["age"] / target.cooling, 0)
    # While it is hot, a factor acts on everything and edges keep their whole cost. Or they would starve it.
    is_tempered = (target.log_odds > 0) | (state["loadings"] == 0).all()
    log_odds = jnp.where(is_tempered, target.log_odds / temperature, target.log_odds)
    log_odds = log_odds.at[:, -1].add(jnp.where(temperature > 1, _FORCED, 0))
    warm = target._replace(rows=target.rows / temperature, log_odds=log_odds)
    state = state | {"age": state["age"] + 1}

    def move(j: Array, state: Arrays) -> Arrays:
        uniforms = jax.random.uniform(jax.random.fold_in(key, j), (2 * target.partners.shape[1] + 2,), minval=1e-7)
        return state | _move(uniforms, j, state, warm)

    state = bounded_loop(lambda j, _: j < target.variables, move, state, len(target.values))
    terms = jax.vmap(_terms, (0, None, None))(jnp.arange(len(target.values)), state, target)
    c = target.partners.shape[1]
    log_prior = jnp.where(terms, target.log_odds, 0) * np.repeat([1, 0.5, 1], [c, c, 1])  # a pair has two ends
    misfit = (dot(state["precision"], state["noises"]) * state["noises"]).sum()
    log_density = log_prior.sum() - target.rows / 2 * (state["log_volume"] + misfit)
    # The largest share of any variable's noise that the factor accounts for.
    likeness = (state["loadings"] ** 2 / ((state["noises"] ** 2).sum(1) + _FLOOR)).max()
    return state, {"terms": terms, "log_density": log_density, "likeness": likeness}, {}


def _terms(j: Array, state: Arrays, target: MixedTarget) -> Bool[Array, " t"]:
    return jnp.concatenate(
        [state["parents"][j], state["shared"][j, target.partners[j]], state["loadings"][j, None] != 0]
    )


def _move(uniforms: Array, j: Array, state: Arrays, target: MixedTarget) -> Arrays:
    d, c = target.partners.shape
    is_j = jnp.arange(d) == j
    column = state["precision"][j]
    others = jnp.where(is_j | is_j[:, None], 0, state["precision"] - column[:, None] * column / column[j])
    # Row t of this turns the noises into the column of the t-th term after the parents.
    mixtures = dot(jnp.concatenate([jnp.eye(d)[target.partners[j]], state["loadings"][None]]), others)
    proxies = dot(mixtures, state["noises"])

    columns = jnp.concatenate([target.effects[j].reshape(2 * c, -1), proxies, target.values[j, None]])
    gram = dot(columns, columns.T)
    scale = jax.lax.rsqrt(jnp.diag(gram) + 1e-20)
    # Every term gets two columns. A hidden cause's second is empty, as is a straight effect's.
    place = np.r_[: 2 * c, 2 * c + np.arange(2 * c + 3) // 2]
    keep = np.r_[np.ones(2 * c), np.arange(2 * c + 3) % 2 == 0].astype(np.float32) * scale[place]
    gram = gram[place][:, place] * keep * keep[:, None] + _FLOOR * jnp.eye(len(place))

    is_open = jnp.append(~_descends(j, state["parents"], target), np.ones(c + 1, bool))
    is_open = is_open.at[-1].set((state["loadings"] * ~is_j != 0).any())
    elsewhere = state["shared"] & ~is_j & ~is_j[:, None]
    closes_triangle = (elsewhere[target.partners[j]] & state["shared"][j]).any(1)
    company = jnp.log1p(jnp.minimum(elsewhere.sum() / 2, _COMPANY)) + _TRIANGLE * closes_triangle
    log_odds = jnp.where(is_open, target.log_odds[j].at[c:-1].add(company), IMPOSSIBLE)
    terms = _redraw(uniforms, gram, _terms(j, state, target), log_odds, j, target)

    factor, projections = _project(gram, terms)
    coefficients = dot(projections[:, -1], factor) * keep[:-1] / keep[-1]
    noise = target.values[j] - dot(coefficients[: 2 * c], columns[: 2 * c])
    covariances = coefficients[2 * c :: 2]
    variance = ((noise - dot(covariances, proxies)) ** 2).sum() + _FLOOR
    # The row that turns the noises into j's new noise, which is independent of the others.
    whitening = is_j - dot(covariances, mixtures)
    shared = ((target.partners[j][:, None] == jnp.arange(d)) & terms[c:-1, None]).any(0)
    return {
        "parents": state["parents"].at[j].set(terms[:c]),
        "shared": jnp.where(is_j, shared[:, None], jnp.where(is_j[:, None], shared, state["shared"])),
        "loadings": jnp.where(is_j, covariances[-1], state["loadings"]),
        "noises": state["noises"].at[j].set(noise),
        "precision": others + whitening[:, None] * whitening / variance,
        "log_volume": state["log_volume"] + jnp.log(variance * column[j]),
    }


def _redraw(uniforms: Array, gram: Array, terms: Array, log_odds: Array, j: Array, target: MixedTarget) -> Array:
    """The terms in a random window, given those outside it. The window does not depend on the state."""
    c = target.partners.shape[1]
    size = min(_WINDOW, len(terms))
    # A variable's two roles, as a parent and as a partner, draw the same luck, so that they can change places.
    is_twin = target.candidates[j, :, None] == target.partners[j]
    luck = uniforms[:-1].at[:c].set(jnp.where(is_twin.any(1), uniforms[c + is_twin.argmax(1)], uniforms[:c]))
    window = jax.lax.top_k(target.urgency[j] - jnp.log(-jnp.log(luck)), size)[1]
    outside = terms.at[window].set(False, unique_indices=True)

    _, projections = _project(gram, outside)
    kept = jnp.append((2 * window[:, None] + np.arange(2)).ravel(), len(gram) - 1)
    left = gram[kept][:, kept] - dot(projections[:, kept].T, projections[:, kept])
    members = subset_members(size)
    log_weights = -target.rows / 2 * jnp.log(_unexplained(left)) + (members * log_odds[window]).sum(1)
    parents = outside[:c].sum() + (members & (window < c)).sum(1)
    is_valid = (parents <= target.max_parents) & (members | ~target.is_required[j, window]).all(1)
    log_weights = jnp.where(is_valid, log_weights, -jnp.inf)
    chosen = choose(uniforms[-1], jnp.exp(log_weights - log_weights.max()))
    return outside.at[window].set(jnp.asarray(members)[chosen], unique_indices=True)


def _project(gram: Float[Array, "p p"], terms: Array) -> tuple[Array, Array]:
    """A whitener of the terms' columns, and every column's projections on them once whitened."""
    is_used = jnp.repeat(terms, 2)
    factor, _ = whitener(jnp.where(is_used & is_used[:, None], gram[:-1, :-1], jnp.eye(len(is_used))))
    factor *= is_used
    return factor, dot(factor, gram[:-1])


def _unexplained(gram: Float[Array, "p p"]) -> Float[Array, " s"]:
    """The last column's variance given each subset of the pairs of columns before it."""

    def eliminate(matrices: Array) -> Array:
        return matrices[1:, 1:] - matrices[1:, :1] * matrices[:1, 1:] / jnp.maximum(matrices[0, 0], _FLOOR)

    matrices = gram[..., None]
    while len(matrices) > 1:
        matrices = jnp.concatenate([matrices[2:, 2:], eliminate(eliminate(matrices))], -1)
    return jnp.maximum(matrices[0, 0], _FLOOR)


def _descends(j: Array, parents: Bool[Array, "d c"], target: MixedTarget) -> Bool[Array, " c"]:
    """Whether each of j's candidates descends from it, and so would close a cycle."""
    d = len(parents)

    def among(seen: Array, variables: Array) -> Array:
        return seen.at[variables].get(mode="fill", fill_value=False)

    def descend(seen: Array) -> Array:
        return seen | (parents & among(seen, target.candidates)).any(1) | (target.above & seen[:, None]).any(0)

    return among(until_settled(descend, jnp.arange(d) == j, d - 1)[0], target.candidates[j])
