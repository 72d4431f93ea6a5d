"""The statistics that the pre-trained network reads. Stored networks rely on their values and their order.

None depends on the order of the rows, or on a variable's units, origin or sign.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from tttscl_jax.models._inputs import Inputs
from tttscl_jax.runtime import chunked_map, dot
from tttscl_jax.scoring import squash, whitener

SURVEY_ROWS = 512  # the most that it reads at once
SURVEY_STATISTICS = 64
_QUANTILES = 16
_WAVES = 5
_RIDGE = 1e-4
_PAIRS_AT_ONCE = 400  # each holds a residual per row

Columns = Float[Array, "d n"]
Shares = Float[Array, " n"]  # each row's weight in a mean: 1 / n, or zero on padding


def survey(x: Float[ArrayLike, "n d"], attended_rows: int = 0) -> Inputs:
    """A table as `BroadAVICI` reads it. A pure function.

    `pairs[i, j]` describes i as a cause of j, and `pairs[i, i]` the variable itself.

    Args:
      x: `[rows, d]`, with NaN for a gap or for padding. The network is trained on up to 512 rows.
      attended_rows: how many of the first rows to keep in `cells`. The tiny network reads none.
    """
    x = jnp.asarray(x, float)
    is_known = ~jnp.isnan(x.T)
    is_row, is_variable = is_known.any(0), is_known.any(1)
    n, d = is_row.sum(), len(is_known)
    shares = is_row / n
    own_shares = is_known / is_known.sum(1, keepdims=True).clip(1)

    z = _standardize(jnp.nan_to_num(x.T), own_shares)
    z *= jnp.where(_mean(squash(z) ** 3, own_shares) < 0, -1, 1)  # the long tail is on the right
    ranks, marginals = jax.lax.map(lambda column: _marginal(*column), (z, is_known))
    scores = jax.lax.erf_inv(2 * ranks - 1)

    # Values show the shapes of noise. Normal scores do not change with a sensor's scale, and ignore wild values.
    views = _standardize(jnp.stack([z, scores]), shares)
    pairs, variables = jax.lax.map(lambda view: _view(view, ranks, shares), views)
    sizes = jnp.stack([jnp.log(n / 256), jnp.log(is_variable.sum().clip(max=32) / 8)])
    gaps = 4 * (1 - is_known.sum(1, keepdims=True) / n)
    variables = jnp.concatenate([*variables, marginals, gaps, jnp.broadcast_to(sizes, (d, 2))], -1)
    variables = jnp.pad(variables, ((0, 0), (0, SURVEY_STATISTICS - variables.shape[1])))
    statistics = jnp.where(jnp.eye(d, dtype=bool)[..., None], variables, jnp.concatenate(list(pairs), -1))
    statistics *= (is_variable & is_variable[:, None])[..., None]

    attended = squash(z.T[:attended_rows])
    return Inputs(jnp.stack([attended, ~is_known.T[:attended_rows]], -1), statistics, None, is_variable)


def _marginal(z: Float[Array, " n"], is_known: Bool[Array, " n"]) -> tuple[Array, Array]:
    """Each value's mid-rank, from 0 to 1; and the variable's quantiles, range and ties."""
    n = is_known.sum().clip(1)
    others = jnp.where(is_known, z, jnp.inf)[:, None]
    # On a CPU, comparing every pair of a few hundred values is quicker than sorting them.
    low, high = (others < z).sum(0, float) / n, (others <= z).sum(0, float) / n
    ties = (high - low) * is_known

    # The mean of each slice of the ranks. Tied values spread over the slices that they cover.
    cuts = jnp.linspace(0, 1, _QUANTILES + 1)[:, None]
    overlap = (jnp.minimum(high, cuts[1:]) - jnp.maximum(low, cuts[:-1])).clip(0) * is_known
    quantiles = dot(overlap, z) / (overlap.sum(1) + 1e-9)
    spacings = jnp.log(jnp.diff(quantiles).clip(0) * 4 + 0.03)
    distinct = (is_known / (n * ties).clip(1)).sum()
    summaries = [
        spacings.mean(),  # an estimate of the entropy
        jnp.abs(jnp.diff(spacings, 2)).mean(),
        jnp.log(z.max().clip(0.1)) - 1,
        jnp.log((-z.min()).clip(0.1)) - 0.5,
        jnp.log(distinct.clip(1) / n) / 2,
        3 * ties.max(),
        3 * (ties * (low == 0)).max(),
        3 * (ties * (high > 1 - 1e-6)).max(),
    ]
    return jnp.where(is_known, (low + high) / 2, 0.5), jnp.concatenate([spacings, jnp.stack(summaries)])


def _view(v: Columns, ranks: Columns, shares: Shares) -> tuple[Float[Array, "d d f"], Float[Array, "d g"]]:
    d = len(v)
    n = 1 / shares.max()

    def evidence(r: Array) -> Array:
        """Fisher's z, compressed: chance is near zero, and a near-exact relation stands out from a strong one."""
        return jnp.sign(r) * jnp.log1p(jnp.sqrt(n) * jnp.arctanh(jnp.abs(r).clip(max=0.9999)))

    r = jnp.where(jnp.eye(d, dtype=bool), 1, dot(v * shares, v.T))
    sign = jnp.where(r < 0, -1, 1)
    partials, precision = _partial_correlations(r)
    loading = _leading(r)
    uniqueness = 1.01 - loading**2
    beyond_factor = (r - jnp.outer(loading, loading)) * jax.lax.rsqrt(jnp.outer(uniqueness, uniqueness))
    # Signs are relative to the correlation's: conditioning on a common effect tends to reverse it.
    linear = [2 * r, 3 * sign * partials[0], 2 * sign * beyond_factor]
    linear += [evidence(sign * each) for each in (r, *partials, *_given_one(r))]

    leftover = _standardize(dot(precision, v), shares)  # of each variable, given all the others
    powers, left_powers = _polynomials(squash(v), shares), _polynomials(squash(leftover), shares)

    def moments(first: Array, second: Array) -> Array:
        return jnp.einsum("ian,jbn->ijab", first * shares, second, precision="highest")

    joint = moments(powers, powers) * jnp.stack([sign, sign**2, sign], -1)[:, :, None]
    with_left, both_left = moments(powers, left_powers), moments(left_powers, left_powers)
    given_rest = [
        jnp.linalg.norm(with_left[..., 1:, 0], axis=-1),
        jnp.linalg.norm(with_left[..., 1], axis=-1),
        jnp.abs(both_left[..., 1, 0]),
        both_left[..., 1, 1],
        (both_left[..., 2, 0] - both_left[..., 0, 2]) * jnp.sign(partials[0]),
    ]
    nonlinear = jnp.concatenate([joint.reshape(d, d, -1)[..., 1:], jnp.stack(given_rest, -1)], -1)
    fits = chunked_map(lambda cause: _fits_on(cause[0], cause[1], v, shares), (v, ranks), max(_PAIRS_AT_ONCE // d, 1))
    pairs = jnp.concatenate([jnp.stack(linear, -1), evidence(nonlinear), fits], -1)

    explained = jnp.log(jnp.diag(precision))
    variables = [jnp.stack([explained / 2, 2 * jnp.abs(loading)], -1), _shape(v, shares), _shape(leftover, shares)]
    return pairs, jnp.concatenate(variables, -1)


def _partial_correlations(r: Float[Array, "d d"]) -> tuple[list[Array], Array]:
    """Given all the others: as they are, with a ridge, and with some of each variance put down to measurement error."""
    identity = jnp.eye(len(r))

    def invert(matrix: Array) -> tuple[Array, Array]:
        factor, _ = whitener(matrix)
        precision = dot(factor.T, factor)
        scale = jax.lax.rsqrt(jnp.diag(precision))
        return precision, precision * scale * scale[:, None]

    def step(ridge: Array, next_is_negative: Array) -> tuple[Array, tuple]:
        precision, unit = invert(r + identity * ridge)
        # r - c / diag(precision) stays positive definite while c is under 1 / the largest eigenvalue of `unit`.
        largest = jnp.abs(dot(unit, unit)).sum(1).max() ** 0.5
        return jnp.where(next_is_negative, ridge - 0.85 / largest / jnp.diag(precision), _RIDGE), (precision, -unit)

    _, (precisions, partials) = jax.lax.scan(step, jnp.full(len(r), 0.2), jnp.array([False, True, False]))
    return [partials[1], partials[0], partials[2]], precisions[1]


def _leading(r: Float[Array, "d d"]) -> Float[Array, " d"]:
    """Each variable's loading on the first principal component."""

    def square(_: Array, power: Array) -> Array:
        return dot(power, power) / (power**2).sum()

    projection = jax.lax.fori_loop(0, 7, square, r)
    direction = projection[jnp.diag(projection).argmax()]
    spread = dot(r, direction)
    return spread * jax.lax.rsqrt(dot(direction, spread))


def _given_one(r: Float[Array, "d d"]) -> tuple[Array, Array]:
    """Each correlation given the one other variable that lowers it most, and given the one that raises it most."""
    sign = jnp.where(r < 0, -1, 1)

    def given(extremes: tuple, k: Array) -> tuple[tuple, None]:
        scale = jax.lax.rsqrt((1 - r[k] ** 2).clip(1e-4))
        partial = sign * (r - r[k] * r[k][:, None]) * scale * scale[:, None]
        is_other = jnp.arange(len(r)) != k
        partial = jnp.where(is_other & is_other[:, None], partial, jnp.abs(r))
        return (jnp.minimum(extremes[0], partial), jnp.maximum(extremes[1], partial)), None

    least, most = jax.lax.scan(given, (jnp.abs(r), jnp.abs(r)), jnp.arange(len(r)))[0]
    return sign * least, sign * most


def _fits_on(cause: Float[Array, " n"], ranks: Float[Array, " n"], v: Columns, shares: Shares) -> Float[Array, "d f"]:
    """A smooth curve of one variable is fitted to each. What it leaves is nearly free of it in the causal direction."""
    n = 1 / shares.max()
    waves = jnp.cos(jnp.pi * jnp.arange(1, 1 + _WAVES)[:, None] * ranks)
    basis = jnp.concatenate([cause[None], waves - _mean(waves, shares)])
    basis = dot(whitener(dot(basis * shares, basis.T) + _RIDGE * jnp.eye(len(basis)))[0], basis)
    weighted = (basis * shares).T

    def strength(coefficients: Array) -> Array:
        return jnp.log1p(n * (coefficients**2).sum(1) / _WAVES) / 2

    coefficients = dot(v, weighted)
    residuals = v - dot(coefficients, basis)
    left = _mean(residuals**2, shares) + 1e-5
    residuals *= jax.lax.rsqrt(left)
    sizes = jnp.abs(residuals)
    size = _mean(sizes, shares) + 1e-5
    spread = dot(sizes, weighted) / size
    # The likelihood that a varying spread gains: its log is lower on average than that of its mean.
    varying = _mean(jnp.log((1 + dot(spread, basis)).clip(0.1)), shares)
    lopsided = dot(residuals * sizes.clip(max=2), weighted)
    summaries = [
        -jnp.log(left[:, 0]) / 2,
        strength(coefficients[:, 1:] * jax.lax.rsqrt(left)),
        strength(spread),
        jnp.arcsinh(8 * spread[:, 0] * jnp.sign(coefficients[:, 0])),
        jnp.arcsinh(-20 * varying[:, 0]),
        2 * strength(lopsided),
        # The loss of a median regression, whose comparison between directions is that of Tagasovska et al. (2020).
        jnp.log(size * jnp.sqrt(left))[:, 0],
    ]
    return jnp.concatenate([jnp.stack(summaries, -1), _shape(residuals, shares)], -1)


def _mean(values: Array, shares: Array) -> Array:
    return (values * shares).sum(-1, keepdims=True)


def _standardize(values: Array, shares: Array) -> Array:
    """A constant becomes zero, whatever its rounding, and so does a row with no share."""
    centred = (values - _mean(values, shares)) * (shares > 0)
    variance = _mean(centred**2, shares)
    return centred * jnp.where(variance > 1e-11 * _mean(values**2, shares), jax.lax.rsqrt(variance), 0)


def _polynomials(t: Columns, shares: Shares) -> Float[Array, "d 3 n"]:
    """Orthonormal over the rows."""
    basis = [_standardize(t, shares)]
    for _ in range(2):
        higher = basis[-1] * basis[0]
        for lower in basis:
            higher -= lower * _mean(higher * lower, shares)
        higher -= _mean(higher, shares)
        basis.append(higher * jax.lax.rsqrt(_mean(higher**2, shares) + 1e-4))
    return jnp.stack(basis, 1)


def _shape(z: Float[Array, "d n"], shares: Shares) -> Float[Array, "d 3"]:
    """How far standardised values are from normal: in skew, in tails and in peakedness."""
    skew = jnp.arcsinh(2 * _mean(z**3, shares))
    tails = 2 * jnp.log(_mean(z**4, shares) / 3 + 0.01)
    peak = 8 * (_mean(jnp.abs(z), shares) / 0.8 - 1)
    return jnp.concatenate([skew, tails, peak], -1)
