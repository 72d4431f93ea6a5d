"""What the stacker reads, by name. A stored stacker relies on the names, their order and their values.

Any change here needs a new `STACKER`. Each figure is scaled to about -1 to 1 on ordinary tables.
"""

from typing import NamedTuple

import networkx as nx
import numpy as np
from jaxtyping import Float
from scipy.special import expit, log_expit

from tttscl_jax.learner._adaptation import Readings
from tttscl_jax.learner._evidence import Evidence
from tttscl_jax.models import DIRECTION, FLAWED, HIDDEN, LINK, MISMEASURED, OUTCOMES, StackerInputs
from tttscl_jax.runtime import pad_to
from tttscl_jax.search import TEMPERATURES
from tttscl_jax.tables import same_step_share

STACKER = "stacker_1"  # its name in a stored model, with the version of its inputs
_WARM = 3  # a rung
_IDLE_COST = 4.0  # nats: about what a parent that explains nothing loses
_FLOOR = 2e-3  # chains cannot resolve a smaller share
_SUREST = 6.0  # past which the network's log-odds mean no more
_CERTAIN = 30.0  # the log-odds that stand for knowledge
_FURTHEST = 4.0  # that any figure may lie, so that a strange table is no stranger than the worlds


class Searched(NamedTuple):
    misfit: float
    density: float  # a wrong model buys its fit with edges
    loops: float  # errors in a cause's record let dependence leak past it
    inflation: float
    discrete: float
    rows: float
    variables: float
    few_rows: float
    is_series: float
    within_a_step: float
    factor: float
    hidden_pairs: float
    fragility: float  # how far a little heat moves the graph
    disagreement: float


class Read(NamedTuple):
    """An excess or a surprise is on the real table, against those from its best graph."""

    from_linear: float  # how far that view's graph is from the search's
    flawed: float
    mismeasured: float
    excess_flawed: float
    excess_mismeasured: float
    excess_hidden: float
    link_surprise: float
    direction_surprise: float
    from_network: float
    misreading: float  # a network that misreads the graph's own tables is no witness against it


class OfPair(NamedTuple):
    is_read: np.ndarray
    is_nominal: np.ndarray
    discrete: np.ndarray
    misfit: np.ndarray
    is_one_way: np.ndarray
    correlation: np.ndarray
    misreading: np.ndarray
    excess_hidden: np.ndarray


class Sources(NamedTuple):
    """Each is `[pairs, 3]`."""

    warm: np.ndarray  # the lead view, at a temperature of 7
    tempered: np.ndarray  # the mean over the views and the temperatures; and the posterior's hidden causes
    linear: np.ndarray
    network: np.ndarray
    adapted: np.ndarray


FIELDS = Searched, Read, OfPair, Sources


