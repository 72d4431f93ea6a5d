"""An effect by adjusting for all that is safe, on every row.

The outcome is regressed on the cause, on a line and curves in each safe column and in the propensity score, and on
their products. An effect is a contrast c of the coefficients, so it is a weighted sum of the outcomes, with
the weights

    w = features (gram + ridges)^-1 c / rows.

They balance each feature between the two values of the cause. That is partialling out (Robinson, 1988), and it is
doubly robust: the features need describe only the outcome's mean, or only the weights (Robins et al., 2007). The
cause's line has no penalty, so a small effect is not shrunk. The error counts each row's own residual, and whatever
imbalance the penalties leave.
"""

import itertools

import numpy as np
import scipy.special
from jax.sharding import Mesh
from jaxtyping import Bool, Float

from tttscl_jax.checks import knots_for, spline_of
from tttscl_jax.effects._cautions import OTHERS, opposite_signs, without_overlap
from tttscl_jax.effects._design import Design, Moments, moments_of
from tttscl_jax.effects._errors import robust_variances
from tttscl_jax.effects._question import Estimate, Question, Split, bent, moves, require_rows
from tttscl_jax.effects._ridge import CURVES, Regression, fit_all, groups_of, padded_size
from tttscl_jax.effects._roles import Roles
from tttscl_jax.effects._sample import Sample, as_cause, as_outcome, complete
from tttscl_jax.runtime import pad_to, take

_OFTEN = 0.05  # of the draws
_LEAST_COMPLETE = 30  # rows, for which a confounder's gaps are worth leaving out
_ROWS_PER_LINE = 10
_LINES = 96, 512  # the range of how many the adjusted columns may have in all
# How many of the columns, the most relevant first, get each further sort of feature.
_CURVED, _MODIFIERS, _CURVED_MODIFIERS, _PAIRED = 12, 32, 4, 5
_MODIFIED = 4  # of a category's features, those whose effects may vary
_FEW_KNOTS, _CURVE_RIDGE = 6, 20  # of the propensity score; and in rows
_RANKED_ROWS = 20_000


def adjusted(
    mesh: Mesh,
    rng: np.random.Generator,
    sample: Sample,
    question: Question,
    roles: Roles,
    rows: Bool[np.ndarray, " n"],
    is_asked: Bool[np.ndarray, " n"],
) -> Estimate:
    """From the `rows`, for those of them that are asked about."""
    data = sample.data
    x, y = as_cause(data, question.cause), as_outcome(data, question.effect)
    rows = rows & ~np.isnan(x) & ~np.isnan(y)
    columns = _ranked(sample, question, roles, rows)
    others = [as_cause(data, j) for j in columns]
    confounding = roles.confounders[:, columns].mean(0)
    rows = complete(rows, itertools.compress(others, confounding > _OFTEN), max(_LEAST_COMPLETE, rows.sum() / 20))
    require_rows(data, question, x[rows], is_asked[rows])

    values = [column[rows] for column in (x, *others)]
    is_categorical = [data.levels[j] > 0 for j in (question.cause, *columns)]
    is_tied = confounding > 0.5
    score = _propensity_score(values, is_categorical, is_tied)
    design = _design([values[0], score, *values[1:]], [is_categorical[0], False, *is_categorical[1:]])
    outcomes, is_asked = question.outcomes(y[rows]), is_asked[rows]
    scale = outcomes.std() or 1.0
    outcomes = (outcomes - outcomes.mean()) / scale
    whole, *part = moments_of(design, outcomes, [np.ones_like(is_asked)] + [is_asked] * (not is_asked.all()))
    asked = part[0] if part else whole

    # Draws that agree on every column's role share a regression.
    ways, which = np.unique(np.stack([roles.safe, roles.needed], 1)[..., columns], axis=0, return_inverse=True)
    regressions = _regressions(design, whole, sample.inflation, ways, is_tied)
    fits = fit_all(mesh, regressions)
    shifts = moves(design.splines[0], question, asked.means[: design.starts[1]])
    contrasts = pad_to(_contrasts(design, asked, shifts, question), regressions.groups.shape[1])
    contrasts = contrasts * (regressions.variances > 0)[:, None]

    weights = contrasts @ fits.root.mT @ fits.root
    variances, freedoms = robust_variances(mesh, design, outcomes, whole, fits, weights)
    variances += _between_rows(design, asked, shifts, fits.coefficients)
    imbalance = (weights**2 * fits.ridges[:, None]).sum(-1) * fits.noise[:, None] / whole.rows
    # Evenly spaced quantiles give the interval with less chance in it than random ones would.
    shares = (rng.permutation(len(which)) + 0.5) / len(which)
    errors = np.sqrt(sample.inflation * (variances + imbalance))[which]
    errors *= scipy.special.stdtrit(freedoms[which], shares[:, None])
    changes = scale * ((contrasts * fits.coefficients[:, None]).sum(-1)[which] + errors)

    often_safe = columns[roles.safe[:, columns].mean(0) > 0.5]
    estimate = Estimate(bent(rng, changes[..., None], len(question.after)), whole.rows, tuple(sorted(often_safe)))
    if np.isnan(question.before):  # a curve
        return estimate
    usual = np.bincount(which).argmax()
    is_used = regressions.variances[usual, : len(design.variances)] > 0
    split = opposite_signs(design, is_asked, shifts[0], take(fits, usual), is_used, whole.rows / sample.inflation)
    if split:
        split = Split(columns[split.column - OTHERS], split.groups, [scale * change for change in split.changes])
    return estimate._replace(without_overlap=without_overlap(design, whole, is_asked, is_used, question), split=split)


