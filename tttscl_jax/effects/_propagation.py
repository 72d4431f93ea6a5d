"""An effect by following it along the graph: through time, or where hidden causes block adjustment.

Each feature of each variable on the way is regressed on the features of that variable's causes. A change in the means
of the cause's features then passes on by products of matrices, which is the g-formula (Robins, 1986) for curves that
add. Each draw takes its own coefficients from their posterior, less the bias that its hidden causes imply.

A missing edge is not read as a zero. The cause always enters the effect's equation where the order allows it, unless
the draw has a front door; and in a series, the past of all that is on the way enters every equation.
"""

from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float

from tttscl_jax.checks import spline_of
from tttscl_jax.effects._confounding import slope_biases
from tttscl_jax.effects._design import Design, Moments, moments_of
from tttscl_jax.effects._question import Estimate, Question, bent, moves, require_rows
from tttscl_jax.effects._ridge import Regression, fit_all, groups_of, padded_size
from tttscl_jax.effects._sample import Sample, as_outcome, complete, left_alone
from tttscl_jax.graphs import Draws, by_variable, reached
from tttscl_jax.runtime import pad_to, take
from tttscl_jax.scoring import Additive, fill_gaps

_KNOTS = 6
_MOST_PROXIES = 16  # of the other variables that the hidden causes act on
_MOST_FAINT = 16  # features in an equation, of columns that the draw has no edge from
_MOST_HIDDEN = 24  # causes in one draw: its factors, and then its likeliest pairs
_LEAST_COMPLETE = 0.5  # of the rows. If fewer have no gap, the gaps are filled with draws
_LEAST_WHOLE = 30  # rows with no intervention, from which to judge hidden causes
_FARTHEST = 1e6  # in standard deviations, so that an unstable series stays finite


class _System(NamedTuple):
    """The part of the graphs that a question needs. Its other fields are over these columns alone."""

    columns: np.ndarray  # [v]: the table's, in order
    cause: int
    effect: int
    edges: np.ndarray  # [m, v, v]
    reach: np.ndarray  # [m, k, v]: what each hidden cause acts on
    children: np.ndarray  # those that need an equation
    faint: np.ndarray  # [v, v]: the edges that get a penalised line where a draw lacks them
    previous: np.ndarray  # [v]: for a lag, the column whose values it takes a step later. Otherwise -1


def propagated(
    mesh: Mesh,
    rng: np.random.Generator,
    sample: Sample,
    question: Question,
    draws: Draws,
    allowed: Bool[np.ndarray, "v v"],
    rows: Bool[np.ndarray, " n"],
) -> Estimate:
    data = sample.data
    system = _system(sample, question, draws, allowed)
    x = np.stack([as_outcome(data, j) for j in system.columns.tolist()], 1)
    rows = rows & ~np.isnan(x[:, system.effect])
    rows = complete(rows, x.T, _LEAST_COMPLETE * rows.sum())
    x = x[rows]
    require_rows(data, question, x[:, system.cause][~np.isnan(x[:, system.cause])], np.ones(len(x), bool))
    known = np.sort(1 - np.isnan(x).mean(0))[:3].prod()
    x = fill_gaps(rng, x) if known < 1 else x

    # A lag has its source's spline, so that a change in the features can move from one to the other.
    splines: list = []
    for j, previous, values in zip(system.columns, system.previous, x.T, strict=True):
        splines.append(splines[previous] if previous >= 0 else spline_of(values, data.levels[j] > 0, _KNOTS))
    design = Design(list(x.T), splines)
    outcomes = question.outcomes(x[:, system.effect])
    scale = outcomes.std() or 1.0

    # An equation reads the rows in which its variable was not set, nor any that shares a hidden cause.
    is_confounded = system.reach.sum((0, 1)) > 0
    whole = left_alone(data, system.columns[is_confounded])[rows]
    is_judged = is_confounded.any() and whole.sum() >= _LEAST_WHOLE
    own = [
        whole if is_judged and is_confounded[j] else left_alone(data, [system.columns[j]])[rows]
        for j in system.children
    ]
    masks = {mask.tobytes(): mask for mask in [whole, *own]}
    moments = dict(zip(masks, moments_of(design, outcomes / scale, list(masks.values())), strict=True))

    inflation = sample.inflation / known
    equations = _equations(mesh, system, design, [moments[mask.tobytes()] for mask in own], inflation)
    if is_judged:
        additive = _additive(design, moments[whole.tobytes()], inflation)
        biases = slope_biases(rng, additive, system.edges, system.reach)
    else:
        biases = np.zeros(system.edges.shape, bool)

    is_cause = design.owners == system.cause
    means = moments[own[system.children.tolist().index(system.effect)].tobytes()]
    shifts = moves(splines[system.cause], question, means.means[:-1][is_cause])
    responses = [
        _response(system, design, question, _coefficients(rng, system, design, equations, k, bias, means), shifts)
        for k, bias in enumerate(biases)
    ]
    is_cause_or_lag = _source(system.previous) == system.cause
    is_adjusted = (system.edges[..., system.children].mean(0) > 0.5).any(1) & ~is_cause_or_lag
    is_adjusted[system.children] = False
    changes = bent(rng, scale * np.array(responses), len(question.after))
    return Estimate(changes, means.rows, tuple(system.columns[is_adjusted].tolist()))


