"""Whether a user's own DAG agrees with the data.

The DAG says that each variable, given its parents, is independent of all that do not descend from it. So the variable
and each of those are regressed on the parents, and what is left of them must have no covariance (Shah and Peters,
2020). That holds if either regression is right, and the test takes each row's noise as it finds it.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Bool, Float

from tttscl_jax.checks._repeats import row_hashes
from tttscl_jax.checks._splines import knots_for, spline_of
from tttscl_jax.checks._verdict import Verdict, listed, normal_scores, verdict
from tttscl_jax.graphs import reached
from tttscl_jax.runtime import pad_to

_FALSE_ALARMS = 0.02  # for the whole of a right DAG. Curves that no feature describes add some
_NEEDED = 0.01  # the chance that an idle edge passes for a needed one
_ROWS = 2_000, 20_000  # the range of how many are tested, and within it
_CELLS = 400_000
_LEAST_ROWS = 20
_ROWS_PER_FEATURE = 3
_WAVES = 200  # the most random features, which stand for any smooth function of several parents
_SHAPES, _PARTNERS = 4, 3  # a cause is tried by its first features, and by its products with the first parents
_LABELS = 4  # the features of a categorical child that are tested
_TRIFLE = 0.015  # a correlation that a slightly wrong curve may leave, however many rows there are
_MISSED = 0.3
_MOST_MISSING = 50


class _Table(NamedTuple):
    x: np.ndarray  # [n, d]
    features: list[np.ndarray]  # of each column
    lines: list[int]
    scores: np.ndarray  # [n, d]: normal scores
    is_set: np.ndarray
    inflation: float


def check_dag(
    rng: np.random.Generator,
    names: Sequence[str],
    x: Float[np.ndarray, "n d"],
    is_categorical: Sequence[bool],
    is_set: Bool[np.ndarray, "n d"],
    inflation: float,
    dag: Bool[np.ndarray, "d d"],
    reach: Bool[np.ndarray, "k d"],
) -> Verdict:
    """`reach` says what each of the user's own hidden causes acts on. No other is ever supposed."""
    rows = rng.permutation(len(x))[: np.clip(_CELLS // len(dag), *_ROWS)]
    x = x[rows]
    splines = [
        spline_of(column, is_label, knots_for(len(x))) for column, is_label in zip(x.T, is_categorical, strict=True)
    ]
    features = [spline.at(column) for spline, column in zip(splines, x.T, strict=True)]
    table = _Table(x, features, [spline.lines for spline in splines], normal_scores(x), is_set[rows], inflation)

    missing, mended, tests = _missing(rng, table, dag, reach.T @ reach)
    unneeded = [(i, j) for i, j in np.argwhere(dag).tolist() if _is_idle(rng, table, mended, reach.T @ reach, i, j)]

    def edges(pairs: list[tuple[int, int]], link: str) -> str:
        return listed([f"{names[i]!r} {link} {names[j]!r}" for i, j in pairs])

    message = f"The data contradict your DAG. It needs a link for {edges(missing, 'and')}, or an edge nearby runs the"
    message += " other way. Effects under it may be biased."
    return verdict(
        message if missing else "",
        [names[j] for j in sorted(set(itertools.chain(*missing)))],
        missing=[[names[i], names[j]] for i, j in missing],
        unneeded=[[names[i], names[j]] for i, j in unneeded],
        tested=tests,
    )


def _missing(rng: np.random.Generator, table: _Table, dag: np.ndarray, shared: np.ndarray) -> tuple:
    """The edges that mend the DAG; the mended DAG; and how many pairs could be tested.

    One missing edge breaks many independences. So the clearest is added first, and its child is tested again.
    """
    dag, d = dag.copy(), len(dag)

    def tested(child: int) -> np.ndarray:
        given, is_open = _blanket(dag, shared, child)
        z = np.full(d, -np.inf)
        z[is_open] = _evidence(rng, table, child, np.flatnonzero(given), np.flatnonzero(is_open), _TRIFLE)
        return z

    z = np.stack([tested(j) for j in range(d)], 1)
    tests = int(np.triu(np.isfinite(z) | np.isfinite(z.T)).sum())
    threshold = -scipy.special.ndtri(_FALSE_ALARMS / max(np.isfinite(z).sum(), 1))
    missing: list[tuple[int, int]] = []
    while z.max() > threshold and len(missing) < _MOST_MISSING:
        i, j = divmod(int(z.argmax()), d)
        missing.append((i, j))
        dag[i, j] = True
        z[np.ix_(reached(dag, j), reached(dag.T, i))] = -np.inf
        for child in np.flatnonzero(shared.any(0) | (np.arange(d) == j)).tolist():
            z[:, child] = tested(child)
    return missing, dag, tests


def _is_idle(rng: np.random.Generator, table: _Table, dag: np.ndarray, shared: np.ndarray, i: int, j: int) -> bool:
    without = dag.copy()
    without[i, j] = False
    given, is_open = _blanket(without, shared, j)
    if not is_open[i]:  # hidden causes would tie the two in any case
        return False
    (z,) = _evidence(rng, table, j, np.flatnonzero(given), np.array([i]), 0, has_spread=True)
    return bool(-np.inf < z < -scipy.special.ndtri(_NEEDED))


def _blanket(dag: np.ndarray, shared: np.ndarray, child: int) -> tuple[np.ndarray, np.ndarray]:
    """What screens a variable off, and those that it is then independent of (Richardson, 2003)."""
    is_child = np.arange(len(dag)) == child
    is_before = ~reached(dag, child)
    district = reached(shared & is_before, child)
    given = (district | dag[:, district].any(1)) & ~is_child
    return given, is_before & ~given


def _evidence(
    rng: np.random.Generator,
    table: _Table,
    child: int,
    given: np.ndarray,
    causes: np.ndarray,
    trifle: float,
    *,
    has_spread: bool = False,
) -> Float[np.ndarray, " c"]:
    """That the child depends on each cause, as a normal score. Minus infinity if too few rows can say."""
    rows = ~np.isnan(table.x[:, [child, *given]]).any(1) & ~table.is_set[:, child]
    n = rows.sum()
    if n < _LEAST_ROWS or not causes.size or not table.lines[child]:
        return np.full(len(causes), -np.inf)
    basis = _basis(rng, table, rows, given)
    leverage = (basis**2).sum(1, keepdims=True).clip(max=0.9)

    def left_of(values: np.ndarray) -> np.ndarray:
        return values - basis @ (basis.T @ values)

    values = table.features[child][rows, : min(table.lines[child], _LABELS)]
    residuals = left_of(values)
    if trifle and len(given) > 1:  # where parents interact, the basis is likely to have missed some more of that
        plain = _basis(rng, table, rows, given, is_additive=True)
        ratio = (residuals**2).sum() / ((values - plain @ (plain.T @ values)) ** 2 + 1e-9).sum()
        trifle += _MISSED * max(1 - ratio * (n - plain.shape[1]) / (n - basis.shape[1]), 0) / np.log(n)
    partners = pad_to(table.scores[np.ix_(rows, given[:_PARTNERS])], _PARTNERS)
    shapes = np.stack([pad_to(table.features[i][rows, :_SHAPES], _SHAPES) for i in causes], 1)
    tried = np.concatenate([shapes, shapes[..., :1] * partners[:, None]], -1)
    tried = left_of(tried.reshape(n, -1)).reshape(tried.shape).swapaxes(0, 1)

    every = np.arange(_SHAPES + _PARTNERS)
    tests = [(residuals, every[:count]) for count in (1, _SHAPES, len(every))]
    tests += [(left_of(np.abs(residuals[:, :1])), every[:2])] * has_spread
    scores = [_normal_score(own, tried[..., columns], leverage, trifle, table.inflation) for own, columns in tests]
    # Bonferroni's bound, over the ways of trying.
    log_chances = scipy.special.log_ndtr(-np.max(scores, 0)) + np.log(len(tests))
    return -scipy.special.ndtri_exp(np.minimum(log_chances, -0.01))


def _normal_score(
    residuals: Float[np.ndarray, "n a"],
    tried: Float[np.ndarray, "c n b"],
    leverage: np.ndarray,
    trifle: float,
    inflation: float,
) -> Float[np.ndarray, " c"]:
    """Of the chi-square for all their covariances at once, by Wilson and Hilferty's cube root."""
    c, n, _ = tried.shape
    products = (residuals[:, :, None] * tried[:, :, None]).reshape(c, n, -1)
    sizes = (((residuals**2).mean(0)[:, None] + trifle) * (tried**2).mean(1)[:, None]).reshape(c, -1)
    covariance = inflation * (products / (1 - leverage)).mT @ products
    covariance += ((trifle * n) ** 2 * sizes + 1e-9 * n)[..., None] * np.eye(sizes.shape[1])
    sums = products.sum(1)
    chi_square = (sums * np.linalg.solve(covariance, sums[..., None])[..., 0]).sum(1)
    freedom = np.maximum((sizes > 1e-9).sum(1), 1)
    return (np.cbrt(chi_square / freedom) - 1 + 2 / (9 * freedom)) * np.sqrt(4.5 * freedom)


def _basis(
    rng: np.random.Generator, table: _Table, rows: np.ndarray, given: np.ndarray, *, is_additive: bool = False
) -> Float[np.ndarray, "n p"]:
    """Orthonormal functions of the given columns: as many as the rows allow, the plainest first."""
    n = rows.sum()
    most = n // _ROWS_PER_FEATURE
    own = [(table.features[i][rows], table.lines[i]) for i in given]
    parts = [np.ones((n, 1)), *(features[:, :lines] for features, lines in own)]
    least = min(sum(part.shape[1] for part in parts), n // 2)
    curves = [features[:, k : k + 1] for k in range(1, knots_for(n)) for features, lines in own if lines == 1]
    parts += curves[: _SHAPES * len(given)]

    if len(given) > 1 and not is_additive:
        labels = [i for i, (features, lines) in zip(given, own, strict=True) if features.shape[1] <= max(lines, 4)]
        _, cells = np.unique(row_hashes(table.x[np.ix_(rows, labels)]), return_inverse=True)
        parts += [cells[:, None] == np.arange(cells.max())] if cells.max() < most else []
        for (first, lines), (second, others) in itertools.islice(itertools.combinations(own, 2), most):
            first, second = first[:, : np.clip(lines, 2, _LABELS)], second[:, : np.clip(others, 2, _LABELS)]
            parts.append((first[:, :, None] * second[:, None]).reshape(n, -1))
        frequencies = rng.normal(size=(len(given), min(n // 6, _WAVES))) / np.sqrt(len(given))
        phases = rng.uniform(0, 2 * np.pi, frequencies.shape[1])
        parts.append(np.cos(table.scores[np.ix_(rows, given)] @ frequencies + phases))

    design = np.concatenate(parts + curves[_SHAPES * len(given) :], 1)[:, : max(most, least)]
    sizes, axes = np.linalg.eigh(design.T @ design)
    is_real = sizes > 1e-9 * n
    return design @ (axes[:, is_real] / np.sqrt(sizes[is_real]))