def pairs_of(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """Those that some source has a view of, each once: two of the user's columns, or one and another's past."""
    data, v = evidence.data, len(evidence.posterior)
    is_seen = evidence.may_cause | (evidence.tempered.max(0) > 0) | (evidence.posterior > 0)
    if evidence.readings:
        is_seen |= pad_to(evidence.readings.is_read, v, v)
    first, second = np.nonzero(np.triu(is_seen | is_seen.T, 1)[: data.own, : data.window])
    is_other = first != data.variables[second]
    return first[is_other], second[is_other]


def searched_figures(evidence: Evidence) -> np.ndarray:
    data, n = evidence.data, evidence.rows
    d = data.own
    coldest = evidence.lead[0]
    own = coldest[:d, :d]
    links = nx.Graph(own + own.T > 0.5)
    figures = Searched(
        misfit=np.arcsinh(max(evidence.misfit.overall - 1, 0) / 2),
        density=(own - evidence.prior.constraints.required[:d, :d]).sum() / d - 1.3,
        loops=(links.number_of_edges() - d + nx.number_connected_components(links)) / d,
        inflation=np.log(evidence.inflation) / 1.5,
        discrete=float(np.not_equal(data.kinds[:d], "continuous").mean()),
        rows=np.log(min(n, 1024) / 400),
        variables=np.log(min(d, 16) / 8),
        few_rows=4 * min(d, 16) / n,
        is_series=bool(data.having("lag")),
        within_a_step=2 * same_step_share(data, coldest),
        factor=evidence.factor.max(),
        hidden_pairs=min((evidence.hidden - evidence.factor).sum() / d, 2),
        fragility=3 * _distance(coldest, evidence.lead[2]) - 0.5,
        disagreement=2 * evidence.disagreement,
    )
    return _bounded(figures)


def stacker_inputs(evidence: Evidence, first: np.ndarray, second: np.ndarray) -> StackerInputs:
    """A direction's log-odds are that the link runs from the first to the second."""
    data, v, readings, linear = evidence.data, len(evidence.posterior), evidence.readings, evidence.linear
    assert readings and linear is not None
    ends = np.stack([first, second])
    cells = ends, ends[::-1]  # [2, pairs]: each way round
    allowed, required = (mask[cells] for mask in evidence.prior.constraints)

    # The network reads categories as numbers, which is sound only for two of them.
    is_nominal = np.greater(data.levels, 2)[ends].any(0)
    is_read = pad_to(readings.is_read, v, v)[first, second] & ~is_nominal
    # A link that the network would run the forbidden way is still a link, so that knowledge is left to the caller.
    known = evidence.prior.log_odds[cells] + _CERTAIN * required
    real, expected, adapted = (
        _informed(output[first, np.minimum(second, data.own - 1)], known) * is_read[:, None]
        for output in (readings.real, readings.expected, readings.adapted)
    )
    misread = np.abs(_both_ways(expected) - evidence.lead[0][cells]).sum(0)
    pairs = OfPair(
        is_read=is_read,
        is_nominal=is_nominal,
        discrete=np.not_equal(data.kinds, "continuous")[ends].mean(0),
        misfit=pad_to(np.arcsinh(evidence.misfit.errors / 2), v)[ends].mean(0),
        is_one_way=~allowed.all(0),
        correlation=np.log1p(np.sqrt(min(evidence.rows, 1024)) * np.abs(evidence.correlation[first, second])) - 1.5,
        misreading=2 * misread * is_read,
        excess_hidden=_tamed(real)[:, HIDDEN] / 3 - _tamed(expected)[:, HIDDEN] / 3,
    )

    idle, by_temperature = _if_idle(evidence, cells), (evidence.lead, evidence.tempered, linear)
    lead, tempered, straight = (
        np.where(p > 0, p, idle * (1 - p[:, ::-1])) for p in (each[:, *cells] for each in by_temperature)
    )
    adapted[:, HIDDEN] = 0  # adapting teaches it nothing of those
    sources = Sources(
        warm=_log_odds(lead[_WARM]),
        tempered=_log_odds(tempered.mean(0), pad_to(evidence.hidden, v, v)[first, second]),
        linear=_log_odds(straight.mean(0)),
        network=_tamed(real)[:, :OUTCOMES],
        adapted=_tamed(adapted)[:, :OUTCOMES],
    )
    read = _read_figures(readings, evidence.lead[0], linear[0])
    return StackerInputs(searched_figures(evidence), read, _bounded(pairs).T, np.stack(sources, 1, dtype=np.float32))


def _read_figures(readings: Readings, coldest: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """A posterior predictive check, with the network's output as its statistic."""
    real, expected, spread = (output[readings.is_read] for output in readings[:3])
    d = len(readings.is_read)
    searched = coldest[:d, :d][readings.is_read]
    means = _tamed(real).mean(0) / 3
    excess = means - _tamed(expected).mean(0) / 3
    squares = (real - expected) ** 2 / (spread**2 + 0.01)
    is_linked = expit(np.maximum(real, expected)[:, LINK]) + 1e-3
    figures = Read(
        from_linear=3 * _distance(linear, coldest) - 1,
        flawed=means[FLAWED],
        mismeasured=means[MISMEASURED],
        excess_flawed=excess[FLAWED],
        excess_mismeasured=excess[MISMEASURED],
        excess_hidden=excess[HIDDEN],
        link_surprise=np.log(squares[:, LINK].mean() + 0.3),
        direction_surprise=np.log(np.average(squares[:, DIRECTION], weights=is_linked) + 0.3),
        from_network=3 * _distance(_both_ways(real)[0], searched) - 1,
        misreading=3 * _distance(_both_ways(expected)[0], searched) - 1,
    )
    return _bounded(figures)


def _if_idle(evidence: Evidence, cells: tuple) -> Float[np.ndarray, "t 2 p"]:
    """The search has no view of a cause that was no candidate. It is read as a parent that explains nothing."""
    prior = evidence.prior
    tempered = (_IDLE_COST + prior.edge_penalty - prior.cold_penalty) / TEMPERATURES[:, None, None]
    is_outside = prior.constraints.allowed[cells] & ~evidence.may_cause[cells]
    return is_outside * expit(prior.log_odds[cells] - prior.cold_penalty - tempered) / 2  # half of the orders allow it


def _log_odds(p: Float[np.ndarray, "2 p"], hidden: np.ndarray | float = 0.5) -> Float[np.ndarray, "p 3"]:
    links = np.minimum(p.sum(0), 1)
    forward, backward = p + _FLOOR * links + 1e-9
    link, shared = (np.log((q + _FLOOR) / (1 - q + _FLOOR)) for q in np.broadcast_arrays(links, hidden))
    return np.stack([link, np.log(forward / backward), shared], -1)


def _informed(log_odds: Float[np.ndarray, "p c"], prior_log_odds: Float[np.ndarray, "2 p"]) -> np.ndarray:
    """Bayes' rule over each pair's three outcomes: this edge, its reverse, or neither."""
    forward, backward = log_expit(np.outer([1, -1], log_odds[:, DIRECTION])) + prior_log_odds
    updated = log_odds.copy()
    updated[:, LINK] += np.logaddexp(forward, backward)
    updated[:, DIRECTION] = forward - backward
    return updated


def _both_ways(log_odds: Float[np.ndarray, "p c"]) -> Float[np.ndarray, "2 p"]:
    return expit(log_odds[:, LINK]) * expit(np.outer([1, -1], log_odds[:, DIRECTION]))


def _tamed(log_odds: np.ndarray) -> np.ndarray:
    return _SUREST * np.tanh(log_odds / _SUREST)


def _distance(p: np.ndarray, q: np.ndarray) -> float:
    """From 0 for the same graph, to nearly 1 for two with no edge in common."""
    return float(np.abs(p - q).sum() / (p.sum() + q.sum() + 1))


def _bounded(figures: tuple) -> np.ndarray:
    return np.array(figures, np.float32).clip(-_FURTHEST, _FURTHEST)