def _ranked(sample: Sample, question: Question, roles: Roles, rows: np.ndarray) -> np.ndarray:
    """The columns that are ever safe: those that draws call for first, and then by their ties to both variables.

    A table that is too wide for its rows loses the last of them.
    """
    (columns,) = np.nonzero(roles.safe.any(0))
    (some,) = np.nonzero(rows)
    x = sample.data.x[some[:: 1 + len(some) // _RANKED_ROWS]][:, [question.cause, question.effect, *columns]]
    centred = np.ma.masked_invalid(x).anom(0).filled(0).astype(float) if len(x) else x
    centred /= np.linalg.norm(centred, axis=0) + 1e-9
    ties = np.abs(centred[:, :2].T @ centred[:, 2:])
    shares = roles.needed[:, columns].mean(0)
    order = np.argsort(-(shares + ties[1] * (0.1 + ties[0])), kind="stable")
    lines = np.maximum(np.array(sample.data.levels)[columns[order]] - 1, 1).cumsum()
    most = np.clip(len(some) / _ROWS_PER_LINE, *_LINES)
    return columns[order][lines <= np.where(shares[order] > _OFTEN, _LINES[1], most)]


def _propensity_score(columns: list[np.ndarray], is_categorical: list[bool], is_tied: np.ndarray) -> np.ndarray:
    """The cause's mean, given the confounders. Its curves balance the cause's own (Little and An, 2004)."""
    chosen = [0, *(1 + np.flatnonzero(is_tied)[:_CURVED])]
    n = len(columns[0])
    if len(chosen) < 3:  # one confounder's curves are there already
        return np.zeros(n)
    design = Design(
        [columns[k] for k in chosen], [spline_of(columns[k], is_categorical[k], _FEW_KNOTS) for k in chosen]
    )
    (moments,) = moments_of(design, np.zeros(n), [np.ones(n, bool)])
    own = slice(design.starts[1], -1)
    ridges = np.where(design.is_line, 1, _CURVE_RIDGE / design.variances)[design.starts[1] :] / n
    slopes = np.linalg.solve(moments.covariance[own, own] + np.diag(ridges), moments.covariance[own, 0])
    return np.concatenate([block[:, own] @ slopes for _, block in design.blocks(np.zeros(n))])


def _design(columns: list[np.ndarray], is_categorical: list[bool]) -> Design:
    """The cause is the first column, and its propensity score the second."""
    knots = knots_for(len(columns[0]))
    splines = [spline_of(x, is_categorical[k], knots if k < OTHERS + _CURVED else 2) for k, x in enumerate(columns)]
    design = Design(columns, splines)

    def first_features(k: int, count: int) -> range:
        return range(design.starts[k], design.starts[k + 1])[:count]

    def lines(k: int) -> range:
        return first_features(k, min(splines[k].lines, 2 * _MODIFIED))

    modifiers = [
        feature
        for k in range(1, len(columns))
        for feature in (first_features(k, 3) if k < OTHERS + _CURVED_MODIFIERS and not is_categorical[k] else lines(k))
    ]
    modified = lines(0)[:_MODIFIED]
    products = list(itertools.product(modified, modifiers[: 2 * _MODIFIERS // (1 + len(modified))]))
    for j, k in itertools.combinations(range(OTHERS, min(OTHERS + _PAIRED, len(columns))), 2):
        products += itertools.product(lines(j)[:2], lines(k)[:2])
    return design._replace(products=np.array(products, int).reshape(-1, 2))


def _regressions(
    design: Design, whole: Moments, inflation: float, ways: Bool[np.ndarray, "w 2 c"], is_tied: np.ndarray
) -> Regression:
    """One for each way of adjusting."""
    safe, needed = np.pad(ways, ((0, 0), (0, 0), (OTHERS, 0)), constant_values=True).swapaxes(0, 1)
    safe[:, 1], needed[:, 1] = ways[:, 0, is_tied].all(1), False  # the propensity score
    owners = design.owners
    own_groups = groups_of(design.is_line, needed[:, owners], owners)
    # Each column's products with the cause are one group, and all the other products are another.
    first, second = owners[design.products].T
    product_groups = CURVES + len(design.columns) + np.where(first == 0, second, 0)
    groups = np.c_[own_groups, np.tile(product_groups, (len(ways), 1))]
    variances = design.variances * np.c_[safe[:, owners], safe[:, first] & safe[:, second]]

    size = padded_size(groups.shape[1])
    gram = pad_to(whole.covariance[:-1, :-1], size, size)
    shared = gram, pad_to(whole.covariance[:-1, -1], size), whole.rows / inflation
    repeated = [np.broadcast_to(np.float32(part), (len(ways), *np.shape(part))) for part in shared]
    return Regression(repeated[0], repeated[1], repeated[2], pad_to(groups, size), pad_to(variances, size))


def _contrasts(design: Design, asked: Moments, shifts: np.ndarray, question: Question) -> Float[np.ndarray, "k p"]:
    """How each feature's mean changes over the rows that are asked about."""
    first, second = design.products.T
    own = pad_to(shifts, design.starts[-1])
    products = own[:, first] * asked.means[second]
    if np.isnan(question.before):  # left as it is, the cause goes with the other columns
        products[: len(question.after)] -= asked.covariance[first, second] * (design.owners[first] == 0)
    return np.c_[own, products]


def _between_rows(design: Design, asked: Moments, shifts: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """`[ways, k]`: where the effect varies, other rows would have had another mean of it."""
    first, second = design.products.T
    slopes = coefficients[:, None, design.starts[-1] : len(design.variances)]
    slopes = slopes * pad_to(shifts, design.starts[-1])[:, first]
    return (slopes @ asked.covariance[np.ix_(second, second)] * slopes).sum(-1).clip(0) / asked.rows
