"""The stacker at work: from the evidence to probabilities."""

import math

import numpy as np
from jax.sharding import Mesh
from scipy.special import expit

from tttscl_jax.learner._evidence import Evidence
from tttscl_jax.learner._inputs import FIELDS, pairs_of, searched_figures, stacker_inputs
from tttscl_jax.models import OUTCOMES, Recipe, Stacked, Stacker, StackerInputs
from tttscl_jax.runtime import LIGHT, pad_to, program

STACKER_RECIPE = Recipe(Stacker, tuple(len(fields._fields) for fields in FIELDS))
_SHARPNESS = 2.0  # on the log-odds that the model holds, so that where it seems to, the posterior is not blurred
_MOST_TRUST = 0.98  # the rest ranks the edges that the coldest chains put at 0 or 1
_FEWEST_PAIRS = 256  # that a program takes. Each of the others takes eight times as many as the last


def doubt_about(mesh: Mesh, stacker: dict, evidence: Evidence) -> float:
    """The share of the draws that go to the hotter chains, by the search's own figures.

    Those miss many flaws, so it stays at its least unless they speak against the model.
    """
    _, read, pair, sources = STACKER_RECIPE.arguments
    nothing = (np.zeros(shape, np.float32) for shape in (read, (0, pair), (0, sources, OUTCOMES)))
    log_odds, _ = _stacked(mesh, stacker, StackerInputs(searched_figures(evidence), *nothing)).holds
    return 1 - min(math.exp(_SHARPNESS * log_odds), _MOST_TRUST)


def second_opinion(
    mesh: Mesh, stacker: dict, evidence: Evidence, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The edges and the hidden causes if the model does not hold, and the trust that it does.

    An edge that no source judges, such as one from the calendar, keeps its probability in `edges`.
    """
    first, second = pairs_of(evidence)
    stacked = _stacked(mesh, stacker, stacker_inputs(evidence, first, second))
    link, forward, shared = expit(stacked.opinion.astype(float)).T
    constraints = evidence.prior.constraints
    may_run, may_return = constraints.allowed[first, second], constraints.allowed[second, first]
    forward = np.where(may_run & may_return, forward, may_run)

    edges, hidden = edges.copy(), evidence.hidden.copy()
    edges[first, second] = link * forward
    edges[second, first] = link * (1 - forward)
    is_own = second < len(hidden)
    hidden[first[is_own], second[is_own]] = hidden[second[is_own], first[is_own]] = shared[is_own]
    return constraints.impose(edges), hidden, min(float(expit(_SHARPNESS * stacked.holds[1])), _MOST_TRUST)


def _stacked(mesh: Mesh, stacker: dict, inputs: StackerInputs) -> Stacked:
    count, size = len(inputs.pairs), _FEWEST_PAIRS
    while size < count:
        size *= 8
    pairs, opinions = (pad_to(part, size, *part.shape[1:]) for part in (inputs.pairs, inputs.opinions))
    holds, opinion = _apply(mesh, stacker, inputs._replace(pairs=pairs, opinions=opinions), effort=LIGHT)
    return Stacked(np.asarray(holds), np.asarray(opinion)[:count])


@program()
def _apply(mesh: Mesh, stacker: dict, inputs: StackerInputs) -> Stacked:
    return STACKER_RECIPE(stacker, inputs)