def _system(sample: Sample, question: Question, draws: Draws, allowed: np.ndarray) -> _System:
    data, cause, effect = sample.data, question.cause, question.effect
    v, d, variables = len(data.names), data.own, data.variables
    is_series = data.window > d
    edges = draws.edges.copy()
    lags = d + np.flatnonzero(variables[d:] == cause)
    edges[:, lags, effect] |= allowed[lags, effect]
    has_door = reached(edges, cause)[:, effect] & (not question.is_direct)
    edges[:, cause, effect] |= allowed[cause, effect] & ~reached(edges, effect)[:, cause] & ~has_door

    joined = by_variable(edges, variables)
    is_moved = (reached(joined, cause) & reached(joined.mT, effect)).any(0) & (not question.is_direct)
    is_moved[effect] = True
    is_moved[cause] &= is_series and cause not in data.contexts
    reach = _hidden_causes(draws, is_moved, cause) & (np.array(data.levels[:d]) <= 2)

    is_modelled = pad_to(is_moved | reach.any((0, 1)), v)
    is_past = pad_to((is_moved | (np.arange(d) == cause))[variables], v) & (np.arange(v) >= d)
    columns = np.flatnonzero(is_modelled | is_past | edges[..., is_modelled].any((0, 2)) | (np.arange(v) == cause))
    places = dict(zip(columns.tolist(), range(len(columns)), strict=True))
    copies = {(variables[i], data.given[i - d].lag if i >= d else 0): i for i in range(data.window)}
    previous = [places[copies[variables[i], data.given[i - d].lag - 1]] if is_past[i] else -1 for i in columns]
    return _System(
        columns=columns,
        cause=places[cause],
        effect=places[effect],
        edges=edges[:, columns][..., columns],
        reach=pad_to(reach, v)[..., columns],
        children=np.flatnonzero(pad_to(is_moved, v)[columns]),
        faint=(allowed & is_past[:, None])[np.ix_(columns, columns)],
        previous=np.array(previous),
    )


def _hidden_causes(draws: Draws, is_moved: np.ndarray, cause: int) -> Bool[np.ndarray, "m k d"]:
    """What each acts on, of the variables that move, and of those that most often share a hidden cause with them."""
    is_main = is_moved | (np.arange(len(is_moved)) == cause)
    each = [draws.reach(k) for k in range(len(draws.pairs))]
    ties = np.sum([reach[reach[:, is_main].any(1)].any(0) for reach in each], 0)
    proxies = np.argsort(-ties * ~is_main, kind="stable")[:_MOST_PROXIES]
    is_kept = is_main | (np.isin(np.arange(len(ties)), proxies) & (ties > 0))
    each = [(reach & is_kept)[(reach & is_kept).sum(1) > 1][:_MOST_HIDDEN] for reach in each]
    return np.stack([pad_to(reach, max(map(len, each)), len(is_main)) for reach in each])


def _source(previous: np.ndarray) -> np.ndarray:
    """The column in the present that each is, or is a lag of."""
    sources = np.arange(len(previous))
    for i in np.flatnonzero(previous >= 0):
        sources[i] = sources[previous[i]]
    return sources


class _Equations(NamedTuple):
    """Each has one feature of a child, or the outcome, on p features of its causes."""

    inputs: np.ndarray  # [e, p]
    outputs: np.ndarray  # [e]
    means: np.ndarray  # [e, p]
    roots: np.ndarray  # [e, p, p]: W, such that W' W is the coefficients' covariance
    of_draws: list[np.ndarray]  # those that each draw uses


