"""What the gate reads: the search's and the network's opinions of each pair, and signs of how far each applies.

Stored gates rely on the clues' values and their order.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit, log_expit

from tttscl_jax.learner._adaptation import Readings
from tttscl_jax.models import DIRECTION, FLAWED, HIDDEN, LINK, MISMEASURED
from tttscl_jax.posterior import Inference, Posterior, Search, temperature_weights
from tttscl_jax.search import TEMPERATURES

Matrix = Float[np.ndarray, "d d"]

# How many clues there are up to the end of each source. A gate reads one of these prefixes.
LEVELS = {"search": 24, "network": 30, "compared": 41, "adapted": 43}
_IDLE_COST = 4.0  # nats: about what a parent that explains nothing loses
_FLOOR = 2e-3  # chains cannot resolve a smaller share
_UNIT = 3.0  # of log-odds
_LARGEST = 6.0  # past which the network's log-odds mean no more


class Signs(NamedTuple):
    """What the search says of the user's columns."""

    ensemble: np.ndarray  # [d, d]
    hidden: np.ndarray  # [d, d]
    temperatures: np.ndarray  # [7, d, d]: the edge probabilities at some of them
    coldest: np.ndarray
    of_table: tuple  # the doubts, and whether there is a factor
    rows: int

    def among(self, variables: np.ndarray) -> "Signs":
        rows, columns = np.ix_(variables, variables)
        return Signs(*(matrix[..., rows, columns] for matrix in self[:4]), self.of_table, self.rows)  # type: ignore


def signs_of(posterior: Posterior, lead: Inference) -> Signs:
    d, idle = lead.view.data.own, _if_idle(lead.search)
    # Where a factor was found, the first search ran without it, and the last one with it.
    searches = lead.view.before_factor, lead.search.by_temperature
    first, last = (_or_idle((searches[1] if p is None else p)[:, :d, :d], idle[:, :d, :d]) for p in searches)
    usual = np.tensordot(temperature_weights(lead.doubts["overall"], len(idle)), idle[:, :d, :d], 1)
    doubts = [lead.doubts[sign] for sign in ("overall", "fit", "dependent_rows")]
    return Signs(
        ensemble=_or_idle(posterior.edge_probabilities()[:d, :d], usual),
        hidden=posterior.hidden_probabilities(),
        temperatures=np.r_[first[[0, 2, 3, 5, 7]], last[[0, 4]]],
        coldest=last[0],
        of_table=(*doubts, len(posterior.likely_factors()) > 0),
        rows=lead.search.problem.rows,
    )


def _if_idle(search: Search) -> Float[np.ndarray, "t v v"]:
    """The search has no view of a cause that was no candidate. The gate reads it as a parent that explains nothing."""
    prior = search.prior
    tempered = (_IDLE_COST + prior.edge_penalty - prior.cold_penalty) / TEMPERATURES[:, None, None]
    is_outside = prior.constraints.allowed & ~np.asarray(search.samples.may_cause)
    return is_outside * expit(prior.log_odds - prior.cold_penalty - tempered) / 2  # half of the orders allow it


def _or_idle(p: np.ndarray, idle: np.ndarray) -> np.ndarray:
    return np.where(p > 0, p, idle * (1 - p.mT))


def clues_of(signs: Signs, readings: Readings) -> Float[np.ndarray, "d d f"]:
    """`[i, j]` describes i as a cause of j. A clue about the whole table is repeated for every pair."""
    d, coldest = len(readings.real), signs.coldest
    search = [
        *(odds / _UNIT for p in (signs.ensemble, *signs.temperatures) for odds in pair_log_odds(p)),
        floored_log_odds(signs.hidden) / _UNIT,
        *signs.of_table,
        coldest.sum() / d - 1.3,
        np.log(min(signs.rows, 1024) / 400),
        np.log(min(d, 16) / 8),
    ]

    real, expected, adapted = (_tamed(o) for o in (readings.real, readings.expected, readings.adapted))
    network = [*real, _distance(edge_probabilities(readings.real), coldest)]
    compared = [
        *expected[: HIDDEN + 1],
        *_surprises(readings),
        *(_over_pairs(real[channel] - expected[channel]) for channel in (HIDDEN, MISMEASURED, FLAWED)),
        # A network that misreads the graph's own tables is no witness against it.
        _distance(edge_probabilities(readings.expected), coldest),
    ]
    clues = [*search, *network, *compared, adapted[LINK], adapted[DIRECTION]]
    return np.stack(np.broadcast_arrays(*clues), -1, dtype=np.float32)


def chance_of_mismeasurement(clues: Float[np.ndarray, "d d f"]) -> float:
    """That the table has measurement error, in the network's view. Zero if the clues stop before the network's."""
    if clues.shape[-1] < LEVELS["network"]:
        return 0.0
    return float(expit(_UNIT * _over_pairs(clues[..., LEVELS["search"] + MISMEASURED])))


def pair_log_odds(p: Matrix) -> tuple[Matrix, Matrix]:
    """That each pair is linked, and that a link runs from the row to the column."""
    links = np.clip(p + p.T, 0, 1)
    forward = p + _FLOOR * links + 1e-9
    return floored_log_odds(links), np.log(forward / forward.T)


def floored_log_odds(p: Matrix) -> Matrix:
    return np.log((p + _FLOOR) / (1 - p + _FLOOR))


def edge_probabilities(log_odds: Float[np.ndarray, "*batch d d c"]) -> Float[np.ndarray, "*batch d d"]:
    return expit(log_odds[..., LINK]) * expit(log_odds[..., DIRECTION]) * (1 - np.eye(log_odds.shape[-2]))


def informed(log_odds: Float[np.ndarray, "d d c"], prior_log_odds: Matrix) -> Float[np.ndarray, "d d c"]:
    """Bayes' rule over each pair's three outcomes: this edge, its reverse, or neither."""
    forward = log_expit(log_odds[..., DIRECTION]) + prior_log_odds
    updated = log_odds.copy()
    updated[..., LINK] += np.logaddexp(forward, forward.T)
    updated[..., DIRECTION] = forward - forward.T
    return updated


def informed_readings(readings: Readings, prior_log_odds: Matrix) -> Readings:
    opinions = {name: informed(getattr(readings, name), prior_log_odds) for name in ("real", "expected", "adapted")}
    return readings._replace(**opinions)


def _tamed(log_odds: Float[np.ndarray, "d d c"]) -> Float[np.ndarray, "c d d"]:
    return np.moveaxis(_LARGEST / _UNIT * np.tanh(log_odds / _LARGEST), -1, 0)


def _surprises(readings: Readings) -> list[Any]:
    """A posterior predictive check, with the network's output as its statistic: for each pair, and for the table."""
    errors = (readings.real - readings.expected) / np.hypot(readings.spread, 0.1)
    link, direction = errors[..., LINK], errors[..., DIRECTION]
    is_linked = expit(np.maximum(readings.real, readings.expected)[..., LINK]) + 1e-3
    overall = _over_pairs(link**2), _over_pairs(is_linked * direction**2) / _over_pairs(is_linked)
    return [np.arcsinh(link) / 2, np.arcsinh(direction) / 2, *np.log(np.add(overall, 0.3))]


def _distance(p: Matrix, q: Matrix) -> float:
    """From -1 for the same graph. Two that differ in a fifth of their edges give 0."""
    return float(5 * np.abs(p - q).sum() / (p.sum() + q.sum() + 1) - 1)


def _over_pairs(values: Matrix) -> float:
    return float(values[~np.eye(len(values), dtype=bool)].mean())