def _equations(mesh: Mesh, system: _System, design: Design, moments: list[Moments], inflation: float) -> _Equations:
    owners, is_line, variances = design.owners, design.is_line, design.variances
    outcome = len(owners)
    is_of_cause = _source(system.previous)[owners] == system.cause
    listed: list[tuple] = []
    of_draws: list[list[int]] = [[] for _ in system.edges]
    for child, own in zip(system.children.tolist(), moments, strict=True):
        outputs = np.flatnonzero(owners == child).tolist() + [outcome] * (child == system.effect)
        families, which = np.unique(system.edges[:, :, child], axis=0, return_inverse=True)
        for k, is_parent in enumerate(families[:, owners]):
            (faint,) = np.nonzero(system.faint[owners, child] & is_line & ~is_parent)
            faint = faint[np.argsort(~is_of_cause[faint], kind="stable")[:_MOST_FAINT]]
            inputs = np.r_[np.flatnonzero(is_parent), faint]
            groups = groups_of(is_line[inputs], is_parent[inputs], np.unique(owners[inputs], return_inverse=True)[1])
            for draw in np.flatnonzero(which == k):
                of_draws[draw] += range(len(listed), len(listed) + len(outputs))
            listed += [(own, inputs, output, groups) for output in outputs]

    size = padded_size(max(len(inputs) for _, inputs, *_ in listed))

    def regression(own: Moments, inputs: np.ndarray, output: int, groups: np.ndarray) -> Regression:
        gram = pad_to(own.covariance[np.ix_(inputs, inputs)].astype(np.float32), size, size)
        crosses = pad_to(own.covariance[inputs, output] / spread(own, output), size)
        return Regression(gram, crosses, own.rows / inflation, pad_to(groups, size), pad_to(variances[inputs], size))

    def spread(own: Moments, output: int) -> float:
        return np.sqrt(max(own.covariance[output, output], 1e-12))

    regressions = Regression(*map(np.stack, zip(*(regression(*each) for each in listed), strict=True)))
    fits = fit_all(mesh, regressions)
    scales = np.array([spread(own, output) for own, _, output, _ in listed])[:, None] * (regressions.variances > 0)
    errors = (np.sqrt(fits.noise / regressions.rows)[:, None] * scales).astype(np.float32)
    return _Equations(
        inputs=np.stack([pad_to(inputs, size, fill=outcome) for _, inputs, *_ in listed]),
        outputs=np.array([output for _, _, output, _ in listed]),
        means=fits.coefficients * scales,
        roots=fits.root * errors[:, None],
        of_draws=[np.array(own) for own in of_draws],
    )


def _additive(design: Design, moments: Moments, inflation: float) -> Additive:
    """In as few rows as have the same products."""
    sizes, axes = np.linalg.eigh(moments.covariance[:-1, :-1])
    shorter = np.split(axes * np.sqrt(sizes.clip(0)), design.starts[1:-1])
    features = np.stack([pad_to(own[: _KNOTS - 1], _KNOTS - 1, len(sizes)) for own in shorter])
    return Additive(features[None], np.zeros(len(features), int), max(round(moments.rows / inflation), 2))


def _coefficients(
    rng: np.random.Generator,
    system: _System,
    design: Design,
    equations: _Equations,
    draw: int,
    biases: np.ndarray,
    moments: Moments,
) -> Float[np.ndarray, "p p"]:
    """From each feature to each other, and to the outcome, which comes last."""
    inputs, outputs, means, roots = take(equations[:4], equations.of_draws[draw])
    size = len(design.owners) + 1
    matrix = np.zeros((size, size))
    matrix[inputs, outputs[:, None]] = means + (rng.standard_normal((len(means), 1, len(roots[0]))) @ roots)[:, 0]
    causes, children = np.nonzero(biases[:, system.children])
    for i, j in zip(causes, system.children[children], strict=True):
        line, child_line = design.starts[[i, j]]
        matrix[line, child_line] -= biases[i, j]
        matrix[line, -1] -= biases[i, j] * moments.covariance[child_line, -1] * (j == system.effect)
    return matrix


def _response(
    system: _System, design: Design, question: Question, matrix: np.ndarray, shifts: np.ndarray
) -> Float[np.ndarray, "contrasts horizon"]:
    owners = np.append(design.owners, -1)
    is_cause = owners == system.cause
    if question.is_direct:
        matrix[:, :-1] = 0
    (lagged,) = np.nonzero(system.previous[design.owners] >= 0)
    earlier = lagged - design.starts[owners[lagged]] + design.starts[system.previous[owners[lagged]]]
    (present,) = np.nonzero(np.isin(owners, [*system.children, system.cause, -1]))
    within = matrix[np.ix_(present, present)]
    identity = np.eye(len(present))

    # In the first step the cause is set, so its own equation is cut.
    changes = np.zeros((len(shifts), len(matrix)))
    changes[:, is_cause] = shifts
    changes[:, present] = np.linalg.solve(identity - (within * ~is_cause[present]).T, changes[:, present].T).T
    responses = [changes[:, -1].copy()]
    if question.horizon > 1:
        from_past = np.linalg.solve(identity - within.T, matrix[np.ix_(lagged, present)].T).T
        for _ in range(1, question.horizon):
            changes[:, lagged] = changes[:, earlier]
            changes[:, present] = (changes[:, lagged] @ from_past).clip(-_FARTHEST, _FARTHEST)
            responses.append(changes[:, -1].copy())
    return np.stack(responses, 1)
